"""Random bits from a counter."""

import numpy as np

from cpi_engine.kernels.jit import inlined


@inlined
def mix(state: np.uint64) -> np.uint64:
    """Take one step of the SplitMix64 generator, which unlike NumPy's costs nothing to seed."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
