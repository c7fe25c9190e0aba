"""Pearson's χ² statistic for every pair of binned columns."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering

# Counting in a table pays while it has at most this many cells per row, and fits the cache.
CELLS_PER_ROW, MOST_CELLS = 4, 1 << 16
# Ctrl-C is heard only between calls.
STEPS_PER_CALL = 1 << 25


def chi_square(table: Ints, first: Ints) -> tuple[Floats, Ints]:
    """The statistics, columns by columns and above the diagonal only, and each column's number of occupied bins.

    It uses χ² = n (Σ observed² / (row total × column total) − 1), to which empty cells add nothing. So the cost
    need not grow with bins squared.
    """
    totals, inverse, occupied = _margins(table, first)
    statistic, step = np.zeros((len(table), len(table))), STEPS_PER_CALL // max(table.size, 1) + 1
    for start in range(0, len(table), step):
        _test_columns(table, first, totals, inverse, start, min(start + step, len(table)), statistic)
    return statistic, occupied


@kernel
def _margins(table: Ints, first: Ints) -> tuple[Ints, Floats, Ints]:
    totals, inverse, occupied = np.zeros(first[-1], np.uint32), np.zeros(first[-1]), np.zeros(len(table), np.int64)
    for column in range(len(table)):
        for row in range(table.shape[1]):
            totals[table[column, row]] += 1
        for bin_ in range(first[column], first[column + 1]):
            inverse[bin_] = 1 / totals[bin_] if totals[bin_] else 0.0
            occupied[column] += totals[bin_] > 0
    return totals, inverse, occupied


@reordering
def _test_columns(
    table: Ints, first: Ints, totals: Ints, inverse: Floats, start: int, end: int, statistic: Floats
) -> None:
    n_columns, n_rows = table.shape
    most_cells = min(CELLS_PER_ROW * n_rows, MOST_CELLS)
    counts, seen = np.zeros(most_cells, np.int32), np.empty(len(totals), np.uint32)
    cells, by_bin, ends = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32), np.empty(len(totals), np.uint32)
    for a in range(start, end):
        is_sorted = False
        for b in range(a + 1, n_columns):
            if (first[a + 1] - first[a]) * (first[b + 1] - first[b]) <= most_cells:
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
    """`counts` is all zeros, before and after."""
    low_a, low_b, width = np.uint64(first[a]), np.uint64(first[b]), np.uint64(first[b + 1] - first[b])
    corner, total = low_a * width + low_b, 0.0
    for row in range(table.shape[1]):  # apart from the counting, so that it vectorizes; overflows cancel
        cells[row] = np.uint32(table[a, row] * np.uint32(width)) + table[b, row] - np.uint32(corner)
    for row in range(table.shape[1]):
        counts[cells[row]] += 1
    for line in range(np.uint64(first[a + 1] - first[a])):
        squares = 0.0
        for bin_ in range(width):
            count = float(counts[line * width + bin_])
            squares += count * count * inverse[low_b + bin_]
            counts[line * width + bin_] = 0
        total += squares * inverse[low_a + line]
    return total


@inlined
def _sort_rows(table: Ints, first: Ints, a: int, totals: Ints, by_bin: Ints, ends: Ints) -> None:
    """Order the rows by their bin in column a, and note where each bin ends."""
    filled = 0
    for bin_ in range(first[a], first[a + 1]):
        ends[bin_], filled = filled, filled + totals[bin_]
    for row in range(table.shape[1]):
        by_bin[ends[table[a, row]]] = row
        ends[table[a, row]] += 1


@inlined
def _by_rows(
    table: Ints, first: Ints, a: int, b: int, inverse: Floats, by_bin: Ints, ends: Ints, seen: Ints, met: Ints
) -> float:
    """The row that joins k others in a cell adds 2k + 1 to its square. Counts run on from where the current bin
    starts, which is above all earlier counts, so they need no clearing."""
    for bin_ in range(first[b], first[b + 1]):
        seen[bin_] = 0
    for position in range(table.shape[1]):  # apart from the counting, so that the waits for memory overlap
        met[position] = table[b, by_bin[position]]
    total, start = 0.0, 0
    for bin_ in range(first[a], first[a + 1]):
        squares = 0.0
        for position in range(np.uint64(start), np.uint64(ends[bin_])):
            others = np.int64(seen[met[position]]) - start
            others &= ~(others >> 63)  # max(others, 0) would compile to a branch that cannot be foreseen
            seen[met[position]] = start + others + 1
            squares += (2 * others + 1) * inverse[met[position]]
        total, start = total + squares * inverse[bin_], np.int64(ends[bin_])  # type: ignore[assignment]
    return total
