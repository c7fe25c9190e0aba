"""Several models on the same rows, with the same loss and the same names for features."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cpi_engine.audit.model import AuditedModel, blaming, load_audited
from cpi_engine.data import UNKNOWN, Unit, arrange_units, as_table, meaning, name_finder
from cpi_engine.engine import TreeLoop
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.losses import loss_for_decisions
from cpi_engine.measures.options import Options
from cpi_engine.measures.preparation import prepare_trees
from cpi_engine.models import as_source
from cpi_engine.results import Importance
from cpi_engine.sampling import Method
from cpi_engine.text import listing


class ModelSet:
    """`features` names all that get a value in any model, and `members` the columns behind each."""

    def __init__(self, models: Mapping[Any, Any], X: Any, y: Any, options: Options) -> None:
        if len(set(map(str, models))) < len(models):
            raise CPIError(f"The models' names must differ as text, but are {listing(models)}.")
        self.several = len(models) > 1
        self.models: dict[str, AuditedModel] = {}
        for name, model in models.items():
            with self.about(str(name)):
                self.models[str(name)] = load_audited(as_source(model), X, y, options.held_out)
        _require_one_target(self.models, options.held_out)
        if not any(isinstance(name, str) for name in getattr(as_table(X), "columns", [])):
            self.models = _named_by_position(self.models)

        columns = list(dict.fromkeys(name for audited in self.models.values() for name in audited.columns))
        inputs = [Unit(name, (at,)) for at, name in enumerate(columns)]
        every, chosen = arrange_units(inputs, options.groups, options.features)
        self.members = {unit.name: [columns[at] for at in unit.features] for unit in every}
        wanted = [unit.name for unit in chosen]
        loss = options.loss or loss_for_decisions(next(iter(self.models.values())).forest.targets)
        # One seed for all, so that a forest equals itself under drawn permutations too.
        shared = dataclasses.replace(options, loss=loss, per_row=True, random_state=options.draw_seed())
        self.loops: dict[str, TreeLoop] = {}
        for name, audited in self.models.items():
            with self.about(name):
                self.loops[name] = self._loop(audited, y, shared, wanted)
        self.features = wanted if self.several else [unit.name for unit in self.loops[name].study.units]

    def about(self, name: str) -> Any:
        return blaming(name if self.several else None)

    def run(self, methods: Sequence[Method]) -> list[dict[str, Importance]]:
        """For each method, the result by model."""
        results = {}
        for name, loop in self.loops.items():
            with self.about(name):
                results[name] = loop.run(methods)
        return [{name: each[index] for name, each in results.items()} for index in range(len(methods))]

    def _loop(self, audited: AuditedModel, y: Any, options: Options, wanted: list[str]) -> TreeLoop:
        own = {
            name: [own for each in given for own in audited.columns.get(each, [])]
            for name, given in self.members.items()
        }
        features = [name for name in wanted if own[name]]
        if not features:
            raise CPIError(f"It has none of the features {listing(wanted)}. Ask for at least one of its own.")
        groups = {name: columns for name, columns in own.items() if columns not in ([], [name])}
        options = dataclasses.replace(options, groups=groups, features=None if options.features is None else features)
        loop = prepare_trees(audited.source, audited.forest, audited.X, y, options)
        if self.several and (mixed := set(features) - {unit.name for unit in loop.study.units}):
            raise CPIError(
                f"Its pipeline mixes the columns {listing(sorted(mixed))}, so they have no values of their own to "
                "compare. Leave this model out, or compare the forests on the transformed data."
            )
        return loop


def _require_one_target(models: dict[str, AuditedModel], held_out: bool) -> None:
    def task(audited: AuditedModel) -> list[Any]:
        return [(target.task, set(map(meaning, target.classes or ()))) for target in audited.forest.targets]

    def told(name: str) -> str:
        forest = models[name].forest
        return f"{name!r} is for {forest.targets[0].task}{f' into {listing(forest.classes)}' if forest.classes else ''}"

    (first, model), *others = models.items()
    for name, other in others:
        if task(other) != task(model):
            raise DataMismatchError(f"{told(first)}, but {told(name)}. Only models for one task can be compared.")
    # Out of bag, each model's record confirms y itself, whatever it was called.
    stored = {name: target for name, each in models.items() if (target := each.forest.targets[0].name)}
    if held_out and any(name_finder([one])(other) == UNKNOWN for one in stored.values() for other in stored.values()):
        raise DataMismatchError(f"The models predict different targets, {stored}. Compare models for one target.")


def _named_by_position(models: dict[str, AuditedModel]) -> dict[str, AuditedModel]:
    """X has no names, so the first model that has any names its columns for all."""
    named = {name: list(each.columns) for name, each in models.items() if each.forest.inputs[0].name is not None}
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
