"""A function that fits any model goes wherever an estimator does."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpi_engine as cpi
from tests.support import correlated

X, Y = correlated(300)
WORDS = pd.Series(np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])])
FOLDS = KFold(3)


def explained(model, y=Y, **keywords):
    return cpi.explain(model, X, y, **{"cv": FOLDS, "n_donors": 4} | keywords)


def logistic(X, y):
    return LogisticRegression().fit(X, y)


@pytest.mark.parametrize(
    ("fit", "same", "y"),
    [
        (lambda X, y: Ridge().fit(X, y), Ridge(), Y),
        (lambda X, y: Ridge().fit(X, y).predict, Ridge(), Y),
        (logistic, LogisticRegression(), WORDS),
        (logistic, LogisticRegression(), pd.Series(np.digitize(Y, [-1, 1]))),
        (lambda X, y: logistic(X, y).predict_proba, LogisticRegression(), 1 * (Y > 0)),
    ],
)
def test_it_gives_the_numbers_of_the_same_estimator(fit, same, y):
    ours, theirs = (explained(model, y).to_frame() for model in (cpi.FunctionEstimator(fit), same))
    pd.testing.assert_frame_equal(ours, theirs)


def test_a_booster_is_read_as_trees():
    def fit(X, y):
        return xgboost.train({"max_depth": 2}, xgboost.DMatrix(X, y), 10)

    result = explained(cpi.FunctionEstimator(fit))
    assert result.info["path"] == "trees"
    scores = cross_val_score(cpi.FunctionEstimator(fit), X, Y, cv=FOLDS, scoring="neg_mean_squared_error")
    assert result.info["model_loss"] == pytest.approx(-scores.mean(), rel=1e-5)


@pytest.mark.parametrize("kind", [Ridge, xgboost.XGBRegressor])
def test_the_model_may_read_some_columns_in_its_own_order(kind):
    table = explained(cpi.FunctionEstimator(lambda X, y: kind().fit(X[["c", "a"]], y))).to_frame()
    assert table["verdict"].to_dict() == {"a": "needed", "c": "needed", "b": "unused", "d": "unused"}
    assert table["marginal"]["a"] > 2 * table["marginal"]["c"]


def test_it_gets_weights_and_clusters_only_if_it_names_them():
    seen = []

    def fit(X, y, sample_weight, groups):
        seen.append((sample_weight == 1 + X.index % 2).all() and (groups == X.index // 5).all())
        return Ridge().fit(X, y, sample_weight)

    keywords = {"sample_weight": 1 + np.arange(300) % 2, "clusters": np.arange(300) // 5}
    assert not explained(cpi.FunctionEstimator(fit), **keywords).info["notes"] and seen == [True] * 3
    without = explained(cpi.FunctionEstimator(lambda X, y: Ridge().fit(X, y)), **keywords)
    assert "copies lack it" in without.info["notes"][0]


def test_it_gets_times_and_events_as_they_were_given():
    rng = np.random.default_rng(0)
    y = pd.DataFrame({"days": rng.exponential(np.exp(-X["a"])), "died": rng.random(300) < 0.8})
    estimator = cpi.FunctionEstimator(lambda X, y: LinearRegression().fit(X, -np.log(y["days"])).predict)
    result = explained(estimator, y)
    assert (result.info["loss"], result.to_frame()["verdict"]["a"]) == ("concordance", "needed")


def test_select_really_takes_columns_away():
    widths = set()

    def fit(X, y):
        widths.add(X.shape[1])
        return Ridge().fit(X, y)

    selection = cpi.select(cpi.FunctionEstimator(fit), X, Y, cv=2)
    assert (selection.kept, widths, selection.info["notes"]) == (["a", "c"], {1, 2, 3, 4}, [])


def test_it_is_compared_and_ends_a_pipeline():
    models = {
        name: make_pipeline(StandardScaler(), last)
        for name, last in (("function", cpi.FunctionEstimator(logistic)), ("plain", LogisticRegression()))
    }
    assert cpi.compare(models, X, WORDS, cv=2).losses["difference"].tolist() == pytest.approx([0, 0])


def test_a_fitted_one_predicts_and_is_explained_as_its_model():
    fitted = pickle.loads(pickle.dumps(cpi.FunctionEstimator(fit=logistic).fit(X, WORDS)))
    assert (fitted.predict(X) == fitted.model_.predict(X)).all()
    assert fitted.predict_proba(X) == pytest.approx(fitted.model_.predict_proba(X))
    assert repr(explained(fitted, WORDS, cv=None, rows="held_out")).startswith("LogisticRegression")


def test_a_function_that_returns_nothing_is_told_so():
    with pytest.raises(cpi.CPIError, match="return model"):
        explained(cpi.FunctionEstimator(lambda X, y: None))
