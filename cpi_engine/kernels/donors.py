"""Which rows give a row their values."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel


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
    moved = donors.copy()
    for index, row in enumerate(rows):
        for lane in range(donors.shape[1]):
            donor = donors[index, lane]
            ratio = min(max(by_row[row, 2] / by_row[donor, 2], 1 / most_rescaling), most_rescaling)
            score = by_row[row, 1] + ratio * by_row[donor, 0]
            if not math.isnan(score):
                rank = int(math.erfc(-score / math.sqrt(2)) / 2 * len(rising))
                moved[index, lane] = rising[min(rank, len(rising) - 1)]
    return moved
