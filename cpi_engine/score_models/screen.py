"""A cheap look at whether a linear model has left anything to find, and in which predictors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import is_two_valued
from cpi_engine.kernels.regression import explained_by_sets
from cpi_engine.score_models.design import Design, is_among

# The constants are empirical. This is the level of each of the screen's two tests.
FALSE_ALARMS = 0.01
# From this many screened cells, the other folds are screened only if the first fails at this level.
LARGE_TABLE, DOUBT = 80_000, 0.05
# What this many rows cannot show is too small to matter.
MOST_SCREENED = 4000
MOST_TESTED = 40  # of the columns, and of the features with levels
MOST_PAIRED = 16  # columns whose products are tested
# Where the coarse bins of a normal score end.
EDGES = np.array([-1.5, -0.9, -0.4, 0, 0.4, 0.9, 1.5])


class CandidatePredictors(NamedTuple):
    """These predictors may explain a linear model's residuals.

    `columns` are the design's, the most promising first. `level_features` are those whose levels differ in the
    residuals.
    """

    columns: Ints
    level_features: list[int]


class Screen:
    """The screen compares residuals, and their sizes, between the bins of each column and the levels of each feature.

    Then it tries the products of the most promising columns, since an interaction may show in no single one.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.rows = [np.sort(fold.train)[:MOST_SCREENED].astype(np.uint32) for fold in design.folds]
        end = max(rows.max(initial=0) for rows in self.rows) + 1
        groupings = [
            *np.searchsorted(EDGES, design.matrix[:, :end]),
            *(levels[:end] for levels in design.levels.values()),
        ]
        self.first = np.cumsum([0, *(int(sets.max()) + 1 for sets in groupings)])
        self.table = np.ascontiguousarray(np.reshape(groupings, (-1, end)).T + self.first[:-1], np.uint32)
        self.owner = np.append(design.owner, list(design.levels)).astype(int)

    def by_fold(self, target: Floats, fits: Floats, members: Sequence[int]) -> list[CandidatePredictors | None]:
        """Screen each fold. The folds share most rows, so in a large table a clear first fold stands for all."""
        if self.table.size >= LARGE_TABLE and not self.candidates(0, target, fits[0], members, DOUBT):
            return [None] * len(fits)
        return [self.candidates(fold, target, fit, members) for fold, fit in enumerate(fits)]

    def candidates(
        self, fold: int, target: Floats, fit: Floats, members: Sequence[int], level: float = FALSE_ALARMS
    ) -> CandidatePredictors | None:
        """Return the predictors that may explain `target - fit`, or None if the residuals show no structure.

        Both are in the design's order, and only the fold's training rows are read.
        """
        design = self.design
        rows = self.rows[fold]
        usable = ~is_among(self.owner, members)
        fit = fit[rows]
        residuals = target[rows] - fit
        # A rare level may have no row in this fold.
        if len(rows) < 20 or not usable.any() or not np.ptp(target[rows]):
            return None
        if (spread := residuals.std()) <= 1e-5 * (fit_spread := fit.std()):
            return None
        inflation = design.design_effect(residuals, rows)
        residuals -= residuals.mean()
        p_values = self._p_values(rows, residuals / spread, inflation, usable)
        n_columns = len(design.owner)
        alpha = level / usable.sum()
        columns = np.argsort(p_values[:, :n_columns].min(axis=0), kind="stable")
        columns = columns[usable[columns]]
        # A target of two values has a spread that follows its mean, and so is no sign of anything else.
        if p_values[: 1 if is_two_valued(target[rows]) else 2, usable].min() >= alpha / 2:
            paired = design.matrix[columns[:MOST_PAIRED], : rows[-1] + 1].take(rows, axis=1)
            factors = np.vstack([fit / (fit_spread or 1), paired], dtype=np.float32)
            if not _has_interaction(factors, (residuals / spread).astype(np.float32), inflation, level):
                return None
        by_level = n_columns + np.argsort(p_values[0, n_columns:], kind="stable")
        differing = by_level[usable[by_level] & (p_values[0, by_level] < alpha)]
        return CandidatePredictors(columns, self.owner[differing].tolist())

    def _p_values(self, rows: Ints, residuals: Floats, inflation: float, usable: Bools) -> Floats:
        """Run an analysis of variance for each grouping. Return the p-values for the residuals and for their sizes."""
        n_sets, *between = explained_by_sets(self.table, self.first, rows, residuals)
        within = len(rows) * np.array([[1], [np.abs(residuals).var()]]) - between
        n_free, n_left = np.maximum(n_sets - 1, 1), np.maximum(len(rows) - n_sets, 1)
        ratio = np.maximum(between, 0) / n_free / (np.maximum(within, 1e-6 * len(rows)) / n_left) / inflation
        # Of very many groupings, only those with the largest excess are worth the time of a p-value.
        order = np.argsort((1 - ratio.max(axis=0)) * np.sqrt(n_free))
        order = order[usable[order]]
        is_column = order < len(self.design.owner)
        largest = np.concatenate([order[is_column][:MOST_TESTED], order[~is_column][:MOST_TESTED]])
        n_free, n_left, ratio = n_free[largest], n_left[largest], ratio[:, largest]
        p_values = np.ones((2, len(n_sets)))
        # The second term ranks those whose p-value is too small for a float.
        p_values[:, largest] = np.maximum(fdtrc(n_free, n_left, ratio), 1e-290 / (1 + ratio * n_free))
        return p_values


def _has_interaction(factors: Floats, residuals: Floats, inflation: float, level: float) -> bool:
    """Test whether the slope of one factor follows another, or its square. This score test lets the spread vary."""
    weighted = factors * residuals
    squares = factors * factors
    bends = squares - 1
    sums = np.hstack([weighted @ factors.T, weighted @ bends.T])
    weighted *= weighted
    bends *= bends
    statistics = sums**2 / (np.hstack([weighted @ squares.T, weighted @ bends.T]) + 1e-20)
    return bool(chdtrc(1, statistics.max() / inflation) < level / statistics.size)
