"""A model that predicts the mean of one number or of several."""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample, mid_ranks, without_far_values
from cpi_engine.inference.outcomes.response import Response

# Both are empirical. The spread must follow the prediction by this many standard errors, and is taken to be at least
# this share of its mean.
LEAST_Z, LEAST_SPREAD = 2.0, 0.3


class Mean(Response):
    def link(self, predicted: Floats) -> Floats:
        return predicted

    def residual(self, y: Floats, score: Floats) -> Floats:
        return y - score

    def weight(self, score: Floats) -> Floats:
        return np.ones(len(score))

    def without_outliers(self, residuals: Floats) -> Floats:
        return without_far_values(residuals)

    def precision(self, score: Floats, residuals: Floats) -> Floats:
        """Return the inverse variance, where the spread grows with the prediction as that of prices and counts does."""
        sizes = np.abs(without_far_values(residuals))
        ranks = mid_ranks(score) - 0.5
        covariance = np.mean(ranks * sizes)
        if abs(covariance) * np.sqrt(len(score)) <= LEAST_Z * ranks.std() * sizes.std() or not ranks.any():
            return np.ones(len(score))
        return 1 / (1 + ranks * covariance / ranks.var() / sizes.mean()).clip(min=LEAST_SPREAD) ** 2


def number_responses(sample: Sample) -> list[Response]:
    """Return one response for each target. They count alike, whatever their units."""
    variances = sample.y.var(axis=1)
    variances[np.ptp(sample.y, axis=1) == 0] = variances.max() or 1
    scales = variances.mean() / variances / len(variances)
    return [Mean(output, y, scale) for output, (y, scale) in enumerate(zip(sample.y, scales, strict=True))]
