"""Which rows give a row their values."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel

# Lines between these knots are within 2e-7 of the normal distribution function, at a fifth of its cost.
WIDEST_SCORE, KNOTS_PER_UNIT = 6.0, 400
KNOTS = np.arange(2 * WIDEST_SCORE * KNOTS_PER_UNIT + 2) / KNOTS_PER_UNIT - WIDEST_SCORE
NORMAL_CDF = np.array([math.erfc(-knot / math.sqrt(2)) / 2 for knot in KNOTS])


@kernel
def spaced_donors(rows: Ints, starts: Ints, ends: Ints, firsts: Ints, lasts: Ints, n_donors: int) -> Ints:
    """For each i, evenly spaced picks from `rows[starts[i]:ends[i]]`, which is read as a circle from `lasts[i]` round
    to just before `firsts[i]`."""
    donors = np.empty((len(starts), n_donors), np.uint32)
    for index in range(len(starts)):
        size = ends[index] - starts[index]
        step = (size - (lasts[index] - firsts[index])) / n_donors
        last, end = lasts[index], ends[index]
        for lane in range(n_donors):
            place = last + np.int32((lane + 0.5) * step)
            donors[index, lane] = rows[np.uint64(place - size * (place >= end))]
    return donors


@kernel
def shifted_donors(by_row: Floats, rising: Ints, rows: Ints, donors: Ints, most_rescaling: float) -> Ints:
    """`by_row` holds the residual, the mean and the spread of a normal score, and `rising` the rows that have a value
    in its order."""
    moved, scores = np.empty(donors.size, np.uint32), np.empty(donors.size, np.float32)
    n_lanes, given, last = donors.shape[1], donors.reshape(-1), np.int32(len(rising) - 1)
    for index in range(len(rows)):
        mean, spread = by_row[rows[index], 1], by_row[rows[index], 2]
        for at in range(np.uint64(index * n_lanes), np.uint64((index + 1) * n_lanes)):
            ratio = _clipped(spread / by_row[given[at], 2], 1 / most_rescaling, most_rescaling)
            scores[at] = mean + ratio * by_row[given[at], 0]
    # Short loops, so that the waits for memory overlap.
    for at in range(len(scores)):
        moved[at] = min(np.int32(_normal_cdf(scores[at]) * len(rising)), last)
    for at in range(len(scores)):
        moved[at] = given[at] if math.isnan(scores[at]) else rising[moved[at]]
    return moved.reshape(donors.shape)


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    """NaN becomes `low`."""
    value = value if value > low else low
    return value if value < high else high


@inlined
def _normal_cdf(score: float) -> float:
    place = (_clipped(np.float64(score), -WIDEST_SCORE, WIDEST_SCORE) + WIDEST_SCORE) * KNOTS_PER_UNIT
    knot = np.uint32(np.int32(place))
    return NORMAL_CDF[knot] + (place - knot) * (NORMAL_CDF[knot + np.uint32(1)] - NORMAL_CDF[knot])
