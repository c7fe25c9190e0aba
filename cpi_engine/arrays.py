"""Names for array types, and quicker forms of a few of NumPy's functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Records = NDArray[np.void]


def stable_order(values: Floats) -> Ints:
    """Return the order of a stable sort. Without ties that is the default sort's, which is many times quicker."""
    order = np.argsort(values)
    rising = values[order]
    return order if (rising[1:] > rising[:-1]).all() else np.argsort(values, kind="stable")


def solve(matrix: Floats, values: Floats) -> Floats:
    """Solve small systems. LAPACK is slow for one of a single equation, and for very many right-hand sides."""
    if matrix.shape[-1] == 1:
        return values / matrix
    return np.linalg.inv(matrix) @ values if values.shape[-1] > matrix.shape[-1] else np.linalg.solve(matrix, values)
