"""Ridge regression of any target on all columns but some, from one decomposition of their cross-products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.products import cross_products
from cpi_engine.kernels.regression import forward_selection
from cpi_engine.score_models.design import Design, is_outside

# For each row. The first is only there to make exact relations solvable.
PENALTIES = 10.0 ** np.array([-12, -9, -6, -4, -3, -2, -1, 0, 1])


class Dropped(NamedTuple):
    """Holds the `columns` u that no fit may use, V[u] by fold as `vectors`, and P[u, u]⁻¹ by fold and penalty."""

    columns: Ints
    vectors: Floats
    inverses: Floats


class Ridge:
    """Solves (G + α) β = c for each fold's cross-products G = V Λ Vᵀ and each of the `penalties` α.

    With more columns than rows, V leaves out the eigenvectors whose value is 0. A fit then costs columns times rows.
    """

    def __init__(self, grams: Floats, penalties: Floats, n_rows: int) -> None:
        values, vectors = np.linalg.eigh(grams)
        self.is_thin = n_rows < values.shape[1]
        self.values = values[:, None, -n_rows:].clip(min=0)
        self.vectors = np.ascontiguousarray(vectors[:, :, -n_rows:])
        self.penalties = penalties[:, None]

    def dropping(self, columns: Ints) -> Dropped:
        """Prepare the fits without these columns. P is (G + α)⁻¹."""
        vectors = self.vectors[:, columns]
        scaled = vectors[:, None] / (self.values + self.penalties)[:, :, None]
        blocks = scaled @ vectors.swapaxes(1, 2)[:, None]
        if self.is_thin:
            outside = np.eye(len(columns)) - vectors @ vectors.swapaxes(1, 2)
            blocks += (outside + 1e-14 * np.eye(len(columns)))[:, None] / self.penalties[..., None]
        return Dropped(columns, vectors, np.linalg.inv(blocks))

    def fit(self, cross: Floats, dropped: Dropped) -> tuple[Floats, Floats]:
        """Return the coefficients of the eigenvectors, and the squares that they explain, by fold and penalty.

        The columns u are dropped by a Schur complement: β −= P[:, u] P[u, u]⁻¹ β[u].
        """
        rotated = cross[:, None] @ self.vectors
        of_all = rotated / (self.values + self.penalties)
        amounts = dropped.inverses @ (of_all @ dropped.vectors.swapaxes(1, 2))[..., None]
        taken = amounts[..., 0] @ dropped.vectors
        along = of_all - taken / (self.values + self.penalties)
        explained = ((2 * rotated - self.values * along) * along).sum(axis=2)
        # Outside a thin V, P is 1/α. That part of β is a multiple of the dropped columns, less their part along V.
        return along + self.is_thin * taken / self.penalties, explained

    def coefficients(self, along: Floats, dropped: Dropped) -> Floats:
        """Turn one fit for each fold into coefficients of the columns."""
        coefficients = (self.vectors @ along[..., None])[..., 0]
        coefficients[:, dropped.columns] = 0
        return coefficients


class LinearModels:
    """Fits a centred target on centred `columns` in each fold. Both cover the first rows of the design.

    A ridge suits a target with many relatives, and forward selection one with a few. Generalized cross-validation
    chooses among them, from the fold's training rows alone. Only the `usable` rows train.
    """

    def __init__(self, design: Design, columns: Floats, usable: Floats | float = 1.0) -> None:
        self.design, self.columns = design, columns
        self.trains = design.trains[:, : columns.shape[1]] * usable
        self.grams = np.array([_gram(columns.compress(train > 0, axis=1)) for train in self.trains])
        self.diagonals = self.grams.diagonal(axis1=1, axis2=2).copy()
        self.n_rows = self.trains.sum(axis=1)
        self.ridge = Ridge(self.grams, PENALTIES * columns.shape[1], max(int(self.n_rows.max()), 1))

    def coefficients(self, target: Floats, dropped: Dropped) -> Floats:
        """Return them as folds by columns. The target may differ by fold."""
        if len(dropped.columns) == len(self.columns):
            return np.zeros(self.diagonals.shape)
        known = self.trains * target[..., : self.columns.shape[1]]
        cross = np.ascontiguousarray(cross_products(self.columns, known).T)
        squares = np.einsum("ij,ij->i", known, known)
        n_rows = self.n_rows / [self.design.design_effect(of_fold) for of_fold in known]
        selected = forward_selection(
            self.grams, self.diagonals, cross, squares, n_rows, dropped.columns, tuning.MAX_SELECTED
        )
        along, explained = self.ridge.fit(cross, dropped)
        ridge_freedom = (self.ridge.values / (self.ridge.values + self.ridge.penalties)).sum(axis=2)
        # A selected column counts twice, and a ridge must win by more than chance.
        freedom = np.column_stack([2 * np.count_nonzero(selected, axis=1), ridge_freedom + 2])
        left = squares[:, None] - np.column_stack([(selected * cross).sum(axis=1), explained])
        n_left = n_rows[:, None] - freedom
        best = np.where(n_left > n_rows[:, None] / 10, left / n_left.clip(min=1) ** 2, np.inf).argmin(axis=1)
        if not best.any():
            return selected
        by_ridge = self.ridge.coefficients(along[np.arange(len(best)), best - 1], dropped)
        return np.where(best[:, None] > 0, by_ridge, selected)

    def without(self, owner: Ints, members: Sequence[int]) -> Dropped:
        """Prepare the fits without the columns whose `owner` is one of the `members`."""
        columns = np.flatnonzero(~is_outside(owner, members))
        if len(columns) == len(owner):  # nothing is left to fit, and the inverses could be huge
            return Dropped(columns, np.empty(0), np.empty(0))
        return self.ridge.dropping(columns)


def _gram(columns: Floats) -> Floats:
    columns = columns.astype(np.float64, copy=False)
    return columns @ columns.T
