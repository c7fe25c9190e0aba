"""Boosted trees and random forests predict what XGBoost does."""

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import cpi_engine as cpi
from cpi_engine.testing import check_adapter, native_predict
from tests.adapters.predictions import assert_predicts, both_classes, drawn
from tests.support import seeds

RELEASE = tuple(map(int, xgb.__version__.split(".")[:2]))
FLOAT32 = 2e-6
IN_FORESTS = [
    *(("reg:squarederror", "number"), ("reg:squarederror", "numbers"), ("reg:pseudohubererror", "number")),
    *(("reg:squaredlogerror", "positive"), ("count:poisson", "positive"), ("reg:gamma", "positive")),
    *(("reg:tweedie", "positive"), ("reg:logistic", "share"), ("binary:logistic", "two")),
    *(("binary:logistic", "labels"), ("multi:softprob", "three"), ("multi:softmax", "three")),
    ("multi:softprob", "two"),
]
OBJECTIVES = [
    *IN_FORESTS,
    *(("reg:absoluteerror", "number"), ("binary:logitraw", "two")),
    *(("rank:pairwise", "three"), ("rank:ndcg", "three"), ("rank:map", "two")),
]
if RELEASE >= (2, 0):
    OBJECTIVES.append(("reg:quantileerror", "number"))


def matrix(X, y=None, **arguments):
    return xgb.DMatrix(X, y, enable_categorical=True, **arguments)


