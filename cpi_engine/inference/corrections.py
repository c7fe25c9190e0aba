"""Corrections for testing many features."""

import numpy as np

from cpi_engine.arrays import Floats


def holm(p_values: Floats) -> Floats:
    """Apply Holm's (1979) correction, which holds under any dependence. NaN is no test, and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
