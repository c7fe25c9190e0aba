"""A tiny forest library that knows nothing of cpi-engine."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Stump(NamedTuple):
    rows: np.ndarray
    column: int
    cut: np.float32
    means: tuple[float, float]


class BaggedStumps:
    """Each stump cuts one random column at its mean. Values below the cut take the first mean."""

    def fit(self, X: ArrayLike, y: ArrayLike, n_stumps: int = 40) -> "BaggedStumps":
        table, target, rng = np.asarray(X, np.float32), np.asarray(y), np.random.default_rng(0)
        self.shape, self.stumps = table.shape, []
        for _ in range(n_stumps):
            rows, column = rng.integers(len(table), size=len(table)), int(rng.integers(table.shape[1]))
            cut = table[rows, column].mean()
            below = table[rows, column] < cut
            self.stumps.append(Stump(rows, column, cut, (target[rows][below].mean(), target[rows][~below].mean())))
        return self

    def sides(self, X: ArrayLike) -> np.ndarray:
        """Rows by stumps: 0 below the cut, otherwise 1."""
        table = np.asarray(X, np.float32)
        return np.column_stack([~(table[:, stump.column] < stump.cut) for stump in self.stumps]).astype(int)

    def predict(self, X: ArrayLike) -> np.ndarray:
        means = np.array([stump.means for stump in self.stumps])
        return means[np.arange(len(means)), self.sides(X)].mean(axis=1)
