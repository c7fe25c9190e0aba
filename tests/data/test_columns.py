"""Sorted columns against the table they were made from."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import cpi_engine as cpi
from cpi_engine.data.columns import sort_columns
from tests.support import random_forest, seeds


def shuffled_sparse(X, rng):
    """Each column lists its rows in no order."""
    table = sparse.csc_matrix(X)
    order = np.lexsort([rng.random(table.nnz), np.repeat(np.arange(X.shape[1]), np.diff(table.indptr))])
    return sparse.csc_matrix((table.data[order], table.indices[order], table.indptr), X.shape)


@given(seeds, st.booleans())
def test_columns_give_back_their_values_and_find_their_extremes(seed, is_sparse):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 4)) * (rng.random((20, 4)) < [0, 0.3, 0.8, 1])
    columns = sort_columns(shuffled_sparse(X, rng) if is_sparse else X, [cpi.Feature()] * 4, "abcd")
    assert np.array_equal(np.column_stack([columns.dense(feature) for feature in range(4)]), X)
    for values, found in zip(X.T, X[columns.extreme_rows()].T, strict=True):
        assert {values.min(), values.max()} - {0} <= set(found)


@given(seeds)
def test_sparse_rows_in_any_order_reach_the_leaves_of_dense_ones(seed):
    forest, X, _ = random_forest(seed)
    table = shuffled_sparse(X, np.random.default_rng(seed))
    before = table.indices.copy()
    assert np.array_equal(forest.apply(table), forest.apply(X))
    assert np.array_equal(table.indices, before)


@given(seeds, st.sampled_from([3, 10**9]), st.booleans())
def test_ranks_are_right_with_ties_and_without(seed, n_values, has_missing):
    rng = np.random.default_rng(seed)
    values, shuffled = 1.0 * rng.integers(n_values, size=20), rng.permutation(20)
    values[:1] = np.nan if has_missing else values[0]
    columns = sort_columns(values[:, None], [cpi.Feature()], "a")
    expected = (stats.rankdata(values, nan_policy="omit") - 0.5) / (20 - has_missing)
    np.testing.assert_allclose(columns.mid_ranks(0), expected)
    assert all(map(np.array_equal, columns.distinct(0), np.unique(values, return_inverse=True, return_counts=True)[1:]))
    assert np.array_equal(columns.rising_rows(0, shuffled), shuffled[np.argsort(values[shuffled], kind="stable")])
