"""The keywords `exposure` and `offset`: on which scale they enter a model, and signs that one is missing."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Offset, Outcome, RowLabels, Sample, Target, as_numbers
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.keywords import Rows
from cpi_engine.models import Asked, Model, Prediction, prediction_of
from cpi_engine.notes import Note
from cpi_engine.schema import Forest
from cpi_engine.text import first_row

MAX_ROWS = 50_000
# Both are empirical. The level of the predictions is off if it lies this many standard errors from y's, and this share
# of y's own mean, or for other links than the logarithm of y's spread.
MIN_Z_SCORE, MIN_GAP = 3.0, 0.1
WAY_ON = "pass exposure= or offset= (--exposure, --offset)"


def has_offset(labels: RowLabels) -> bool:
    return labels.exposure is not None or labels.offset is not None


def y_of_fit(y: Any, labels: RowLabels, rows: Rows) -> Any:
    """Return what a forest was fitted on if its rows are scored out of bag: with an exposure, the rates."""
    if rows != "oob" or labels.exposure is None:
        return y
    counts = Outcome([Target()], y).values[0]
    return counts / _numbers(labels.exposure, len(counts), "exposure")


def offset_of(
    model: Model, sample: Sample, labels: RowLabels, prediction: Prediction | None
) -> tuple[Offset | None, list[Note]]:
    """Return the rows' offset. There is no `prediction` if the model is yet to be fitted."""
    if not has_offset(labels):
        if model.objective.has_offset:
            raise DataMismatchError(
                f"The model was fitted with an exposure or an offset, and predicts y only with it. So {WAY_ON}."
            )
        return None, []
    if model.objective.has_exposure_and_offset and (labels.exposure is None or labels.offset is None):
        raise DataMismatchError(
            "The model was fitted with both an exposure and an offset. "
            "Pass exposure= and offset= (--exposure, --offset)."
        )
    target = sample.targets[0]
    is_one_number = target.task == "regression" and (sample.y == sample.y[0]).all()
    if not (is_one_number or (len(sample.targets), len(target.classes or ())) == (1, 2)):
        raise CPIError("An exposure or offset is for a model of one number, or of two classes. Leave it out.")
    values = np.zeros(sample.n_rows) if labels.offset is None else _numbers(labels.offset, sample.n_rows, "offset")
    link = model.objective.link
    if labels.exposure is not None:
        if target.classes or (labels.offset is not None and link not in ("exp", None)):
            raise CPIError("An exposure multiplies a rate. For a model of anything else, pass only offset= (--offset).")
        return Offset(values + np.log(_numbers(labels.exposure, sample.n_rows, "exposure")), "exp"), []
    if link is not None or target.classes:
        return Offset(values, link or "logistic"), []
    offset = _likelier(Offset(values, "identity"), Offset(values, "exp"), sample, prediction)
    how = "added to its prediction" if offset.link == "identity" else "added to the logarithm of its prediction"
    return offset, [Note("assumed_link", f"The model does not record its link. The offset was {how}, which fits best.")]


def _numbers(given: Any, n_rows: int, keyword: str) -> Floats:
    if np.shape(given) != (n_rows,):
        raise DataMismatchError(
            f"{keyword} needs a column's name, or one number for each of {n_rows} rows, not shape {np.shape(given)}."
        )
    values = np.array(as_numbers(np.asarray(given), keyword))
    is_bad = ~np.isfinite(values) | ((values <= 0) & (keyword == "exposure"))
    if is_bad.any():
        rule = "above 0" if keyword == "exposure" else "finite"
        raise DataMismatchError(
            f"{keyword} must be {rule}, but is {values[is_bad][0]:g} in {first_row(is_bad)}. Leave out such rows."
        )
    return values


def _likelier(added: Offset, multiplied: Offset, sample: Sample, prediction: Prediction | None) -> Offset:
    rows = _tried(sample.n_rows)
    y, weight = sample.y[0, rows], sample.weight[rows]
    own = None if prediction is None else prediction.of_rows(rows)[:, 0]
    if y.min() < 0 or np.abs(added.values).max() > 100:
        return added

    def error(offset: Offset) -> float:
        predicted = offset.of_constant(rows, y, weight) if own is None else offset.shift(own, offset.values[rows])
        return float(weight @ (y - predicted) ** 2)

    return min(added, multiplied, key=error)


