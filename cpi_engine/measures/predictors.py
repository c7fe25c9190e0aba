"""From a fitted model to what predicts its rows: the trees where they can, and otherwise its own `predict`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import RowStructure, Sample, code_columns, dependence_on_inputs, make_sample
from cpi_engine.engine import Predictor, ScoredRows, ThroughPredict, ThroughTrees
from cpi_engine.errors import InBagError
from cpi_engine.models import FittedModel
from cpi_engine.schema import Forest, output_groups
from cpi_engine.verify import LIKELY_OVERLAP, Overlap, TrainingCheck, overlap_with_training

WAYS_ON = (
    'Say which rows these are: rows="held_out" (--held-out) if the model never saw them, or cv=5 (--cv 5) to fit '
    "copies of it and score each on the rest. Training rows cannot be scored as they are, since they make noise look "
    "important."
)
TRAINING_ROWS = (
    "These held-out rows are, or include, the model's training rows, as its own record shows. That makes noise look "
    "important. Pass only rows that the model never saw, or cv=5 (--cv 5)."
)


class ScoredModel(NamedTuple):
    """`reason` says why it does not go through the trees, or is None if it does."""

    scored: ScoredRows
    reason: str | None
    notes: list[str]
    warnings: list[str]


def on_new_rows(fitted: FittedModel, y: Any, rows: Ints, check: bool) -> ScoredModel:
    """With `check`, look for signs that the model has seen the rows after all."""
    forest, warnings, reason = fitted.forest, list(fitted.warnings), fitted.obstacle
    if forest is not None:
        sample = make_sample(forest, fitted.table, _y_for(forest, fitted, y), held_out=True)
        if check:
            found = overlap_with_training(forest, sample)
            warnings += {Overlap.CERTAIN: [TRAINING_ROWS], Overlap.LIKELY: [LIKELY_OVERLAP]}.get(found, [])
        if fitted.own is None or reason is None:
            predictor, reason = _through_forest(forest, sample, fitted, None)
            return ScoredModel(ScoredRows(predictor, rows), reason, list(forest.notes), warnings + _doubts(forest))
    assert fitted.own is not None
    return ScoredModel(ScoredRows(ThroughPredict(fitted.own, fitted.table), rows), reason, [], warnings)


def require_bags(fitted: FittedModel) -> Forest:
    forest = fitted.forest
    if fitted.bag_error is not None:
        raise InBagError(f"{fitted.bag_error} Or pass cv=5 (--cv 5).") from fitted.bag_error
    if forest is None or forest.in_bag is None or forest.in_bag.all():
        advice = "" if forest is None or forest.is_boosted else f" {forest.bag_advice or ''}".rstrip()
        raise InBagError(f"This model has no out-of-bag rows.{advice} {WAYS_ON}")
    if fitted.obstacle and fitted.own is not None:
        raise InBagError(
            f"Out of bag only the trees can predict, and not the model itself. {fitted.obstacle} {WAYS_ON}"
        )
    return forest


def out_of_bag(fitted: FittedModel, y: Any, structure: RowStructure) -> ScoredModel:
    forest = require_bags(fitted)
    sample = make_sample(forest, fitted.table, y)
    notes, in_bag = [*forest.notes, *TrainingCheck(forest, sample).run()], forest.in_bag
    assert in_bag is not None
    _require_bags_apart(in_bag, structure)
    groups = output_groups(forest)
    rows = np.flatnonzero(~np.any([in_bag[groups == each].all(axis=0) for each in np.unique(groups)], axis=0))
    predictor, reason = _through_forest(forest, sample, fitted, in_bag)
    return ScoredModel(ScoredRows(predictor, rows), reason, notes, fitted.warnings + _doubts(forest))


def _y_for(forest: Forest, fitted: FittedModel, y: Any) -> Any:
    """A model may predict something other than its trees do. They are then of use only to check X."""
    if [each.classes for each in forest.targets] == [each.classes for each in fitted.targets]:
        return y
    return np.tile([each.classes[0] if each.classes else 0.0 for each in forest.targets], (fitted.table.shape[0], 1))


def _doubts(forest: Forest) -> list[str]:
    note = forest.prediction_note
    return (
        [f"What is explained may not be the library's own prediction, which cannot be asked for. {note}"]
        if note
        else []
    )


def _require_bags_apart(in_bag: Bools, structure: RowStructure) -> None:
    clusters, keyword = structure.clusters, "order"
    if structure.times is None:
        if clusters is None or np.array_equal(in_bag, in_bag[:, np.unique(clusters, return_index=True)[1][clusters]]):
            return
        keyword = "clusters"
    raise InBagError(
        f"With {keyword}, out-of-bag rows have relatives in the bag, so they are not new to the trees. Pass cv=5 (--cv "
        '5), or other clusters or times with rows="held_out" (--held-out).'
    )


def _through_forest(
    forest: Forest, sample: Sample, fitted: FittedModel, in_bag: Bools | None
) -> tuple[Predictor, str | None]:
    if forest.transform is None:
        return ThroughTrees(forest, sample.columns, np.arange(len(forest.features)), in_bag), None
    reaches = dependence_on_inputs(forest.transform, fitted.table, sample.columns)
    if (reaches.sum(axis=0) <= 1).all():
        inputs = np.where(reaches.any(axis=0), reaches.argmax(axis=0), -1)
        return ThroughTrees(forest, sample.columns, inputs, in_bag), None
    function = fitted.own if fitted.own is not None and in_bag is None else partial(_after_steps, forest)
    return ThroughPredict(function, fitted.table, in_bag), "Its pipeline makes some features from several columns."


def _after_steps(forest: Forest, table: Any, in_bag: Bools | None = None) -> Floats:
    trees = ThroughTrees(forest, code_columns(forest, table)[0], np.full(len(forest.features), -1), in_bag)
    return trees.predict(np.arange(table.shape[0]))
