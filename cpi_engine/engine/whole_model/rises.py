"""From a row's losses under each draw to the few numbers that are kept of them."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats


class Rises(NamedTuple):
    """Holds each row's mean rise over its `conditional` draws and over its `free` ones.

    `excess` is conditional draws by rows: how far the rise under each lies above their mean.
    """

    conditional: Floats
    free: Floats
    excess: Floats


def split_rises(after: Floats, before: Floats, moved: Bools, n_donors: int) -> Rises:
    """Sum up the losses `after`, which are rows by draws. A row that has not `moved` has no rise."""
    by_draw = np.zeros(after.shape[::-1])
    np.subtract(after.T, before, out=by_draw, where=True if moved.all() else moved)
    conditional = by_draw[:n_donors].sum(axis=0) / n_donors
    free = by_draw[n_donors:].sum(axis=0) / (len(by_draw) - n_donors)
    return Rises(conditional, free, by_draw[:n_donors] - conditional)
