"""Neighbourhoods of rows with similar scores, and the cells that one tree's rows form in them."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import kernel


@kernel
def best_gap(values: Floats, smallest: int) -> int:
    """Where to part rising values so that the least variance is left, with `smallest` on either side."""
    size, total = len(values), 0.0
    for value in values:
        total += value - values[0]
    best, most, left = size // 2, 0.0, 0.0
    for n_left in range(1, size - smallest + 1):
        left += values[n_left - 1] - values[0]
        gain = (left - total * n_left / size) ** 2 / (n_left * (size - n_left))
        if gain > most and n_left >= smallest:
            best, most = n_left, gain
    return best


@kernel
def neighbourhoods(score: Floats, size: float) -> Ints:
    """A label for each row of a score of coordinates by rows, shared by about `size` rows that lie close.

    Rows are parted again and again along their widest coordinate. Labels count the parts from left to right.
    """
    n_rows, smallest = score.shape[1], max(2, round(size / 2))
    order, labels, label = np.arange(n_rows), np.empty(n_rows, np.uint32), 0
    waiting = [(0, n_rows, -1)]
    while waiting:
        start, end, sorted_by = waiting.pop()
        if end - start < max(1.5 * size, 2 * smallest):
            for position in range(start, end):
                labels[order[position]] = label
            label += 1
            continue
        rows, widest, most = order[start:end].copy(), -1, 0.0
        for coordinate in range(len(score)):
            total = squares = 0.0
            for row in rows:
                offset = score[coordinate, row] - score[coordinate, rows[0]]
                total, squares = total + offset, squares + offset**2
            if squares - total**2 / len(rows) > most:
                widest, most = coordinate, squares - total**2 / len(rows)
        middle = (start + end) // 2
        if widest >= 0:
            if widest != sorted_by:
                for position, index in enumerate(np.argsort(score[widest][rows], kind="mergesort")):
                    order[start + position] = rows[index]
            middle = start + best_gap(score[widest][order[start:end]], smallest)
        waiting.append((middle, end, widest))
        waiting.append((start, middle, widest))
    return labels


@kernel
def labelled_cells(labels: Ints, chosen: Ints, rows: Ints) -> Cells:
    """For each `chosen` row of `labels`, the cells of `rows` that share a label, as positions in `rows`.

    A row alone joins the next cell, or the last.
    """
    members, own = np.empty(len(chosen) * len(rows), np.uint32), np.empty(len(rows), np.uint32)
    starts, first = np.zeros(len(chosen) * (len(rows) // 2) + 2, np.int64), np.zeros(len(chosen) + 1, np.int64)
    n_cells = 0
    for unit in range(len(chosen) if len(rows) > 1 else 0):
        n_labels, every = 0, labels[chosen[unit]]
        for position, row in enumerate(rows):
            own[position] = every[row]
            n_labels = max(n_labels, int(own[position]) + 1)
        cursor, filled = np.zeros(n_labels, np.uint64), starts[n_cells]
        for label in own:
            cursor[label] += np.uint64(1)
        for slot in range(n_labels):
            cursor[slot], filled = filled, filled + np.int64(cursor[slot])
            starts[n_cells + 1] = filled
            n_cells += filled - starts[n_cells] > 1
        starts[n_cells], first[unit + 1] = filled, n_cells
        for position, label in enumerate(own):
            members[cursor[label]] = position
            cursor[label] += np.uint64(1)
    return Cells(members[: starts[n_cells]], starts[: n_cells + 1], first)
