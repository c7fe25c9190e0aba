"""The inner loops of `score_models.terms`."""

import math

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place

# z, z² − 1, and the first Chebyshev polynomials of z squashed to between -1 and 1. Together they follow any smooth
# curve, and only the first two go on rising in the tails.
N_CURVES, STEP = 6, -1


@in_place
def multiply_factors(values: Floats, columns: Floats, factors: Floats) -> None:
    """Multiply each term's `values` by its factors. A row of `factors` is a term, a column, a curve and a threshold."""
    one = np.float32(1)
    for index in range(len(factors)):
        term, column = np.uint64(factors[index, 0]), np.uint64(factors[index, 1])
        curve, threshold = factors[index, 2], factors[index, 3]
        if curve < 2:
            for row in range(columns.shape[1]):
                z = columns[column, row]
                values[term, row] *= z if curve == 0 else z * z - one if curve == 1 else one if z > threshold else -one
        else:
            for row in range(columns.shape[1]):
                z = columns[column, row]
                first = z / math.sqrt(one + z * z)
                second = first * (first + first) - one
                third, fourth = first * (second + second - one), second * (second + second) - one
                values[term, row] *= first if curve == 2 else second if curve == 3 else third if curve == 4 else fourth


@in_place
def find_best_steps(residuals: Floats, order: Ints, weights: Floats, gains: Floats, places: Ints) -> None:
    """Find each column's best place for a step. Its gain is the weighted square of the residuals' sum up to there."""
    for column in range(len(order)):
        below = best = 0.0
        for place in range(weights.shape[1]):
            below += residuals[np.uint64(order[column, place])]
            if below * below * weights[column, place] > best:
                best = below * below * weights[column, place]
                places[column] = place
        gains[column] = best


def add_terms(
    tried: Floats, penalties: Floats, basis: Floats, n_terms: int, residuals: Floats, leverage: Floats
) -> Ints:
    """Add the best of the `tried` terms to a least-squares fit, again and again, while its χ² exceeds its penalty.

    The first `n_terms` rows of `basis` are orthonormal. The last three arrays change. The χ² uses each row's error when
    it is left out, so that neither a varying spread nor a few extreme rows can bring a term in.
    """
    tried = tried - (tried @ basis[:n_terms].T) @ basis[:n_terms]
    sizes = np.einsum("ij,ij->i", tried, tried)
    products = tried @ residuals
    chosen = np.empty(len(basis) - n_terms, np.int64)
    squares = float(residuals @ residuals)
    return chosen[: _add(tried, sizes, products, penalties, squares, basis[n_terms:], residuals, leverage, chosen)]


@in_place
def _add(
    tried: Floats, sizes: Floats, products: Floats, penalties: Floats, squares: float,
    basis: Floats, residuals: Floats, leverage: Floats, chosen: Ints,
) -> int:  # fmt: skip
    """Each term has its squared length among the `sizes`, or 0 once it is tried, and its product with the residuals."""
    n_tried, n_rows = tried.shape
    one, zero, least = np.float32(1), np.float32(0), np.float32(1e-3)
    n_chosen = 0
    while n_chosen < len(basis):
        variance = squares / n_rows + 1e-12
        best, best_surplus = -1, 0.0
        for index in range(n_tried):
            surplus = products[index] * products[index] / sizes[index] / variance - penalties[index] / 2
            if sizes[index] > 1e-4 * n_rows and (surplus > best_surplus or (best < 0 and surplus == 0)):
                best, best_surplus = index, surplus
        if best < 0:
            break
        length = math.sqrt(sizes[best])
        along = products[best] / length
        sizes[best] = 0
        noise = zero
        for row in range(n_rows):
            direction = basis[n_chosen, row] = tried[best, row] / length
            free = one - leverage[row] - direction * direction
            error = direction * (residuals[row] - along * direction) / (free if free > least else least)
            noise += error * error
        if along * along < penalties[best] * noise:
            continue
        left = zero
        for row in range(n_rows):
            residuals[row] -= along * basis[n_chosen, row]
            leverage[row] += basis[n_chosen, row] * basis[n_chosen, row]
            left += residuals[row] * residuals[row]
        squares = float(left)
        for index in range(n_tried):
            if sizes[index]:
                shared = size = product = zero
                for row in range(n_rows):
                    shared += tried[index, row] * basis[n_chosen, row]
                for row in range(n_rows):
                    rest = tried[index, row] = tried[index, row] - shared * basis[n_chosen, row]
                    size += rest * rest
                    product += rest * residuals[row]
                sizes[index], products[index] = size, product
        chosen[n_chosen] = best
        n_chosen += 1
    return n_chosen
