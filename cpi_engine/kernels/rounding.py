"""Thresholds for libraries that compare in float32."""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.kernels.jit import kernel

# Rounding treats infinity as the float32 after the largest.
BEYOND_FLOAT32 = 2.0**128


@kernel
def last_sent_left(thresholds: Floats, strict: bool) -> Floats:
    """Return the largest float64 whose float32 is at most the threshold or, if `strict`, below it."""
    edges = np.empty(len(thresholds))
    infinity = np.float32(np.inf)
    for index, threshold in enumerate(thresholds):
        last = np.float32(threshold)
        if last > threshold or (strict and last == threshold):
            last = np.nextafter(last, -infinity)
        following = np.nextafter(last, infinity)
        halfway = (max(np.float64(last), -BEYOND_FLOAT32) + min(np.float64(following), BEYOND_FLOAT32)) / 2
        edge = halfway if np.float32(halfway) == last else np.nextafter(halfway, -np.inf)
        edges[index] = np.inf if last == infinity else edge
    return edges
