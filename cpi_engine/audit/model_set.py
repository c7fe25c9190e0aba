"""Several models on the same rows, with the same loss and the same names for features."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from cpi_engine.audit.review import protected_columns
from cpi_engine.audit.sets import NamedColumns, hidden_groups, sets_of
from cpi_engine.data import (
    UNKNOWN,
    Feature,
    RowLabels,
    Target,
    as_table,
    has_names,
    meaning,
    name_finder,
    row_labels,
)
from cpi_engine.engine import NotedImportance, TreeLoop
from cpi_engine.errors import CPIError, DataMismatchError, MissingColumnsError
from cpi_engine.keywords import Options
from cpi_engine.losses import LOSSES, Loss, choose_model_loss, loss_for_decisions, targets_of_loss
from cpi_engine.measures.dependence import units_of
from cpi_engine.measures.explain import NotedExplanation, explanation_of
from cpi_engine.measures.importance import prepare_trees, seed_of_draws
from cpi_engine.measures.offsets import y_of_fit
from cpi_engine.measures.problem import Prepared, prepare
from cpi_engine.models import Model, Source, held_against_own_prediction, open_model, resolve
from cpi_engine.notes import Note
from cpi_engine.parallel.workers import Workers
from cpi_engine.sampling import Method
from cpi_engine.schema import Forest
from cpi_engine.text import listing

MAX_DUMMIES = 1000
REBUILT_DUMMIES = Note(
    "rebuilt_dummies", "Its dummy columns were rebuilt from X, and those of one column move together."
)


@dataclass(frozen=True)
class AuditedModel:
    """`columns` maps each name under which a value is reported to the model's own columns behind it.

    There is a `forest` only if the model's single trees can be scored.
    """

    model: Model
    forest: Forest | None
    columns: dict[str, list[str]]
    notes: list[Note]


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except CPIError as error:
        if name is not None:
            error.args = (f"Model {name!r}: {error}",)
        raise


def load_audited(source: Source, X: Any, y: Any, labels: RowLabels, options: Options) -> AuditedModel:
    model, origins = _resolve_with_dummies(source, X, y, labels, options)
    given = list(model.table.columns) if has_names(model.table) else model.names
    columns: dict[str, list[str]] = {}
    for own_name, name in zip(model.names, given, strict=True):
        columns.setdefault(origins.get(name, str(name)), []).append(own_name)
    notes = [REBUILT_DUMMIES] if origins.keys() & set(given) else []

    forest = model.forest
    if (
        forest is None
        or forest.is_boosted
        or forest.targets[0].quantile
        or model.objective.targets
        or not _suit_single_trees(options)
    ):
        return AuditedModel(model, None, columns, notes)
    if not options.held_out and forest.in_bag is None:
        return AuditedModel(model, None, columns, notes)
    forest = held_against_own_prediction(forest, source.model, model.X, **source.arguments)
    return AuditedModel(model, forest, columns, notes)


def _suit_single_trees(options: Options) -> bool:
    """Tell whether `importance` could score the same rows, and take them to be what `explain` does."""
    of_whole_model = options.cv, options.clusters, options.order, options.exposure, options.offset
    return all(keyword is None for keyword in of_whole_model) and not (options.cutoff and options.loss == "error_rate")


def _resolve_with_dummies(
    source: Source, X: Any, y: Any, labels: RowLabels, options: Options
) -> tuple[Model, dict[str, str]]:
    """Resolve the model, with the columns of `pandas.get_dummies` if X lacks some. Also return where each comes from.

    Most of scikit-learn takes no categories, so its users make such dummies.
    """
    rows = options.scored_rows
    y = y_of_fit(y, labels, rows)
    try:
        return resolve(source, X, y, rows, labels.columns), {}
    except MissingColumnsError as error:
        table = as_table(X)
        if isinstance(table, pd.DataFrame):
            dummies = {
                str(name): pd.get_dummies(column.to_frame()).drop(columns=table.columns, errors="ignore")
                for name, column in table.items()
                if column.dtype.kind == "O" and column.astype(str).nunique() <= MAX_DUMMIES
            }
            with suppress(MissingColumnsError):
                model = resolve(source, pd.concat([table, *dummies.values()], axis=1), y, rows, labels.columns)
                return model, {dummy: name for name, made in dummies.items() for dummy in made}
        raise error from None


class Explained(NamedTuple):
    """Holds each model's explanation and the problem behind it, and the `refusals` of those that have none."""

    results: dict[str, NotedExplanation]
    prepared: dict[str, Prepared]
    refusals: list[Note]


