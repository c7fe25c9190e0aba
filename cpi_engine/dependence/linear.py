"""Linear predictions out of fold. All targets share each fold's cross-products of the design."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.dependence.design import Design

PENALTIES = np.array([1.0, 30.0, 300.0, 3000.0])
MOST_STEPS = 30


class LinearModels:
    """Forward selection suits a feature with a few relatives, and ridge regression one with many."""

    def __init__(self, design: Design) -> None:
        self.design = design
        inside = [design.matrix[:, fold] @ design.matrix[:, fold].T for fold in design.folds]
        total = np.sum(inside, axis=0)
        self.folds = [_Fold(total - gram) for gram in inside]

    def predict(self, target: Floats, barred: Ints) -> Floats:
        """By whichever model does best out of fold. It uses none of the `barred` columns."""
        matrix, folds = self.design.matrix, self.design.folds
        inside = np.array([matrix[:, fold] @ target[fold] for fold in folds])
        squares = np.array([target[fold] @ target[fold] for fold in folds])
        predictions = np.empty((len(PENALTIES) + 1, len(target)))
        for fold, model, cross, square in zip(folds, self.folds, inside, squares, strict=True):
            cross, n_rows = inside.sum(axis=0) - cross, len(target) - len(target[fold])
            chosen = model.forward(cross, squares.sum() - square, n_rows, barred)
            predictions[:, fold] = np.vstack([chosen, model.ridges(cross, barred)]) @ matrix[:, fold]
        return predictions[np.argmin([((each - target) ** 2).sum() for each in predictions])].copy()


class _Fold:
    """Regressions from the cross-products of the rows outside one fold."""

    def __init__(self, gram: Floats) -> None:
        self.gram = gram
        spectrum, vectors = np.linalg.eigh(gram)
        kept = spectrum > 1e-9 * spectrum.max(initial=0)
        self.vectors = np.ascontiguousarray(vectors[:, kept])
        self.shrinkage = spectrum[kept] / (spectrum[kept] + PENALTIES[:, None])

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

    def forward(self, cross: Floats, squares: float, n_rows: int, barred: Ints) -> Floats:
        """Least squares on columns added one at a time, while the best explains more than chance would."""
        gram, chosen = self.gram, list[int]()
        left, unexplained, basis = cross.copy(), np.diag(gram).copy(), np.empty((MOST_STEPS, len(cross)))
        unexplained[barred] = 0
        floor, price = 1e-8 * np.diag(gram) + 1e-12, 2 * np.log(len(cross) + 5)
        for step in range(min(MOST_STEPS, n_rows // 4, len(cross))):
            gains = np.where(unexplained > floor, left**2 / np.maximum(unexplained, floor), 0)
            best = int(gains.argmax())
            if gains[best] <= price * max(squares / (n_rows - step), 1e-9):
                break
            length = np.sqrt(unexplained[best])
            basis[step] = (gram[best] - basis[:step, best] @ basis[:step]) / length
            left -= basis[step] * (left[best] / length)
            unexplained -= basis[step] ** 2
            squares -= gains[best]
            chosen.append(best)
        coefficients = np.zeros(len(cross))
        coefficients[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], cross[chosen])
        return coefficients
