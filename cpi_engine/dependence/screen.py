"""A cheap look at which predictors have anything to say about residuals."""

from functools import partial

import numpy as np
from scipy.special import chdtrc

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.dependence.design import STEPS
from cpi_engine.kernels.boosting import bin_sums

FALSE_ALARMS = 0.01
# Where the coarse bins of a number start. The last holds its missing values.
COARSE = np.array([0, *(STEPS // 2 + np.array([-18, -11, -5, 0, 5, 11, 18])), STEPS])


class Screen:
    """It looks at the residuals and at their size, since an interaction may show only there."""

    def __init__(self, bins: Ints, is_nominal: Bools, residuals: Floats) -> None:
        self.is_nominal, self.variances = is_nominal, np.array([residuals.var(), np.abs(residuals).var()])
        n_bins = max(int(bins[is_nominal].max(initial=0)), STEPS) + 1
        self._sums = partial(bin_sums, bins, residuals, n_bins)
        self._total = self._sums(0, len(residuals))

    def finds_any(self, usable: Bools) -> bool:
        return bool(self._chances(self._total)[0][usable].min() < FALSE_ALARMS / usable.sum())

    def sums_outside(self, fold: slice) -> Floats:
        """Predictors by bins by the count, the sum of residuals and the sum of their sizes."""
        return self._total - self._sums(fold.start, fold.stop)

    def ranking(self, sums: Floats) -> Ints:
        """The predictors, the most promising first."""
        chance, statistic = self._chances(sums)
        return np.lexsort((-statistic, chance))

    def _chances(self, sums: Floats) -> tuple[Floats, Floats]:
        statistic, freedom = self._between_bins(np.add.reduceat(sums, COARSE, axis=1))
        statistic[self.is_nominal], freedom[self.is_nominal] = self._between_bins(sums[self.is_nominal])
        return chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), statistic

    def _between_bins(self, sums: Floats) -> tuple[Floats, Ints]:
        """Per predictor, the larger χ² of the two means by bin, and its degrees of freedom."""
        counts, totals = sums[:, :, :1], sums[:, :, 1:]
        squares = (totals**2 / np.maximum(counts, 1)).sum(axis=1)
        squares -= totals.sum(axis=1) ** 2 / np.maximum(counts.sum(axis=1), 1)
        return (squares / np.maximum(self.variances, 1e-12)).max(axis=1, initial=0), (counts > 0).sum(axis=(1, 2)) - 1