@dataclass(frozen=True)
class ModelSet:
    """`features` names all that get a value in any model, and `members` the columns behind each.

    There are `loops` for the forests whose single trees can be scored. Between several models, `sets` lists the
    features that stand in for each other.
    """

    models: dict[str, AuditedModel]
    y: Any
    labels: RowLabels
    options: Options
    features: list[str]
    members: dict[str, list[str]]
    loops: dict[str, TreeLoop]
    sets: dict[str, list[str]]
    protected: dict[str, pd.Series]

    @property
    def several(self) -> bool:
        return len(self.models) > 1

    @property
    def are_all_forests(self) -> bool:
        return len(self.loops) == len(self.models)

    def about(self, name: str) -> AbstractContextManager[None]:
        return blaming(name if self.several else None)

    def run(self, methods: Sequence[Method]) -> list[dict[str, NotedImportance]]:
        """Score each forest tree by tree, and return the forests' results for each method."""
        results = {}
        for name, loop in self.loops.items():
            with self.about(name):
                results[name] = loop.run(methods)
        return [{name: by_method[index] for name, by_method in results.items()} for index in range(len(methods))]

    def explain(self) -> Explained:
        """Explain each model. A forest that only `importance` can score is left out, and the reason is kept."""
        explained = Explained({}, {}, [])
        for name, audited in self.models.items():
            try:
                with self.about(name):
                    options = replace(self.options, per_row=True, **self.units_in(audited))
                    prepared = prepare(audited.model, self.y, self.labels, options)
                    explained.results[name] = explanation_of(prepared)
                    explained.prepared[name] = prepared
            except CPIError as error:
                if not self.are_all_forests:
                    raise
                explained.refusals.append(Note("no_verdicts", f"There are no verdicts. {error}"))
        _require_one_task({name: each.problem.study.sample.targets for name, each in explained.prepared.items()})
        _require_one_loss({name: each.baseline.loss for name, each in explained.results.items()})
        return explained

    def of_sets(self) -> "ModelSet":
        """Return the models that read any of the `sets`, with these as their only features."""
        members = {
            name: [column for feature in features for column in self.members[feature]]
            for name, features in self.sets.items()
        }
        columns = {column for own in members.values() for column in own}
        models = {name: audited for name, audited in self.models.items() if audited.columns.keys() & columns}
        options = replace(self.options, features=list(members))
        joint = replace(self, models=models, options=options, features=list(members), members=members)
        forests = {name: self.loops[name].forest for name in models if self.are_all_forests}
        return replace(joint, loops=_loops(joint, forests))

    def units_in(self, audited: AuditedModel) -> dict[str, Any]:
        """Return the keywords `groups` and `features`, in the names of the model's own columns."""
        own_columns = {
            name: [column for member in members for column in audited.columns.get(member, [])]
            for name, members in self.members.items()
        }
        features = [name for name in self.features if own_columns[name]]
        if not features:
            raise CPIError(f"It has none of the features {listing(self.features)}. Ask for at least one of its own.")
        groups = {name: columns for name, columns in own_columns.items() if columns not in ([], [name])}
        return {"groups": groups, "features": None if self.options.features is None else features}


def load_models(given: Mapping[Any, Any], X: Any, y: Any, options: Options, protected: Any = None) -> ModelSet:
    if len(set(map(str, given))) < len(given):
        raise CPIError(f"The models' names must differ as text, but are {listing(given)}.")
    if X is None or y is None:
        raise CPIError("Both X and y are needed.")
    protected, labels = protected_columns(X, protected, row_labels(X, y, **options.labels))
    models = {}
    for name, model in given.items():
        with blaming(str(name) if len(given) > 1 else None):
            models[str(name)] = load_audited(open_model(model), X, y, labels, options)
    forests = {name: audited.forest for name, audited in models.items() if audited.forest}
    _require_one_task({name: forest.targets for name, forest in forests.items()})
    _require_one_target(forests, options.held_out)

    table = as_table(X)
    if not has_names(table):
        models = _named_by_position(models)
    inputs = _shared_inputs(models)
    columns = list(inputs)
    if has_names(table):
        table = table.rename(columns=str).loc[:, lambda named: ~named.columns.duplicated()].filter(columns)
    workers = Workers(options.n_jobs, options.progress, in_caller=True)
    all_units, units, _ = units_of(table, columns, list(inputs.values()), workers, labels, options)
    members = {unit.name: [columns[index] for index in unit.features] for unit in all_units}
    sets = {}
    if len(models) > 1:
        readers = [tuple(name in audited.columns for audited in models.values()) for name in columns]
        groups = hidden_groups(NamedColumns(table, columns, list(inputs.values())), readers, labels, options, workers)
        sets = sets_of({unit.name: members[unit.name] for unit in units}, groups)
    model_set = ModelSet(models, y, labels, options, [unit.name for unit in units], members, {}, sets, protected)
    return replace(model_set, loops=_loops(model_set, forests))


