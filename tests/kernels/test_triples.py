"""The pursuit of products against a twin that stores them all."""

from itertools import combinations_with_replacement

import numpy as np
from hypothesis import given

from cpi_engine.kernels.triples import best_triples
from tests.support import seeds


def slow_triples(table, residuals, weight, min_gain, max_triples):
    triples = list(combinations_with_replacement(range(len(table)), 3))
    products = np.array([table[list(triple)].prod(axis=0) for triple in triples]) * np.sqrt(weight)
    left = target = residuals * np.sqrt(weight)
    chosen = []
    while len(chosen) < max_triples:
        gains = (products @ left) ** 2 / (products**2).sum(axis=1) / np.average(left**2, weights=weight)
        if gains.max() <= min_gain:
            break
        chosen.append(gains.argmax())
        left = target - np.linalg.lstsq(products[chosen].T, target, rcond=None)[0] @ products[chosen]
    return [list(triples[index]) for index in chosen]


@given(seeds)
def test_each_product_is_the_one_that_best_fits_what_is_left(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rng.integers(1, 8), rng.choice([50, 1500])))
    residuals = rng.normal(size=4) @ table[rng.integers(len(table), size=(4, 3))].prod(axis=1)
    arrays = table, residuals + rng.normal(size=table.shape[1]), rng.uniform(0, 2, table.shape[1])
    found = best_triples(*(array.astype(np.float32) for array in arrays), 10.0, 3)
    assert found == slow_triples(*arrays, 10.0, 3)
