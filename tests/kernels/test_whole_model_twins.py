"""The kernels of `explain` against their plain spelling."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import cpi_engine as cpi
from cpi_engine.data.sample import code_columns
from cpi_engine.engine import ThroughTrees
from cpi_engine.engine.whole_model import through_trees
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.kernels.binning import number_bins
from cpi_engine.kernels.donors import shifted_donors
from cpi_engine.kernels.products import combine_columns, cross_products
from cpi_engine.kernels.whole_forest import MANY_VALUES
from tests.support import random_forest, seeds


@given(
    seeds,
    st.sampled_from([1, 2, 8, 9, 31, 32, 70]),
    st.sampled_from([1, 7, 512]),
    st.sampled_from([None, 3, MANY_VALUES + 1]),
)
def test_each_draw_is_the_prediction_for_the_row_with_its_donors_values(seed, n_draws, step, n_classes):
    (forest, X, *_), rng = random_forest(seed, n_classes), np.random.default_rng(seed)
    X, n_features = pd.DataFrame(X), len(forest.features)
    units = [[0], list(range(2, n_features))]
    givers = rng.integers(len(X), size=(2, len(X), n_draws)).astype(np.uint32)
    donors = Donors(givers, [dict.fromkeys(unit, table) for table, unit in enumerate(units)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(through_trees, "MIN_ROWS", step)
        patch.setattr(through_trees, "MAX_ROWS", step)
        trees = ThroughTrees(forest, code_columns(forest, X)[0], np.arange(n_features))
        found = list(trees.predict_replaced(np.arange(len(X)), donors))
    for unit, rows, predicted in zip(units, givers, found, strict=True):
        table = X.iloc[np.repeat(np.arange(len(X)), n_draws)].reset_index(drop=True)
        for column in unit:
            table.isetitem(column, X.iloc[rows.ravel(), column].reset_index(drop=True))
        np.testing.assert_allclose(predicted.reshape(len(table), -1), forest.predict(table), atol=1e-12)


@given(seeds, st.sampled_from([1, 31, 32, 33, 64, 300]))
def test_a_set_of_any_size_sends_just_its_own_codes_left(seed, n_codes):
    rng = np.random.default_rng(seed)
    sets = [np.flatnonzero(rng.random(n_codes) < share) for share in (0, 0.05, 0.5, 1)]
    with_missing = rng.random(len(sets)) < 0.5
    stump = {"left": [1, -1, -1], "right": [2, -1, -1], "feature": [0, 0, 0], "threshold": [0, 0, 0]}
    trees = [
        cpi.Tree(**stump, missing_left=[is_left] * 3, left_categories={0: codes}, value=[0, 2**index, 0])
        for index, (codes, is_left) in enumerate(zip(sets, with_missing, strict=True))
    ]
    forest = cpi.Forest(features=[cpi.Feature(coded=True)], trees=trees, targets=[cpi.Target()])
    x = np.append(np.arange(n_codes + 2), np.nan)
    goes_left = np.array([np.isin(x, codes) for codes in sets]) | np.outer(with_missing, np.isnan(x))
    expected = 2 ** np.arange(len(sets)) @ goes_left / len(sets)
    assert forest.predict(x[:, None]).ravel() == pytest.approx(expected)
    givers = rng.integers(len(x), size=(1, len(x), 32), dtype=np.uint32)
    whole = ThroughTrees(forest, code_columns(forest, x[:, None])[0], np.arange(1))
    assert next(whole.predict_replaced(np.arange(len(x)), Donors(givers, [{0: 0}])))[..., 0] == pytest.approx(
        expected[givers[0]]
    )


@given(seeds)
def test_a_shifted_donor_holds_the_rank_of_the_moved_residual(seed):
    rng = np.random.default_rng(seed)
    by_row = np.column_stack([rng.normal(0, 3, 500), rng.normal(size=500), rng.lognormal(size=500)]).astype(np.float32)
    by_row[::9, 0] = np.nan
    rising, rows = rng.permutation(500).astype(np.uint32), rng.integers(500, size=20)
    donors = rng.integers(500, size=(20, 6)).astype(np.uint32)
    found = shifted_donors(by_row, rising, rows, donors, 2.0)
    scores = by_row[rows, 1, None] + (by_row[rows, 2, None] / by_row[donors, 2]).clip(0.5, 2) * by_row[donors, 0]
    missing = np.isnan(scores)
    assert (found[missing] == donors[missing]).all()
    assert (abs(np.argsort(rising)[found] + 0.5 - 500 * ndtr(scores))[~missing] <= 0.501).all()


@given(seeds)
def test_products_with_a_few_vectors_are_those_of_numpy(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rng.integers(1, 40), 5000))
    coefficients = rng.normal(size=(3, len(matrix))) * (rng.random((3, len(matrix))) < rng.random())
    start, end = np.sort(rng.integers(5000, size=2))
    for given_matrix in (matrix, matrix.astype(np.float32)):
        found = combine_columns(given_matrix, coefficients, start, end)
        np.testing.assert_allclose(found, coefficients @ given_matrix[:, start:end], atol=1e-12)
    targets = rng.normal(size=(rng.integers(1, 6), 5000))
    np.testing.assert_allclose(cross_products(matrix, targets), matrix @ targets.T, atol=1e-10)


@given(seeds, st.integers(0, 30))
def test_each_column_has_a_bin_for_missing_values_and_one_for_each_distinct_cut(seed, n_cuts):
    rng = np.random.default_rng(seed)
    features, cuts = rng.choice([0, 3, 300], n_cuts), rng.choice([-1.0, 0.5, 2.0, np.inf], n_cuts)
    used, first, edges, column, bin_ = number_bins(features, cuts)
    expected = [[np.inf, *sorted({*cuts[features == feature], np.inf})] for feature in sorted(set(features))]
    assert [edges[start:end].tolist() for start, end in pairwise(first)] == expected
    assert (used[column] == features).all() and (edges[bin_] == cuts).all()
    assert ((first[column] < bin_) & (bin_ < first[column + 1])).all()
