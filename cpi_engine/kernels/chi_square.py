"""Pearson's χ² statistic for every pair of binned columns."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering

# Reading every cell pays while there are at most this many per row. A whole table must also fit the cache.
CELLS_PER_ROW, MAX_CELLS = 4, 1 << 16
# Ctrl-C is heard only between calls.
STEPS_PER_CALL = 1 << 25


def chi_square(table: Ints, first: Ints, owner: Ints | None = None) -> tuple[Floats, Ints]:
    """Return the statistics, columns by columns and above the diagonal only, and each column's count of used bins.

    It uses χ² = n (Σ observed² / (row total × column total) − 1), to which empty cells add nothing. So the cost
    need not grow with bins squared. Two columns with one `owner`, such as a category's indicators, are not tested.
    """
    owner = np.arange(len(table)) if owner is None else owner.astype(np.int64)
    totals, inverse, occupied = _margins(table, first)
    statistic = np.zeros((len(table), len(table)))
    step = STEPS_PER_CALL // max(table.size, 1) + 1
    for start in range(0, len(table), step):
        _test_columns(table, first, owner, totals, inverse, start, min(start + step, len(table)), statistic)
    return statistic, occupied


@kernel
def _margins(table: Ints, first: Ints) -> tuple[Ints, Floats, Ints]:
    totals = np.zeros(first[-1], np.uint32)
    inverse = np.zeros(first[-1])
    occupied = np.zeros(len(table), np.int64)
    for column in range(len(table)):
        for row in range(table.shape[1]):
            totals[table[column, row]] += 1
        for bin_ in range(first[column], first[column + 1]):
            inverse[bin_] = 1 / totals[bin_] if totals[bin_] else 0.0
            occupied[column] += totals[bin_] > 0
    return totals, inverse, occupied


@reordering
def _test_columns(
    table: Ints, first: Ints, owner: Ints, totals: Ints, inverse: Floats, start: int, end: int, statistic: Floats
) -> None:
    n_columns, n_rows = table.shape
    max_cells = min(CELLS_PER_ROW * n_rows, MAX_CELLS)
    counts = np.zeros(max_cells, np.int32)
    seen = np.zeros(len(totals), np.int32)
    cells = np.empty(n_rows, np.uint32)
    by_bin = np.empty(n_rows, np.uint32)
    ends = np.empty(len(totals), np.uint32)
    for a in range(start, end):
        is_sorted = False
        for b in range(a + 1, n_columns):
            if owner[a] == owner[b]:
                continue
            if (first[a + 1] - first[a]) * (first[b + 1] - first[b]) <= max_cells:
                total = _by_table(table, first, a, b, inverse, counts, cells)
            else:
                if not is_sorted:
                    _sort_rows(table, first, a, totals, by_bin, ends)
                    is_sorted = True
                total = _by_rows(table, first, a, b, inverse, by_bin, ends, seen, cells)
            # Exact independence must give exactly 0, not what rounding left over.
            statistic[a, b] = n_rows * (total - 1) if total > 1 + 1e-13 + 1e-16 * n_rows else 0.0


@inlined
def _by_table(table: Ints, first: Ints, a: int, b: int, inverse: Floats, counts: Ints, cells: Ints) -> float:
    """Sum observed² / (row total × column total) over the whole table. `counts` is all zeros, before and after."""
    low_a, low_b, width = np.uint64(first[a]), np.uint64(first[b]), np.uint64(first[b + 1] - first[b])
    corner = low_a * width + low_b
    total = 0.0
    for row in range(table.shape[1]):  # apart from the counting, so that it vectorizes; overflows cancel
        cells[row] = np.uint32(table[a, row] * np.uint32(width)) + table[b, row] - np.uint32(corner)
    for row in range(table.shape[1]):
        counts[cells[row]] += 1
    for line in range(np.uint64(first[a + 1] - first[a])):
        total += _sum_and_clear(counts, line * width, inverse, low_b, width) * inverse[low_a + line]
    return total


@inlined
def _sum_and_clear(counts: Ints, start: np.uint64, inverse: Floats, low: np.uint64, width: np.uint64) -> float:
    """Sum observed² / column total along one line of a table, and set that line to zeros."""
    squares = 0.0
    for bin_ in range(width):
        count = float(counts[start + bin_])
        squares += count * count * inverse[low + bin_]
        counts[start + bin_] = 0
    return squares


@inlined
def _sort_rows(table: Ints, first: Ints, a: int, totals: Ints, by_bin: Ints, ends: Ints) -> None:
    """Order the rows by their bin in column a, and note where each bin ends."""
    filled = 0
    for bin_ in range(first[a], first[a + 1]):
        ends[bin_] = filled
        filled += totals[bin_]
    for row in range(table.shape[1]):
        by_bin[ends[table[a, row]]] = row
        ends[table[a, row]] += 1


@inlined
def _by_rows(
    table: Ints, first: Ints, a: int, b: int, inverse: Floats, by_bin: Ints, ends: Ints, seen: Ints, bins_of_b: Ints
) -> float:
    """Compute the sum of `_by_table` one line at a time, in `seen`, which is all zeros before and after."""
    low, width = np.uint64(first[b]), np.uint64(first[b + 1] - first[b])
    for index in range(table.shape[1]):  # apart from the counting, so that the waits for memory overlap
        bins_of_b[index] = table[b, by_bin[index]]
    total = 0.0
    start = np.uint64(0)
    for bin_ in range(first[a], first[a + 1]):
        squares = 0.0
        end = np.uint64(ends[bin_])
        for index in range(start, end):
            seen[bins_of_b[index]] += 1
        if (end - start) * np.uint64(CELLS_PER_ROW) >= width:
            squares = _sum_and_clear(seen, low, inverse, low, width)
        else:
            for index in range(start, end):
                count = float(seen[bins_of_b[index]])
                squares += count * count * inverse[bins_of_b[index]]
                seen[bins_of_b[index]] = 0
        total += squares * inverse[bin_]
        start = end
    return total
