"""One column of y, as the tests see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from cpi_engine import tuning
from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Sample

MAX_STEPS = 60
MAX_KNOTS = 1024


class Scored(NamedTuple):
    """Holds all that an outcome is made from. `predictions` are the model's own, without any offset."""

    sample: Sample
    predictions: Floats
    clusters: Ints | None


def output(index: int) -> Callable[[Floats], Floats]:
    return itemgetter((..., index))


@dataclass(frozen=True, kw_only=True)
class Response(ABC):
    """`y` and any other arrays are by row. `predicted` reduces the last axis of the model's outputs to one number.

    The tests fit generalized linear models. All that they ask of an outcome is the residual and the weight at a
    *score*, which is a prediction on the link's scale. Rows are compared only within their `queries`, if there are any.
    """

    y: Floats
    predicted: Callable[[Floats], Floats]
    queries: Ints | None = None
    is_linear: ClassVar[bool] = False
    # The variance of the residual as a multiple of the weight, if that need not be estimated.
    dispersion: ClassVar[float | None] = None

    @abstractmethod
    def residual(self, scores: Floats) -> Floats:
        """Return what is left of y. It averages 0 where the score is right."""

    @abstractmethod
    def weight(self, scores: Floats) -> Floats:
        """Return how fast the residual falls as the score rises. The residual's variance should be proportional."""

    def step_weight(self, scores: Floats) -> Floats:
        """Return the weight under which a step of the fit does not overshoot."""
        return self.weight(scores)

    def without_outliers(self, residuals: Floats) -> Floats:
        """Pull in residuals that lie far out, where the outcome can have any."""
        return residuals

    def of_rows(self, rows: Ints | Bools) -> Self:
        by_row: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **by_row)

    def fit(self, columns: Floats, weight: Floats, start: Floats | None = None) -> Floats:
        """Return the coefficients of the columns, of which the first is the constant, by Newton's method.

        The penalty is λ/2 · log(1 + β²), that of a Cauchy prior. A ridge would shrink a strong effect so far that
        any curve in it could pass for a signal.
        """
        coefficients = np.zeros(len(columns)) if start is None else start.copy()
        penalty = tuning.GLM_PENALTY * (1 + len(columns) ** 2 / len(weight))
        for _ in range(MAX_STEPS):
            penalties = np.append(1e-9, penalty / (1 + coefficients[1:] ** 2))
            scores = coefficients @ columns
            curvature = weight * self.step_weight(scores)
            gradient = columns @ (weight * self.residual(scores)) - penalties * coefficients
            scaled = columns * np.sqrt(curvature)  # a product with itself takes half the time
            step = np.linalg.solve(scaled @ scaled.T + np.diag(penalties), gradient)
            size = np.sqrt(np.average((step @ columns) ** 2, weights=curvature))
            coefficients += step / max(size / 2, 1)  # far from the solution, a whole step can overshoot
            if size < 1e-3:
                break
        return coefficients


def floored(curvature: Floats) -> Floats:
    """Keep every row in the fits. Where a linear model is sure of itself and wrong, it would leave out most of them."""
    return curvature.clip(min=tuning.MIN_CURVATURE * curvature.mean())


def normal_scores(known: Floats) -> Callable[[Floats], Floats]:
    """Return a function that gives any number the normal score of its rank among the known ones.

    A model's scores that only order the rows then count alike on any scale.
    """
    rising = np.sort(known)
    # Each knot is a known number, so that only the order counts.
    knots = rising[np.linspace(0, len(rising) - 1, min(len(rising), MAX_KNOTS)).astype(int)]
    scores = ndtri((np.arange(2 * len(knots) + 1) + 1) / (2 * len(knots) + 2))
    return lambda numbers: scores[np.searchsorted(knots, numbers) + np.searchsorted(knots, numbers, "right")]
