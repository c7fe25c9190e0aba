"""Steps of the score models that would be slow in Python."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place
from cpi_engine.kernels.vectors import add_in_place


def forward_selection(
    grams: Floats, diagonals: Floats, cross: Floats, squares: Floats, n_rows: Floats, barred: Ints, most_steps: int
) -> Floats:
    """Fit least squares on columns added one at a time, while the best explains more than chance would.

    The first five arguments, and the coefficients, are by fold.
    """
    width = cross.shape[1]
    unexplained = diagonals.copy()
    least = 1e-8 * unexplained
    unexplained[:, barred] = 0
    coefficients = np.zeros(cross.shape)
    basis, chosen = np.empty((most_steps, width)), np.empty(most_steps, np.int64)
    chance = 2 * math.log(width + 5)
    _select(grams, cross.copy(), squares, n_rows, chance, unexplained, least, basis, chosen, coefficients)
    return coefficients


@in_place
def _select(
    grams: Floats, cross: Floats, squares: Floats, n_rows: Floats, chance: float, unexplained: Floats, least: Floats,
    basis: Floats, chosen: Ints, coefficients: Floats,
) -> None:  # fmt: skip
    """Row s of `basis` holds each column's part along the direction that step s added."""
    most_steps, width = basis.shape
    for fold in range(len(grams)):
        left = squares[fold]
        n_chosen = 0
        while n_chosen < most_steps and 4 * (n_chosen + 1) <= n_rows[fold]:
            variance = left / (n_rows[fold] - n_chosen)
            best, gain = -1, chance * (variance if variance > 1e-9 else 1e-9)
            for column in range(width):
                size, product = unexplained[fold, column], cross[fold, column]
                if product * product > gain * size and size > least[fold, column]:
                    best, gain = column, product * product / size
            if best < 0:
                break
            length = math.sqrt(unexplained[fold, best])
            coefficients[fold, best] = cross[fold, best] / length
            for column in range(width):
                along = grams[fold, best, column]
                for earlier in range(n_chosen):
                    along -= basis[earlier, best] * basis[earlier, column]
                along /= length
                basis[n_chosen, column] = along
                cross[fold, column] -= along * coefficients[fold, best]
                unexplained[fold, column] -= along * along
            chosen[n_chosen] = best
            n_chosen += 1
            left -= gain
        for step in range(n_chosen - 1, -1, -1):
            for later in range(step + 1, n_chosen):
                coefficients[fold, chosen[step]] -= basis[step, chosen[later]] * coefficients[fold, chosen[later]]
            coefficients[fold, chosen[step]] /= basis[step, chosen[step]]


def explained_by_sets(table: Ints, first: Ints, rows: Ints, values: Floats) -> Floats:
    """Compute the sums of squares between each grouping's sets, with shape (3, n_groupings).

    The three are how many sets hold some of the `rows`, the sum for the `values`, and that for their sizes.

    `table` is rows by groupings, and grouping g numbers its sets from `first[g]` to `first[g + 1] - 1`.
    """
    explained = np.empty((3, len(first) - 1))
    _explain_by_sets(table, first, rows, values, np.zeros((first[-1], 4), np.float32), explained)
    return explained


@in_place
def _explain_by_sets(table: Ints, first: Ints, rows: Ints, values: Floats, sums: Floats, explained: Floats) -> None:
    for index in range(len(rows)):
        row = rows[index]
        added = (np.float32(1), np.float32(values[index]), np.float32(abs(values[index])), np.float32(0))
        for grouping in range(table.shape[1]):
            add_in_place(sums, np.uint64(4) * table[row, grouping], added)
    for grouping in range(table.shape[1]):
        n_sets = total = total_size = squares = squared_sizes = 0.0
        for set_ in range(first[grouping], first[grouping + 1]):
            count, value, size = sums[set_, 0], np.float64(sums[set_, 1]), np.float64(sums[set_, 2])
            per_row = 1 / np.float64(count + (count == 0))
            n_sets += count > 0
            total += value
            total_size += size
            squares += value * value * per_row
            squared_sizes += size * size * per_row
        explained[0, grouping] = n_sets
        explained[1, grouping] = squares - total * total / len(rows)
        explained[2, grouping] = squared_sizes - total_size * total_size / len(rows)
