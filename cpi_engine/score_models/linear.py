"""Linear models of any target. All share each fold's cross-products of the design."""

import itertools
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.products import combine_columns
from cpi_engine.kernels.regression import forward_selection
from cpi_engine.score_models.design import MOST_FITTED, Design
from cpi_engine.score_models.spectrum import Spectrum, spectrum_of, thin_spectrum_of

# The ridge penalties, and the most columns that forward selection adds. Both are empirical.
PENALTIES = np.array([1.0, 30.0, 300.0, 3000.0])
MOST_STEPS = 30


class TrainingBlocks:
    """Rows that train the same folds form a block, whose sums all those folds share.

    `rows` lists the training rows, block by block. `trains` is folds by blocks, and is 1 where a block trains a fold.
    """

    def __init__(self, design: Design) -> None:
        folds_of_row = np.zeros(min(len(design.rows), MOST_FITTED), int)
        for index, fold in enumerate(design.folds):
            folds_of_row[fold.train] += 1 << index
        rows = np.flatnonzero(folds_of_row)
        self.rows = rows[np.argsort(folds_of_row[rows], kind="stable")]
        folds_of_block, starts = np.unique(folds_of_row[self.rows], return_index=True)
        self.spans = list(itertools.starmap(slice, itertools.pairwise([*starts.tolist(), len(rows)])))
        self.trains = 1.0 * (folds_of_block >> np.arange(len(design.folds))[:, None] & 1)

    def cross_products(self, one: Floats, other: Floats) -> Floats:
        """Return `one @ other.T` over each fold's training rows. Both are columns by the blocks' `rows`."""
        by_block = np.array([one[:, span] @ other[:, span].T for span in self.spans])
        by_fold = self.trains @ by_block.reshape(len(by_block), len(one) * len(other))
        return by_fold.reshape(len(by_fold), len(one), len(other))


class LinearModels:
    """Forward selection suits a target with a few relatives, and ridge regression one with many."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.blocks = TrainingBlocks(design)
        self.columns = design.matrix.take(self.blocks.rows, axis=1).astype(np.float64, order="F")  # block by block
        self.n_train = np.array([len(fold.train) for fold in design.folds], np.float64)
        place = np.arange(len(design.rows))
        n_together = np.minimum(len(place) - place // MOST_FITTED * MOST_FITTED, MOST_FITTED)
        self.place_in_fits = (design.fold_of * n_together + place % MOST_FITTED).astype(np.int32)
        grams = self.blocks.cross_products(self.columns, self.columns)
        if max(len(fold.train) for fold in design.folds) >= len(design.owner):
            self.regressions = Regressions(grams, spectrum_of(grams))
            self.rotated_rows = None
            return
        self.regressions = Regressions(grams, thin_spectrum_of([self._table(fold.train) for fold in design.folds]))
        # A wide table's rows along the eigenvectors are far fewer numbers than these vectors.
        sizes = [span.stop - span.start for span in self.blocks.spans]
        trains = self.blocks.trains.repeat(sizes, axis=1)
        self.rotated_rows = self.regressions.vectors.swapaxes(1, 2) @ self.columns * trains[:, None]

    def _table(self, rows: Ints) -> Floats:
        return self.design.matrix.take(rows, axis=1).astype(np.float64)

    def coefficients(self, target: Floats, barred: "Barred") -> Floats:
        """Fit the centred target. Return coefficients of shape (n_folds, n_columns), with 0 for `barred` columns."""
        design = self.design
        n_rows = self.n_train
        if design.groupings:
            effects = [design.design_effect(target[train], train) if len(train) else 1 for train, _, _ in design.folds]
            n_rows = n_rows / effects
        known = target.take(self.blocks.rows)[None]
        cross = self.blocks.cross_products(self.columns, known)[..., 0]
        if self.rotated_rows is None:
            rotated = (cross[:, None] @ self.regressions.vectors)[:, 0]
        else:
            rotated = self.rotated_rows @ known[0]
        squares = self.blocks.cross_products(known, known).ravel()
        return self.regressions.best(Sums(cross, rotated, squares), n_rows, barred)

    def fits(self, coefficients: Floats) -> Floats:
        """Return each fold's predictions for the first `MOST_FITTED` rows, which hold all training rows."""
        return combine_columns(self.design.matrix, coefficients, 0, min(len(self.design.rows), MOST_FITTED))

    def out_of_fold(self, coefficients: Floats, fits: Floats) -> Floats:
        """Predict each row with the fold that tests it. The `fits` are those for the first rows."""
        design = self.design
        predictions = np.empty(len(design.rows))
        for start in range(0, len(predictions), MOST_FITTED):
            end = min(start + MOST_FITTED, len(predictions))
            if start:
                fits = combine_columns(design.matrix, coefficients, start, end)
            fits.take(self.place_in_fits[start:end], out=predictions[start:end], mode="clip")
        return predictions


