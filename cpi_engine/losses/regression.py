"""Losses for numbers: errors, the deviances of counts and amounts, and the pinball loss of quantiles."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.errors import DataMismatchError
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


@dataclass(frozen=True)
class Deviance(Loss):
    """This is the deviance of a y whose variance grows with this `power` of its mean: 1 for Poisson, 2 for gamma."""

    name: str
    power: float

    @property
    def settings(self) -> dict[str, Any]:
        return {"tweedie_power": self.power} if self.name == "tweedie" else {}

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        y = sample.y[target].take(rows)
        if y.min() < 0 or (self.power >= 2 and y.min() == 0):
            rule = "above 0" if self.power >= 2 else "0 or more"
            raise DataMismatchError(f"The loss {self.name} needs a y that is {rule}, not {y.min():g}. Choose another.")
        return lambda rows, chosen: self._deviances(y[rows], predictions[chosen, 0])

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        y = sample.y[target, rows]
        return float(share @ self._deviances(y, np.full(len(y), share @ y)))

    def _deviances(self, y: Floats, predicted: Floats) -> Floats:
        if np.any((predicted < 0) | ((predicted == 0) & (y > 0))):
            raise DataMismatchError(
                f"The loss {self.name} needs predictions above 0, but the model gives {predicted.min():g}, perhaps "
                'only with an exchanged value. Clip its predictions in a function, or use loss="squared_error".'
            )
        mean, power = predicted.clip(min=1e-300), self.power
        if power == 1:
            return 2 * (xlogy(y, y / mean) - y + mean)
        if power == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        saturated = y ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (saturated - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power))


@dataclass(frozen=True)
class Pinball(Loss):
    """A y above the prediction costs the level times the gap, and one below it the rest. `levels` is by target."""

    levels: tuple[float, ...]
    name = "pinball"

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        y = sample.y[target].take(rows)
        return lambda rows, chosen: _pinball(y[rows] - predictions[chosen, 0], self.levels[target])

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        y, level = sample.y[target, rows], self.levels[target]
        order = np.argsort(y)
        quantile = y[order[min(int(np.searchsorted(share[order].cumsum(), level)), len(y) - 1)]]
        return float(share @ _pinball(y - quantile, level))


def _pinball(gaps: Floats, level: float) -> Floats:
    return gaps * (level - (gaps < 0))


def level_of(loss: Loss, sample: Sample) -> float | None:
    """Return the level of the quantile that a loss asks for, by trying it on a made-up `sample` of numbers.

    It is None unless the loss grows in step with the error, and faster on one side than on the other.
    """
    rows, errors = np.arange(sample.n_rows), np.array([0, -0.02, -0.01, 0.01, 0.02])
    try:
        with warnings.catch_warnings(action="ignore"):
            losses = loss.of_rows(sample, rows, (sample.y[0, :, None] + errors)[..., None]).mean(axis=0)
    except Exception:  # the real rows will give the error
        return None
    far_below, below, above, far_above = losses[1:] - losses[0]
    is_straight = np.allclose([far_below, far_above], [2 * below, 2 * above], rtol=1e-6, atol=0)
    if not (is_straight and min(below, above) > 0) or np.isclose(below, above, rtol=1e-6, atol=0):
        return None
    return round(float(below / (below + above)), 6)
