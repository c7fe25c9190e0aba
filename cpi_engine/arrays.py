"""Names for array types."""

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
