"""Which rows give a row their values."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel

# Lines between these knots are within 2e-7 of the normal distribution function, at a fifth of its cost.
WIDEST_SCORE, KNOTS_PER_UNIT = 6, 400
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
        for lane in range(n_donors):
            place = lasts[index] + int((lane + 0.5) * step)
            donors[index, lane] = rows[place if place < ends[index] else place - size]
    return donors


@kernel
def shifted_donors(by_row: Floats, rising: Ints, rows: Ints, donors: Ints, most_rescaling: float) -> Ints:
    """`by_row` holds the residual, the mean and the spread of a normal score, and `rising` the rows that have a value
    in its order."""
    moved, scores = np.empty(donors.shape, np.uint32), np.empty(donors.shape)
    for index, row in enumerate(rows):
        for lane in range(donors.shape[1]):
            donor = donors[index, lane]
            ratio = min(max(by_row[row, 2] / by_row[donor, 2], 1 / most_rescaling), most_rescaling)
            scores[index, lane] = by_row[row, 1] + ratio * by_row[donor, 0]
    # In a loop of its own, so that the waits for memory overlap.
    for index in range(len(rows)):
        for lane in range(donors.shape[1]):
            if math.isnan(scores[index, lane]):
                moved[index, lane] = donors[index, lane]
            else:
                rank = np.uint64(_normal_cdf(scores[index, lane]) * len(rising))
                moved[index, lane] = rising[min(rank, np.uint64(len(rising) - 1))]
    return moved


@inlined
def _normal_cdf(score: float) -> float:
    place = (min(max(score, -WIDEST_SCORE), WIDEST_SCORE) + WIDEST_SCORE) * KNOTS_PER_UNIT
    knot = np.uint32(np.int32(place))
    return NORMAL_CDF[knot] + (place - knot) * (NORMAL_CDF[knot + np.uint32(1)] - NORMAL_CDF[knot])
