"""One column of y, as the tests see it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cpi_engine.arrays import Floats


@dataclass(frozen=True)
class Response(ABC):
    """The model's column `output` predicts `y`, which is by row. Its gain counts with the factor `scale`.

    The direct test fits a generalized linear model. All that it asks of an outcome is the link, and the residual and
    the weight at a *score*, which is a prediction on the link's scale.
    """

    output: int
    y: Floats
    scale: float

    @abstractmethod
    def link(self, predicted: Floats) -> Floats:
        """Turn predictions of y into scores."""

    @abstractmethod
    def residual(self, y: Floats, score: Floats) -> Floats:
        """Return what is left of y. It averages 0 where the score is right."""

    @abstractmethod
    def weight(self, score: Floats) -> Floats:
        """Return how fast the residual falls as the score rises. The residual's variance should be proportional."""

    def without_outliers(self, residuals: Floats) -> Floats:
        """Pull in residuals that lie far out, where the outcome can have any."""
        return residuals

    def precision(self, score: Floats, residuals: Floats) -> Floats:
        """Return each row's relative inverse variance, as far as the weight does not tell it already."""
        return np.ones(len(score))
