"""The quicker forms of NumPy's functions against NumPy's own."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cpi_engine.arrays import solve, stable_order
from cpi_engine.data.ranks import is_two_valued, median
from tests.support import seeds


@given(seeds, st.sampled_from([1, 2, 3, 10, 10**9]), st.integers(1, 200))
def test_order_median_and_two_values(seed, n_values, size):
    values = np.random.default_rng(seed).integers(n_values, size=size) / 8
    assert (stable_order(values) == np.argsort(values, kind="stable")).all()
    assert median(values) == np.median(values)
    assert is_two_valued(values) == (len(set(values)) <= 2)


@given(seeds, st.integers(1, 4), st.integers(1, 9))
def test_solving(seed, size, n_sides):
    rng = np.random.default_rng(seed)
    matrices, sides = rng.normal(size=(3, size, size)) + 9 * np.eye(size), rng.normal(size=(3, size, n_sides))
    np.testing.assert_allclose(solve(matrices, sides), np.linalg.solve(matrices, sides), atol=1e-12)
