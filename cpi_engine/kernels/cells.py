"""Cells: groups of rows that may trade values."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.mixing import mix


class Cells(NamedTuple):
    """Cell c is `rows[starts[c]:starts[c + 1]]`, and unit m has the cells `first[m]` to `first[m + 1] - 1`.

    Rows rise within a cell of a grid. A row alone in its cell is left out.
    """

    rows: Ints
    starts: Ints
    first: Ints


@inlined
def _add_keys(keys: Ints, bins: Ints, factor: np.uint64) -> None:
    for row in range(len(bins)):
        keys[row] += np.uint64(bins[row]) * factor


@inlined
def _bits_for(count: int) -> int:
    bits = 2
    while 1 << bits < count:
        bits += 1
    return bits


@inlined
def _drop_most_lone_rows(keys: Ints, hits: Ints, kept: Ints) -> int:
    """Move the keys whose first bits repeat to the front, note their rows, and return how many there are.

    Deep trees leave most rows alone, and this finds them without a branch.
    """
    shift = np.uint64(64 - _bits_for(len(hits)))
    n_kept = np.uint64(0)
    for row in range(len(kept)):
        hits[keys[row] >> shift] = hits[keys[row] >> shift] * 2 | 1
    for row in range(len(kept)):
        key = keys[row]
        keys[n_kept] = key
        kept[n_kept] = row
        n_kept += np.uint64(hits[key >> shift] > 1)
    return np.int64(n_kept)  # type: ignore[return-value]


@kernel
def shared_bins(table: Ints, given: Bools) -> Cells:
    """Group the rows, for each unit, that agree in all its `given` columns. `table` is columns by rows.

    A row's key sums its bins times a random number per column. Two rows that differ share a key with a
    probability of about 2⁻⁶⁴.
    """
    n_units, n_rows = len(given), table.shape[1]
    rows = np.empty(n_units * n_rows + 1, np.uint32)
    starts = np.empty(n_units * (n_rows // 2) + 2, np.int64)
    first = np.empty(n_units + 1, np.int64)
    keys = np.empty(n_rows + 1, np.uint64)
    leader, size, cursor = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint64)
    slots = np.empty(1 << _bits_for(4 * n_rows), np.uint32)
    hits = np.empty(1 << _bits_for(8 * n_rows), np.uint8)
    kept = np.empty(n_rows, np.uint32)
    n_cells = 0
    starts[0] = 0
    first[0] = 0
    for unit in range(n_units):
        keys[:], hits[:] = 0, 0
        for column in range(len(table)):
            if given[unit, column]:
                _add_keys(keys, table[column], mix(np.uint64(column)))
        n_kept = _drop_most_lone_rows(keys, hits, kept)
        bits = _bits_for(4 * n_kept)
        size[:n_kept] = 0
        slots[: 1 << bits] = n_rows
        last_slot, shift = np.uint64((1 << bits) - 1), np.uint64(64 - bits)
        for row in range(n_kept):
            key = keys[n_rows] = keys[row]  # an empty slot points here, and so ends the search
            slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> shift  # Fibonacci hashing
            while keys[slots[slot]] != key:
                slot = (slot + np.uint64(1)) & last_slot
            leader[row] = slots[slot] = min(slots[slot], np.uint32(row))
            size[leader[row]] += 1
        # Lone rows are written past the end, which is cheaper than a branch.
        filled = starts[n_cells]
        for row in range(n_kept):
            shared = size[row] > 1
            cursor[row] = filled if shared else len(rows) - 1
            filled += size[row] * shared
            starts[n_cells + 1] = filled
            n_cells += shared
            rows[cursor[leader[row]]] = kept[row]
            cursor[leader[row]] += np.uint64(1)
        first[unit + 1] = n_cells
    return Cells(rows[: starts[n_cells]], starts[: n_cells + 1], first)


@kernel
def variance_left(table: Ints, first_bin: Ints, owner: Ints, cells: Cells) -> Floats:
    """Compute, per unit, the variance of a column's bin ranks within cells, as a share of that over all rows.

    A unit gets the largest share among its columns, and NaN if none has one.
    """
    rows, starts, first = cells
    n_rows = table.shape[1]
    rank = np.zeros(first_bin[-1])
    shares = np.full(len(first) - 1, np.nan)
    for column, unit in enumerate(owner):
        if unit < 0 or first[unit] == first[unit + 1]:
            continue
        bins = table[column]
        for row in range(n_rows):
            rank[bins[row]] += 1
        below = overall = within = 0.0
        for bin_ in range(first_bin[column], first_bin[column + 1]):
            size = rank[bin_]
            rank[bin_] = below + (size - n_rows) / 2
            overall += size * rank[bin_] ** 2
            below += size
        for cell in range(first[unit], first[unit + 1]):
            total = squares = 0.0
            for index in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                value = rank[bins[rows[index]]]
                total += value
                squares += value**2
            within += squares - total**2 / (starts[cell + 1] - starts[cell])
        freedom = starts[first[unit + 1]] - starts[first[unit]] - (first[unit + 1] - first[unit])
        if freedom and overall and not shares[unit] > within / freedom * (n_rows - 1) / overall:
            shares[unit] = within / freedom * (n_rows - 1) / overall
    return shares
