"""Values by rank, so that neither skew nor outliers matter."""

import numpy as np

from cpi_engine.arrays import Floats


def mid_ranks(values: Floats) -> Floats:
    """Between 0 and 1. Missing values stay NaN."""
    known, ranks = ~np.isnan(values), np.full(len(values), np.nan)
    _, kind, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks[known] = ((np.cumsum(counts) - counts / 2) / max(known.sum(), 1))[kind]
    return ranks
