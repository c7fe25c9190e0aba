"""The kernels of `explain` against their plain spelling."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from cpi_engine.data.sample import code_columns
from cpi_engine.engine import ThroughTrees
from cpi_engine.engine.whole_model import through_trees
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.kernels.donors import shifted_donors
from cpi_engine.kernels.regression import combine_columns, interaction_terms
from tests.support import random_forest, seeds


@given(seeds, st.sampled_from([1, 2, 31, 32, 70]), st.sampled_from([1, 7, 512]))
def test_each_draw_is_the_prediction_for_the_row_with_its_donors_values(seed, n_draws, step):
    (forest, X, *_), rng = random_forest(seed), np.random.default_rng(seed)
    X, n_features = pd.DataFrame(X), len(forest.features)
    units = [[0], list(range(2, n_features))]
    givers = rng.integers(len(X), size=(2, len(X), n_draws)).astype(np.uint32)
    donors = Donors(givers, [dict.fromkeys(unit, table) for table, unit in enumerate(units)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(through_trees, "FEWEST_ROWS", step)
        patch.setattr(through_trees, "MOST_ROWS", step)
        trees = ThroughTrees(forest, code_columns(forest, X)[0], np.arange(n_features))
        found = list(trees.predict_replaced(np.arange(len(X)), donors))
    for unit, rows, predicted in zip(units, givers, found, strict=True):
        table = X.iloc[np.repeat(np.arange(len(X)), n_draws)].reset_index(drop=True)
        for column in unit:
            table.isetitem(column, X.iloc[rows.ravel(), column].reset_index(drop=True))
        np.testing.assert_allclose(predicted.reshape(len(table), -1), forest.predict(table), atol=1e-12)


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
def test_sparse_coefficients_combine_columns_as_a_product_does(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(6, 1500)).astype(np.float32)
    coefficients, (start, end) = (
        rng.normal(size=(3, 6)) * (rng.random((3, 6)) < 0.5),
        np.sort(rng.integers(1500, size=2)),
    )
    np.testing.assert_allclose(
        combine_columns(matrix, coefficients, start, end), coefficients @ matrix[:, start:end], atol=1e-12
    )


@given(seeds)
def test_the_terms_of_the_test_for_interactions(seed):
    rng = np.random.default_rng(seed)
    matrix, residuals = rng.normal(size=(5, 40)).astype(np.float32), rng.normal(size=25).astype(np.float32)
    fit, columns, rows = rng.normal(size=25), rng.permutation(5)[:3], rng.permutation(40)[:25].astype(np.uint32)
    factors = np.vstack([fit, matrix[columns][:, rows]])
    expected = factors * residuals, np.vstack([factors, factors**2 - 1])
    for found, plain in zip(interaction_terms(fit, matrix, columns, rows, residuals), expected, strict=True):
        np.testing.assert_allclose(found, [plain, plain**2], rtol=1e-5, atol=1e-5)