class Sums(NamedTuple):
    """Holds a target's cross-products by fold: with the columns, with their eigenvectors, and with itself."""

    cross: Floats
    rotated: Floats
    squares: Floats


class Barred(NamedTuple):
    """Holds some `columns` that no fit may use, and by fold their parts `along` the eigenvectors.

    `inverses` is by fold and penalty. It turns their coefficients in a ridge of all columns into amounts to take off.
    """

    columns: Ints
    along: Floats
    inverses: Floats


class Regressions:
    """These regressions need only the cross-products of each fold's training rows. Every array has the folds first."""

    def __init__(self, grams: Floats, spectrum: Spectrum) -> None:
        self.grams, self.vectors = grams, spectrum.vectors
        self.diagonals = grams.diagonal(axis1=1, axis2=2).copy()
        values = spectrum.values
        self.values = (values * (values > 1e-9 * values.max(axis=1, initial=0, keepdims=True)))[:, None]
        self.shrinkage = self.values / (self.values + PENALTIES[:, None])
        self.inverses = (self.values > 0) / (self.values + PENALTIES[:, None])
        self.freedom = self.shrinkage.sum(axis=2) + 2  # ridge must win by more than chance

    def barring(self, columns: Ints) -> Barred:
        along = self.vectors[:, columns]
        shrunk = (self.shrinkage[:, :, None] * along[:, None]) @ along.swapaxes(1, 2)[:, None]
        return Barred(columns, along, np.linalg.inv(np.eye(len(columns)) - shrunk))

    def best(self, sums: Sums, n_rows: Floats, barred: Barred) -> Floats:
        """Choose each fold's model by generalized cross-validation, which needs no row outside the fold's own."""
        selected = forward_selection(
            self.grams, self.diagonals, sums.cross, sums.squares, n_rows, barred.columns, MOST_STEPS
        )
        ridges, explained_by_ridges = self.ridges(sums, barred)
        explained = np.concatenate([(selected * sums.cross).sum(axis=1, keepdims=True), explained_by_ridges], axis=1)
        # A selected column counts twice.
        freedom = np.concatenate([2 * (selected != 0).sum(axis=1, keepdims=True), self.freedom], axis=1)
        residual_freedom = n_rows[:, None] - freedom
        criterion = (sums.squares[:, None] - explained) / np.maximum(residual_freedom, 1) ** 2
        criterion[residual_freedom <= n_rows[:, None] / 10] = np.inf
        for fold, best in enumerate(criterion.argmin(axis=1).tolist()):
            if best:
                selected[fold] = self.vectors[fold] @ ridges[fold, best - 1]
                selected[fold, barred.columns] = 0
        return selected

    def ridges(self, sums: Sums, barred: Barred) -> tuple[Floats, Floats]:
        """Fit without the barred columns. Return the coefficients of the eigenvectors, and the squares explained.

        Both are by fold and by penalty. They give the right coefficient for every column that is not barred.

        With P the inverse of the penalized Gram matrix, P·cross fits all columns. Taking P's barred columns
        from it, in the amounts that bring their coefficients to 0, leaves the fit without them.
        """
        rotated = sums.rotated[:, None]
        of_all = self.inverses * rotated
        amounts = (barred.inverses @ (of_all @ barred.along.swapaxes(1, 2))[..., None])[..., 0]
        taken = amounts @ barred.along
        coefficients = of_all + self.shrinkage * taken
        # The barred columns' part lies outside the eigenvectors, but it counts in the fit.
        along = coefficients - taken
        return coefficients, ((2 * rotated - self.values * along) * along).sum(axis=2)
