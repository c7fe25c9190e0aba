"""Products of a large matrix of columns by rows with a few vectors.

BLAS first copies the whole matrix, which takes longer than such a product itself. These loops read it once.
"""

from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place

# A smaller matrix is left to NumPy, so that a small table need not wait for these loops to compile.
MIN_CELLS = 1 << 15
# So many rows of four columns stay in the processor's cache while all vectors pass.
CACHED_ROWS = 1024


def combine_columns(matrix: Floats, coefficients: Floats, start: int = 0, end: int | None = None) -> Floats:
    """Compute `coefficients @ matrix[:, start:end]`. A column whose coefficients are all 0 costs nothing."""
    part = matrix[:, start:end]
    if part.size < MIN_CELLS:
        return coefficients @ part
    used = np.flatnonzero(coefficients.any(axis=0))
    columns = _in_fours(used)
    factors = np.zeros((len(coefficients), len(columns)))
    factors[:, : len(used)] = coefficients[:, used]
    combined = np.zeros((len(coefficients), part.shape[1]))
    _combine(matrix, columns, factors, np.uint64(start), combined)
    return combined


def cross_products(matrix: Floats, targets: Floats) -> Floats:
    """Compute `matrix @ targets.T`."""
    if matrix.size < MIN_CELLS or len(targets) == 1:
        return matrix @ targets.T
    columns = _in_fours(np.arange(len(matrix)))
    products = np.zeros((len(columns), len(targets)))
    _multiply(matrix, columns, np.ascontiguousarray(targets), products)
    return products[: len(matrix)]


def _in_fours(columns: Ints) -> Ints:
    filled = np.zeros(len(columns) + -len(columns) % 4, np.uint64)
    filled[: len(columns)] = columns
    return filled


@in_place
def _combine(matrix: Floats, columns: Ints, factors: Floats, start: Any, combined: Floats) -> None:
    n_rows = combined.shape[1]
    for first in range(0, n_rows, CACHED_ROWS):
        end = first + CACHED_ROWS if first + CACHED_ROWS < n_rows else n_rows
        for slot in range(0, len(columns), 4):
            a, b, c, d = columns[slot], columns[slot + 1], columns[slot + 2], columns[slot + 3]
            for vector in range(len(factors)):
                of_a, of_b = factors[vector, slot], factors[vector, slot + 1]
                of_c, of_d = factors[vector, slot + 2], factors[vector, slot + 3]
                for row in range(np.uint64(first), np.uint64(end)):
                    at = start + row
                    combined[vector, row] += (
                        of_a * matrix[a, at] + of_b * matrix[b, at] + of_c * matrix[c, at] + of_d * matrix[d, at]
                    )


@in_place
def _multiply(matrix: Floats, columns: Ints, targets: Floats, products: Floats) -> None:
    n_rows = matrix.shape[1]
    for slot in range(0, len(columns), 4):
        a, b, c, d = columns[slot], columns[slot + 1], columns[slot + 2], columns[slot + 3]
        for first in range(0, n_rows, CACHED_ROWS):
            end = first + CACHED_ROWS if first + CACHED_ROWS < n_rows else n_rows
            for vector in range(len(targets)):
                of_a = of_b = of_c = of_d = 0.0
                for row in range(np.uint64(first), np.uint64(end)):
                    of_a += matrix[a, row] * targets[vector, row]
                    of_b += matrix[b, row] * targets[vector, row]
                    of_c += matrix[c, row] * targets[vector, row]
                    of_d += matrix[d, row] * targets[vector, row]
                products[slot, vector] += of_a
                products[slot + 1, vector] += of_b
                products[slot + 2, vector] += of_c
                products[slot + 3, vector] += of_d
