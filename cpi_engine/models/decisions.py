"""A classifier's labels and its probabilities, where these are not the same thing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import tried_rows
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.models.answers import FOR_LABELS, from_labels
from cpi_engine.models.own_prediction import OwnPrediction, recorded_targets
from cpi_engine.models.prediction import Prediction


def with_cutoff(prediction: Prediction, cutoff: float) -> Prediction:
    """Decide for the last class above this probability, whatever the model itself decides."""
    target, *others = prediction.targets
    if others or len(target.classes or ()) != 2 or (prediction.own and prediction.own.in_labels):
        raise CPIError("cutoff is for a model that gives the probabilities of two classes. Leave it out.")
    return replace(prediction, targets=(replace(target, cutoffs=(1 - cutoff, cutoff)),))


def select_output_for_loss(
    prediction: Prediction, loss_name: str, reads_labels: bool, reads_only_order: bool
) -> Prediction:
    """Choose what the loss gets. If that is probabilities, keep the model's own decisions beside them."""
    own, estimator = prediction.own, prediction.model.source.model
    if own is None or own.from_adapter or own.targets[0].classes is None or (own.in_labels and reads_labels):
        return prediction
    if own.in_labels:
        if not reads_only_order or not hasattr(estimator, "decision_function") or own.targets[0].n_outputs > 2:
            raise DataMismatchError(
                f"The model returns labels, but the loss {loss_name} needs probabilities. {FOR_LABELS}"
            )
        scores = replace(own, method=partial(_squashed, estimator.decision_function), in_labels=False)
        return replace(prediction, own=scores)
    # A plugin names another function where the model's own `predict` gives something else, such as raw scores.
    is_settled = prediction.targets[0].cutoffs or prediction.model.objective.predict
    decisions = None if is_settled else _other_decisions(own, estimator, prediction.table)
    if decisions is None or not reads_labels:
        return replace(prediction, decisions=decisions)
    return replace(
        prediction, own=decisions, why_not_trees="Its predict does not always choose the most probable class."
    )


def _other_decisions(own: OwnPrediction, estimator: Any, table: Any) -> OwnPrediction | None:
    """Return the estimator's `predict`, or None if that chooses the most probable class."""
    recorded = recorded_targets(estimator)
    if len(own.targets) > 1 or not recorded or not hasattr(estimator, "predict"):
        return None
    decisions = replace(own, method=estimator.predict, targets=recorded, in_labels=True)
    rows = tried_rows(table)
    shares, labels = own(rows), decisions.answer(rows)
    if np.size(labels) != len(shares):  # its predict gives no labels
        return None
    share_of_decision = (shares * from_labels(labels, recorded, len(shares))).sum(axis=1)
    return None if (share_of_decision >= shares.max(axis=1) - 1e-6).all() else decisions


def _squashed(decision_function: Callable[[Any], Floats], table: Any) -> Floats:
    """Map scores to the range from 0 to 1. The loss needs only their order."""
    return 0.5 + np.arctan(decision_function(table)) / np.pi
