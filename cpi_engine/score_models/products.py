"""Products of a few lines and curves, chosen one by one in the manner of Friedman's (1991) MARS.

Trees would need very many rows for a smooth surface, or for a product whose factors show nothing alone.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.products import triple_products
from cpi_engine.score_models.design import Design


class Factor(NamedTuple):
    """A factor is one of the design's columns, or a cosine of it that makes so many half `turns` from −3 to 3."""

    column: int
    turns: int = 0


Product = tuple[Factor, ...]


def best_products(design: Design, features: Sequence[int], residuals: Floats, weight: Floats) -> list[Product]:
    """List products of up to three factors that fit the residuals, the best first. The first numbers get curves."""
    lines = _lines(design, features)
    numbers = [line.column for line in lines if design.is_measured(int(design.owner[line.column]))]
    curves = [
        Factor(column, turns) for column in numbers[: tuning.N_CURVED] for turns in range(2, tuning.MAX_TURNS + 1)
    ]
    return list(islice(_chosen(design, lines + curves, residuals, weight), tuning.MAX_PRODUCTS))


def follows_a_product(design: Design, features: Sequence[int], residuals: Floats, weight: Floats) -> bool:
    """Tell whether some product of lines fits the residuals. That takes far less time than a search with curves."""
    return next(_chosen(design, _lines(design, features), residuals, weight), None) is not None


def product_values(design: Design, products: Sequence[Product], n_rows: int) -> Floats:
    """Evaluate the products in the design's first rows."""
    values = np.ones((len(products), n_rows), np.float32)
    for of_product, product in zip(values, products, strict=True):
        for column, turns in product:
            line = design.matrix[column, :n_rows]
            of_product *= np.cos(np.float32(turns * np.pi / 6) * (line.clip(-3, 3) + 3)) if turns else line
    return values


def exceeds_chance(chi_squares: Floats) -> bool:
    """Tell whether the largest of these passes a bound that all stay under, if there is nothing to find."""
    return bool(chi_squares.max() > 2 * np.log(len(chi_squares) / tuning.SCREEN_LEVEL))


def _lines(design: Design, features: Sequence[int]) -> list[Factor]:
    columns = np.searchsorted(design.owner, [feature for feature in features if feature in design.owner])
    return [Factor(column) for column in columns[: tuning.N_FACTORS].tolist()]


def _chosen(design: Design, factors: list[Factor], residuals: Floats, weight: Floats) -> Iterator[Product]:
    """Yield the product that best fits what the earlier ones leave, for as long as chance does not explain it."""
    n_rows = min(len(residuals), tuning.MAX_SCREENED_ROWS)
    root = np.sqrt(weight[:n_rows], dtype=np.float32)
    left = root * (residuals[:n_rows] / (np.abs(residuals).max() or 1)).astype(np.float32)
    # A last factor of 1 makes the shorter products.
    table = product_values(design, [*((factor,) for factor in factors), ()], n_rows)
    triples = _rising_triples(len(table))
    sizes = triple_products(table**2, root**2)[triples] * design.design_effect(left) + 1e-6
    # Heavy rows make most of each sum, so the variance is taken where they lie.
    total_weight = weight[:n_rows].sum() or 1
    basis = np.empty((0, n_rows), np.float32)
    while True:
        variance = weight[:n_rows] @ left**2 / total_weight + 1e-12
        gains = triple_products(table, root * left)[triples] ** 2 / sizes / variance
        if not exceeds_chance(gains):
            return
        best = gains.argmax()
        places = [int(of_triples[best]) for of_triples in triples]
        yield tuple(factors[place] for place in places if place < len(factors))
        values = root * table[places].prod(axis=0)
        values -= (basis @ values) @ basis
        basis = np.vstack([basis, values / (np.linalg.norm(values) or 1)])
        left -= (basis[-1] @ left) * basis[-1]


@cache
def _rising_triples(size: int) -> tuple[Ints, ...]:
    first, second, third = np.indices((size, size, size))
    return np.nonzero((first <= second) & (second <= third))
