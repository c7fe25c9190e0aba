"""Models that cannot simply be cloned and fitted still go through cv."""

import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from sklearn import compose, ensemble, linear_model, pipeline, preprocessing

import cpi_engine as cpi
from cpi_engine.models import estimator_to_fit
from tests.support import correlated

X, y = correlated(300)


def needed(model, X=X, y=y, **keywords):
    return set(cpi.explain(model, X, y, cv=3, **keywords).to_frame().query("verdict == 'needed'").index)


def booster(library):
    if library == "xgboost":
        return xgboost.XGBRegressor(n_estimators=500, max_depth=2, learning_rate=0.5, early_stopping_rounds=3)
    if library == "lightgbm":
        return lightgbm.LGBMRegressor(n_estimators=500, learning_rate=0.5, early_stopping_round=3, verbose=-1)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostRegressor(500, 0.5, depth=2, early_stopping_rounds=3, **quiet)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_copies_of_a_model_that_stopped_early_get_its_rounds(library):
    model = booster(library).fit(X, y, eval_set=[correlated(100, 1)])
    assert estimator_to_fit(model).fit(X, y).predict(X) == pytest.approx(model.predict(X), abs=1e-5)
    assert needed(model) == {"a", "c"}


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_copies_of_an_unfitted_model_stop_early_themselves(library):
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), booster(library))
    assert needed(model, sample_weight=1 + np.arange(300) % 2) == {"a", "c"}


def test_a_model_that_clone_rejects_is_fitted():
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(30, 0.3, depth=2, cat_features=["c"], verbose=0, allow_writing_files=False)
    assert needed(model, X.assign(c=np.where(X["c"] > 0, "up", "down"))) == {"a", "c"}


def test_an_unfitted_stack_is_fitted():
    parts = [("ridge", linear_model.LogisticRegression()), ("weak", linear_model.LogisticRegression(C=0.01))]
    assert needed(ensemble.StackingClassifier(parts, cv=2), y=y > 0) == {"a", "c"}


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder])
def test_an_encoder_takes_a_level_that_its_fold_lacks(encoder):
    steps = compose.make_column_transformer((encoder(), ["d"]), remainder="passthrough")
    model = pipeline.make_pipeline(steps, linear_model.Ridge())
    assert needed(model, X.assign(d=["rare", *np.where(X["d"][1:] > 0, "up", "down")])) == {"a", "c"}


def test_every_label_counts():
    labels = (X[["a", "c"]] + 0.5 * np.random.default_rng(1).normal(size=(300, 2)) > 0).astype(int).to_numpy()
    assert needed(xgboost.XGBClassifier(n_estimators=10, max_depth=2).fit(X, labels), y=labels) == {"a", "c"}


def test_classes_fitted_one_against_the_rest_keep_their_own_shares():
    classes = np.digitize(y, [-1, 1])
    model = lightgbm.LGBMClassifier(objective="multiclassova", n_estimators=15, num_leaves=4, verbose=-1)
    model.fit(X[:150], classes[:150])
    errors = (model.predict_proba(X[150:]) - np.eye(3)[classes[150:]]) ** 2
    result = cpi.explain(model, X[150:], classes[150:], rows="held_out")
    assert result.info["model_loss"] == pytest.approx(errors.sum(axis=1).mean())


def test_threads_get_scikit_learns_configuration():
    by_name = preprocessing.FunctionTransformer(lambda rows: rows[["a", "c"]])
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), by_name, linear_model.Ridge())
    with sklearn.config_context(transform_output="pandas"):
        assert needed(model, n_jobs=2) == {"a", "c"}
