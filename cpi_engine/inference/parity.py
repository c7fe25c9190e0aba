"""How well a column is predicted, and how predictions and decisions differ between its levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.inference.standard_errors import degrees_of_freedom, variance_over_rows
from cpi_engine.losses import auc_losses

Interval = tuple[float, float, float]


@dataclass(frozen=True)
class Means:
    """Each method returns an estimate and the ends of its interval of level 1 − `alpha`, over the `groupings`."""

    weight: Floats
    groupings: Sequence[Ints]
    alpha: float

    def within(self, factors: Floats) -> "Means":
        return Means(self.weight * factors, self.groupings, self.alpha)

    def interval(self, by_row: Floats, *, cross_fitted: bool = False) -> Interval:
        mean = float(np.average(by_row, weights=self.weight))
        variance, n_independent = variance_over_rows([by_row], self.weight, not cross_fitted, self.groupings)
        if n_independent < 1.5:
            return mean, np.nan, np.nan
        margin = stdtrit(degrees_of_freedom(n_independent), 1 - self.alpha / 2) * np.sqrt(variance[0])
        return mean, mean - margin, mean + margin

    def share_explained(self, values: Floats, squared_errors: Floats, *, cross_fitted: bool = False) -> Interval:
        """Return the R² of these errors."""
        spreads = (values - np.average(values, weights=self.weight)) ** 2
        variance = np.average(spreads, weights=self.weight) or np.nan
        left = np.average(squared_errors, weights=self.weight) / variance
        return self.interval(1 - left - (squared_errors - left * spreads) / variance, cross_fitted=cross_fitted)

    def share(self, is_true: Floats) -> Interval:
        """Return a share with Wilson's interval, for as many independent rows as would make it vary so."""
        share = float(np.average(is_true, weights=self.weight))
        variance, n_independent = variance_over_rows([is_true], self.weight, True, self.groupings)
        n_rows = share * (1 - share) / variance[0] if variance[0] > 1e-20 else n_independent
        return self._wilson(share, min(n_rows, int(np.count_nonzero(self.weight))))

    def share_near(self, share: float) -> Interval:
        """Return the interval for a share that was found in another way."""
        return self._wilson(share, variance_over_rows([], self.weight, True, self.groupings)[1])

    def _wilson(self, share: float, n_rows: float) -> Interval:
        pull = ndtri(self.alpha / 2) ** 2 / n_rows
        centre, margin = share + pull / 2, np.sqrt(pull * (share * (1 - share) + pull / 4))
        return share, max((centre - margin) / (1 + pull), 0), min((centre + margin) / (1 + pull), 1)


def auc_interval(means: Means, is_level: Floats, predicted: Floats) -> Interval:
    """Return the AUC of out-of-fold predictions, with DeLong's interval.

    Predictions that hardly vary would give an interval of no width. So it is never narrower than chance where chance
    could explain the AUC.
    """
    rows = np.arange(len(predicted))
    losses = auc_losses(is_level.astype(np.intp), means.weight, np.column_stack([-predicted, predicted]))(rows, rows)
    auc, low, high = means.interval(1 - losses, cross_fitted=True)
    by_chance = np.sqrt(sum(_chance(means.within(side)) for side in (is_level, 1 - is_level)) / 12)
    if auc < 0.5 + by_chance:
        low = min(low, auc - by_chance)
    return _clipped(auc, low, max(high, 0.5 + by_chance))


def r_squared_interval(means: Means, values: Floats, predicted: Floats) -> Interval:
    r_squared, low, high = means.share_explained(values, (values - predicted) ** 2, cross_fitted=True)
    return _clipped(r_squared, low, max(high, _chance(means)))


def _chance(means: Means) -> float:
    """Return the square of the largest correlation that these rows would not show."""
    n_independent = variance_over_rows([], means.weight, True, means.groupings)[1]
    return tuning.SHARED_TRAINING * ndtri(means.alpha / 2) ** 2 / n_independent


def _clipped(*interval: float) -> Interval:
    value, low, high = np.clip(interval, 0, 1).tolist()
    return value, low, high


def outcomes_by_level(
    means: Means, codes: Ints, predicted: Floats, decided: Floats | None, observed: Floats | None = None
) -> pd.DataFrame:
    """Give each level that has rows a line. With decisions, what is `observed` is 1 for their class and else 0."""
    lines: dict[int, dict[str, Any]] = {}
    for code in np.flatnonzero(np.bincount(codes, means.weight)).tolist():
        level = means.within(codes == code)
        measures = {"prediction": level.interval(predicted), "rate": _share(level, decided)}
        if decided is not None:
            measures["prediction"] = _clipped(*measures["prediction"])
        if observed is not None and decided is None:
            measures["observed"] = level.interval(observed)
        elif observed is not None:
            measures["observed"] = level.share(observed)
            measures["true_positive_rate"] = _share(level.within(observed), decided)
            measures["false_positive_rate"] = _share(level.within(1 - observed), decided)
        lines[code] = {"rows": np.count_nonzero(level.weight)}
        for name, interval in measures.items():
            lines[code] |= dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
    return pd.DataFrame.from_dict(lines, "index")


def _share(means: Means, is_true: Floats | None) -> Interval:
    return means.share(is_true) if is_true is not None and means.weight.any() else (np.nan,) * 3


def with_ratios(outcomes: pd.DataFrame, reference: int) -> pd.DataFrame:
    """Add the ratio of each level's rate to that of the reference, after the rates."""
    rates = outcomes[["rate", "rate_low", "rate_high"]]
    ratios = [_ratio(*rate, *rates.loc[reference]) for rate in rates.itertuples(index=False)]
    table = pd.DataFrame(ratios, outcomes.index, ["ratio", "ratio_low", "ratio_high"], float)
    if rates.loc[reference, "rate"] > 0:
        table.loc[reference] = 1.0
    before = outcomes.loc[:, :"rate_high"]
    return pd.concat([before, table, outcomes.drop(columns=before.columns)], axis=1)


def _ratio(
    rate: float, low: float, high: float, other: float, other_low: float, other_high: float
) -> tuple[float, ...]:
    """Divide two independent shares, with an interval from the ends of theirs (Donner and Zou 2012)."""
    if not other > 0:
        return (np.nan,) * 3
    product = rate * other
    at_low, at_high = low * (2 * rate - low), other_low * (2 * other - other_low)
    least = at_low and at_low / (product + np.sqrt(product**2 - at_low * other_high * (2 * other - other_high)))
    most = (product + np.sqrt(product**2 - at_high * high * (2 * rate - high))) / at_high
    return rate / other, least, most


def gaps_of(codes: Ints, weight: Floats, predictions: Floats) -> Floats:
    """Return how far each level's mean lies from that of all rows, times the root of its share of the weight.

    Rows are the last axis but one of the `predictions`, and levels take their place.
    """
    by_level = (codes == np.unique(codes)[:, None]) * weight / weight.sum()
    shares = by_level.sum(axis=1, keepdims=True)
    sums = by_level @ predictions
    return (sums / shares - sums.sum(axis=-2, keepdims=True)) * np.sqrt(shares)
