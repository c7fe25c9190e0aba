"""Linear models of any target. All share each fold's cross-products of the design."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.regression import combine_columns, forward_selection
from cpi_engine.score_models.design import MOST_FITTED, Design
from cpi_engine.score_models.spectrum import Spectrum, spectrum_of, thin_spectrum_of

# The ridge penalties, and the most columns that forward selection adds. Both are empirical.
PENALTIES = np.array([1.0, 30.0, 300.0, 3000.0])
MOST_STEPS = 30


class LinearModels:
    """Forward selection suits a target with a few relatives, and ridge regression one with many."""

    def __init__(self, design: Design) -> None:
        self.design = design
        trains = np.zeros((min(len(design.rows), MOST_FITTED), len(design.folds)), bool)
        for index, fold in enumerate(design.folds):
            trains[fold.train, index] = True
        # Rows that train the same folds form a block, whose sums all those folds share.
        _, first, block_of_row = np.unique(
            trains @ 2 ** np.arange(len(design.folds)), return_index=True, return_inverse=True
        )
        self.block_rows = [np.flatnonzero(block_of_row == index) for index in range(len(first))]
        self.blocks = [design.matrix.take(rows, axis=1).astype(np.float64) for rows in self.block_rows]
        place = np.arange(len(design.rows))
        n_together = np.minimum(len(place) - place // MOST_FITTED * MOST_FITTED, MOST_FITTED)
        self.place_in_fits = (design.fold_of * n_together + place % MOST_FITTED).astype(np.int32)
        self.trains = trains[first].T.astype(np.float64)
        grams = np.zeros((len(design.folds), len(design.owner), len(design.owner)))
        for columns, folds in zip(self.blocks, trains[first], strict=True):
            grams[folds] += columns @ columns.T
        if max(len(fold.train) for fold in design.folds) >= len(design.owner):
            self.regressions = Regressions(grams, spectrum_of(grams))
            self.rotated_rows = None
            return
        tables = [design.matrix[:, : len(trains)] * in_fold.astype(np.float64) for in_fold in trains.T]
        spectrum = thin_spectrum_of([table[:, in_fold] for table, in_fold in zip(tables, trains.T, strict=True)])
        self.regressions = Regressions(grams, spectrum)
        # A wide table's rows along the eigenvectors are far fewer numbers than these vectors.
        self.rotated_rows = spectrum.vectors.swapaxes(1, 2) @ tables

    def coefficients(self, target: Floats, barred: Ints) -> Floats:
        """Fit the centred target. Return coefficients of shape (n_folds, n_columns), with 0 for `barred` columns."""
        design = self.design
        targets = [target.take(rows) for rows in self.block_rows]
        cross = self.trains @ np.array(
            [block @ block_target for block, block_target in zip(self.blocks, targets, strict=True)]
        )
        n_rows = np.array([len(fold.train) for fold in design.folds], np.float64)
        if design.groupings:
            n_rows /= [design.design_effect(target[train], train) if len(train) else 1 for train, _, _ in design.folds]
        if self.rotated_rows is None:
            rotated = (cross[:, None] @ self.regressions.vectors)[:, 0]
        else:
            rotated = self.rotated_rows @ target[: self.rotated_rows.shape[2]]
        squares = self.trains @ [block_target @ block_target for block_target in targets]
        return self.regressions.best(Sums(cross, rotated, squares), n_rows, barred)

    def fits(self, coefficients: Floats) -> Floats:
        """Return each fold's predictions for the first `MOST_FITTED` rows, which hold all training rows."""
        return combine_columns(self.design.matrix, coefficients, 0, min(len(self.design.rows), MOST_FITTED))

    def out_of_fold(self, coefficients: Floats, fits: Floats | None = None) -> Floats:
        """Predict each row with the fold that tests it. The `fits` save work, if they are at hand."""
        design = self.design
        predictions = np.empty(len(design.rows))
        for start in range(0, len(predictions), MOST_FITTED):
            end = min(start + MOST_FITTED, len(predictions))
            if start or fits is None:
                fits = combine_columns(design.matrix, coefficients, start, end)
            fits.take(self.place_in_fits[start:end], out=predictions[start:end], mode="clip")
        return predictions


class Sums(NamedTuple):
    """Holds a target's cross-products by fold: with the columns, with their eigenvectors, and with itself."""

    cross: Floats
    rotated: Floats
    squares: Floats


class Regressions:
    """These regressions need only the cross-products of each fold's training rows. Every array has the folds first."""

    def __init__(self, grams: Floats, spectrum: Spectrum) -> None:
        self.grams, self.vectors = grams, spectrum.vectors
        values = spectrum.values
        self.values = (values * (values > 1e-9 * values.max(axis=1, initial=0, keepdims=True)))[:, None]
        self.shrinkage = self.values / (self.values + PENALTIES[:, None])
        self.freedom = self.shrinkage.sum(axis=2) + 2  # ridge must win by more than chance

    def best(self, sums: Sums, n_rows: Floats, barred: Ints) -> Floats:
        """Choose each fold's model by generalized cross-validation, which needs no row outside the fold's own."""
        selected = forward_selection(self.grams, sums.cross, sums.squares, n_rows, barred, MOST_STEPS)
        ridges, explained_by_ridges = self.ridges(sums, barred)
        errors = sums.squares[:, None] - np.column_stack([(selected * sums.cross).sum(axis=1), explained_by_ridges])
        # A selected column counts twice.
        residual_freedom = n_rows[:, None] - np.column_stack([2 * np.count_nonzero(selected, axis=1), self.freedom])
        criterion = np.where(
            residual_freedom > n_rows[:, None] / 10, errors / np.maximum(residual_freedom, 1) ** 2, np.inf
        )
        for fold, best in enumerate(criterion.argmin(axis=1)):
            if best:
                selected[fold] = self.vectors[fold] @ ridges[fold, best - 1]
                selected[fold, barred] = 0
        return selected

    def ridges(self, sums: Sums, barred: Ints) -> tuple[Floats, Floats]:
        """Fit without the barred columns. Return the coefficients of the eigenvectors, and the squares explained.

        Both are by fold and by penalty. They give the right coefficient for every column that is not barred.

        With P the inverse of the penalized Gram matrix, P·cross fits all columns. Taking P's barred columns
        from it, in the amounts that bring their coefficients to 0, leaves the fit without them.
        """
        of_barred = self.vectors[:, barred]
        rotated = sums.rotated[:, None]
        inverses = (self.values > 0) / (self.values + PENALTIES[:, None])
        block = (
            np.eye(len(barred)) - (self.shrinkage[:, :, None] * of_barred[:, None]) @ of_barred.swapaxes(1, 2)[:, None]
        )
        amounts = np.linalg.solve(block, ((inverses * rotated) @ of_barred.swapaxes(1, 2))[..., None])[..., 0]
        taken = amounts @ of_barred
        coefficients = inverses * rotated + self.shrinkage * taken
        # The barred columns' part lies outside the eigenvectors, but it counts in the fit.
        along = coefficients - taken
        return coefficients, ((2 * rotated - self.values * along) * along).sum(axis=2)
