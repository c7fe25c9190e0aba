"""The inner loops of `score_models.terms`."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering

# z, z² − 1, and the first Chebyshev polynomials of z squashed to between -1 and 1. Together they follow any smooth
# curve, and only the first two go on rising in the tails.
N_CURVES, STEP = 6, -1
# A step needs this many rows on either side. The number is empirical.
FEWEST_STEPPED = 5


@reordering
def multiply_factors(values: Floats, columns: Floats, factors: Floats) -> None:
    """Multiply each term's `values` by its factors. A row of `factors` is a term, a column, a curve and a threshold."""
    one = np.float32(1)
    for term, column, curve, threshold in factors:
        product = values[int(term)]
        z = columns[int(column)]
        if curve == STEP:
            for row in range(len(z)):
                product[row] *= one if z[row] > threshold else -one
        elif curve < 2:
            for row in range(len(z)):
                product[row] *= z[row] if curve == 0 else z[row] * z[row] - one
        else:
            for row in range(len(z)):
                first = z[row] / np.sqrt(one + z[row] * z[row])
                second = first * (first + first) - one
                third, fourth = first * (second + second - one), second * (second + second) - one
                product[row] *= first if curve == 2 else second if curve == 3 else third if curve == 4 else fourth


@kernel
def best_steps(columns: Floats, order: Ints, residuals: Floats) -> tuple[Floats, Floats]:
    """Return, by column, the most that a step takes from the centred residuals' sum of squares, and its threshold."""
    n_rows = len(residuals)
    gains = np.zeros(len(columns))
    thresholds = np.zeros(len(columns))
    for column in range(len(order)):
        rising = order[column]
        below = 0.0
        for n_below in range(1, n_rows):
            below += residuals[rising[n_below - 1]]
            if below * below * n_rows > gains[column] * n_below * (n_rows - n_below):
                low, high = columns[column, rising[n_below - 1]], columns[column, rising[n_below]]
                if low < high and FEWEST_STEPPED <= n_below <= n_rows - FEWEST_STEPPED:
                    gains[column] = below * below * n_rows / (n_below * (n_rows - n_below))
                    thresholds[column] = (np.float64(low) + high) / 2
    return gains, thresholds


@reordering
def add_terms(
    tried: Floats, penalties: Floats, basis: Floats, n_terms: int, residuals: Floats, leverage: Floats
) -> Ints:
    """Add the best of the `tried` terms to a least-squares fit, again and again, while its χ² exceeds its penalty.

    The first `n_terms` rows of `basis` are orthonormal. All arrays but `penalties` change. The χ² uses each row's error
    when it is left out, so that neither a varying spread nor a few extreme rows can bring a term in.
    """
    n_rows = len(residuals)
    chosen = np.empty(len(basis), np.int64)
    n_chosen = 0
    is_tried = np.zeros(len(tried), np.bool_)
    for index in range(len(tried)):
        for term in range(n_terms):
            _project_out(tried[index], basis[term])
    while n_terms + n_chosen < len(basis):
        variance = _dot(residuals, residuals) / n_rows + 1e-12
        best = -1
        best_surplus = -1.0
        for index in range(len(tried)):
            size = _dot(tried[index], tried[index])
            if not is_tried[index] and size > 1e-4 * n_rows:
                surplus = _dot(tried[index], residuals) ** 2 / size / variance - penalties[index] / 2
                if surplus >= 0 and surplus > best_surplus:
                    best, best_surplus = index, surplus
        if best < 0:
            break
        direction = tried[best]
        is_tried[best] = True
        length = np.sqrt(_dot(direction, direction))
        for row in range(n_rows):
            direction[row] /= length
        along = _dot(direction, residuals)
        noise = np.float32(0)
        for row in range(n_rows):
            one_minus_leverage = max(np.float32(1) - leverage[row] - direction[row] ** 2, np.float32(1e-3))
            noise += (direction[row] * (residuals[row] - along * direction[row]) / one_minus_leverage) ** 2
        if along**2 < penalties[best] * noise:
            continue
        _project_out(residuals, direction)
        for row in range(n_rows):
            basis[n_terms + n_chosen, row] = direction[row]
            leverage[row] += direction[row] ** 2
        for index in range(len(tried)):
            if not is_tried[index]:
                _project_out(tried[index], direction)
        chosen[n_chosen] = best
        n_chosen += 1
    return chosen[:n_chosen]


@inlined
def _dot(one: Floats, other: Floats) -> np.float32:
    total = np.float32(0)
    for row in range(len(one)):
        total += one[row] * other[row]
    return total


@inlined
def _project_out(values: Floats, direction: Floats) -> None:
    along = _dot(values, direction)
    for row in range(len(values)):
        values[row] -= along * direction[row]
