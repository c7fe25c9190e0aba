"""The inner loops of `score_models.terms`."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering

# z, z² − 1, and the first Chebyshev polynomials of z squashed to between -1 and 1. Together they follow any smooth
# curve, and only the first two go on rising in the tails.
N_CURVES, STEP = 6, -1
# Rows on either side of a step.
FEWEST_STEPPED = 5


@reordering
def multiply_factors(values: Floats, columns: Floats, factors: Floats) -> None:
    """Each of the `factors` is its term among the `values`, its column, its curve and its threshold."""
    one = np.float32(1)
    for term, column, curve, threshold in factors:
        own, z = values[int(term)], columns[int(column)]
        if curve == STEP:
            for row in range(len(z)):
                own[row] *= one if z[row] > threshold else -one
        elif curve < 2:
            for row in range(len(z)):
                own[row] *= z[row] if curve == 0 else z[row] * z[row] - one
        else:
            for row in range(len(z)):
                first = z[row] / np.sqrt(one + z[row] * z[row])
                second = first * (first + first) - one
                third, fourth = first * (second + second - one), second * (second + second) - one
                own[row] *= first if curve == 2 else second if curve == 3 else third if curve == 4 else fourth


@kernel
def best_steps(columns: Floats, order: Ints, residuals: Floats) -> tuple[Floats, Floats]:
    """By column: the most that one step takes from the sum of the centred residuals' squares, and its threshold."""
    n_rows, gains, thresholds = len(residuals), np.zeros(len(columns)), np.zeros(len(columns))
    for column in range(len(order)):
        rising, below = order[column], 0.0
        for n_below in range(1, n_rows):
            below += residuals[rising[n_below - 1]]
            if below * below * n_rows > gains[column] * n_below * (n_rows - n_below):
                low, high = columns[column, rising[n_below - 1]], columns[column, rising[n_below]]
                if low < high and FEWEST_STEPPED <= n_below <= n_rows - FEWEST_STEPPED:
                    gains[column] = below * below * n_rows / (n_below * (n_rows - n_below))
                    thresholds[column] = (np.float64(low) + high) / 2
    return gains, thresholds


@reordering
def add_terms(tried: Floats, prices: Floats, basis: Floats, n_terms: int, residuals: Floats, leverage: Floats) -> Ints:
    """Add the best of the `tried` terms to a least-squares fit, again and again, while its χ² exceeds its price.

    The first `n_terms` rows of `basis` are orthonormal. All arrays but `prices` change. The χ² uses each row's error
    when it is left out, so that neither a varying spread nor a few extreme rows can bring a term in.
    """
    n_rows, chosen, n_chosen = len(residuals), np.empty(len(basis), np.int64), 0
    is_open = np.ones(len(tried), np.bool_)
    for index in range(len(tried)):
        for term in range(n_terms):
            _take_out(tried[index], basis[term])
    while n_terms + n_chosen < len(basis):
        variance, best, merit = _dot(residuals, residuals) / n_rows + 1e-12, -1, -1.0
        for index in range(len(tried)):
            size = _dot(tried[index], tried[index])
            if is_open[index] and size > 1e-4 * n_rows:
                surplus = _dot(tried[index], residuals) ** 2 / size / variance - prices[index] / 2
                if surplus >= 0 and surplus > merit:
                    best, merit = index, surplus
        if best < 0:
            break
        direction, is_open[best] = tried[best], False
        length = np.sqrt(_dot(direction, direction))
        for row in range(n_rows):
            direction[row] /= length
        along, noise = _dot(direction, residuals), np.float32(0)
        for row in range(n_rows):
            left = max(np.float32(1) - leverage[row] - direction[row] ** 2, np.float32(1e-3))
            noise += (direction[row] * (residuals[row] - along * direction[row]) / left) ** 2
        if along**2 < prices[best] * noise:
            continue
        _take_out(residuals, direction)
        for row in range(n_rows):
            basis[n_terms + n_chosen, row] = direction[row]
            leverage[row] += direction[row] ** 2
        for index in range(len(tried)):
            if is_open[index]:
                _take_out(tried[index], direction)
        chosen[n_chosen], n_chosen = best, n_chosen + 1
    return chosen[:n_chosen]


@inlined
def _dot(one: Floats, other: Floats) -> np.float32:
    total = np.float32(0)
    for row in range(len(one)):
        total += one[row] * other[row]
    return total


@inlined
def _take_out(values: Floats, direction: Floats) -> None:
    along = _dot(values, direction)
    for row in range(len(values)):
        values[row] -= along * direction[row]
