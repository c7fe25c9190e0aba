"""Rows of weight 0 play no part, and neither a huge weight nor a huge value decides a verdict."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import cpi_engine as cpi
from tests.support import correlated


@pytest.fixture(scope="module")
def padded():
    """Every third row has weight 0, and is unlike the others."""
    X, y = correlated(300)
    weight = pd.Series(np.arange(300) % 3 > 0, dtype=float)
    return X.assign(b=X["b"].where(weight > 0, -5 * X["a"])), y.where(weight > 0, 40 * X["d"]), weight


@pytest.mark.parametrize("rows", [{"rows": "held_out"}, {"cv": 4}])
def test_rows_of_weight_0_are_as_good_as_absent(padded, rows):
    X, y, weight = padded
    model, kept = Ridge().fit(*correlated(300, 1)), weight > 0
    result = cpi.explain(model, X, y, sample_weight=weight, **rows)
    expected = cpi.explain(model, X[kept], y[kept], sample_weight=weight[kept], **rows)
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(result.per_row, expected.per_row.reindex(X.index))


def test_a_splitter_still_gets_all_rows(padded):
    X, y, weight = padded
    errors = [
        (Ridge().fit(X.iloc[train], y.iloc[train], weight.iloc[train]).predict(X.iloc[test]) - y.iloc[test]) ** 2
        for train, test in KFold(4).split(X)
    ]
    result = cpi.explain(Ridge(), X, y, sample_weight=weight, cv=KFold(4))
    assert result.info["model_loss"] == pytest.approx(np.average(pd.concat(errors), weights=weight))


def test_out_of_bag_they_still_prove_the_training_data(padded):
    X, y, weight = padded
    y = y.where(weight > 0, 0)
    forest = RandomForestRegressor(30, oob_score=True, min_samples_leaf=3, random_state=0).fit(X, y)
    result = cpi.explain(forest, X, y, sample_weight=weight)
    assert result.info["model_loss"] == pytest.approx(np.average((forest.oob_prediction_ - y) ** 2, weights=weight))


def test_models_are_compared_on_the_rows_that_count(padded):
    X, y, weight = padded
    models = {"all": Ridge().fit(*correlated(300, 1)), "some": Ridge().fit(X[["a", "d"]], y, weight)}
    kept = weight > 0
    result = cpi.compare(models, X, y, sample_weight=weight, rows="held_out")
    expected = cpi.compare(models, X[kept], y[kept], sample_weight=weight[kept], rows="held_out")
    assert len(expected.disagreements)
    pd.testing.assert_frame_equal(result.disagreements, expected.disagreements)


@pytest.mark.filterwarnings("ignore:By squared_error")
def test_one_huge_weight_makes_no_noise_needed():
    X, y = correlated(300, 2)
    with pytest.warns(UserWarning, match="counts as only 1 rows"):
        result = cpi.explain(Ridge().fit(*correlated(300)), X, y, rows="held_out", sample_weight=[1e8] + [1] * 299)
    assert (result.to_frame()["p_value"][["b", "d"]] > 0.05).all()


def test_one_huge_value_makes_no_other_feature_unused():
    X, y = correlated(300)
    X.loc[9, "c"] = 3e7
    with warnings.catch_warnings(action="ignore"):  # that one row spoils the model's loss
        result = cpi.explain(lambda rows: 2 * rows["a"] + rows["c"] + 1e-4 * rows["d"], X, y, rows="held_out")
    assert result.to_frame()["verdict"][["b", "d"]].tolist() == ["unused", "used"]
