"""Steps of the score models that would be slow in Python."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering
from cpi_engine.kernels.vectors import add_in_place

CACHED_ROWS = 512  # so that a block's sums stay in the processor's cache


@reordering
def forward_selection(
    gram: Floats, cross: Floats, squares: float, n_rows: float, barred: Ints, most_steps: int
) -> Floats:
    """Fit least squares on columns added one at a time, while the best explains more than chance would."""
    width = len(cross)
    residual_cross = cross.copy()
    unexplained = np.empty(width)
    coefficients = np.zeros(width)
    for column in range(width):
        unexplained[column] = gram[column, column]
    for column in barred:
        unexplained[column] = 0
    # Row s of `basis` holds each column's part along the direction that step s added.
    basis = np.empty((most_steps, width))
    chosen = np.empty(most_steps, np.int64)
    n_chosen = 0
    for step in range(min(most_steps, int(n_rows / 4))):
        best, gain = -1, 2 * np.log(width + 5) * max(squares / (n_rows - step), 1e-9)
        for column in range(width):
            if (
                unexplained[column] > 1e-8 * gram[column, column]
                and residual_cross[column] ** 2 > gain * unexplained[column]
            ):
                best, gain = column, residual_cross[column] ** 2 / unexplained[column]
        if best < 0:
            break
        length = np.sqrt(unexplained[best])
        coefficients[best] = residual_cross[best] / length
        for column in range(width):
            along = gram[best, column]
            for earlier in range(step):
                along -= basis[earlier, best] * basis[earlier, column]
            basis[step, column] = along / length
            residual_cross[column] -= basis[step, column] * coefficients[best]
            unexplained[column] -= basis[step, column] ** 2
        chosen[step] = best
        n_chosen = step + 1
        squares -= gain
    for step in range(n_chosen - 1, -1, -1):
        for later in range(step + 1, n_chosen):
            coefficients[chosen[step]] -= basis[step, chosen[later]] * coefficients[chosen[later]]
        coefficients[chosen[step]] /= basis[step, chosen[step]]
    return coefficients


@kernel
def explained_by_sets(table: Ints, first: Ints, rows: Ints, values: Floats) -> Floats:
    """Compute the sums of squares between each grouping's sets, with shape (3, n_groupings).

    The three are how many sets hold some of the `rows`, the sum for the `values`, and that for their sizes.

    `table` is rows by groupings, and grouping g numbers its sets from `first[g]` to `first[g + 1] - 1`.
    """
    sums = np.zeros((first[-1], 4), np.float32)
    for index, row in enumerate(rows):
        value, size = np.float32(values[index]), np.float32(abs(values[index]))
        for grouping in range(table.shape[1]):
            add_in_place(sums, np.uint64(4) * table[row, grouping], (np.float32(1), value, size, np.float32(0)))
    explained = np.zeros((3, len(first) - 1))
    for grouping in range(len(first) - 1):
        for statistic in range(1, 3):
            total = n_sets = 0.0
            for set_ in range(first[grouping], first[grouping + 1]):
                if sums[set_, 0]:
                    explained[statistic, grouping] += np.float64(sums[set_, statistic]) ** 2 / sums[set_, 0]
                    total += sums[set_, statistic]
                    n_sets += 1
            explained[0, grouping] = n_sets
            explained[statistic, grouping] -= total**2 / len(rows)
    return explained


@reordering
def combine_columns(matrix: Floats, coefficients: Floats, start: int, end: int) -> Floats:
    """Compute `coefficients @ matrix[:, start:end]`, where most coefficients are 0."""
    combined = np.zeros((len(coefficients), end - start))
    for first in range(0, end - start, CACHED_ROWS):
        for column in range(len(matrix)):
            values = matrix[column][start + first : min(start + first + CACHED_ROWS, end)]
            for index in range(len(coefficients)):
                factor = coefficients[index, column]
                sums = combined[index][first:]
                if factor != 0:
                    for row in range(len(values)):
                        sums[row] += factor * values[row]
    return combined


@reordering
def interaction_terms(
    fit: Floats, matrix: Floats, columns: Ints, rows: Ints, residuals: Floats
) -> tuple[Floats, Floats]:
    """Compute the terms of the interaction test. Its factors are `fit`, and the `rows` of the matrix's `columns`.

    Return the factors times the residuals, and the factors followed by their squares less 1. Each comes as it is, and
    squared.
    """
    n_factors = len(columns) + 1
    one = np.float32(1)
    weighted = np.empty((2, n_factors, len(rows)), np.float32)
    others = np.empty((2, 2 * n_factors, len(rows)), np.float32)
    for factor in range(n_factors):
        for index in range(len(rows)):
            others[0, factor, index] = matrix[columns[factor - 1], rows[index]] if factor else fit[index]
        for index in range(len(rows)):
            weighted[0, factor, index] = others[0, factor, index] * residuals[index]
        _square(weighted[0, factor], weighted[1, factor])
        _square(others[0, factor], others[1, factor])
        for index in range(len(rows)):
            others[0, n_factors + factor, index] = others[1, factor, index] - one
        _square(others[0, n_factors + factor], others[1, n_factors + factor])
    return weighted, others


@inlined
def _square(values: Floats, squares: Floats) -> None:
    for index in range(len(values)):
        squares[index] = values[index] * values[index]
