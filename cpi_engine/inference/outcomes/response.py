"""One column of y, as the tests see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Sample

# A fit has at least this ridge, and more if it is wide, so that no classes are separated. Both are empirical.
PENALTY, PENALTY_PER_WIDTH = 2.0, 5.0
MOST_STEPS = 60


class Scored(NamedTuple):
    """Holds all that an outcome is made from. `predictions` are the model's own, without any offset."""

    sample: Sample
    predictions: Floats
    clusters: Ints | None


class LeastSquares(NamedTuple):
    """Puts the outcome as a number `y`, whose squared error counts by the `curvature`. All fields end in the rows.

    `predicted` and `half_means`, which are as in `Evidence`, are on the scale of that y.
    """

    y: Floats
    curvature: Floats
    predicted: Floats
    half_means: Floats


def output(index: int) -> Callable[[Floats], Floats]:
    return itemgetter((..., index))


@dataclass(frozen=True, kw_only=True)
class Response(ABC):
    """`y` and any other arrays are by row. `predicted` reduces the last axis of the model's outputs to one number.

    The tests fit generalized linear models. All that they ask of an outcome is the link, and the residual and the
    weight at a *score*, which is a prediction on the link's scale. The response's gain counts with the factor `scale`.
    Rows are compared only within their `queries`, if there are any.
    """

    y: Floats
    predicted: Callable[[Floats], Floats]
    scale: float = 1.0
    queries: Ints | None = None
    is_linear: ClassVar[bool] = False
    # The variance of the residual as a multiple of the weight, if that need not be estimated.
    dispersion: ClassVar[float | None] = None

    @abstractmethod
    def link(self, predicted: Floats) -> Floats:
        """Turn predictions of `learnable` into scores."""

    @abstractmethod
    def residual(self, scores: Floats) -> Floats:
        """Return what is left of y. It averages 0 where the score is right."""

    @abstractmethod
    def weight(self, scores: Floats) -> Floats:
        """Return how fast the residual falls as the score rises. The residual's variance should be proportional."""

    @property
    def learnable(self) -> Floats:
        """Return y as a plain column, from which the score models can learn the shape of the scores."""
        return self.y

    def step_weight(self, scores: Floats) -> Floats:
        """Return the weight under which a step of the fit does not overshoot."""
        return self.weight(scores)

    def without_outliers(self, residuals: Floats) -> Floats:
        """Pull in residuals that lie far out, where the outcome can have any."""
        return residuals

    def precision(self, scores: Floats, residuals: Floats) -> Floats:
        """Return each row's relative inverse variance, as far as the weight does not tell it already."""
        return np.ones(len(scores))

    def of_rows(self, rows: Ints | Bools) -> Self:
        by_row: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **by_row)

    def fit(self, columns: Floats, weight: Floats, start: Floats | None = None) -> Floats:
        """Return the coefficients of the columns, of which the first is the constant, by Newton's method."""
        coefficients = np.zeros(len(columns))
        coefficients[0] = self.link(np.array([np.average(self.learnable, weights=weight)]))[0]
        if start is not None:
            coefficients[:] = start
        penalty = max(PENALTY, PENALTY_PER_WIDTH * len(columns) ** 2 / len(weight))
        penalties = np.append(1e-9, np.full(len(columns) - 1, penalty))
        for _ in range(MOST_STEPS):
            scores = coefficients @ columns
            curvature = weight * self.step_weight(scores)
            gradient = columns @ (weight * self.residual(scores)) - penalties * coefficients
            scaled = columns * np.sqrt(curvature)  # a product with itself takes half the time
            step = np.linalg.solve(scaled @ scaled.T + np.diag(penalties), gradient)
            if self.is_linear:
                return coefficients + step
            size = np.sqrt(np.average((step @ columns) ** 2, weights=curvature))
            coefficients += step / max(size / 2, 1)  # far from the solution, a whole step can overshoot
            if size < 1e-3:
                break
        return coefficients

    def as_least_squares(self, predicted: Floats, half_means: Floats, row_weight: Floats) -> LeastSquares:
        """Expand the outcome around the mean over the donors, which knows nothing of the unit that is tested.

        The model's numbers become scores by a fitted line, since their own scale may mean nothing.
        """
        is_scored = row_weight > 0
        scored = self.of_rows(is_scored)
        numbers = np.vstack([predicted, half_means])
        numbers = (numbers - predicted[is_scored].mean()) / (predicted[is_scored].std() or 1) * is_scored
        columns = np.vstack([np.ones(len(scored.y)), numbers[0, is_scored]])
        constant, slope = scored.fit(columns, row_weight[is_scored] / row_weight[is_scored].mean())
        scores = constant + max(slope, 0) * numbers
        y, curvature = scores[1:].mean(axis=0), np.ones(len(predicted))
        curvature[is_scored] = scored.weight(y[is_scored])
        y[is_scored] += scored.residual(y[is_scored]) / curvature[is_scored]
        return LeastSquares(y, curvature, scores[0], scores[1:])
