"""A model that predicts one quantile of y or several. The test is that of a quantile regression."""

from dataclasses import dataclass

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.data import without_far_values
from cpi_engine.outcomes.response import Response, Scored, output


@dataclass(frozen=True, kw_only=True)
class Quantile(Response):
    """y is standardized."""

    level: float

    def residual(self, scores: Floats) -> Floats:
        """Return the level, less 1 for a y below the score."""
        return self.level - 0.5 + (self.y - scores) * self.step_weight(scores)

    def weight(self, scores: Floats) -> Floats:
        reach = np.quantile(np.abs(self.y - scores), tuning.NEAREST_SHARE)
        return np.full(len(scores), tuning.NEAREST_SHARE / (2 * max(reach, self._width(scores))))

    def step_weight(self, scores: Floats) -> Floats:
        """Return the curvature of a parabola that lies above the pinball loss (Hunter and Lange 2000)."""
        return 0.5 / np.abs(self.y - scores).clip(min=self._width(scores))

    def _width(self, scores: Floats) -> float:
        gaps = np.abs(self.y - scores)
        return tuning.SMOOTHING * max(float(np.median(gaps)), tuning.SMOOTHING * without_far_values(gaps).mean(), 1e-9)


def quantile_responses(scored: Scored) -> list[Response]:
    sample = scored.sample
    ys = sample.y if sample.offset is None else sample.offset.removed(sample.y)
    return [
        Quantile(y=_standardized(y, target.quantile or 0.5), level=target.quantile or 0.5, predicted=output(index))
        for index, (y, target) in enumerate(zip(ys, sample.targets, strict=True))
    ]


def _standardized(y: Floats, level: float) -> Floats:
    return (y - np.quantile(y, level)) / (without_far_values(y).std() or 1)
