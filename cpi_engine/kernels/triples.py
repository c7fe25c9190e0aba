"""Matching pursuit among all products of three columns, none of which is ever stored."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place, inlined
from cpi_engine.kernels.products import CACHED_ROWS


def best_triples(table: Floats, residuals: Floats, weight: Floats, min_gain: float, max_triples: int) -> Ints:
    """List triples i ≤ j ≤ k of the table's columns, each of whose products best fits what the earlier ones leave.

    The list ends once none explains `min_gain` times the variance of what is left. All arrays are float32.
    """
    chosen = np.empty((max_triples, 3), np.int64)
    sums = np.empty((2, len(table), len(table), len(table) + 3))
    basis = np.empty((max_triples, len(weight)), np.float32)
    root = np.sqrt(weight)
    n_chosen = _pursue(
        table, table**2, weight, root, root * residuals, min_gain, np.empty_like(table), sums[0], sums[1], basis, chosen
    )
    return chosen[:n_chosen]


@in_place
def _pursue(
    table: Floats, squares: Floats, weight: Floats, root: Floats, left: Floats, min_gain: float,
    weighted: Floats, sizes: Floats, cross: Floats, basis: Floats, chosen: Ints,
) -> int:  # fmt: skip
    """`left` and the `basis` have the `root` of the weight as a factor."""
    _sum_triples(squares, root, root, weighted, sizes)
    for step in range(len(chosen)):
        # Heavy rows make most of each sum, so the variance is taken where they lie.
        total_weight = variance = 1e-12
        for row in range(len(left)):
            total_weight += weight[row]
            variance += weight[row] * left[row] * left[row]
        most = least = min_gain * (variance / total_weight + 1e-12)
        _sum_triples(table, root, left, weighted, cross)
        a = b = c = 0
        for i in range(len(table)):
            for j in range(i, len(table)):
                for k in range(j, len(table)):
                    gain = cross[i, j, k] * cross[i, j, k] / (sizes[i, j, k] + 1e-6)
                    if gain > most:
                        most, a, b, c = gain, i, j, k
        if most == least:
            return step
        chosen[step, 0], chosen[step, 1], chosen[step, 2] = a, b, c
        for row in range(len(left)):
            basis[step, row] = root[row] * table[a, row] * table[b, row] * table[c, row]
        for earlier in range(step):
            _clear(basis[step], basis[earlier])
        _clear(left, basis[step])
    return len(chosen)


@inlined
def _clear(values: Floats, direction: Floats) -> None:
    along, size = np.float32(0), np.float32(1e-30)
    for row in range(len(values)):
        along += values[row] * direction[row]
        size += direction[row] * direction[row]
    for row in range(len(values)):
        values[row] -= along / size * direction[row]


@in_place
def _sum_triples(table: Floats, one: Floats, other: Floats, weighted: Floats, sums: Floats) -> None:
    """Fill `sums[i, j, k]` with the sum over the rows of the three columns times both vectors, four at a time."""
    n_columns, n_rows = table.shape
    for column in range(n_columns):
        for row in range(n_rows):
            weighted[column, row] = table[column, row] * one[row] * other[row]
    for first in range(0, n_rows, CACHED_ROWS):
        end = first + CACHED_ROWS if first + CACHED_ROWS < n_rows else n_rows
        for j in range(n_columns):
            for k in range(j, n_columns, 4):
                b, c, d = (k + 1) % n_columns, (k + 2) % n_columns, (k + 3) % n_columns
                for i in range(j + 1):
                    of_a = of_b = of_c = of_d = np.float32(0)
                    for row in range(np.uint64(first), np.uint64(end)):
                        pair = weighted[i, row] * table[j, row]
                        of_a += pair * table[k, row]
                        of_b += pair * table[b, row]
                        of_c += pair * table[c, row]
                        of_d += pair * table[d, row]
                    for lane, added in enumerate((of_a, of_b, of_c, of_d)):
                        sums[i, j, k + lane] = added + (sums[i, j, k + lane] if first else 0.0)
