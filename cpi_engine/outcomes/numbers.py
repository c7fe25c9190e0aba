"""A model that predicts the mean of one number or of several."""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import without_far_values
from cpi_engine.outcomes.response import Response, Scored, output


class Mean(Response):
    is_linear = True

    def residual(self, scores: Floats) -> Floats:
        return self.y - scores

    def weight(self, scores: Floats) -> Floats:
        return np.ones(len(scores))

    def without_outliers(self, residuals: Floats) -> Floats:
        return without_far_values(residuals)


def number_responses(scored: Scored) -> list[Response]:
    """Return one response for each target, on a scale at which no square overflows."""
    offset = scored.sample.offset
    ys = scored.sample.y if offset is None else offset.removed(scored.sample.y)
    centred = ys - np.median(ys, axis=1, keepdims=True)
    return [Mean(y=y / (np.abs(y).max() or 1), predicted=output(index)) for index, y in enumerate(centred)]
