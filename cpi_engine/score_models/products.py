"""Products of a few lines and curves, chosen one by one in the manner of Friedman's (1991) MARS.

Trees would need very many rows for a smooth surface, or for a product whose factors show nothing alone.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.kernels.triples import best_triples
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
    return _chosen(design, lines + curves, residuals, weight, tuning.MAX_PRODUCTS)


def follows_a_product(design: Design, features: Sequence[int], residuals: Floats, weight: Floats) -> bool:
    """Tell whether some product of lines fits the residuals. That takes far less time than a search with curves."""
    return bool(_chosen(design, _lines(design, features), residuals, weight, 1))


def product_values(design: Design, products: Sequence[Product], n_rows: int) -> Floats:
    """Evaluate the products in the design's first rows."""
    factors = list(dict.fromkeys(chain(*products)))
    table = _factor_values(design, factors, n_rows)
    places = [[*map(factors.index, product), -1, -1, -1][:3] for product in products]
    first, second, third = np.array(places, int).reshape(-1, 3).T
    values = table[first]
    values *= table[second]
    values *= table[third]
    return values


def chance_bound(n_tries: int) -> float:
    """Return a bound that so many χ² all stay under, if there is nothing to find."""
    return 2 * math.log(n_tries / tuning.SCREEN_LEVEL)


def _lines(design: Design, features: Sequence[int]) -> list[Factor]:
    columns = [design.first_column[feature] for feature in features if feature in design.first_column]
    return [Factor(column) for column in columns[: tuning.N_FACTORS]]


def _factor_values(design: Design, factors: Sequence[Factor], n_rows: int) -> Floats:
    """Evaluate the factors, and a last one of 1 that makes the shorter products."""
    columns, turns = np.array(factors, int).reshape(-1, 2).T
    table = np.ones((len(factors) + 1, n_rows), np.float32)
    table[:-1] = design.matrix[columns, :n_rows]
    if len(curves := np.flatnonzero(turns)):
        table[curves] = np.cos((turns[curves, None] * np.pi / 6).astype(np.float32) * (table[curves].clip(-3, 3) + 3))
    return table


def _chosen(design: Design, factors: list[Factor], residuals: Floats, weight: Floats, most: int) -> list[Product]:
    """List the product that best fits what the earlier ones leave, for as long as chance does not explain it."""
    rows = slice(tuning.MAX_SCREENED_ROWS)
    scaled = (residuals[rows] / (np.abs(residuals).max() or 1)).astype(np.float32)
    table = _factor_values(design, factors, len(scaled))
    min_gain = chance_bound(math.comb(len(table) + 2, 3)) * design.design_effect(
        np.sqrt(weight[: len(scaled)]) * scaled
    )
    triples = best_triples(table, scaled, weight[: len(scaled)].astype(np.float32), min_gain, most)
    return [tuple(factors[place] for place in triple if place < len(factors)) for triple in triples]
