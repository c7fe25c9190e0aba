"""Fitting and scoring a model with some of its features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Ints
from cpi_engine.data import RowLabels, Unit
from cpi_engine.engine import Examination, perturb, predict_baseline, score_models_of
from cpi_engine.errors import DataMismatchError
from cpi_engine.inference import Baseline, holm
from cpi_engine.keywords import Options
from cpi_engine.measures.counted_rows import on_rows
from cpi_engine.measures.problem import Prepared, prepare
from cpi_engine.models import Model, with_only
from cpi_engine.score_models import ColumnDependence, ScoreModels, associations

# Both are empirical. Two features may stand in for each other from this R², and several together from the second.
MIN_ASSOCIATION, MIN_PREDICTED = 0.25, 0.5


@dataclass(frozen=True)
class Task:
    """Holds all that `prepare` needs. `units` are what goes or stays, and their features count the model's inputs."""

    model: Model
    y: Any
    labels: RowLabels
    options: Options
    units: Sequence[Unit] = ()
    trusts_trees: bool = False

    def on_rows(self, rows: Ints, cv: Any) -> "Task":
        model, y, labels, options = on_rows(rows, self.model, self.y, self.labels, replace(self.options, cv=2))
        return replace(self, model=model, y=y, labels=labels, options=replace(options, cv=cv))

    def with_cv(self, cv: Any) -> "Task":
        return replace(self, options=replace(self.options, cv=cv))

    def tried_with(self, units: Sequence[Unit]) -> "Trial":
        names = self.model.names
        groups = {unit.name: [names[feature] for feature in unit.features] for unit in units}
        groups = {name: members for name, members in groups.items() if members != [name]}
        options = replace(self.options, groups=groups, features=[unit.name for unit in units])
        errors = []
        for model in with_only(self.model, columns_of(units)):
            try:
                trial = Trial(prepare(model, self.y, self.labels, options, trusts_trees=self.trusts_trees))
                trial.baseline  # noqa: B018  a step may turn a constant into NaN
                return trial
            except DataMismatchError as error:  # a setting or a step may name a column that is gone
                errors.append(error)
        raise errors[-1]


def columns_of(units: Collection[Unit]) -> list[int]:
    return sorted(feature for unit in units for feature in unit.features)


class Worth(NamedTuple):
    """Says what a unit adds to those that are left. `rivals` names the units that may stand in for it."""

    importance: float
    is_clear: bool
    moves: bool
    is_predicted: bool
    stand_ins: list[str]
    rivals: frozenset[str]


@dataclass(frozen=True)
class Trial:
    """Holds the copies that were fitted with one set of units."""

    prepared: Prepared

    @cached_property
    def baseline(self) -> Baseline:
        return predict_baseline(self.prepared.problem)

    @cached_property
    def models(self) -> ScoreModels:
        return score_models_of(self.prepared.problem, self.baseline)

    @property
    def is_all_in_trees(self) -> bool:
        """Tell whether every copy's trees gave all that the copy itself does. To check takes longer than many a fit."""
        problem = self.prepared.problem
        has_decider = any(fold.decider for fold in problem.folds)
        return not (self.prepared.why_not_trees or has_decider or problem.study.sample.offset)

    def worths(self, names: Collection[str]) -> dict[str, Worth]:
        """Exchange each of these units, as `explain` does. No test is needed to rank them."""
        problem, baseline = self.prepared.problem, self.baseline
        study = problem.study
        sizes = {unit.name: (0.0, False, False, False) for unit in study.units}
        asked = [unit for unit in study.units if unit.name in names]
        dependences: dict[int, ColumnDependence] = {}
        for batch in perturb(problem, baseline, self.models, asked):
            for evidence in batch:
                importance = baseline.mean(evidence.rise)
                is_clear = baseline.mean(evidence.default_rise) > 2 * baseline.standard_error(evidence.default_rise)
                sizes[evidence.unit.name] = importance, is_clear, evidence.moves, evidence.r_squared >= MIN_PREDICTED
                if evidence.dependence is not None:
                    dependences[evidence.unit.features[0]] = evidence.dependence
        related = self._related(dependences)
        worths = {}
        for unit, is_related in zip(study.units, related, strict=True):
            dependence = dependences.get(unit.features[0])
            stand_ins = [study.sample.names[other] for other, _ in dependence.stand_ins] if dependence else []
            worths[unit.name] = Worth(*sizes[unit.name], stand_ins, frozenset(study.names[is_related]))
        return {unit.name: worths[unit.name] for unit in asked}

    def needed_among(self, units: Sequence[Unit]) -> set[str]:
        """Name those that `explain`'s test finds needed. It can show a benefit that is too small for an interval."""
        examination = Examination(self.prepared.problem, self.baseline, self.models)
        p_values = {evidence.unit.name: estimates.p_need for estimates, evidence in examination.of_read(units)}
        is_needed = holm(np.array(list(p_values.values()))) < self.prepared.options.alpha
        return set(compress(p_values, is_needed))

    def _related(self, dependences: dict[int, ColumnDependence]) -> Bools:
        """Mark the pairs of units of which one may stand in for the other."""
        study, design = self.prepared.problem.study, self.models.design
        pairs = [design.features[np.argwhere(associations(design, dependences) >= MIN_ASSOCIATION)]]
        for feature, dependence in dependences.items():
            if dependence.r_squared >= MIN_PREDICTED:
                others = [*dependence.terms, *(other for other, _ in dependence.stand_ins)]
                pairs.append(np.array([(feature, other) for other in others], int).reshape(-1, 2))
        positions = study.unit_of_feature[np.vstack(pairs)]
        related = np.zeros((len(study.units), len(study.units)), bool)
        related[tuple(positions[(positions >= 0).all(axis=1)].T)] = True
        return related | related.T
