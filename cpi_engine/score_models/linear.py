"""Linear models of any target. All share each fold's cross-products of the design."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.regression import combine_columns, forward_selection
from cpi_engine.score_models.design import MOST_FITTED, Design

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
        _, first, block = np.unique(trains @ 2 ** np.arange(len(design.folds)), return_index=True, return_inverse=True)
        self.positions = [np.flatnonzero(block == each) for each in range(len(first))]
        self.blocks = [design.matrix.take(each, axis=1).astype(np.float64) for each in self.positions]
        self.trains = trains[first].T.astype(np.float64)
        grams = np.zeros((len(design.folds), len(design.owner), len(design.owner)))
        for own, folds in zip(self.blocks, trains[first], strict=True):
            grams[folds] += own @ own.T
        self.regressions = Regressions(grams)

    def coefficients(self, target: Floats, barred: Ints) -> Floats:
        """Folds by columns, with 0 for the `barred` ones. The target is centred."""
        design, parts = self.design, [target.take(each) for each in self.positions]
        cross = self.trains @ np.array([own @ part for own, part in zip(self.blocks, parts, strict=True)])
        n_rows = np.array([len(fold.train) for fold in design.folds], np.float64)
        if design.groupings:
            n_rows /= [design.design_effect(target[at], at) if len(at) else 1 for at, _, _ in design.folds]
        return self.regressions.best(cross, self.trains @ [part @ part for part in parts], n_rows, barred)

    def fits(self, coefficients: Floats) -> Floats:
        """Folds by the positions that models are fitted on."""
        return combine_columns(self.design.matrix, coefficients, 0, min(len(self.design.rows), MOST_FITTED))

    def out_of_fold(self, coefficients: Floats, fits: Floats | None = None) -> Floats:
        """By position. The `fits` save work, if they are at hand."""
        design, predictions = self.design, np.empty(len(self.design.rows))
        for start in range(0, len(predictions), MOST_FITTED):
            end = min(start + MOST_FITTED, len(predictions))
            if start or fits is None:
                fits = combine_columns(design.matrix, coefficients, start, end)
            predictions[start:end] = fits[design.fold_of[start:end], np.arange(end - start)]
        return predictions


class Regressions:
    """From the cross-products of each fold's training rows. `cross` holds those of the columns with the target, and
    `squares` that of the target with itself. Every array has the folds first."""

    def __init__(self, grams: Floats) -> None:
        self.grams = grams
        spectrum, self.vectors = np.linalg.eigh(grams)
        spectrum *= spectrum > 1e-9 * spectrum.max(axis=1, initial=0, keepdims=True)
        self.shrinkage = spectrum[:, None] / (spectrum[:, None] + PENALTIES[:, None])
        self.freedom = self.shrinkage.sum(axis=2) + 2  # ridge must win by more than chance

    def best(self, cross: Floats, squares: Floats, n_rows: Floats, barred: Ints) -> Floats:
        """By generalized cross-validation, which needs no row outside the fold's own."""
        by_fold = zip(self.grams, cross, squares, n_rows, strict=True)
        selected = np.array([forward_selection(*fold, barred, MOST_STEPS) for fold in by_fold])
        models = np.concatenate([selected[:, None], self.ridges(cross, barred)], axis=1)
        errors = squares[:, None] + ((models @ self.grams - 2 * cross[:, None]) * models).sum(axis=2)
        # A selected column counts twice.
        left = n_rows[:, None] - np.column_stack([2 * np.count_nonzero(selected, axis=1), self.freedom])
        scores = np.where(left > n_rows[:, None] / 10, errors / np.maximum(left, 1) ** 2, np.inf)
        return models[np.arange(len(models)), scores.argmin(axis=1)]

    def ridges(self, cross: Floats, barred: Ints) -> Floats:
        """Folds by penalties by columns.

        With P the inverse of the penalized Gram matrix, P·cross fits all columns. Taking P's barred columns
        from it, in the amounts that bring their coefficients to 0, leaves the fit without them.
        """
        vectors, own = self.vectors, self.vectors[:, barred]
        cross = cross[:, None].copy()
        cross[..., barred] = 0
        along = self.shrinkage * (cross @ vectors)
        block = np.eye(len(barred)) - (self.shrinkage[:, :, None] * own[:, None]) @ own.swapaxes(1, 2)[:, None]
        amounts = np.linalg.solve(block, (along @ own.swapaxes(1, 2))[..., None])[..., 0]
        explained = (along + self.shrinkage * (amounts @ own)) @ vectors.swapaxes(1, 2)
        coefficients = (cross - explained) / PENALTIES[:, None]
        coefficients[..., barred] = 0
        return coefficients
