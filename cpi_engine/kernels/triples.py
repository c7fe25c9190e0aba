"""Matching pursuit among all products of three columns, none of which is ever stored."""

from functools import cache

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place
from cpi_engine.kernels.products import CACHED_ROWS


def best_triples(
    table: Floats, residuals: Floats, weight: Floats, min_gain: float, max_triples: int
) -> list[list[int]]:
    """List triples i ≤ j ≤ k of the table's columns, each of whose products best fits what the earlier ones leave.

    The list ends once none explains `min_gain` times the variance of what is left. All arrays are float32.
    """
    root, triples = np.sqrt(weight), _rising_triples(len(table))
    sizes = _products_with(weight, table**2) + 1e-6
    left, basis = root * residuals, np.empty((max_triples, len(weight)), np.float32)
    # Heavy rows make most of each sum, so the variance is taken where they lie.
    shares = weight / (weight.sum() or 1)
    chosen: list[list[int]] = []
    for step in range(max_triples):
        gains = _products_with(root * left, table) ** 2 / sizes
        best = gains.argmax()
        if not gains[best] > min_gain * (shares @ left**2 + 1e-12):
            break
        chosen.append(triples[best].tolist())
        values = root * table[triples[best]].prod(axis=0)
        values -= (basis[:step] @ values) @ basis[:step]
        basis[step] = values / (np.sqrt(values @ values) or 1)
        left -= (basis[step] @ left) * basis[step]
    return chosen


@cache
def _rising_triples(size: int) -> Ints:
    first, second, third = np.indices((size, size, size))
    return np.argwhere((first <= second) & (second <= third))


def _products_with(vector: Floats, table: Floats) -> Floats:
    sums = np.zeros((len(table), len(table), len(table) + 3))
    _sum_triples(table, table * vector, sums)
    return sums[tuple(_rising_triples(len(table)).T)]


@in_place
def _sum_triples(table: Floats, weighted: Floats, sums: Floats) -> None:
    """Add `weighted[i] * table[j] @ table[k]` to `sums[i, j, k]`, for four k at a time."""
    n_columns, n_rows = table.shape
    for first in range(0, n_rows, CACHED_ROWS):
        end = first + CACHED_ROWS if first + CACHED_ROWS < n_rows else n_rows
        for j in range(n_columns):
            for k in range(j, n_columns, 4):
                b, c, d = (k + 1) % n_columns, (k + 2) % n_columns, (k + 3) % n_columns
                for i in range(j + 1):
                    of_k = of_b = of_c = of_d = np.float32(0)
                    for row in range(np.uint64(first), np.uint64(end)):
                        pair = weighted[i, row] * table[j, row]
                        of_k += pair * table[k, row]
                        of_b += pair * table[b, row]
                        of_c += pair * table[c, row]
                        of_d += pair * table[d, row]
                    sums[i, j, k] += of_k
                    sums[i, j, k + 1] += of_b
                    sums[i, j, k + 2] += of_c
                    sums[i, j, k + 3] += of_d
