"""Linear models of any target. All share each fold's cross-products of the design."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.regression import combine_columns, forward_selection
from cpi_engine.score_models.design import MOST_FITTED, Design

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
        self.trains = trains[first].T.astype(np.float64)
        grams = np.zeros((len(design.folds), len(design.owner), len(design.owner)))
        for columns, folds in zip(self.blocks, trains[first], strict=True):
            grams[folds] += columns @ columns.T
        self.regressions = Regressions(grams)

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
        return self.regressions.best(
            cross, self.trains @ [block_target @ block_target for block_target in targets], n_rows, barred
        )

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
            predictions[start:end] = fits[design.fold_of[start:end], np.arange(end - start)]
        return predictions


class Regressions:
    """These regressions need only the cross-products of each fold's training rows.

    `cross` holds those of the columns with the target, and `squares` that of the target with itself. Every array has
    the folds first.
    """

    def __init__(self, grams: Floats) -> None:
        self.grams = grams
        spectrum, self.vectors = np.linalg.eigh(grams)
        spectrum *= spectrum > 1e-9 * spectrum.max(axis=1, initial=0, keepdims=True)
        self.shrinkage = spectrum[:, None] / (spectrum[:, None] + PENALTIES[:, None])
        self.freedom = self.shrinkage.sum(axis=2) + 2  # ridge must win by more than chance

    def best(self, cross: Floats, squares: Floats, n_rows: Floats, barred: Ints) -> Floats:
        """Choose each fold's model by generalized cross-validation, which needs no row outside the fold's own."""
        by_fold = zip(self.grams, cross, squares, n_rows, strict=True)
        selected = np.array([forward_selection(*fold, barred, MOST_STEPS) for fold in by_fold])
        models = np.concatenate([selected[:, None], self.ridges(cross, barred)], axis=1)
        errors = squares[:, None] + ((models @ self.grams - 2 * cross[:, None]) * models).sum(axis=2)
        # A selected column counts twice.
        residual_freedom = n_rows[:, None] - np.column_stack([2 * np.count_nonzero(selected, axis=1), self.freedom])
        criterion = np.where(
            residual_freedom > n_rows[:, None] / 10, errors / np.maximum(residual_freedom, 1) ** 2, np.inf
        )
        return models[np.arange(len(models)), criterion.argmin(axis=1)]

    def ridges(self, cross: Floats, barred: Ints) -> Floats:
        """Return the ridge coefficients, with shape (n_folds, n_penalties, n_columns).

        With P the inverse of the penalized Gram matrix, P·cross fits all columns. Taking P's barred columns
        from it, in the amounts that bring their coefficients to 0, leaves the fit without them.
        """
        vectors = self.vectors
        barred_vectors = self.vectors[:, barred]
        cross = cross[:, None].copy()
        cross[..., barred] = 0
        along = self.shrinkage * (cross @ vectors)
        block = (
            np.eye(len(barred))
            - (self.shrinkage[:, :, None] * barred_vectors[:, None]) @ barred_vectors.swapaxes(1, 2)[:, None]
        )
        amounts = np.linalg.solve(block, (along @ barred_vectors.swapaxes(1, 2))[..., None])[..., 0]
        explained = (along + self.shrinkage * (amounts @ barred_vectors)) @ vectors.swapaxes(1, 2)
        coefficients = (cross - explained) / PENALTIES[:, None]
        coefficients[..., barred] = 0
        return coefficients
