"""Linear models of a number's own values, or of their logarithms.

Ranks hide exact arithmetic, such as a difference, a total or a ratio, and they say little about a long tail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.kernels.products import combine_columns
from cpi_engine.score_models.design import Design, is_outside
from cpi_engine.score_models.ridge import Dropped, LinearModels


class ValueFit(NamedTuple):
    """Holds a feature's `values` on the `scale`, with NaN for missing, and their out-of-fold `mean`.

    Rows are in the design's order. `coefficients` are by fold and by column of the scale. Until the fit is `completed`,
    the mean is only that of the scale's rows.
    """

    scale: "Scale"
    values: Floats
    mean: Floats
    coefficients: Floats
    column: int

    def completed(self) -> "ValueFit":
        rest = self.scale.beyond_its_rows(self.coefficients)
        rest = self.scale.centres[self.column] + self.scale.spreads[self.column] * rest
        return self._replace(mean=np.append(self.mean, rest))

    @property
    def has_long_tail(self) -> bool:
        """Tell whether the values are the logarithms of a very skewed number."""
        numbers = np.exp(self.values[~np.isnan(self.values)]) if self.scale.is_log else np.zeros(1)
        deviations = (numbers - numbers.mean()) / (numbers.std() or 1)
        return bool(np.mean(deviations**3) > tuning.MIN_SKEWNESS)

    def sizes(self) -> Floats:
        """Return how much each feature adds to the fit, in standard deviations of the values."""
        return np.sqrt(np.bincount(self.scale.design.owner, self.coefficients.mean(axis=0) ** 2))


class Scale:
    """A scale holds the predictors as a regression table would, with the logarithms of positive numbers if `is_log`.

    `matrix` has their standardized columns for the first rows of the design.
    """

    def __init__(self, design: Design, is_log: bool) -> None:
        self.design = design
        self.is_log = is_log
        self.numbers = {
            column: feature for feature, column in design.first_column.items() if design.is_measured(feature)
        }
        n_rows = min(design.n_fitted, 2 * tuning.MAX_SCREENED_ROWS)
        matrix = design.matrix[:, :n_rows].astype(np.float64)
        for column, feature in self.numbers.items():
            matrix[column] = self.values(feature)[:n_rows]
        # An exact relation does not hold in a row that lacks one of its terms.
        complete = np.isnan(matrix).sum(axis=0) == 0
        self.fitted = complete if complete.mean() >= 0.5 else np.ones(n_rows, bool)
        self.centres, self.spreads = np.array([_centre_and_spread(column[self.fitted]) for column in matrix]).T
        self.matrix = np.nan_to_num((matrix - self.centres[:, None]) / self.spreads[:, None])
        self.models = LinearModels(design, self.matrix, 1.0 * self.fitted)

    def values(self, feature: int) -> Floats:
        values = self.design.values(feature)
        return np.log(values) if self.is_log and is_positive(values) else values

    def fit(self, feature: int, dropped: Dropped) -> ValueFit | None:
        """Predict a number from the columns that are not dropped, or return None if they say nothing of it."""
        column = self.design.first_column.get(feature, -1)
        if column not in self.numbers or (self.is_log and not is_positive(self.design.values(feature))):
            return None
        coefficients = self.models.coefficients(self.matrix[column], dropped)
        predicted = self.design.out_of_fold(combine_columns(self.matrix, coefficients))
        own = self.matrix[column, self.fitted]
        if np.mean((own - predicted[self.fitted]) ** 2) >= own.var():
            return None
        mean = self.centres[column] + self.spreads[column] * predicted
        return ValueFit(self, self.values(feature), mean, coefficients, column)

    def refitted(self, feature: int, predictors: Sequence[int]) -> Floats:
        """Predict a feature in the first rows by least squares on a few others, without folds."""
        column = self.design.first_column[feature]
        columns = self.matrix[~is_outside(self.design.owner, predictors)]
        known = columns[:, self.fitted]
        coefficients = np.linalg.lstsq(known @ known.T, known @ self.matrix[column, self.fitted], rcond=1e-13)[0]
        return self.centres[column] + self.spreads[column] * (coefficients @ columns)

    def beyond_its_rows(self, coefficients: Floats) -> Floats:
        start = len(self.fitted)
        fold_of = self.design.fold_of[start:]
        predicted = np.zeros(len(fold_of))
        for column in np.flatnonzero(coefficients.any(axis=0)).tolist() if len(fold_of) else ():
            values = self.values(self.numbers[column]) if column in self.numbers else self.design.matrix[column]
            standardized = np.nan_to_num((values[start:] - self.centres[column]) / self.spreads[column])
            predicted += coefficients[fold_of, column] * standardized
        return predicted


def _centre_and_spread(values: Floats) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    return (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)


def is_positive(values: Floats) -> bool:
    return not (values <= 0).any()


def scales_of(design: Design) -> list[Scale]:
    """Return the scales on which some of the design's numbers can be predicted."""
    numbers = [feature for feature in design.features.tolist() if design.is_measured(feature)]
    has_positive = any(is_positive(design.values(feature)) for feature in numbers)
    return [Scale(design, is_log) for is_log in (False, True)[: bool(numbers) + has_positive]]