def _shared_inputs(models: Mapping[str, AuditedModel]) -> dict[str, Feature]:
    """Return each column that some model reads, with its labels if some model records them."""
    inputs: dict[str, Feature] = {}
    for audited in models.values():
        recorded = dict(zip(audited.model.names, audited.model.inputs, strict=True))
        for name, own_columns in audited.columns.items():
            if name not in inputs or recorded[own_columns[0]].is_categorical:
                inputs[name] = recorded[own_columns[0]]
    return inputs


def _loops(model_set: ModelSet, forests: Mapping[str, Forest]) -> dict[str, TreeLoop]:
    options = model_set.options
    if not forests or not _suits_single_trees(options.loss, next(iter(forests.values())).targets):
        return {}
    # One seed for all, so that a forest equals itself under drawn permutations too.
    options = replace(options, per_row=True, random_state=seed_of_draws(options))
    loops = {}
    for name, forest in forests.items():
        audited = model_set.models[name]
        with model_set.about(name):
            loss = options.loss or loss_for_decisions(forest.targets)
            own_options = replace(options, loss=loss, **model_set.units_in(audited))
            loop = prepare_trees(audited.model.source, forest, audited.model.X, model_set.y, own_options)
        expected = {unit for unit in model_set.features if audited.columns.keys() & set(model_set.members[unit])}
        # A pipeline that mixes columns has values for its transformed features, which no other model shares.
        if not model_set.several or expected <= {unit.name for unit in loop.study.units}:
            loops[name] = loop
    return loops


def _suits_single_trees(loss: Any, targets: Sequence[Target]) -> bool:
    if isinstance(loss, str) and loss not in (known.name for of_task in LOSSES.values() for known in of_task):
        return False
    return not callable(loss) or (choose_model_loss(loss, targets).has_row_values and not targets_of_loss(loss, False))


def _require_one_task(models: Mapping[str, Sequence[Target]]) -> None:
    def task(name: str) -> list[Any]:
        return [(target.task, target.quantile, set(map(meaning, target.classes or ()))) for target in models[name]]

    def told(name: str) -> str:
        target = models[name][0]
        if target.quantile:
            return f"{name!r} is for the quantile {listing(each.quantile for each in models[name])}"
        return f"{name!r} is for {target.task}{f' into {listing(target.classes)}' if target.classes else ''}"

    for first, other in pairwise(models):
        if task(other) != task(first):
            raise DataMismatchError(f"{told(first)}, but {told(other)}. Only models for one task can be compared.")


def _require_one_loss(losses: Mapping[str, Loss]) -> None:
    told = {name: ":".join([loss.name, *map(str, loss.settings.values())]) for name, loss in losses.items()}
    for first, other in pairwise(told):
        if told[first] != told[other]:
            raise CPIError(
                f"{first!r} is scored by {told[first]}, but {other!r} by {told[other]}, so their numbers cannot be "
                'compared. Name one loss for all, such as loss="concordance" (--loss) for survival.'
            )


def _require_one_target(forests: Mapping[str, Forest], held_out: bool) -> None:
    """Refuse models of different targets. Out of bag, each model's record confirms y itself, whatever it was called."""
    stored = {name: target for name, each in forests.items() if (target := each.targets[0].name)}
    if held_out and any(name_finder([one])(other) == UNKNOWN for one in stored.values() for other in stored.values()):
        raise DataMismatchError(f"The models predict different targets, {stored}. Compare models for one target.")


def _named_by_position(models: dict[str, AuditedModel]) -> dict[str, AuditedModel]:
    """Name the columns of an X without names as the first model with names does."""
    named = {name: list(each.columns) for name, each in models.items() if each.model.inputs[0].name is not None}
    names = next(iter(named.values()), list(next(iter(models.values())).columns))
    find = name_finder(names)
    for model, own in named.items():
        if any(find(name) not in (position, UNKNOWN) for position, name in enumerate(own)):
            raise DataMismatchError(
                f"Model {model!r} has its features in another order than {next(iter(named))!r}, and X has no "
                "names to find them by. Pass X as a data frame."
            )
    return {
        model: replace(each, columns=dict(zip(names, each.columns.values(), strict=True)))
        for model, each in models.items()
    }
