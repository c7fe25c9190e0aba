"""Looking up the bins of chosen rows in a dense or a sparse table."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.kernels.jit import in_place, inlined


class StoredBins(NamedTuple):
    """The bins of all rows are stored column by column, densely or sparsely.

    Column c has the entries `starts[c]` to `ends[c] - 1` of `bins`. If these are fewer than `n_rows`, they are those of
    the rising `rows`, and its other rows have the bin `absent[c]`. A dense table has None for its `rows`.
    """

    n_rows: int
    starts: Ints
    ends: Ints
    rows: Ints | None
    bins: Ints
    absent: Ints


@in_place
def gather_bins(
    n_rows: int, starts: Ints, ends: Ints, stored_rows: Ints | None, stored_bins: Ints, absent: Ints,
    columns: Ints, tables: Ints, rows: Ints, gathered: Ints,
) -> None:  # fmt: skip
    """Look up the bins of given rows, into `gathered`, which is rows by columns by at least the draws.

    The first six arguments are `StoredBins`. Column `columns[c]` is read at `rows[tables[c]]`, which is rows by draws.
    """
    for slot in range(len(columns)):
        start = starts[columns[slot]]
        end = ends[columns[slot]]
        table = tables[slot]
        for index in range(rows.shape[1]):
            for draw in range(rows.shape[2]):
                row = rows[table, index, draw]
                entry = start + row
                if stored_rows is not None:  # noqa: SIM102  numba drops the branch only in this form
                    if end - start < n_rows:
                        entry = _find_rising(stored_rows, start, end, row)
                gathered[index, slot, draw] = absent[columns[slot]] if entry < 0 else stored_bins[np.uint64(entry)]


@inlined
def _find_rising(rising: Ints, low: int, high: int, wanted: int) -> int:
    """Return the index of `wanted` among `rising[low:high]` by binary search, or -1."""
    end = high
    while low < high:
        middle = (low + high) // 2
        if rising[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < end and rising[low] == wanted else -1
