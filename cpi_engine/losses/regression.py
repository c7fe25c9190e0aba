"""Losses for numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.kernels.losses import distances
from cpi_engine.losses.loss import Loss, RowLosses, UserLoss, call_user_loss


class NumberLoss(Loss):
    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        def loss_at(value: float) -> float:
            return (share * self.of_target(sample, target, rows, np.array([[value]]))(every, every * 0)).sum()

        y, every = sample.y[target, rows], np.arange(len(rows), dtype=np.uint32)
        order = np.argsort(y)
        mean, median = (share * y).sum(), y[order[np.searchsorted(share[order].cumsum(), 0.5)]]
        return min(loss_at(mean), loss_at(median), self._search(loss_at, y))

    def _search(self, loss_at: Callable[[float], float], y: Floats) -> float:
        """For a loss whose best constant may be neither the mean nor the median."""
        return np.inf


@dataclass
class Distance(NumberLoss):
    name: str
    squared: bool

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        return partial(distances, sample.y[target].take(rows), predictions.ravel(), self.squared)


@dataclass
class UserNumberLoss(NumberLoss):
    name: str
    function: UserLoss

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        y = sample.y[target].take(rows)
        return lambda rows, chosen: call_user_loss(self.function, y[rows], predictions[chosen, 0])

    def _search(self, loss_at: Callable[[float], float], y: Floats) -> float:
        from scipy.optimize import minimize_scalar

        return minimize_scalar(
            lambda part: loss_at(y.min() + part * np.ptp(y)), bounds=(0, 1), options={"xatol": 1e-9}
        ).fun
