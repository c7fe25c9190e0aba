"""Neighbourhoods of rows with similar scores, and the cells that one tree's rows form in them."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import inlined, kernel


@kernel
def best_gap(values: Floats, smallest: int) -> int:
    """Return where to split rising values so that the least variance is left, with `smallest` on either side."""
    size = len(values)
    total = 0.0
    for value in values:
        total += value - values[0]
    best = size // 2
    best_gain = 0.0
    left_sum = 0.0
    for n_left in range(1, size - smallest + 1):
        left_sum += values[n_left - 1] - values[0]
        gain = (left_sum - total * n_left / size) ** 2 / (n_left * (size - n_left))
        if gain > best_gain and n_left >= smallest:
            best, best_gain = n_left, gain
    return best


@kernel
def neighbourhoods(score: Floats, size: float) -> Ints:
    """Label the rows so that about `size` close ones share a label. `score` is coordinates by rows.

    Rows are parted again and again along their widest coordinate. Labels count the parts from left to right.
    """
    n_rows = score.shape[1]
    smallest = max(2, round(size / 2))
    order, labels = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    for row in range(n_rows):
        order[row] = row
    values, spare_values, spare_rows = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.uint32)
    # The parts that wait lie side by side, so each is known by its start.
    end_of, sorted_by = np.empty(n_rows + 1, np.int64), np.empty(n_rows + 1, np.int64)
    end_of[0], sorted_by[0] = n_rows, -1
    start = label = 0
    while start < n_rows:
        end = end_of[start]
        rows = order[start:end]
        if end - start < max(1.5 * size, 2 * smallest):
            for row in rows:
                labels[row] = label
            start, label = end, label + 1
            continue
        widest = _widest_coordinate(score, rows)
        middle = (start + end) // 2
        if widest >= 0:
            if widest != sorted_by[start]:
                for slot in range(start, end):
                    values[slot] = score[widest, order[slot]]
                _merge_sort(values[start:end], rows, spare_values, spare_rows)
            middle = start + best_gap(values[start:end], smallest)
        end_of[start], end_of[middle] = middle, end
        sorted_by[start] = sorted_by[middle] = widest
    return labels


@inlined
def _widest_coordinate(score: Floats, rows: Ints) -> int:
    """Return the one in which the rows vary most, or -1 if they are all alike."""
    widest = -1
    widest_squares = 0.0
    for coordinate in range(len(score)):
        total = squares = 0.0
        for row in rows:
            offset = score[coordinate, row] - score[coordinate, rows[0]]
            total += offset
            squares += offset * offset
        if squares - total * total / len(rows) > widest_squares:
            widest, widest_squares = coordinate, squares - total * total / len(rows)
    return widest


@inlined
def _merge_sort(values: Floats, rows: Ints, spare_values: Floats, spare_rows: Ints) -> None:
    """Sort the values and their rows, and keep ties in order. numba's own sort takes two seconds to compile."""
    size, width = len(values), 1
    while width < size:
        for start in range(0, size, 2 * width):
            middle, end = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for slot in range(start, end):
                takes_left = right == end or (left < middle and values[left] <= values[right])
                source = left if takes_left else right
                spare_values[slot], spare_rows[slot] = values[source], rows[source]
                left, right = left + takes_left, right + (not takes_left)
        for slot in range(size):
            values[slot], rows[slot] = spare_values[slot], spare_rows[slot]
        width *= 2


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
