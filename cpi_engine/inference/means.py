"""Weighted means and shares over rows, with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from cpi_engine.arrays import Floats, Ints
from cpi_engine.inference.standard_errors import degrees_of_freedom, variance_over_rows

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
