"""Neighbourhoods of rows with similar scores, and the cells that one tree's rows form in them."""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, stable_order
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import expanded, in_place, kernel


def neighbourhoods(score: Floats, size: float) -> Ints:
    """Label the rows so that about `size` close ones share a label. `score` is coordinates by rows.

    Rows are parted again and again along their widest coordinate. Labels count the parts from left to right.
    """
    n_rows = score.shape[1]
    coordinates = score if len(score) else np.zeros((1, n_rows))
    rows = np.array([stable_order(coordinate) for coordinate in coordinates], np.uint32)
    values = np.take_along_axis(coordinates, rows, axis=1).astype(np.float64, copy=False)
    smallest = max(2, round(size / 2))
    labels, spare_rows = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    end_of = np.full(n_rows + 1, n_rows)
    is_left = np.empty(n_rows, bool)
    _part(
        values, rows, max(1.5 * size, 2.0 * smallest), smallest, end_of, is_left, np.empty(n_rows), spare_rows, labels
    )
    return labels


@in_place
def _part(
    values: Floats, rows: Ints, parted_from: float, smallest: int,
    end_of: Ints, is_left: Bools, spare_values: Floats, spare_rows: Ints, labels: Ints,
) -> None:  # fmt: skip
    """Part the `rows`, which each coordinate lists by its rising `values`. Within each part they stay in that order.

    The parts that wait lie side by side, so each is known by its start.
    """
    start = label = 0
    while start < len(labels):
        end = end_of[start]
        if end - start < parted_from:
            for slot in range(start, end):
                labels[rows[0, slot]] = label
            start, label = end, label + 1
            continue
        widest, middle = _best_gap(values, start, end, smallest)
        end_of[start], end_of[middle] = middle, end
        for slot in range(start, end if len(rows) > 1 else start):
            is_left[rows[widest, slot]] = slot < middle
        for coordinate in range(len(rows)):
            if coordinate != widest:
                left, right = start, middle
                for slot in range(start, end):
                    row = rows[coordinate, slot]
                    place = np.uint64(left if is_left[row] else right)
                    spare_values[place], spare_rows[place] = values[coordinate, slot], row
                    left += is_left[row]
                    right += not is_left[row]
                for slot in range(start, end):
                    values[coordinate, slot], rows[coordinate, slot] = spare_values[slot], spare_rows[slot]


@expanded
def _best_gap(values: Floats, start: int, end: int, smallest: int) -> tuple[int, int]:
    """Return the coordinate that varies most, and the split that leaves it the least variance.

    At least `smallest` rows lie on either side.
    """
    size = end - start
    widest = 0
    widest_squares = widest_total = 0.0
    for coordinate in range(len(values)):
        total = squares = 0.0
        for slot in range(np.uint64(start), np.uint64(end)):
            offset = values[coordinate, slot] - values[coordinate, start]
            total += offset
            squares += offset * offset
        if squares - total * total / size > widest_squares:
            widest, widest_squares, widest_total = coordinate, squares - total * total / size, total
    best = size // 2
    best_gain = left_sum = 0.0
    mean = widest_total / size
    for n_left in range(1, size - smallest + 1):
        left_sum += values[widest, np.uint64(start + n_left - 1)] - values[widest, start]
        gap = left_sum - mean * n_left
        gain = gap * gap / (n_left * (size - n_left))
        if gain > best_gain and n_left >= smallest:
            best, best_gain = n_left, gain
    return widest, start + best


@kernel
def labelled_cells(labels: Ints, chosen: Ints, rows: Ints) -> Cells:
    """Return, for each `chosen` row of `labels`, the cells of `rows` that share a label, as indices into `rows`.

    A row alone joins the next cell, or the last.
    """
    members = np.empty(len(chosen) * len(rows), np.uint32)
    row_labels = np.empty(len(rows), np.uint32)
    starts = np.zeros(len(chosen) * (len(rows) // 2) + 2, np.int64)
    first = np.zeros(len(chosen) + 1, np.int64)
    n_cells = 0
    for unit in range(len(chosen) if len(rows) > 1 else 0):
        n_labels = 0
        unit_labels = labels[chosen[unit]]
        for index, row in enumerate(rows):
            row_labels[index] = unit_labels[row]
            n_labels = max(n_labels, int(row_labels[index]) + 1)
        cursor = np.zeros(n_labels, np.uint64)
        filled = starts[n_cells]
        for label in row_labels:
            cursor[label] += np.uint64(1)
        for slot in range(n_labels):
            cursor[slot], filled = filled, filled + np.int64(cursor[slot])
            starts[n_cells + 1] = filled
            n_cells += filled - starts[n_cells] > 1
        starts[n_cells] = filled
        first[unit + 1] = n_cells
        for index, label in enumerate(row_labels):
            members[cursor[label]] = index
            cursor[label] += np.uint64(1)
    return Cells(members[: starts[n_cells]], starts[: n_cells + 1], first)
