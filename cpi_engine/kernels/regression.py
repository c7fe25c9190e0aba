"""Forward selection of columns, from their cross-products."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place


def forward_selection(
    grams: Floats, diagonals: Floats, cross: Floats, squares: Floats, n_rows: Floats, barred: Ints, max_steps: int
) -> Floats:
    """Fit least squares on columns added one at a time, while the best explains more than chance would.

    The first five arguments, and the coefficients, are by fold.
    """
    width = cross.shape[1]
    unexplained = diagonals.copy()
    least = 1e-8 * unexplained
    unexplained[:, barred] = 0
    coefficients = np.zeros(cross.shape)
    basis, chosen = np.empty((max_steps, width)), np.empty(max_steps, np.int64)
    chance = 2 * math.log(width + 5)
    _select(grams, cross.copy(), squares, n_rows, chance, unexplained, least, basis, chosen, coefficients)
    return coefficients


@in_place
def _select(
    grams: Floats, cross: Floats, squares: Floats, n_rows: Floats, chance: float, unexplained: Floats, least: Floats,
    basis: Floats, chosen: Ints, coefficients: Floats,
) -> None:  # fmt: skip
    """Row s of `basis` holds each column's part along the direction that step s added."""
    max_steps, width = basis.shape
    for fold in range(len(grams)):
        left = squares[fold]
        n_chosen = 0
        while n_chosen < max_steps and 4 * (n_chosen + 1) <= n_rows[fold]:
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
