"""Which rows give a row their values."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place, inlined

# Lines between these knots are within 2e-7 of the normal distribution function, at a fifth of its cost.
WIDEST_SCORE, KNOTS_PER_UNIT = 6.0, 400
KNOTS = np.arange(2 * WIDEST_SCORE * KNOTS_PER_UNIT + 2) / KNOTS_PER_UNIT - WIDEST_SCORE
NORMAL_CDF = np.array([math.erfc(-knot / math.sqrt(2)) / 2 for knot in KNOTS])


@in_place
def space_donors(rows: Ints, starts: Ints, ends: Ints, firsts: Ints, lasts: Ints, donors: Ints) -> None:
    """Fill `donors[i]` with evenly spaced ones from `rows[starts[i]:ends[i]]`.

    These are read as a circle, from `lasts[i]` round to just before `firsts[i]`.
    """
    for index in range(len(starts)):
        size = ends[index] - starts[index]
        step = (size - (lasts[index] - firsts[index])) / donors.shape[1]
        last = lasts[index]
        end = ends[index]
        for draw in range(donors.shape[1]):
            place = last + np.int32((draw + 0.5) * step)
            donors[index, draw] = rows[np.uint64(place - size * (place >= end))]


def shifted_donors(by_row: Floats, rising: Ints, rows: Ints, donors: Ints, max_rescaling: float) -> Ints:
    """Move each donor's residual to its row's mean and spread, and return the rows that hold the resulting values.

    `by_row` holds the residual, the mean and the spread of a normal score. `rising` lists the rows that have a value,
    in its order.
    """
    shifted = np.empty(donors.size, np.uint32)
    scores = np.empty(donors.size, np.float32)
    _shift(by_row, rising, rows, donors.ravel(), donors.shape[1], max_rescaling, NORMAL_CDF, scores, shifted)
    return shifted.reshape(donors.shape)


@in_place
def _shift(
    by_row: Floats, rising: Ints, rows: Ints, donors: Ints, n_draws: int, max_rescaling: float, cdf: Floats,
    scores: Floats, shifted: Ints,
) -> None:  # fmt: skip
    last = np.int32(len(rising) - 1)
    for index in range(len(rows)):
        mean, spread = by_row[rows[index], 1], by_row[rows[index], 2]
        for slot in range(np.uint64(index * n_draws), np.uint64((index + 1) * n_draws)):
            ratio = _clipped(np.float64(spread / by_row[donors[slot], 2]), 1 / max_rescaling, max_rescaling)
            scores[slot] = mean + ratio * by_row[donors[slot], 0]
    # Short loops, so that the waits for memory overlap.
    for at in range(len(scores)):
        place = (_clipped(np.float64(scores[at]), -WIDEST_SCORE, WIDEST_SCORE) + WIDEST_SCORE) * KNOTS_PER_UNIT
        knot = np.uint32(np.int32(place))
        rank = np.int32((cdf[knot] + (place - knot) * (cdf[knot + np.uint32(1)] - cdf[knot])) * len(rising))
        shifted[at] = rank if rank < last else last
    for at in range(len(scores)):
        shifted[at] = rising[shifted[at]] if scores[at] == scores[at] else donors[at]  # NaN equals nothing


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    """Clip a value, and turn NaN into `low`."""
    value = value if value > low else low
    return value if value < high else high
