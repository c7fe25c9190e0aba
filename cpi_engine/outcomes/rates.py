"""A model that predicts a count or an amount for each unit of exposure. The test is that of a Poisson regression."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.outcomes.response import Response, Scored, floored

MAX_SCORE = 30


class Count(Response):
    """y is expected to be the exponential of the score, times an exposure."""

    @abstractmethod
    def exposures(self, rates: Floats) -> Floats:
        """Return each row's exposure, which may follow from the rates of all rows."""

    def residual(self, scores: Floats) -> Floats:
        return self.y - self.step_weight(scores)

    def weight(self, scores: Floats) -> Floats:
        rates = np.exp(scores.clip(-MAX_SCORE, MAX_SCORE))
        return (floored(rates) * self.exposures(rates)).clip(min=1e-9)

    def step_weight(self, scores: Floats) -> Floats:
        rates = np.exp(scores.clip(-MAX_SCORE, MAX_SCORE))
        return (rates * self.exposures(rates)).clip(min=1e-9)


@dataclass(frozen=True, kw_only=True)
class Rate(Count):
    exposure: Floats

    def exposures(self, rates: Floats) -> Floats:
        return self.exposure


def rate_responses(scored: Scored) -> list[Response]:
    sample = scored.sample
    assert sample.offset is not None
    exposure = np.exp(sample.offset.values - sample.offset.values.max())
    exposure /= exposure.mean()
    y = sample.y[0]
    least = tuning.MIN_RATE * np.abs(scored.predictions).mean() + 1e-300
    # In this unit an amount varies as a count does, so that the ridges of the fits suit it.
    unit = np.mean((y - y.mean() * exposure) ** 2) / y.mean() or 1
    return [Rate(y=y / unit, exposure=exposure, predicted=lambda rates: np.log(rates[..., 0].clip(min=least)))]
