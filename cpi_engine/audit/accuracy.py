"""How good a model is, in the terms of its field, and whether its predictions are at the right level."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Outcome, Sample, Target, mid_ranks
from cpi_engine.engine import effect_outputs
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline, Interval, Means
from cpi_engine.losses import choose_model_loss
from cpi_engine.measures.curves import output_names
from cpi_engine.outcomes import outcome_of

MAX_BINS, ROWS_PER_BIN, MAX_OUTPUTS = 10, 40, 6


class Calibration(NamedTuple):
    """Holds a `table` of `output`, `predicted`, `observed`, `low` and `high`, and what the two axes show."""

    table: pd.DataFrame
    predicted: str
    observed: str


def accuracy_of(baseline: Baseline, alpha: float) -> dict[str, Interval]:
    """Return each measure that suits the outcome and these predictions, with its interval."""
    means = Means(baseline.row_weight, baseline.structure.groupings, alpha)

    def of_loss(name: str) -> np.ndarray:
        loss = baseline.default_loss if baseline.default_loss.name == name else choose_model_loss(name, sample.targets)
        losses = loss.of_rows(sample, baseline.rows, baseline.predictions[:, None])[:, 0]
        return np.array(means.interval(baseline.by_row(losses))).clip(min=0)

    def complement(interval: np.ndarray) -> np.ndarray:
        return (1 - interval[[0, 2, 1]]).clip(min=0)

    sample, outcome, measures = baseline.sample, outcome_of(baseline.sample), {}
    is_single = len(sample.targets) == 1
    with suppress(CPIError):  # such as a deviance for a model that can predict 0
        if outcome == "classification":
            if is_single and np.ptp(sample.y[0, baseline.rows]):
                measures["AUC"] = complement(of_loss("auc"))
                measures["Gini"] = 2 * measures["AUC"] - 1
            measures["Brier score"] = of_loss("brier")
        elif outcome == "survival":
            measures["Concordance"] = complement(of_loss("concordance"))
        elif outcome == "ranking":
            measures["NDCG"] = complement(of_loss("ndcg"))
        elif outcome == "quantile":
            measures["Pinball loss"] = of_loss("pinball")
            for target, y, predicted in zip(sample.targets, sample.y, baseline.predictions.T, strict=True):
                is_below = baseline.by_row(1.0 * (y[baseline.rows] <= predicted))
                measures[f"Share of y below the quantile {target.quantile:g}"] = np.array(means.share(is_below))
        else:
            if is_single and outcome != "rate":
                measures["R²"] = np.array(_r_squared(baseline, means))
            measures["Root mean squared error"] = np.sqrt(of_loss("squared_error"))
            if outcome == "rate":
                measures["Poisson deviance"] = of_loss("poisson")
    if baseline.loss.name in ("poisson", "gamma", "tweedie"):
        measures[f"{baseline.loss.name.capitalize()} deviance"] = np.array(
            means.interval(baseline.by_row(baseline.losses))
        )
    return {name: (float(value), float(low), float(high)) for name, (value, low, high) in measures.items()}


def _r_squared(baseline: Baseline, means: Means) -> Interval:
    errors = baseline.by_row((baseline.sample.y[0, baseline.rows] - baseline.predictions[:, 0]) ** 2)
    return means.share_explained(baseline.sample.y[0], errors)


def calibration_of(baseline: Baseline, alpha: float) -> Calibration | None:
    """Set what was predicted beside what was seen, in bins of the prediction. A mere score has no level to check."""
    sample, target = baseline.sample, baseline.sample.targets[0]
    if target.score:
        return None
    names = output_names(sample.targets)
    outputs = list(zip(effect_outputs(sample.targets), names, strict=True))
    has_two_classes = len(sample.targets) == 1 and len(target.classes or ()) == 2
    means = Means(baseline.row_weight, baseline.structure.groupings, alpha)
    lines = [
        (name, *line)
        for output, name in outputs[has_two_classes:][:MAX_OUTPUTS]
        for line in _bins(baseline, means, output)
    ]
    table = pd.DataFrame(lines, columns=["output", "predicted", "observed", "low", "high"])
    if target.quantile:
        return Calibration(table, "Predicted quantile", "That quantile of y")
    what = (
        "probability"
        if target.classes
        else names[0]
        if target.times
        else "rate"
        if outcome_of(sample) == "rate"
        else "mean"
    )
    return Calibration(table, f"Predicted {what}", f"Observed {'share' if target.classes else what}")


def row_exposure(sample: Sample) -> Floats | float:
    """Return what each row counts for in a mean of rates, or 1 for any other outcome."""
    return np.exp(sample.offset.values) if sample.offset and outcome_of(sample) == "rate" else 1.0


def _bins(baseline: Baseline, means: Means, output: int) -> Iterator[tuple[float, ...]]:
    sample = baseline.sample
    is_scored = means.weight > 0
    is_rate = outcome_of(sample) == "rate"
    predicted = baseline.by_row((baseline.without_offset if is_rate else baseline.predictions)[:, output])
    n_bins = int(np.clip(is_scored.sum() // ROWS_PER_BIN, 2, MAX_BINS))
    bins = np.full(sample.n_rows, -1)
    bins[is_scored] = n_bins * mid_ranks(predicted[is_scored])
    exposure = row_exposure(sample)
    for number in np.unique(bins[is_scored]):
        within = means.within((bins == number) * exposure)
        mean = float(np.average(predicted, weights=within.weight))
        yield mean, *_observed(baseline, within, output, predicted - mean)


def _observed(baseline: Baseline, within: Means, output: int, from_mean: Floats) -> Interval:
    """Return what a bin's rows show. Their predictions lie `from_mean` above the bin's mean one."""
    sample, target = baseline.sample, baseline.sample.targets[0]
    if target.times:
        return _survival(sample.y, within, target.times[output])
    y = sample.outcome.by_output[output]
    if level := sample.targets[output % len(sample.targets)].quantile:
        is_inside = within.weight > 0
        _, low, high = within.share_near(level)
        value, low, high = np.quantile((y - from_mean)[is_inside], [level, low, high])
        return value, low, high
    if target.classes:
        return within.share(y)
    return within.interval(sample.offset.removed(y) if sample.offset and outcome_of(sample) == "rate" else y)


def _survival(y: Floats, within: Means, time: float) -> Interval:
    """Return Kaplan and Meier's estimate, with an interval for as many rows as are known to have come so far."""
    times = np.unique(np.append(y[0][y[0] <= time], time))
    curve = Outcome([Target(times=tuple(times))], y.T).survival_curves(np.zeros(y.shape[1], int), within.weight, 1)[0]
    is_known = (y[0] > time) | (y[1] > 0)
    if not (within.weight * is_known).any():
        return float(curve[-1]), 0.0, 1.0
    return within.within(is_known).share_near(float(curve[-1]))
