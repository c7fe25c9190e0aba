"""Linear models of any target. All share each fold's cross-products of the design."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.regression import forward_selection
from cpi_engine.score_models.design import MOST_FITTED, Design

PENALTIES = np.array([1.0, 30.0, 300.0, 3000.0])
MOST_STEPS = 30


class LinearModels:
    """Forward selection suits a target with a few relatives, and ridge regression one with many."""

    def __init__(self, design: Design) -> None:
        self.design, self.fitted = design, design.matrix[:, :MOST_FITTED].astype(np.float64)
        self.trains = np.zeros((len(design.folds), self.fitted.shape[1]))
        for trains, fold in zip(self.trains, design.folds, strict=True):
            trains[fold.train] = 1
        self.folds = [Regressions(own @ own.T) for own in (self.fitted[:, fold.train] for fold in design.folds)]

    def coefficients(self, target: Floats, barred: Ints) -> Floats:
        """Folds by columns, with 0 for the `barred` ones. The target is centred."""
        known = self.trains * target[:MOST_FITTED]
        found = []
        for fold, regressions, own, cross in zip(
            self.design.folds, self.folds, known, known @ self.fitted.T, strict=True
        ):
            n_rows = (
                len(fold.train) / self.design.design_effect(target[fold.train], fold.train) if len(fold.train) else 0
            )
            found.append(regressions.best(cross, own @ own, n_rows, barred))
        return np.array(found)

    def out_of_fold(self, coefficients: Floats) -> Floats:
        """By position."""
        matrix, predictions = self.design.matrix, np.empty(len(self.design.rows))
        for start in range(0, len(predictions), MOST_FITTED):
            part = slice(start, start + MOST_FITTED)
            by_fold = coefficients @ (matrix[:, part] if start else self.fitted)
            predictions[part] = np.take_along_axis(by_fold, self.design.fold_of[None, part], axis=0)
        return predictions


class Regressions:
    """From the cross-products of one fold's training rows. `cross` holds those of the columns with the target, and
    `squares` that of the target with itself."""

    def __init__(self, gram: Floats) -> None:
        self.gram = gram
        spectrum, vectors = np.linalg.eigh(gram)
        kept = spectrum > 1e-9 * spectrum.max(initial=0)
        self.vectors = np.ascontiguousarray(vectors[:, kept])
        self.shrinkage = spectrum[kept] / (spectrum[kept] + PENALTIES[:, None])

    def best(self, cross: Floats, squares: float, n_rows: float, barred: Ints) -> Floats:
        """By generalized cross-validation, which needs no row outside the fold's own."""
        selected = forward_selection(self.gram, cross, squares, n_rows, barred, MOST_STEPS)
        models = np.vstack([selected, self.ridges(cross, barred)])
        # A selected column counts twice, and ridge must win by more than chance.
        freedom = np.append(2 * np.count_nonzero(selected), self.shrinkage.sum(axis=1) + 2)
        errors = squares + ((models @ self.gram - 2 * cross) * models).sum(axis=1)
        left = n_rows - freedom
        return models[np.where(left > n_rows / 10, errors / np.maximum(left, 1) ** 2, np.inf).argmin()]

    def ridges(self, cross: Floats, barred: Ints) -> Floats:
        """Coefficients for each penalty.

        With P the inverse of the penalized Gram matrix, P·cross fits all columns. Taking P's barred columns
        from it, in the amounts that bring their coefficients to 0, leaves the fit without them.
        """
        vectors, own = self.vectors, self.vectors[barred]
        cross = cross.copy()
        cross[barred] = 0
        along = self.shrinkage * (cross @ vectors)
        block = np.eye(len(barred)) - (self.shrinkage[:, None] * own) @ own.T
        amounts = np.linalg.solve(block, (along @ own.T)[:, :, None])[:, :, 0]
        coefficients = (cross - (along + self.shrinkage * (amounts @ own)) @ vectors.T) / PENALTIES[:, None]
        coefficients[:, barred] = 0
        return coefficients
