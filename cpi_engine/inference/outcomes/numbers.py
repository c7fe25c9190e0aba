"""A model that predicts the mean of one number or of several."""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import mid_ranks, without_far_values
from cpi_engine.inference.outcomes.response import LeastSquares, Response, Scored, output

# Both are empirical. The spread must follow the prediction by this many standard errors, and is taken to be at least
# this share of its mean.
LEAST_Z, LEAST_SPREAD = 2.0, 0.3


class Mean(Response):
    is_linear = True

    def link(self, predicted: Floats) -> Floats:
        return predicted

    def residual(self, scores: Floats) -> Floats:
        return self.y - scores

    def weight(self, scores: Floats) -> Floats:
        return np.ones(len(scores))

    def as_least_squares(self, predicted: Floats, half_means: Floats, row_weight: Floats) -> LeastSquares:
        return LeastSquares(self.y, np.ones(len(self.y)), predicted, half_means)

    def without_outliers(self, residuals: Floats) -> Floats:
        return without_far_values(residuals)

    def precision(self, scores: Floats, residuals: Floats) -> Floats:
        """Return the inverse variance, where the spread grows with the prediction as that of prices and counts does."""
        sizes = np.abs(without_far_values(residuals))
        ranks = mid_ranks(scores) - 0.5
        covariance = np.mean(ranks * sizes)
        if abs(covariance) * np.sqrt(len(scores)) <= LEAST_Z * ranks.std() * sizes.std() or not ranks.any():
            return np.ones(len(scores))
        return 1 / (1 + ranks * covariance / ranks.var() / sizes.mean()).clip(min=LEAST_SPREAD) ** 2


def number_responses(scored: Scored) -> list[Response]:
    """Return one response for each target. They count alike, whatever their units."""
    offset = scored.sample.offset
    ys = scored.sample.y if offset is None else offset.removed(scored.sample.y)
    variances = ys.var(axis=1)
    variances[np.ptp(ys, axis=1) == 0] = variances.max() or 1
    scales = variances.mean() / variances / len(variances)
    return [Mean(y=y, predicted=output(index), scale=scales[index]) for index, y in enumerate(ys)]
