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
    """Pick evenly spaced donors, for each i, from `rows[starts[i]:ends[i]]`.

    These are read as a circle, from `lasts[i]` round to just before `firsts[i]`.
    """
    donors = np.empty((len(starts), n_donors), np.uint32)
    for index in range(len(starts)):
        size = ends[index] - starts[index]
        step = (size - (lasts[index] - firsts[index])) / n_donors
        last = lasts[index]
        end = ends[index]
        for draw in range(n_donors):
            place = last + np.int32((draw + 0.5) * step)
            donors[index, draw] = rows[np.uint64(place - size * (place >= end))]
    return donors


@kernel
def shifted_donors(by_row: Floats, rising: Ints, rows: Ints, donors: Ints, most_rescaling: float) -> Ints:
    """Move each donor's residual to its row's mean and spread, and return the rows that hold the resulting values.

    `by_row` holds the residual, the mean and the spread of a normal score. `rising` lists the rows that have a value,
    in its order.
    """
    shifted, scores = np.empty(donors.size, np.uint32), np.empty(donors.size, np.float32)
    n_draws = donors.shape[1]
    flat_donors = donors.reshape(-1)
    last = np.int32(len(rising) - 1)
    for index in range(len(rows)):
        mean, spread = by_row[rows[index], 1], by_row[rows[index], 2]
        for slot in range(np.uint64(index * n_draws), np.uint64((index + 1) * n_draws)):
            ratio = _clipped(spread / by_row[flat_donors[slot], 2], 1 / most_rescaling, most_rescaling)
            scores[slot] = mean + ratio * by_row[flat_donors[slot], 0]
    # Short loops, so that the waits for memory overlap.
    for slot in range(len(scores)):
        shifted[slot] = min(np.int32(_normal_cdf(scores[slot]) * len(rising)), last)
    for slot in range(len(scores)):
        shifted[slot] = flat_donors[slot] if math.isnan(scores[slot]) else rising[shifted[slot]]
    return shifted.reshape(donors.shape)


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    """Clip a value, and turn NaN into `low`."""
    value = value if value > low else low
    return value if value < high else high


@inlined
def _normal_cdf(score: float) -> float:
    place = (_clipped(np.float64(score), -WIDEST_SCORE, WIDEST_SCORE) + WIDEST_SCORE) * KNOTS_PER_UNIT
    knot = np.uint32(np.int32(place))
    return NORMAL_CDF[knot] + (place - knot) * (NORMAL_CDF[knot + np.uint32(1)] - NORMAL_CDF[knot])
