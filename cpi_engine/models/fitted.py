"""A fitted model of any kind beside the user's X: what it reads, what it predicts, and whether its trees can."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Feature, Target, align, by_rows, columns_of, default_names, is_sparse, like
from cpi_engine.errors import DataMismatchError, InBagError, InvalidModelError, UnsupportedModelError
from cpi_engine.models.answers import FOR_LABELS
from cpi_engine.models.inputs import native_inputs
from cpi_engine.models.native import as_at_training, has_native_predict, native_predict, prediction_difference
from cpi_engine.models.own_prediction import (
    OwnPrediction,
    is_estimator,
    prediction_of_estimator,
    prediction_of_function,
    recorded_targets,
    tried_rows,
)
from cpi_engine.models.plugins import USE_EXPLAIN
from cpi_engine.models.source import Source
from cpi_engine.schema import Forest

OTHER_DECISIONS = (
    "The model's predict does not always choose the most probable class, as with a tuned threshold. Influence is for "
    'the most probable class. To judge its own decisions, pass a loss on labels, such as loss="error_rate".'
)


class FittedModel:
    """What `explain` needs to know of a model.

    Attributes
    ----------
    table, names
        X with just the model's input columns, and the names that they are reported under.
    inputs
        These columns as the model records them, if it does.
    forest
        Its trees, if an adapter reads them.
    own
        Its own prediction, if it can be asked for that.
    obstacle
        Why the trees cannot stand in for its own prediction, or None.
    """

    def __init__(self, source: Source, X: Any, y: Any, *, held_out: bool, as_numbers: bool = False) -> None:
        self.model, self.warnings = source.model, list[str]()
        self.forest, self.obstacle, self.bag_error = _read_trees(source, X, y, held_out)
        inputs = self.forest.inputs if self.forest else native_inputs(getattr(self.model, "__self__", self.model))
        table, self.names = align(X, inputs or columns_of(X))
        self.table, self.inputs = by_rows(table), inputs
        self.own = self._own_prediction(source, X, y, inputs, as_numbers)
        if self.forest is not None:
            self.obstacle = self.forest.prediction_note or self._difference(self.forest)

    @property
    def targets(self) -> tuple[Target, ...]:
        if self.own is not None:
            return self.own.targets
        assert self.forest is not None
        return self.forest.targets

    def answer_to(self, loss_name: str, reads_labels: bool) -> None:
        """Choose between the model's labels and its probabilities, where these are not the same thing."""
        own, model = self.own, self.model
        if own is None or own.targets[0].classes is None:
            return
        if own.in_labels and not reads_labels:
            if loss_name != "auc" or not hasattr(model, "decision_function") or own.targets[0].n_outputs > 2:
                raise DataMismatchError(
                    f"The model returns labels, but the loss {loss_name} needs probabilities. {FOR_LABELS}"
                )
            self.own = OwnPrediction(self._asking(partial(_squashed, model.decision_function)), own.targets)
        elif (
            not own.in_labels
            and len(own.targets) == 1
            and hasattr(model, "predict")
            and (recorded := recorded_targets(model))
        ):
            decisions, tried = OwnPrediction(self._asking(model.predict), recorded, True), tried_rows(self.table)
            shares = own(tried)
            if ((shares * decisions(tried)).sum(axis=1) >= shares.max(axis=1) - 1e-6).all():
                return
            if reads_labels:
                self.own, self.obstacle = decisions, "Its predict does not always choose the most probable class."
            else:
                self.warnings.append(OTHER_DECISIONS)

    def answer_at_common_times(self, y: Any) -> None:
        """For survival under cross-validation, where each copy's trees have times of their own."""
        self.own = prediction_of_estimator(self.model, self._asking, self.table, y)
        self.obstacle = "The folds' survival curves are read at common times."

    def _own_prediction(
        self, source: Source, X: Any, y: Any, inputs: Sequence[Feature] | None, as_numbers: bool
    ) -> OwnPrediction | None:
        model, forest = self.model, self.forest
        self._prepare = (
            partial(as_at_training, forest) if forest else partial(_as_recorded, inputs) if inputs else like(X)
        )
        if isinstance(model, Forest) or (isinstance(model, Path) and forest and not forest.prediction_note):
            return None
        has_options = any(name not in ("adapter", "in_bag") for name in source.arguments)
        n_recorded = len(recorded_targets(model) or ())
        # An adapter knows best how its library gives survival curves, or several targets under one list of classes.
        is_special = forest is not None and (forest.targets[0].times or len(forest.targets) > n_recorded > 0)
        if is_estimator(model) and not has_options and not is_special:
            own = prediction_of_estimator(model, self._asking, self.table, y)
            numbered = forest is not None and own.targets[0].classes == tuple(range(forest.n_outputs))
            return replace(own, targets=forest.targets) if forest and numbered and forest.classes else own
        if has_native_predict(model, source.arguments.get("adapter")):
            ask = self._asking(partial(native_predict, model, **source.arguments))
            return (
                OwnPrediction(ask, forest.targets) if forest else prediction_of_function(ask, self.table, y, as_numbers)
            )
        if forest is not None:
            return None
        function = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
        if not callable(function) or isinstance(model, type):
            raise UnsupportedModelError(
                self.obstacle
                if isinstance(model, Path)
                else f"A {type(model).__name__} is no model. Pass a fitted estimator, its file, or a function of X."
            )
        own = prediction_of_function(self._asking(function), self.table, y, as_numbers)
        recorded = recorded_targets(getattr(function, "__self__", None))
        return replace(own, targets=recorded) if recorded and own.targets[0].classes else own

    def _asking(self, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return partial(_prepared, method, self._prepare)

    def _difference(self, forest: Forest) -> str | None:
        """Whatever the adapter believes, a subclass or a setting may make the model predict something else."""
        if self.own is None:
            return None
        ours = forest.predict(tried_rows(self.table))
        if self.own.in_labels:
            return "It predicts labels alone."
        difference = prediction_difference(forest, ours, self.own(tried_rows(self.table)))
        return difference and f"Its trees do not give its own prediction: {difference}."


def _read_trees(source: Source, X: Any, y: Any, held_out: bool) -> tuple[Forest | None, str | None, InBagError | None]:
    try:
        forest = source.adapted(X, y, held_out)
    except (UnsupportedModelError, InBagError) as error:
        if isinstance(error, InvalidModelError):
            raise
        unknown = str(error).startswith("No adapter reads")
        reason = "No adapter reads it as trees." if unknown else str(error).removesuffix(USE_EXPLAIN).strip()
        return None, reason, error if isinstance(error, InBagError) else None
    return forest, None, None


def _as_recorded(inputs: Sequence[Feature], table: Any) -> Any:
    """With the names that the model knows, or without any."""
    if inputs[0].name is None:
        is_named = isinstance(table, pd.DataFrame) and not pd.api.types.is_integer_dtype(table.columns)
        return table.to_numpy() if is_named else table
    if isinstance(table, np.ndarray):
        table = pd.DataFrame(table).infer_objects()
    return table if is_sparse(table) else table.set_axis(default_names(inputs), axis=1)


def _prepared(method: Callable[[Any], Any], prepare: Callable[[Any], Any], table: Any) -> Any:
    return method(prepare(table))


def _squashed(decision_function: Callable[[Any], Floats], table: Any) -> Floats:
    """The AUC needs only the order of the scores."""
    return 0.5 + np.arctan(decision_function(table)) / np.pi
