"""Values by rank, so that neither skew nor outliers matter."""

import numpy as np

from cpi_engine.arrays import Floats, Ints


def mid_ranks(values: Floats) -> Floats:
    """Between 0 and 1. Missing values stay NaN."""
    distinct, kind, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ranks_from_counts(counts, np.isnan(distinct[-1]))[kind]


def ranks_from_counts(counts: Ints, last_is_missing: bool) -> Floats:
    """The mid-rank of each of the rising distinct values."""
    known = counts[:-1] if last_is_missing else counts
    ranks = np.full(len(counts), np.nan)
    ranks[: len(known)] = (np.cumsum(known) - known / 2) / max(known.sum(), 1)
    return ranks


def is_two_valued(values: Floats) -> bool:
    """Or constant. There must be no NaN."""
    if len(set(values[:8].tolist())) > 2:  # which settles most columns at once
        return False
    return not ((values > values.min()) & (values < values.max())).any()


def median(values: Floats) -> float:
    """Return the median of values without NaN, several times quicker than NumPy's."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else parted[:half].max() / 2 + parted[half] / 2)


def without_far_values(values: Floats) -> Floats:
    """Pull in the values that lie more than twice as far from the median as all but 1% of them, or two, do."""
    centre = median(values)
    distances = np.abs(values - centre)
    place = max(len(values) - 1 - max(len(values) // 100, 2), 0)
    bound = 2 * np.partition(distances, place)[place]
    return values.clip(centre - bound, centre + bound) if 0 < bound < distances.max() else values
