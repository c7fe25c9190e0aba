"""The deviances of counts and amounts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.errors import DataMismatchError
from cpi_engine.losses.loss import Loss, RowLosses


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
