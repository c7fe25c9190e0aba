"""Boosted trees and random forests predict what LightGBM does."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cpi_engine as cpi
from cpi_engine.testing import check_adapter, native_predict
from tests.adapters.predictions import assert_predicts, both_classes, drawn
from tests.support import seeds

FLOAT64 = 1e-12
SMALL = {"num_leaves": 6, "min_data_in_leaf": 5, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
IN_FORESTS = [
    *((name, "number") for name in ("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
    *((name, "positive") for name in ("poisson", "gamma", "tweedie")),
    *(("cross_entropy", "share"), ("binary", "two"), ("multiclass", "three"), ("multiclassova", "three")),
    *(("multiclass", "two"), ("multiclassova", "two")),
]


def train(objective, X, y, **parameters):
    if str(objective).startswith("multi"):
        parameters["num_class"] = y.max() + 1
    data = lgb.Dataset(X, y, group=[len(y) // 2] * 2 if "rank" in str(objective) else None)
    return lgb.train(SMALL | {"objective": objective} | parameters, data, 4)


def prediction(booster, objective, rows):
    return both_classes(booster.predict(rows)) if objective == "binary" else booster.predict(rows)


def saved(booster, path):
    booster.save_model(path)
    return path


@pytest.mark.parametrize(("objective", "outcome"), [*IN_FORESTS, ("lambdarank", "three"), ("rank_xendcg", "three")])
@settings(max_examples=4)
@given(
    seed=seeds,
    slope=st.sampled_from([0.7, 1, 2.5]),
    as_file=st.booleans(),
    options=st.sampled_from(
        [
            {},
            {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
            {"data_sample_strategy": "goss", "learning_rate": 0.6},
            {"zero_as_missing": True, "boost_from_average": False},
            {"use_missing": False, "bagging_fraction": 0.5, "bagging_freq": 1},
        ]
    ),
)
def test_boosted_trees_predict_as_lightgbm(objective, outcome, seed, slope, as_file, options, tmp_path_factory):
    X, y, rows = drawn(outcome, seed)
    booster = train(objective, X, y, seed=seed, sigmoid=slope, **options)
    model = saved(booster, tmp_path_factory.mktemp("model") / "model.txt") if as_file else booster
    forest = assert_predicts(model, rows, prediction(booster, objective, rows), FLOAT64, X=X, y=y)
    assert forest.is_boosted and forest.in_bag is None and forest.record.leaf_rule == "unknown"


@pytest.mark.parametrize(("objective", "outcome"), IN_FORESTS)
@settings(max_examples=2)
@given(seed=seeds)
def test_a_random_forest_predicts_as_lightgbm(objective, outcome, seed):
    X, y, rows = drawn(outcome, seed)
    booster = train(objective, X, y, seed=seed, sigmoid=1.5, **FOREST)
    assert not assert_predicts(booster, rows, prediction(booster, objective, rows), FLOAT64, X=X, y=y).is_boosted


def test_a_random_forest_on_roots_says_that_it_predicts_otherwise():
    X, y, _ = drawn("positive", 0)
    forest = cpi.load_forest(train("regression", X, y, reg_sqrt=True, **FOREST))
    assert "reg_sqrt" in forest.prediction_note and forest.link is None


@pytest.mark.parametrize(("objective", "outcome"), [(None, "two"), ("cross_entropy", "two"), (None, "three")])
def test_boosted_classifiers_conform_and_keep_their_labels(objective, outcome):
    X, y, _ = drawn(outcome, 0)
    labels = np.array(["b", "c", "a"])[y]
    model = lgb.LGBMClassifier(n_estimators=3, objective=objective, verbose=-1).fit(X, labels)
    assert check_adapter("lightgbm", model, X, labels)["predicts_as_the_library"] == "passed"
    forest = assert_predicts(model, X, model.predict_proba(X), FLOAT64)
    assert forest.classes == list(model.classes_)
    for tree, leaves in zip(forest.trees, forest.apply(X).T, strict=True):
        assert tree.row_count[tree.is_leaf].tolist() == np.bincount(leaves).tolist()


def test_a_regressor_has_no_classes_and_a_constant_y_no_splits():
    X, y, rows = drawn("two", 0)
    for model in (lgb.LGBMRegressor(objective="binary").fit(X, y), lgb.LGBMRegressor().fit(X, 0 * y + 3)):
        assert assert_predicts(model, rows, model.predict(rows), FLOAT64).classes is None


def test_early_stopping_is_followed():
    X, y, rows = drawn("number", 0)
    booster = lgb.train(
        SMALL | {"learning_rate": 1},
        lgb.Dataset(X[:100], y[:100]),
        valid_sets=[lgb.Dataset(X[100:], y[100:])],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    forest = assert_predicts(booster, rows, booster.predict(rows), FLOAT64)
    assert len(forest.trees) == booster.best_iteration < booster.num_trees()


@pytest.mark.parametrize(
    ("objective", "outcome", "options", "cause"),
    [
        ("regression", "number", {"linear_tree": True}, "linear"),
        ("binary", "two", {"linear_tree": True}, "linear"),
        ("multiclass", "three", {"linear_tree": True}, "linear"),
        ("regression", "positive", {"reg_sqrt": True}, "reg_sqrt"),
        ("cross_entropy_lambda", "share", {}, "cross_entropy_lambda"),
        (lambda now, data: (now - data.get_label(), np.ones(len(now))), "number", {}, "custom"),
    ],
)
def test_what_is_refused_can_still_predict(tmp_path, objective, outcome, options, cause):
    X, y, rows = drawn(outcome, 0)
    booster = train(objective, X, y, **options)
    expected = prediction(booster, objective, rows).reshape(len(rows), -1)
    for model in (booster, saved(booster, tmp_path / "model.txt")):
        with pytest.raises(cpi.UnsupportedModelError, match=rf"{cause}.*cpi\.explain"):
            cpi.load_forest(model)
        for table in (rows, rows.assign(extra=1).iloc[:, ::-1]):
            assert native_predict(model, table) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "cause"), [({"objective": "regression"}, "no probabilities"), ({"pred_early_stop": True}, "pred_early")]
)
def test_a_classifier_that_predicts_otherwise_is_refused(options, cause):
    X, y, _ = drawn("two", 0)
    with pytest.raises(cpi.UnsupportedModelError, match=cause):
        cpi.load_forest(lgb.LGBMClassifier(n_estimators=2, verbose=-1, **options).fit(X, y))


def test_a_category_that_is_too_uniform_to_be_split_does_not_keep_the_trees_from_being_read():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rooms": rng.integers(2, size=300), "street": "paved", "zone": rng.choice(["a", "b", "c"], 300)})
    X = X.astype({"street": "category", "zone": "category"}).assign(pool=0)[["rooms", "pool", "street", "zone"]]
    model = lgb.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, X["rooms"] + (X["zone"] == "b"))
    forest = cpi.load_forest(model)
    assert [feature.categories for feature in forest.features] == [None, None, ("paved",), ("a", "b", "c")]
    np.testing.assert_allclose(forest.predict(X)[:, 0], model.predict(X))
