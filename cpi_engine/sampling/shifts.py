"""A shift moves a donor's residual to the row's own predicted mean and spread, which removes the cell's width."""

from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import is_two_valued
from cpi_engine.kernels.donors import shifted_donors
from cpi_engine.score_models import ColumnScore, Design, ValueFit


class Shifted(NamedTuple):
    """Holds, by rows by draws, the `holders` of the nearest observed values.

    Where none is near, the moved value itself is among the `values`. These are otherwise NaN, or None altogether.
    """

    holders: Ints
    values: Floats | None = None


class RankShift:
    """This shift works on normal scores, so that every value is an observed one."""

    def __init__(self, design: Design, score: ColumnScore, normal: Floats) -> None:
        # The coded column is the normal score, standardized.
        low, high = np.nanargmin(normal), np.nanargmax(normal)
        slope = (normal[high] - normal[low]) / (score.values[high] - score.values[low])
        mean = normal[low] + slope * ((0 if score.mean is None else score.mean) - score.values[low])
        in_design = np.empty((len(normal), 3), np.float32)
        in_design[:, 0], in_design[:, 1], in_design[:, 2] = normal - mean, mean, _spread(score)
        self.by_row = in_design.take(design.index_of_row, axis=0)
        self.rising = design.rising_rows(score.feature)[: np.count_nonzero(~np.isnan(normal))]

    def apply(self, rows: Ints, donors: Ints) -> Shifted:
        """Shift the donors' values. A missing one stays as it is."""
        return Shifted(shifted_donors(self.by_row, self.rising, rows, donors, tuning.MAX_RESCALING))


class ValueShift:
    """This shift works on the values themselves, or on their logarithms."""

    def __init__(self, design: Design, score: ColumnScore, fit: ValueFit) -> None:
        self.is_log = fit.scale.is_log
        self.is_continuous = design.is_continuous(score.feature)
        self.is_whole = not np.nan_to_num(design.values(score.feature) % 1).any()
        in_sample = design.index_of_row
        self.mean = fit.mean[in_sample]
        self.residual = (fit.values - fit.mean)[in_sample]
        self.spread = _spread(score)[in_sample]
        # The bound keeps rounding from making new values where the others determine the feature.
        self.near = max(tuning.NEAR_VALUE * np.nanmedian(np.abs(self.residual)), 1e-6 * np.nanstd(fit.values))
        order = np.argsort(fit.values, kind="stable")[: np.count_nonzero(~np.isnan(fit.values))]
        self.rising = design.rows[order].astype(np.uint32)
        self.observed = fit.values[order]
        # The largest value of a long tail is no bound, unless the values are shares.
        self.highest = np.inf if fit.has_long_tail and np.exp(self.observed[-1]) > 1 else self.observed[-1]
        self.borders = (self.observed[1:] + self.observed[:-1]) / 2

    def apply(self, rows: Ints, donors: Ints) -> Shifted:
        """Shift the donors' values. A missing one stays as it is."""
        ratio = self.spread[rows, None] / self.spread[donors]
        ratio = ratio.clip(1 / tuning.MAX_RESCALING, tuning.MAX_RESCALING)
        moved = self.mean[rows, None] + ratio * self.residual[donors]
        moved = moved.clip(self.observed[0], self.highest)
        nearest = np.searchsorted(self.borders, moved)
        holders = np.where(np.isnan(moved), donors, self.rising[nearest])
        is_far = np.abs(self.observed[nearest] - moved) > self.near
        if not (self.is_continuous and is_far.any()):
            return Shifted(holders)
        values = np.where(is_far, np.exp(moved) if self.is_log else moved, np.nan)
        return Shifted(holders, values.round() if self.is_whole else values)


def _spread(score: ColumnScore) -> Floats:
    return np.ones(len(score.values)) if score.spread is None else score.spread.clip(min=score.spread.mean() / 5)


def shift_of(design: Design, column: ColumnScore) -> RankShift | ValueShift | None:
    """Return a shift if the column is a number with more than two values, and something was predicted for it."""
    if column.value_fit is not None:
        return ValueShift(design, column, column.value_fit)
    if design.is_nominal(column.feature) or (column.mean is None and column.spread is None):
        return None
    normal = design.normal_scores(column.feature)
    return None if is_two_valued(normal[~np.isnan(normal)]) else RankShift(design, column, normal)
