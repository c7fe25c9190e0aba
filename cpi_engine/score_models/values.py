"""Linear models of a number's own values, or of their logarithms.

Ranks hide exact arithmetic, such as a difference, a total or a ratio, and they say little about a long tail.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.kernels.products import combine_columns
from cpi_engine.score_models.design import Design, is_among
from cpi_engine.score_models.spectrum import spectrum_of, thin_spectrum_of

# The ridge penalties, for each row. The first is only there to make exact relations solvable.
PENALTIES = np.array([1e-13, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1])
# Models are fitted on the first rows of the design, and are chosen on fewer still.
MOST_FITTED, MOST_COMPARED = 8000, 2000
# A fit that explains less than this share leaves the values nearly free, and ranks serve as well. It is empirical.
LEAST_SHARE = 0.2
LEAST_SKEWNESS = 2.0  # of a long tail; empirical too


class ValueFit(NamedTuple):
    """Holds a feature's `values` on the `scale`, with NaN for missing, and their out-of-fold `mean`.

    Rows are in the design's order. `coefficients` are by fold and by column of the scale. Until the fit is `completed`,
    the mean is only that of the rows on which models are compared.
    """

    scale: "Scale"
    values: Floats
    mean: Floats
    coefficients: Floats
    column: int

    def completed(self) -> "ValueFit":
        rest = self.scale.beyond_compared_rows(self.coefficients)
        rest = self.scale.centres[self.column] + self.scale.spreads[self.column] * rest
        return self._replace(mean=np.append(self.mean, rest))

    @property
    def has_long_tail(self) -> bool:
        """Tell whether the values are the logarithms of a very skewed number."""
        numbers = np.exp(self.values[~np.isnan(self.values)]) if self.scale.is_log else np.zeros(1)
        deviations = (numbers - numbers.mean()) / (numbers.std() or 1)
        return bool(np.mean(deviations**3) > LEAST_SKEWNESS)

    def sizes(self) -> Floats:
        """Return how much each feature adds to the fit, in standard deviations of the values."""
        return np.sqrt(np.bincount(self.scale.owner[:-1], self.coefficients.mean(axis=0)[:-1] ** 2))


class Scale:
    """A scale holds the predictors as a regression table would, with the logarithms of positive numbers if `is_log`.

    `matrix` has their standardized columns for the first rows of the design, and `owner` each column's feature.
    """

    def __init__(self, design: Design, is_log: bool) -> None:
        self.design = design
        self.is_log = is_log
        self.numbers = {
            int(np.searchsorted(design.owner, feature)): feature
            for feature in design.features.tolist()
            if design.is_measured(feature)
        }
        n_rows = min(len(design.rows), MOST_FITTED)
        matrix = design.matrix[:, :n_rows].astype(np.float64)
        for column, feature in self.numbers.items():
            matrix[column] = self.values(feature)[:n_rows]
        # An exact relation does not hold in a row that lacks one of its terms.
        complete = np.isnan(matrix).sum(axis=0) == 0
        self.fitted = complete if complete.mean() >= 0.5 else np.ones(n_rows, bool)
        self.centres, self.spreads = np.array([_centre_and_spread(column[self.fitted]) for column in matrix]).T
        # A last column of ones gives each fold its own constant.
        self.matrix = np.vstack([(matrix - self.centres[:, None]) / self.spreads[:, None], np.ones(n_rows)])
        self.matrix[np.isnan(self.matrix)] = 0
        self.owner = np.append(design.owner, -1)
        trains = [train[self.fitted[train]] for train in (fold.train[fold.train < n_rows] for fold in design.folds)]
        if max(map(len, trains)) < len(self.matrix):
            self.spectrum = thin_spectrum_of([self.matrix[:, train] for train in trains])
        else:
            tables = (self.matrix.take(train, axis=1) for train in trains)
            self.spectrum = spectrum_of(np.array([table @ table.T for table in tables]))
        self.penalties = n_rows * PENALTIES[:, None]
        self.n_compared = min(n_rows, MOST_COMPARED)
        self.tests = [fold.test[fold.test < self.n_compared] for fold in design.folds]
        pairs = zip(self.spectrum.vectors, self.tests, strict=True)
        self.rotated = [vectors.T @ self.matrix.take(test, axis=1) for vectors, test in pairs]

    def values(self, feature: int) -> Floats:
        values = self.design.values(feature)
        return np.log(values) if self.is_log and is_positive(values) else values

    def refitted(self, feature: int, predictors: Sequence[int]) -> Floats:
        """Predict a feature in the first rows by least squares on a few others, without folds."""
        column = int(np.searchsorted(self.owner[:-1], feature))
        columns = self.matrix[np.isin(self.owner, [*predictors, -1])]
        known = columns[:, self.fitted]
        coefficients = np.linalg.lstsq(known @ known.T, known @ self.matrix[column, self.fitted], rcond=1e-13)[0]
        return self.centres[column] + self.spreads[column] * (coefficients @ columns)

    def beyond_compared_rows(self, coefficients: Floats) -> Floats:
        start = len(self.fitted)
        by_fold = combine_columns(self.matrix, coefficients, self.n_compared)
        of_fitted = np.take_along_axis(by_fold, self.design.fold_of[None, self.n_compared : start], axis=0)[0]
        fold_of = self.design.fold_of[start:]
        predicted = coefficients[fold_of, -1]
        for column in np.flatnonzero(coefficients[:, :-1].any(axis=0)).tolist() if len(fold_of) else ():
            values = self.values(self.numbers[column]) if column in self.numbers else self.design.matrix[column]
            standardized = np.nan_to_num((values[start:] - self.centres[column]) / self.spreads[column])
            predicted += coefficients[fold_of, column] * standardized
        return np.append(of_fitted, predicted)


class ValueModels:
    """These models predict each of a unit's `members` from the other features, on one scale."""

    def __init__(self, scale: Scale, members: Sequence[int]) -> None:
        self.scale = scale
        self.barred = np.flatnonzero(is_among(scale.owner, members))

    def fit(self, feature: int) -> ValueFit | None:
        """Predict one of the members, or return None if the other features say too little."""
        scale, barred = self.scale, self.barred
        column = int(np.searchsorted(scale.owner[:-1], feature))
        if scale.numbers.get(column) != feature or (scale.is_log and not is_positive(scale.design.values(feature))):
            return None
        along = self._along_eigenvectors[:, :, np.searchsorted(barred, column)]
        of_barred = along @ scale.spectrum.vectors[:, barred].swapaxes(1, 2)
        predictions = np.empty((len(PENALTIES), scale.n_compared))
        barred_columns = scale.matrix[barred, : scale.n_compared]
        for fold, test in enumerate(scale.tests):
            predictions[:, test] = along[fold] @ scale.rotated[fold] - of_barred[fold] @ barred_columns[:, test]
        counted = np.flatnonzero(scale.fitted[: scale.n_compared])
        own = scale.matrix[column].take(counted)
        # A column that is mostly blank, or mostly 0, may hold nothing else in these rows.
        if not len(own) or own.min() == own.max():
            return None
        errors = ((predictions.take(counted, axis=1) - own) ** 2).mean(axis=1)
        best = int(errors.argmin())
        if errors[best] > (1 - LEAST_SHARE) * own.var():
            return None
        mean = scale.centres[column] + scale.spreads[column] * predictions[best]
        coefficients = (scale.spectrum.vectors @ along[:, best, :, None])[..., 0]
        coefficients[:, barred] = 0
        return ValueFit(scale, scale.values(feature), mean, coefficients, column)

    @cached_property
    def _along_eigenvectors(self) -> Floats:
        """Return the fits by fold, penalty, barred column and eigenvector. Their barred coefficients are to be dropped.

        With P the inverse of the penalized cross-products, the ridge fits of the barred columns B on all the others
        are −P[:, B] P[B, B]⁻¹.
        """
        spectrum, penalties = self.scale.spectrum, self.scale.penalties
        of_barred = spectrum.vectors[:, None, self.barred]
        # In the directions that a thin spectrum leaves out, the inverse is that of the penalty.
        outside = spectrum.is_thin / penalties
        along = of_barred * (1 / (spectrum.values[:, None] + penalties) - outside)[:, :, None]
        block = along @ of_barred.swapaxes(2, 3) + outside[:, :, None] * np.eye(len(self.barred))
        return -np.linalg.inv(block).swapaxes(2, 3) @ along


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