def train(objective, X, y, n_rounds=4, **parameters):
    if objective.startswith("multi"):
        parameters["num_class"] = y.max() + 1
    if objective == "reg:quantileerror":
        parameters.setdefault("quantile_alpha", 0.3)
    data = matrix(X, y, group=[len(y) // 2] * 2 if objective.startswith("rank") else None)
    usual = {"objective": objective, "max_depth": 3, "tree_method": "hist", "nthread": 1, "verbosity": 0}
    return xgb.train(usual | parameters, data, n_rounds)


def prediction(booster, objective, rows):
    if objective == "multi:softmax":
        return softmax(booster.predict(matrix(rows), output_margin=True), axis=1)
    predicted = booster.predict(matrix(rows))
    if objective.startswith("binary"):
        return both_classes(expit(predicted) if objective == "binary:logitraw" else predicted)
    return predicted


def saved(model, path):
    model.save_model(path)
    return path


@pytest.mark.parametrize(("objective", "outcome"), OBJECTIVES)
@settings(max_examples=4)
@given(seed=seeds, data=st.data())
def test_boosted_trees_predict_as_xgboost(objective, outcome, seed, data, tmp_path_factory):
    choices = [{}, {"booster": "dart", "rate_drop": 0.5}, {"base_score": 0.3}, {"subsample": 0.6, "gamma": 0.5}]
    if objective not in ("reg:absoluteerror", "reg:quantileerror"):
        choices.append({"num_parallel_tree": 2})
    X, y, rows = drawn(outcome, seed)
    booster = train(objective, X, y, seed=seed, **data.draw(st.sampled_from(choices)))
    ending = data.draw(st.sampled_from([None, "json", "ubj"]))
    model = saved(booster, tmp_path_factory.mktemp("model") / f"model.{ending}") if ending else booster
    forest = assert_predicts(model, rows, prediction(booster, objective, rows), FLOAT32, X=X, y=y)
    assert forest.is_boosted and forest.in_bag is None and forest.record.leaf_rule == "unknown"


@pytest.mark.parametrize(("objective", "outcome"), IN_FORESTS)
@settings(max_examples=2)
@given(seed=seeds)
def test_a_random_forest_predicts_as_xgboost(objective, outcome, seed):
    X, y, rows = drawn(outcome, seed)
    booster = train(objective, X, y, 1, num_parallel_tree=3, subsample=0.6, seed=seed)
    assert not assert_predicts(booster, rows, prediction(booster, objective, rows), FLOAT32, X=X, y=y).is_boosted


@pytest.mark.parametrize(
    "options", [{"booster": "dart", "rate_drop": 0.5}, {"num_parallel_tree": 2}, {"tree_method": "exact", "gamma": 2}]
)
def test_boosted_wrappers_conform(options):
    X, y, _ = drawn("three", 0, categories=False)
    model = xgb.XGBClassifier(n_estimators=4, max_depth=3, missing=0, n_jobs=1, **options).fit(X, y)
    outcomes = check_adapter("xgboost", model, X, y, prediction=model.predict_proba(X))
    assert outcomes["leaves_match_on_thresholds"] == outcomes["survives_a_forest_file"] == "passed"
    assert_predicts(model, X, model.predict_proba(X), FLOAT32)


@pytest.mark.skipif(RELEASE < (2, 0), reason="needs vector leaves")
@pytest.mark.parametrize("n_rounds", [1, 3])
@pytest.mark.parametrize(
    ("objective", "outcome"),
    [("reg:squarederror", "numbers"), ("binary:logistic", "labels"), ("multi:softprob", "three")],
)
def test_vector_leaves(objective, outcome, n_rounds):
    X, y, rows = drawn(outcome, 0, categories=False)
    booster = train(objective, X, y, n_rounds, multi_strategy="multi_output_tree")
    assert_predicts(booster, rows, prediction(booster, objective, rows), FLOAT32)


@pytest.mark.skipif(RELEASE < (2, 0), reason="needs quantiles")
def test_several_quantiles_are_several_targets_unless_xgboost_sorts_them():
    X, y, rows = drawn("number", 0, categories=False)
    booster = train("reg:quantileerror", X, y, 20, quantile_alpha=[0.4, 0.5, 0.6])
    if RELEASE < (3, 4):
        assert len(assert_predicts(booster, rows, booster.predict(matrix(rows)), FLOAT32).targets) == 3
    else:
        with pytest.raises(cpi.UnsupportedModelError, match=r"sorts.*cpi\.explain"):
            cpi.load_forest(booster)


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson"])
@pytest.mark.parametrize("rare", [0, 1, 149])
def test_a_start_at_the_edge_of_its_range(objective, rare):
    if (objective, rare) == ("binary:logistic", 0) and (3, 0) <= RELEASE < (3, 2):
        pytest.skip("these releases refuse to train on one class")
    X, _, rows = drawn("two", 0, categories=False)
    booster = train(objective, X, np.arange(150) < rare)
    assert cpi.load_forest(booster).predict(rows)[:, -1] == pytest.approx(booster.predict(matrix(rows)), rel=1e-5)


def test_a_tiny_base_score_is_clipped_only_where_xgboost_clips_it():
    X, y, rows = drawn("two", 0, categories=False)
    booster = train("binary:logistic", X, y, 1, base_score=1e-8)
    assert cpi.load_forest(booster).predict(rows)[:, 1] == pytest.approx(booster.predict(matrix(rows)), rel=1e-5)


def test_the_wrapper_says_whether_there_are_classes(tmp_path):
    X, y, rows = drawn("share", 0, categories=False)
    number = xgb.XGBRegressor(n_estimators=3, objective="binary:logistic").fit(X, y)
    classes = xgb.XGBClassifier(n_estimators=3, objective="reg:logistic").fit(X, y > 0.5)
    for model, expected in [(number, number.predict(rows)), (classes, classes.predict_proba(rows))]:
        for door in (model, saved(model, tmp_path / f"{type(model).__name__}.json")):
            assert_predicts(door, rows, expected, FLOAT32)


def test_a_custom_objective_predicts_through_the_link_that_the_model_names():
    X, y, rows = drawn("number", 0, categories=False)
    model = xgb.XGBRegressor(n_estimators=3, objective=lambda y, now: (now - y, np.full(len(y), 1.3))).fit(X, y)
    assert_predicts(model, rows, model.predict(rows), FLOAT32)


@pytest.mark.parametrize("options", [{}, {"num_parallel_tree": 2}, {"booster": "dart", "rate_drop": 0.1}])
def test_early_stopping_is_followed_as_each_object_follows_it(tmp_path, options):
    X, y, rows = drawn("three", 0, categories=False)
    model = xgb.XGBClassifier(n_estimators=50, max_depth=3, learning_rate=1, early_stopping_rounds=3, **options)
    model.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False)
    booster, path = model.get_booster(), saved(model, tmp_path / "model.json")
    best, whole = model.predict_proba(rows), booster.predict(matrix(rows))
    assert np.abs(best - whole).max() > 0.01
    assert not assert_predicts(model, rows, best, FLOAT32).notes
    assert_predicts(booster, rows, whole, FLOAT32)
    assert_predicts(booster, rows, best, FLOAT32, rounds="best")
    assert "rounds=all" in assert_predicts(path, rows, best, FLOAT32).notes[0]
    assert not assert_predicts(path, rows, whole, FLOAT32, rounds="all").notes
    assert check_adapter("xgboost", path, X, y)["leaves_match"] == "passed"
    with pytest.raises(cpi.CPIError, match="Unknown rounds"):
        cpi.load_forest(path, rounds=3)


def test_row_counts_are_given_only_where_covers_count_rows():
    X, y, _ = drawn("number", 0, categories=False)
    forest = cpi.load_forest(train("reg:squarederror", X, y))
    for tree, leaves in zip(forest.trees, forest.apply(X).T, strict=True):
        assert tree.row_count[tree.is_leaf].tolist() == [(leaves == each).sum() for each in tree.node_ids[tree.is_leaf]]
    weighted = xgb.XGBRegressor(n_estimators=2).fit(X, y, sample_weight=np.exp(y / 9))
    assert cpi.load_forest(weighted).trees[0].row_count is None
    first, second, *_ = cpi.load_forest(train("binary:logistic", X, y > 3)).trees
    assert first.row_count[first.is_leaf].sum() == len(X) and second.row_count is None


def test_words_in_y_must_fit_the_predictions():
    X, y, _ = drawn("two", 0, categories=False)
    booster = train("binary:logistic", X, y)
    assert cpi.load_forest(booster, X, np.array(["no", "yes"])[y]).classes == ["no", "yes"]
    with pytest.raises(cpi.DataMismatchError, match="in this order"):
        cpi.load_forest(booster, X, np.array(["yes", "no"])[y])


@pytest.mark.parametrize(
    ("objective", "outcome", "options", "cause"),
    [
        ("reg:squarederror", "number", {"booster": "gblinear"}, "gblinear"),
        ("binary:logistic", "two", {"booster": "gblinear"}, "gblinear"),
        ("multi:softmax", "three", {"booster": "gblinear"}, "gblinear"),
        ("binary:hinge", "two", {}, "hinge"),
        ("survival:cox", "positive", {}, "survival:cox"),
    ],
)
def test_what_is_refused_can_still_predict(tmp_path, objective, outcome, options, cause):
    X, y, rows = drawn(outcome, 0, categories=False)
    X, rows = X.drop(columns="day"), rows.drop(columns="day")
    booster = train(objective, X, y, **options)
    expected = prediction(booster, objective, rows).reshape(len(rows), -1)
    for model in (booster, saved(booster, tmp_path / "model.json"), saved(booster, tmp_path / "model.ubj")):
        with pytest.raises(cpi.UnsupportedModelError, match=rf"{cause}.*cpi\.explain"):
            cpi.load_forest(model)
        for table in (rows, rows.to_numpy(), rows.assign(extra=1).iloc[:, ::-1]):
            assert native_predict(model, table) == pytest.approx(expected, abs=1e-6)


def test_a_file_is_read_again_only_when_it_changes(tmp_path, monkeypatch):
    X, y, rows = drawn("number", 0, categories=False)
    first, second = (train("reg:squarederror", X, y, n_rounds) for n_rounds in (2, 3))
    path = saved(first, tmp_path / "model.json")
    before = native_predict(path, rows)
    with monkeypatch.context() as patch:
        patch.setattr(xgb, "Booster", None)
        assert np.array_equal(native_predict(path, rows), before)
    expected = second.predict(matrix(rows, missing=0))
    assert_predicts(saved(second, path), rows.fillna(0), expected, FLOAT32, missing=0)
