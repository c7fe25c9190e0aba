"""From a fitted model to what predicts its rows: the trees where they can, and otherwise its own `predict`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import (
    Outcome,
    RowStructure,
    Sample,
    Target,
    code_columns,
    dependence_on_inputs,
    make_sample,
    renumbered,
)
from cpi_engine.engine import Predictor, ScoredRows, ThroughPredict, ThroughTrees, out_of_bag_rows
from cpi_engine.errors import DataMismatchError, InBagError
from cpi_engine.models import Asked, Model, Prediction, prediction_of, select_output_for_loss, with_cutoff
from cpi_engine.notes import Note, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.schema import Forest
from cpi_engine.verify import Overlap, TrainingCheck, overlap_with_training

WAYS_ON = (
    'Say which rows these are: rows="held_out" (--held-out) if the model never saw them, or cv=5 (--cv 5) to fit '
    "copies of an estimator and score each on the rest. Training rows cannot be scored as they are, since they make "
    "noise look important."
)
TRAINING_ROWS = (
    "These rows are, or include, the model's training rows: its leaves give back their y. That makes noise look "
    "important. Pass only rows that the model never saw, or pass cv=5 (--cv 5) for a model with no frozen part. A "
    "random forest can also score its training data out of bag, without rows (--held-out)."
)


class Fold(NamedTuple):
    """Pairs a predictor and its rows with what the result must say of them."""

    scored: ScoredRows
    adapter: str | None
    why_not_trees: str | None
    notes: list[Note]
    may_be_seen: bool = False


def on_new_rows(prediction: Prediction, y: Any, rows: Ints, *, check: bool, inputs: Ints | None = None) -> Fold:
    """Predict rows that are new to the model. With `check`, look for signs that it has seen them after all.

    `inputs` are the sample's features in the order of the model's columns, where that is another.
    """
    model, forest = prediction.model, prediction.model.forest
    inputs = np.arange(len(model.inputs)) if inputs is None else inputs
    notes = list(prediction.notes)
    adapter = forest.adapter if forest else None
    decider = _decider(prediction, inputs)
    may_be_seen = False
    if forest is not None:
        sample = make_sample(forest, model.X, _y_for(forest, prediction, y), held_out=True)
        if check:
            overlap = overlap_with_training(forest, sample)
            if overlap is Overlap.CERTAIN:
                raise DataMismatchError(TRAINING_ROWS)
            may_be_seen = overlap is Overlap.LIKELY
        if prediction.own is None or prediction.why_not_trees is None:
            predictor, why_not_trees = _through_forest(forest, sample, prediction, inputs, None)
            return Fold(
                ScoredRows(predictor, rows, decider), adapter, why_not_trees, notes + _notes_of(forest), may_be_seen
            )
    assert prediction.own is not None
    predictor = ThroughPredict(prediction.own, prediction.table, inputs)
    return Fold(ScoredRows(predictor, rows, decider), adapter, prediction.why_not_trees, notes, may_be_seen)


def require_bags(prediction: Prediction) -> Forest:
    forest, bag_error = prediction.model.forest, prediction.model.bag_error
    if bag_error is not None:
        raise InBagError(f"{bag_error}\nOr pass cv=5 (--cv 5), for an estimator.") from bag_error
    if forest is None or forest.in_bag is None or forest.in_bag.all():
        advice = "" if forest is None or forest.is_boosted else f" {forest.bag_advice or ''}".rstrip()
        raise InBagError(f"This model has no out-of-bag rows.{advice}\n{WAYS_ON}")
    if prediction.why_not_trees and prediction.own is not None:
        raise InBagError(
            f"Out of bag only the trees can predict, and not the model itself. {prediction.why_not_trees} {WAYS_ON}"
        )
    return forest


def check_training_rows(model: Model, y: Any, workers: Workers) -> list[Note]:
    """Refuse rows that are not the training data of a forest with bags. Return a note if the check was rough."""
    forest = model.forest
    if forest is None or forest.in_bag is None or forest.in_bag.all():
        return []
    check = TrainingCheck(forest, make_sample(forest, model.X, y))
    return [Note("rough_check_of_y", text) for text in check.run(workers)]


def out_of_bag(prediction: Prediction, y: Any, structure: RowStructure) -> Fold:
    forest = require_bags(prediction)
    in_bag = forest.in_bag
    assert in_bag is not None
    sample = make_sample(forest, prediction.model.X, y)
    _require_bags_apart(in_bag, structure)
    predictor, why_not_trees = _through_forest(forest, sample, prediction, np.arange(len(forest.inputs)), in_bag)
    scored = ScoredRows(predictor, out_of_bag_rows(forest), _decider(prediction, np.arange(len(forest.inputs))))
    return Fold(scored, forest.adapter, why_not_trees, [*prediction.notes, *_notes_of(forest)])


def _decider(prediction: Prediction, inputs: Ints) -> Predictor | None:
    return ThroughPredict(prediction.decisions, prediction.table, inputs) if prediction.decisions else None


def _y_for(forest: Forest, prediction: Prediction, y: Any) -> Any:
    """Return y, or a stand-in if the model predicts something other than its trees, which then only check X."""
    kinds = [[(target.classes, target.task == "survival") for target in each.targets] for each in (forest, prediction)]
    if kinds[0] == kinds[1]:
        return Outcome(prediction.targets, y).values.T if prediction.targets[0].quantile else y
    return stand_in_y(forest.targets, prediction.table.shape[0])


def plain_prediction(model: Model, y: Any = None, cutoff: float | None = None) -> Prediction:
    """Find out what the model predicts, where no loss is asked for. Classes come as probabilities if it has them."""
    prediction = prediction_of(model, y, Asked(has_cutoff=cutoff is not None))
    if cutoff is not None:
        prediction = with_cutoff(prediction, cutoff)
    if prediction.own and prediction.own.in_labels:
        return prediction
    return select_output_for_loss(prediction, "brier", reads_labels=False, reads_only_order=False)


def stand_in_y(targets: Sequence[Target], n_rows: int) -> Any:
    """Return a constant y for these targets, for work in which y plays no part."""
    constants = [target.classes[0] if target.classes else 0.0 for target in targets]
    return pd.DataFrame([[3.0, 1.0] if targets[0].task == "survival" else constants] * n_rows)


def _notes_of(forest: Forest) -> list[Note]:
    notes = [Note("from_adapter", text) for text in forest.notes]
    if forest.prediction_note:
        doubt = "What is explained may not be the library's own prediction, which cannot be asked for."
        notes.append(warning("other_prediction", f"{doubt} {forest.prediction_note}"))
    return notes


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
    forest: Forest, sample: Sample, prediction: Prediction, inputs: Ints, in_bag: Bools | None
) -> tuple[Predictor, str | None]:
    """Return the fastest predictor that the forest allows, and the reason if that is not its trees."""
    if forest.transform is None:
        return ThroughTrees(forest, sample.columns, inputs, in_bag), None
    reaches = dependence_on_inputs(forest.transform, prediction.model.X, sample.columns)
    if (reaches.sum(axis=0) <= 1).all():
        input_of_feature = np.where(reaches.any(axis=0), inputs[reaches.argmax(axis=0)], -1)
        return ThroughTrees(forest, sample.columns, input_of_feature, in_bag), None
    function = prediction.own if prediction.own is not None and in_bag is None else partial(_after_steps, forest)
    predictor = ThroughPredict(function, prediction.table, inputs, in_bag)
    return predictor, "Its pipeline makes some features from several columns."


def _after_steps(forest: Forest, table: Any, in_bag: Bools | None = None) -> Floats:
    columns, _ = code_columns(forest, renumbered(table))
    trees = ThroughTrees(forest, columns, np.full(len(forest.features), -1), in_bag)
    return trees.predict(np.arange(table.shape[0]))
