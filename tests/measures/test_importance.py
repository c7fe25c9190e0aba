"""The options of `importance`, and what it tells the user."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import brier_score_loss, log_loss

import cpi_engine as cpi
from cpi_engine.data.sample import make_sample
from cpi_engine.losses.choice import choose_loss
from tests.support import correlated


def test_a_correlated_copy_matters_only_marginally(regression):
    marginal, conditional = (cpi.importance(*regression, method).values for method in ("marginal", "grid"))
    assert conditional["b"] < 0.4 * marginal["b"] and conditional["a"] > 3 * conditional["b"]


def test_threshold_one_is_marginal(regression):
    assert cpi.importance(*regression, cpi.Grid(1)).per_tree.equals(cpi.importance(*regression, "marginal").per_tree)


@pytest.mark.parametrize("options", [{}, {"n_repeats": 2, "random_state": 1}])
def test_neither_workers_nor_a_choice_of_features_change_a_digit(regression, options):
    whole = cpi.importance(*regression, **options)
    assert cpi.importance(*regression, n_jobs=4, **options).per_tree.equals(whole.per_tree)
    part = cpi.importance(*regression, features=["c", "a"], **options)
    assert part.values.equals(whole.values[["a", "c"]]) and part.conditioning.equals(whole.conditioning.loc[["a", "c"]])


def test_the_recorded_seed_repeats_a_draw(regression):
    first = cpi.importance(*regression, n_repeats=1, random_state=np.random.default_rng(0))
    again, other = (cpi.importance(*regression, n_repeats=1, random_state=s) for s in (first.info["random_state"], 0))
    assert first.values.equals(again.values) and not first.values.equals(other.values)


def test_a_users_loss_equals_the_built_in_one(regression, classification):
    own = cpi.importance(*regression, loss=lambda y, prediction: abs(y - prediction))
    assert own.values.to_numpy() == pytest.approx(cpi.importance(*regression, loss="absolute_error").values)
    own = cpi.importance(*classification, loss=lambda y, shares: classification.model.classes_[shares.argmax(1)] != y)
    assert own.values.to_numpy() == pytest.approx(cpi.importance(*classification).values)


@pytest.mark.parametrize(("name", "metric"), [("brier", brier_score_loss), ("log_loss", log_loss)])
def test_class_losses_are_scaled_and_clipped_as_in_scikit_learn(name, metric):
    X, y = correlated(100)
    model = RandomForestClassifier(1, random_state=0).fit(X, y > 0)
    forest, rows = cpi.load_forest(model), np.arange(100, dtype=np.uint32)
    (by_leaf,) = (
        choose_loss(name, forest.targets).by_target(make_sample(forest, X, y > 0), rows, forest.trees[0].value).values()
    )
    losses = by_leaf(rows, forest.apply(X)[:, 0].astype(np.uint32))
    assert losses.mean() == pytest.approx(metric(y > 0, model.predict_proba(X)[:, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gird"}, "Did you mean 'grid'"),
        ({"loss": "brier"}, "'squared_error', 'absolute_error'"),
        ({"loss": lambda y, prediction: np.mean(y - prediction)}, "one loss per row"),
        ({"loss": lambda y, prediction: y * np.nan}, "NaN"),
        ({"features": ["e"]}, "'a', 'b', 'c', 'd'"),
        ({"features": []}, "empty"),
        ({"rows": "test"}, "'oob', 'held_out'"),
        ({"n_repeats": 0}, "from 1"),
        ({"n_repeats": 1, "random_state": -1}, "random_state"),
        ({"n_jobs": 0}, "-1 for all cores"),
        ({"sample_weight": np.ones(3)}, "each of 200 rows"),
        ({"sample_weight": -np.ones(200)}, "not negative"),
    ],
)
def test_a_bad_argument_names_the_valid_ones(regression, options, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.importance(*regression, **options)


@pytest.mark.parametrize(
    "settings", [{"threshold": 1.5}, {"threshold": np.nan}, {"select_on": "all"}, {"max_depth": 0}]
)
def test_a_bad_grid_is_refused(settings):
    with pytest.raises(cpi.CPIError, match=next(iter(settings))):
        cpi.Grid(**settings)


def test_a_deep_forest_collapses_with_one_warning_and_a_way_out():
    X, y = correlated(1500)
    model = RandomForestRegressor(5, max_features=1, random_state=0).fit(X, y)
    with pytest.warns(cpi.CollapsedGridWarning, match="'a'.*max_depth") as caught:
        result = cpi.importance(model, X, y, "grid")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert result.diagnostics.loc["a", "status"] == "collapsed" and "collapsed" in repr(result)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cpi.importance(model, X, y, cpi.Grid(max_depth=4)).values["a"] > 10 * result.values["a"]


def test_zeros_in_wide_data_explain_themselves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1000))
    y = X[:, 0] + rng.normal(size=200)
    result = cpi.importance(RandomForestRegressor(10, max_features=0.1, random_state=0).fit(X, y), X, y, "grid")
    unused = result.diagnostics["status"] == "unused"
    assert unused.sum() > 200 and (result.diagnostics["used"] == 0).equals(unused) and not result.values[unused].any()


def test_a_duplicated_column_is_determined():
    X, y = correlated(400)
    X = X.assign(a=X["a"] > 0, b=X["a"] > 0)
    model = RandomForestRegressor(20, max_depth=4, max_features=1, random_state=0).fit(X, y)
    forest = cpi.load_forest(model)
    # A tree needs only one of two copies, so hand half of one's splits to the other.
    both = [
        tree.replace(feature=np.where(tree.feature < 2, np.cumsum(tree.feature < 2) % 2, tree.feature))
        for tree in forest.trees
        if np.isin(tree.feature, [0, 1]).sum() > 1
    ]
    result = cpi.importance(forest.replace(trees=both), X, y)
    assert result.values["a"] == 0 and result.diagnostics.loc["a", "status"] == "determined"


def test_trees_without_out_of_bag_rows_are_left_out_and_counted():
    X, y = correlated(4)
    model = RandomForestRegressor(60, random_state=0).fit(X, y)
    result, full = cpi.importance(model, X, y, "grid"), cpi.load_forest(model).in_bag.all(axis=1)
    assert result.info["trees_left_out"] == full.sum() > 0 and np.isfinite(result.values).all()
    assert result.per_tree.index.tolist() == np.flatnonzero(~full).tolist()


def test_three_trees_and_one_feature_give_finite_values():
    X, y = correlated(60)
    result = cpi.importance(RandomForestRegressor(3, random_state=0).fit(X[["a"]], y), X[["a"]], y)
    assert result.values["a"] > 0 and result.mc_error["a"] == pytest.approx(result.per_tree["a"].sem())


def test_constant_y_gives_zeros_and_a_warning():
    X, y = correlated(30)[0], np.full(30, 0.1)
    with pytest.warns(UserWarning, match="No tree has a split"):
        assert not cpi.importance(RandomForestRegressor(5, min_samples_leaf=30).fit(X, y), X, y).values.any()


def test_a_rare_class_that_is_never_predicted_suggests_brier():
    X, y = correlated(400)
    y = y + 3 * np.random.default_rng(1).normal(size=400)
    rare = y > y.quantile(0.95)
    model = RandomForestClassifier(20, min_samples_leaf=40, random_state=0).fit(X, rare)
    with pytest.warns(UserWarning, match='loss="brier"'):
        cpi.importance(model, X, rare)
    assert cpi.importance(model, X, rare, "marginal", loss="brier").values.max() > 0


def test_two_targets_get_values_each_and_pooled():
    X, _ = correlated(300)
    y = pd.DataFrame({"first": X["c"], "second": X["d"]})
    result = cpi.importance(RandomForestRegressor(10, min_samples_leaf=5, random_state=0).fit(X, y), X, y, "marginal")
    assert result.per_output.idxmax(axis=1).to_dict() == {"first": "c", "second": "d"}
    assert result.values.to_numpy() == pytest.approx(result.per_output.mean())


@pytest.mark.parametrize(("progress", "drawn"), [(True, True), (False, False), (None, False)])
def test_the_progress_bar_goes_to_stderr_when_asked_for(regression, capsys, progress, drawn):
    cpi.importance(*regression, progress=progress)
    out, err = capsys.readouterr()
    assert not out and ("20/20" in err) == drawn
