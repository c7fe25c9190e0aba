"""Things that belong together stay together: rows and their labels, classes and their shares, columns and values."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics, svm

import cpi_engine as cpi
from tests.support import correlated


@pytest.mark.parametrize("keyword", ["clusters", "order", "sample_weight"])
def test_labels_whose_index_has_another_order_are_refused(keyword):
    X, y = correlated(200)
    labels = pd.Series(1.0 + np.arange(200) // 5)
    X = X.sample(frac=1, random_state=0)
    with pytest.raises(cpi.DataMismatchError, match=rf"{keyword}\.loc\[X\.index\]"):
        cpi.explain(linear_model.Ridge(), X, y[X.index], cv=3, **{keyword: labels})


@pytest.fixture(scope="module")
def churn():
    X, y = correlated(400)
    labels = pd.Series(np.where(y + 3 * np.random.default_rng(5).normal(size=400) > 2, "gone", "stayed"))
    return linear_model.LogisticRegression().fit(X[:200], labels[:200]), X[200:], labels[200:]


@pytest.mark.parametrize("form", ["scorer", "metric"])
def test_pos_label_picks_the_share_that_a_metric_gets(churn, form):
    model, X, y = churn
    scorer = metrics.make_scorer(metrics.average_precision_score, response_method="predict_proba", pos_label="gone")
    loss = scorer if form == "scorer" else partial(metrics.average_precision_score, pos_label="gone")
    result = cpi.explain(model, X, y, rows="held_out", loss=loss, features=["c"])
    assert result.info["model_loss"] == pytest.approx(-scorer(model, X, y))


def test_a_scorer_that_reads_x_gets_the_rows_that_it_scores(churn):
    model, X, y = churn

    def accuracy_where_c_is_high(estimator, X, y):
        return np.mean((estimator.predict(X) == y)[X["c"].to_numpy() > 0])

    result = cpi.explain(model, X, y, rows="held_out", loss=accuracy_where_c_is_high, features=["a"])
    assert result.info["model_loss"] == pytest.approx(-accuracy_where_c_is_high(model, X, y))


def test_the_auc_of_a_model_without_probabilities_is_that_of_its_decision_function(churn):
    _, X, y = churn
    model = svm.LinearSVC().fit(X[:100], y[:100])
    result = cpi.explain(model, X[100:], y[100:], rows="held_out", loss="auc")
    assert result.info["model_loss"] == pytest.approx(1 - metrics.get_scorer("roc_auc")(model, X[100:], y[100:]))


def test_to_sklearn_follows_the_order_of_x():
    X, y = correlated(200)
    result = cpi.explain(linear_model.Ridge().fit(*correlated(200, 1)), X[list("dcba")], y, rows="held_out")
    assert result.to_sklearn().importances_mean.tolist() == pytest.approx(result.values[list("dcba")].tolist())


@pytest.mark.parametrize("cv", [None, 3])
def test_columns_with_two_levels_of_names_stay_the_models_own(cv):
    (X, y), (old, old_y) = correlated(200), correlated(200, 1)
    X.columns = old.columns = pd.MultiIndex.from_product([["left", "right"], ["mean", "max"]])
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=10, max_depth=2).fit(old, old_y)
    result = cpi.explain(model, X, y, cv=cv, rows=None if cv else "held_out")
    assert result.values.index.is_unique and result.values.argmax() in (0, 2)
    assert cv or result.info["model_loss"] == pytest.approx(np.mean((model.predict(X) - y) ** 2), rel=1e-5)


def test_effects_of_several_features_are_refused_with_the_way_on(churn):
    with pytest.raises(cpi.CPIError, match="one"):
        cpi.explain(*churn, rows="held_out").effects(["a", "c"])
