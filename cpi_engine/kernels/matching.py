"""Neighbourhoods of rows with similar scores, and the cells that one tree's rows form in them."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import kernel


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
    order = np.arange(n_rows)
    labels = np.empty(n_rows, np.uint32)
    label = 0
    waiting = [(0, n_rows, -1)]
    while waiting:
        start, end, sorted_by = waiting.pop()
        if end - start < max(1.5 * size, 2 * smallest):
            for slot in range(start, end):
                labels[order[slot]] = label
            label += 1
            continue
        rows = order[start:end].copy()
        widest = -1
        widest_squares = 0.0
        for coordinate in range(len(score)):
            total = squares = 0.0
            for row in rows:
                offset = score[coordinate, row] - score[coordinate, rows[0]]
                total += offset
                squares += offset**2
            if squares - total**2 / len(rows) > widest_squares:
                widest, widest_squares = coordinate, squares - total**2 / len(rows)
        middle = (start + end) // 2
        if widest >= 0:
            if widest != sorted_by:
                for slot, index in enumerate(np.argsort(score[widest][rows], kind="mergesort")):
                    order[start + slot] = rows[index]
            middle = start + best_gap(score[widest][order[start:end]], smallest)
        waiting.append((middle, end, widest))
        waiting.append((start, middle, widest))
    return labels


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