def _tried(n_rows: int) -> Ints:
    return np.arange(0, n_rows, -(-n_rows // MAX_ROWS))


def as_fitted(prediction: Prediction, sample: Sample, is_exposure: bool) -> Prediction:
    """Drop the model's start if the offset took its place in the fit.

    The library does not record that, and a model of y per exposure keeps its start. So the level of y decides.
    """
    objective, offset = prediction.model.objective, sample.offset
    if offset is None or not objective.start or offset.link != objective.link:
        return prediction
    rows = _tried(sample.n_rows)
    candidates = without_start(prediction, offset), prediction
    dropped, kept = (sample.y[0, rows] - sample.with_offset(rows, each.of_rows(rows))[:, -1] for each in candidates)
    is_as_documented = not is_exposure and not isinstance(prediction.model.source.model, Forest)
    doubt = MIN_Z_SCORE * is_as_documented * kept.std() / np.sqrt(len(rows))

    def gap(errors: Floats) -> float:
        if level := sample.targets[0].quantile:
            return float(abs(np.quantile(errors, level)))
        of_mean = float(abs(np.average(errors, weights=sample.weight[rows])))
        # Without a link, the objective may as well aim at the median.
        return min(of_mean, abs(float(np.median(errors)))) if offset.link == "identity" else of_mean

    if gap(kept) + doubt < gap(dropped):
        return prediction
    note = Note("start_dropped", "The offset takes the place of the model's base score, as in a fit with one.")
    return replace(candidates[0], notes=(*prediction.notes, note))


def without_start(prediction: Prediction, offset: Offset, level: float = 0.0) -> Prediction:
    """Put the `level` that was part of the fit's offset in place of the model's own start."""
    model, own = prediction.model, prediction.own
    if not (start := np.array(model.objective.start - level)):
        return prediction
    if model.forest is not None and model.forest.base_score is not None:
        model = replace(model, forest=model.forest.replace(base_score=model.forest.base_score - start))
    shifted = partial(
        Offset(np.empty(0), offset.link).shifted, offsets=-start, has_classes=bool(prediction.targets[0].classes)
    )
    return replace(prediction, model=model, own=own and replace(own, adjusted=shifted))


def signs_of_missing_offset(model: Model, y: Any, weight: Floats, prediction: Prediction | None = None) -> list[Note]:
    """Hold the level of a fitted model's predictions against y, if it does not record whether it had an offset.

    The model's plain `prediction` saves work, if it is at hand.
    """
    if model.objective.has_offset is not None:
        return []
    with suppress(CPIError):  # it is not fitted
        prediction = prediction or prediction_of(model, y, Asked())
        target, *others = prediction.targets
        if not (others or target.score or target.quantile or target.n_outputs > 2):
            rows = _tried(len(weight))
            observed = Outcome([target], y).values[0, rows]
            return _on_level(observed, prediction.of_rows(rows)[:, -1], weight[rows], model.objective.link == "exp")
    return []


def _on_level(y: Floats, predicted: Floats, weight: Floats, is_rate: bool) -> list[Note]:
    share = weight / weight.sum()
    gap = share @ (y - predicted)
    error = np.linalg.norm(share * (y - predicted - gap))
    least = MIN_GAP * share @ y if is_rate else 2.5 * MIN_GAP * y.std()
    if not abs(gap) > max(MIN_Z_SCORE * error, least):
        return []
    text = (
        f"y averages {share @ y:.3g}, but the model predicts {share @ predicted:.3g}. If it was fitted with an "
        f"exposure or offset, such as base_margin, init_score or baseline, {WAY_ON}. Without it, a feature that only "
        "goes with the offset seems needed."
    )
    return [Note("missing_offset", text, "warning" if is_rate else "note")]
