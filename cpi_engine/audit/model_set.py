"""Several models on the same rows, with the same loss and the same names for features."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from cpi_engine.audit.model import AuditedModel, blaming, load_audited
from cpi_engine.audit.options import AuditOptions
from cpi_engine.data import (
    UNKNOWN,
    RowStructure,
    Sample,
    Target,
    Unit,
    arrange_units,
    as_table,
    is_auto,
    meaning,
    name_finder,
)
from cpi_engine.engine import TreeLoop
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.losses import LOSSES, choose_model_loss, loss_for_decisions
from cpi_engine.measures.dependence import automatic_groups
from cpi_engine.measures.options import Options
from cpi_engine.measures.preparation import prepare_trees
from cpi_engine.measures.whole_model import WholeModel
from cpi_engine.models import as_source
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Explanation, Importance
from cpi_engine.sampling import Method
from cpi_engine.schema import Forest
from cpi_engine.text import listing


class ModelSet:
    """`features` names all that get a value in any model, and `members` the columns behind each. There are `loops`
    for the forests whose single trees can be scored."""

    def __init__(self, models: Mapping[Any, Any], X: Any, y: Any, options: AuditOptions) -> None:
        if len(set(map(str, models))) < len(models):
            raise CPIError(f"The models' names must differ as text, but are {listing(models)}.")
        self.several, self.y, self.options = len(models) > 1, y, options
        self.models: dict[str, AuditedModel] = {}
        for name, model in models.items():
            with self.about(str(name)):
                self.models[str(name)] = load_audited(as_source(model), X, y, options)
        self.forests = {name: each.forest for name, each in self.models.items() if each.forest}
        _require_one_task({name: forest.targets for name, forest in self.forests.items()})
        _require_one_target(self.forests, options.per_tree.held_out)
        has_names = any(isinstance(name, str) for name in getattr(as_table(X), "columns", []))
        if not has_names:
            self.models = _named_by_position(self.models)

        self.columns = list(dict.fromkeys(name for audited in self.models.values() for name in audited.columns))
        groups, workers = options.whole.groups, Workers(options.whole.n_jobs, options.whole.progress)
        if is_auto(groups):
            table = as_table(X).rename(columns=str)[self.columns] if has_names else as_table(X)
            groups = automatic_groups(table, self.columns, workers)
        inputs = [Unit(name, (at,)) for at, name in enumerate(self.columns)]
        every, chosen = arrange_units(inputs, groups, options.whole.features)
        self.members = {unit.name: [self.columns[at] for at in unit.features] for unit in every}
        self.features = [unit.name for unit in chosen]
        self.loops: dict[str, TreeLoop] = {}
        if self.forests and self._loss_suits_single_trees():
            # One seed for all, so that a forest equals itself under drawn permutations too.
            shared = dataclasses.replace(options.per_tree, per_row=True, random_state=options.per_tree.draw_seed())
            for name, forest in self.forests.items():
                with self.about(name):
                    self._add_loop(name, forest, shared)

    @property
    def are_all_forests(self) -> bool:
        return len(self.loops) == len(self.models)

    def about(self, name: str) -> Any:
        return blaming(name if self.several else None)

    def run(self, methods: Sequence[Method]) -> list[dict[str, Importance]]:
        """For each method, the result by forest."""
        results = {}
        for name, loop in self.loops.items():
            with self.about(name):
                results[name] = loop.run(methods)
        return [{name: each[index] for name, each in results.items()} for index in range(len(methods))]

    def explain(self) -> "Explained":
        """A forest that only `importance` can score stays without an explanation, and the reason is kept."""
        found, tasks = Explained({}, {}, {}), {}
        for name, audited in self.models.items():
            try:
                with self.about(name):
                    options = dataclasses.replace(self.options.whole, **self._own_units(audited))
                    whole = WholeModel(audited.source, audited.X, self.y, options)
                    found.results[name], found.rows[name] = whole.explain(), (whole.sample, whole.structure)
                    tasks[name] = whole.sample.targets
            except CPIError as error:
                if not self.are_all_forests:
                    raise
                found.refusals[name] = f"There are no verdicts. {error}"
        _require_one_task(tasks)
        return found

    def _loss_suits_single_trees(self) -> bool:
        loss, targets = self.options.whole.loss, next(iter(self.forests.values())).targets
        if isinstance(loss, str) and loss not in (each.name for own in LOSSES.values() for each in own):
            return False
        return not callable(loss) or choose_model_loss(loss, targets).has_row_values

    def _own_units(self, audited: AuditedModel) -> dict[str, Any]:
        """The keywords `groups` and `features`, in the names of the model's own columns."""
        own = {
            name: [own for each in given for own in audited.columns.get(each, [])]
            for name, given in self.members.items()
        }
        features = [name for name in self.features if own[name]]
        if not features:
            raise CPIError(f"It has none of the features {listing(self.features)}. Ask for at least one of its own.")
        groups = {name: columns for name, columns in own.items() if columns not in ([], [name])}
        return {"groups": groups, "features": None if self.options.whole.features is None else features}

    def _add_loop(self, name: str, forest: Forest, options: Options) -> None:
        audited, loss = self.models[name], options.loss or loss_for_decisions(forest.targets)
        options = dataclasses.replace(options, loss=loss, **self._own_units(audited))
        loop = prepare_trees(audited.source, forest, audited.X, self.y, options)
        own = {each for each in self.features if any(column in audited.columns for column in self.members[each])}
        # A pipeline that mixes columns has values for its transformed features, which no other model shares.
        if not self.several or own <= {unit.name for unit in loop.study.units}:
            self.loops[name] = loop


class Explained(NamedTuple):
    """By model."""

    results: dict[str, Explanation]
    rows: dict[str, tuple[Sample, RowStructure]]
    refusals: dict[str, str]


def _require_one_task(models: Mapping[str, Sequence[Target]]) -> None:
    def task(name: str) -> list[Any]:
        return [(target.task, set(map(meaning, target.classes or ()))) for target in models[name]]

    def told(name: str) -> str:
        target = models[name][0]
        return f"{name!r} is for {target.task}{f' into {listing(target.classes)}' if target.classes else ''}"

    for first, other in pairwise(models):
        if task(other) != task(first):
            raise DataMismatchError(f"{told(first)}, but {told(other)}. Only models for one task can be compared.")


def _require_one_target(forests: Mapping[str, Forest], held_out: bool) -> None:
    """Out of bag, each model's record confirms y itself, whatever it was called."""
    stored = {name: target for name, each in forests.items() if (target := each.targets[0].name)}
    if held_out and any(name_finder([one])(other) == UNKNOWN for one in stored.values() for other in stored.values()):
        raise DataMismatchError(f"The models predict different targets, {stored}. Compare models for one target.")


def _named_by_position(models: dict[str, AuditedModel]) -> dict[str, AuditedModel]:
    """X has no names, so the first model that has any names its columns for all."""
    named = {name: list(each.columns) for name, each in models.items() if each.inputs[0].name is not None}
    names = next(iter(named.values()), list(next(iter(models.values())).columns))
    find = name_finder(names)
    for model, own in named.items():
        if any(find(name) not in (position, UNKNOWN) for position, name in enumerate(own)):
            raise DataMismatchError(
                f"Model {model!r} has its features in another order than {next(iter(named))!r}, and X has no "
                "names to find them by. Pass X as a data frame."
            )
    return {
        model: dataclasses.replace(each, columns=dict(zip(names, each.columns.values(), strict=True)))
        for model, each in models.items()
    }
