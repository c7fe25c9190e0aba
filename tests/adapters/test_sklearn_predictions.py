"""scikit-learn's boosted trees, forests and wrappers predict what it does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpi_engine as cpi
from cpi_engine.testing import check_adapter, native_predict
from tests.adapters.predictions import assert_predicts, drawn
from tests.support import correlated, grow, seeds

FLOAT64 = 1e-12


def prediction(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


@pytest.mark.parametrize(
    ("loss", "outcome"),
    [
        *((loss, "number") for loss in ("squared_error", "absolute_error", "huber", "quantile")),
        *(("log_loss", "two"), ("log_loss", "three"), ("exponential", "two")),
    ],
)
@settings(max_examples=5)
@given(seed=seeds, start=st.integers(0, 2), options=st.sampled_from([{}, {"subsample": 0.6}, {"n_iter_no_change": 1}]))
def test_gradient_boosting_predicts_as_scikit_learn(loss, outcome, seed, start, options):
    X, y, rows = drawn(outcome, seed, categories=False)
    X, rows = X.fillna(9), rows.fillna(9)
    if outcome == "number":
        kind, dummy = ensemble.GradientBoostingRegressor, DummyRegressor(strategy="constant", constant=7)
    else:
        kind, dummy = ensemble.GradientBoostingClassifier, DummyClassifier(strategy="most_frequent")
    model = kind(loss=loss, n_estimators=4, init=[None, "zero", dummy][start], random_state=seed, **options).fit(X, y)
    assert assert_predicts(model, rows, prediction(model, rows), FLOAT64, X=X, y=y).is_boosted


@pytest.mark.parametrize(
    ("loss", "outcome"),
    [
        *((loss, "positive") for loss in ("squared_error", "absolute_error", "quantile", "poisson", "gamma")),
        *(("log_loss", "two"), ("log_loss", "three")),
    ],
)
@settings(max_examples=3)
@given(seed=seeds, categories=st.booleans(), early_stopping=st.booleans())
def test_histogram_boosting_predicts_as_scikit_learn(loss, outcome, seed, categories, early_stopping):
    X, y, rows = drawn(outcome, seed, categories)
    kind = ensemble.HistGradientBoostingClassifier if loss == "log_loss" else ensemble.HistGradientBoostingRegressor
    model = kind(loss, max_iter=4, min_samples_leaf=5, categorical_features="from_dtype", random_state=seed)
    model.set_params(early_stopping=early_stopping, **({"quantile": 0.3} if loss == "quantile" else {})).fit(X, y)
    rows.loc[:5, "rain mm"] = np.nan  # it had none in training
    assert assert_predicts(model, rows, prediction(model, rows), FLOAT64).is_boosted


def test_histogram_boosting_recodes_numbers_and_takes_a_new_one_as_missing():
    X, y = (part.to_numpy().copy() for part in correlated(300))
    X[:, 2], X[:, 3] = 10 * X[:, 2].round(), np.arange(300) % 40
    model = ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[3, 2]).fit(X, y + X[:, 3] % 3)
    X[:20, 2] = 5
    with pytest.warns(UserWarning, match="new label"):
        assert_predicts(model, X, model.predict(X), FLOAT64)


@pytest.mark.parametrize("kind", [ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier])
def test_boosted_trees_conform_and_count_their_rows(kind):
    X, y, _ = drawn("three", 0, categories=False)
    X, y = X.fillna(9), np.array(["b", "c", "a"])[y]
    model = kind(**{"max_iter" if "Hist" in kind.__name__ else "n_estimators": 3}).fit(X, y)
    assert check_adapter("sklearn", model, X, y)["predicts_as_the_library"] == "passed"
    forest = cpi.load_forest(model)
    for tree, leaves in zip(forest.trees, forest.apply(X).T, strict=True):
        assert np.array_equal(tree.row_count * tree.is_leaf, np.bincount(leaves, minlength=len(tree.left)))


class Shifted(ensemble.HistGradientBoostingRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=Ridge()), "Ridge"),
        (ensemble.AdaBoostRegressor(n_estimators=2), "AdaBoostRegressor"),
        (ensemble.BaggingRegressor(Ridge(), 2), "Ridge"),
        (Shifted(max_iter=2), "does not reproduce"),
        (TransformedTargetRegressor(ensemble.GradientBoostingRegressor(n_estimators=2)), "boosted"),
        (make_pipeline(StandardScaler(), Ridge()), "Ridge"),
    ],
)
def test_what_is_refused_can_still_predict(model, cause):
    X, y = correlated(60)
    with pytest.raises(cpi.UnsupportedModelError, match=rf"{cause}.*cpi\.explain"):
        cpi.load_forest(model.fit(X, y))
    assert np.array_equal(native_predict(model, X).ravel(), model.predict(X))


def test_a_private_attribute_that_has_gone_is_no_crash():
    model = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(*correlated(60))
    del model._predictors
    with pytest.raises(cpi.UnsupportedModelError, match=r"cannot be read.*cpi\.explain"):
        cpi.load_forest(model)


def test_pipelines_and_searches_around_boosted_trees_load():
    X, y, rows = drawn("number", 0, categories=False)
    boosted = ensemble.GradientBoostingRegressor(n_estimators=3)
    pipeline = make_pipeline(SimpleImputer(), SelectKBest(f_regression, k=2), boosted)
    model = GridSearchCV(pipeline, {"gradientboostingregressor__max_depth": [1, 2]}, cv=2).fit(X, y)
    for data in ({}, {"X": X, "y": y}):
        forest = assert_predicts(model, rows, model.predict(rows), FLOAT64, **data)
        assert forest.is_boosted and not forest.notes


def test_a_forest_of_several_class_targets_has_a_column_for_each_class():
    X, y, rows = drawn("labels", 0, categories=False)
    model = ensemble.RandomForestClassifier(3, random_state=0).fit(X, y)
    assert_predicts(model, rows, np.hstack(model.predict_proba(rows)), FLOAT64)


def test_a_survival_forest_predicts_its_curves():
    forests = pytest.importorskip("sksurv.ensemble")
    X, signal = correlated(60)
    y = np.rec.fromarrays([np.arange(60) % 4 > 0, np.exp(signal)], names="event,time")
    model = forests.RandomSurvivalForest(3, random_state=0).fit(X, y)
    assert_predicts(model, X, model.predict_survival_function(X, return_array=True), FLOAT64)
    with pytest.raises(cpi.UnsupportedModelError, match="boosted"):
        cpi.load_forest(forests.GradientBoostingSurvivalAnalysis(n_estimators=2).fit(X, y))


@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
def test_a_transformed_target_predicts_as_the_library_or_says_why_not(backend):
    X, y = correlated(100)
    inner = grow(backend, X, y, n_trees=3)
    scaled = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, 5 + y)
    assert_predicts(scaled, X, scaled.predict(X), 1e-6)
    forest = cpi.load_forest(TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, np.exp(y)))
    assert "TransformedTargetRegressor" in forest.prediction_note and forest.link is None
    assert forest.predict(X) == pytest.approx(forest.predict_trees(X).mean(axis=0))
