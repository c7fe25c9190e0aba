import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

import cpi_engine as cpi
from cpi_engine.inference import holm
from tests import twins
from tests.support import correlated, grow, random_forest, seeds, unchecked


@given(seeds)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_rows_contribution_is_its_mean_over_the_trees_that_scored_it(seed):
    forest, X, y = random_forest(seed)
    changes = np.full((len(forest.trees), len(X)), np.nan)
    for change, tree in zip(changes, forest.trees, strict=True):
        oob = tree.in_bag == 0
        change[oob] = twins.loss_changes(tree, X[oob], y[oob], [1], np.zeros(len(X)), twins.LOSSES["squared_error"])
    result = cpi.importance(unchecked(forest, y), X, y, "marginal", per_row=True)
    assert result.per_row["x1"].tolist() == pytest.approx(pd.DataFrame(changes).mean(), nan_ok=True, abs=1e-12)


@pytest.mark.parametrize("method", ["marginal", "matched"])
def test_on_held_out_rows_it_is_students_test_and_for_a_conditional_method_also_that_of_explain(regression, method):
    X, y = correlated(80, seed=1)
    result = cpi.importance(regression.model, X, y, method, rows="held_out", per_row=True)
    found, rows = result.inference(alpha=0.2), result.per_row
    assert rows.mean().to_numpy() == pytest.approx(result.values)
    expected = stats.ttest_1samp(rows, 0, alternative="greater").pvalue
    if method == "matched":
        of_need = cpi.explain(regression.model, X, y, rows="held_out").to_frame()["p_value"][X.columns]
        expected = np.maximum(expected, of_need.to_numpy())
    assert found["p_value"].to_numpy() == pytest.approx(expected, rel=1e-6, abs=0)
    interval = stats.ttest_1samp(rows, 0).confidence_interval(0.8)
    assert pytest.approx(np.array(interval)) == found[["ci_low", "ci_high"]].to_numpy().T


def test_out_of_bag_the_error_comes_from_rows_times_root_two():
    X, y = correlated(150)
    model = RandomForestRegressor(200, min_samples_leaf=5, random_state=0).fit(X, y)
    result = cpi.importance(model, X, y, "matched", per_row=True)
    found = result.inference()
    n_trees = (~cpi.load_forest(model).in_bag).sum(axis=0)
    influence = (result.per_row - np.average(result.per_row, 0, n_trees)).mul(n_trees / n_trees.mean(), axis=0)
    margin = stats.t.ppf(0.975, 149) * np.sqrt(2) * influence.sem()
    assert (found["ci_high"] - result.values).to_numpy() == pytest.approx(margin, rel=1e-3)
    assert (found["p_adjusted"] < 0.01).tolist() == [True, False, True, False]


def test_a_row_of_weight_zero_does_not_count(regression):
    X, y = correlated(80, seed=1)
    options = {"rows": "held_out", "per_row": True, "sample_weight": np.arange(80) >= 30}
    result = cpi.importance(regression.model, X, y, "marginal", **options)
    expected = stats.ttest_1samp(result.per_row[30:], 0, alternative="greater").pvalue
    assert result.inference()["p_value"].to_numpy() == pytest.approx(expected)


def test_trees_per_class_add_up_by_row():
    X, y = correlated(200)
    y = pd.qcut(y, 3, labels=False)
    model = grow("lightgbm", X[:120], y[:120], n_trees=5, depth=3)
    result = cpi.importance(model, X[120:], y[120:], "matched", rows="held_out", per_row=True)
    assert result.per_row.mean().to_numpy() == pytest.approx(result.values)
    assert result.per_row.index.equals(X.index[120:])


def test_holms_correction():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True
    )


def test_the_grid_warns_and_gives_nothing_where_it_collapsed():
    X, y = correlated(1500)
    result = cpi.importance(RandomForestRegressor(3, random_state=0).fit(X, y), X, y, "grid", per_row=True)
    with pytest.warns(UserWarning, match="matched"):
        found = result.inference()
    collapsed = result.diagnostics["status"] == "collapsed"
    assert collapsed.any() and found.isna().all(axis=1).equals(collapsed)


def test_an_unused_feature_is_not_rejected():
    X, y = correlated(100)
    X["d"] = 1.0
    found = cpi.importance(grow("sklearn", X, y, 5), X, y, "matched", per_row=True).inference()
    assert found.loc["d"].tolist() == [0, 0, 1, 1, 0]


def test_what_is_missing_or_wrong_is_named(regression):
    with pytest.raises(cpi.CPIError, match="per_row=True"):
        cpi.importance(*regression, "marginal").inference()
    with pytest.raises(cpi.CPIError, match="between 0 and 1"):
        cpi.importance(*regression, "marginal", per_row=True).inference(95)


def test_a_saved_result_gives_the_same_inference(regression, tmp_path):
    result = cpi.importance(*regression, "matched", per_row=True)
    result.save(tmp_path / "result.json")
    loaded = cpi.load_result(tmp_path / "result.json")
    assert loaded.per_row.equals(result.per_row) and loaded.inference(0.1).equals(result.inference(0.1))
