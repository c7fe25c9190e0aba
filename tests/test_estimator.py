import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import cpi_engine as cpi
from tests.support import correlated, grow

X, y = correlated(400)


@parametrize_with_checks(
    [cpi.ImportanceEstimator(kind(8, random_state=0)) for kind in (RandomForestRegressor, RandomForestClassifier)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
def test_a_pipeline_selects_the_needed_features_and_not_the_correlate(backend):
    estimator = cpi.ImportanceEstimator(grow(backend, X, y, features=0.5))
    pipeline = make_pipeline(SelectFromModel(estimator, threshold=-np.inf, max_features=2), LinearRegression())
    assert list(pipeline.fit(X, y)[0].get_feature_names_out()) == ["a", "c"]
    assert pipeline.score(X, y) > 0.95


def test_recursive_elimination_ends_with_the_needed_features():
    selector = RFECV(cpi.ImportanceEstimator(grow("sklearn", X, y, 15)), cv=2).fit(X, y)
    assert selector.support_[[0, 2]].all() and not selector.support_[3]


def test_importances_are_the_engines_clipped_at_zero():
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    fitted = cpi.ImportanceEstimator(grow("sklearn", X, y > 0)).fit(X, y > 0, sample_weight=weight)
    expected = cpi.importance(fitted.estimator_, X, y > 0, "matched", loss="brier", sample_weight=weight)
    assert fitted.feature_importances_.tolist() == expected.values.clip(lower=0).tolist()


@pytest.mark.filterwarnings("ignore:The pipeline mixes")
def test_values_that_do_not_follow_the_columns_are_refused():
    with pytest.raises(cpi.CPIError, match="mixes columns"):
        cpi.ImportanceEstimator(make_pipeline(PCA(), RandomForestRegressor(5))).fit(X, y)


def test_names_that_a_library_rewrites_are_kept():
    spaced = X.add_prefix("the ")
    selector = SelectFromModel(cpi.ImportanceEstimator(grow("lightgbm", X, y)), threshold=-np.inf, max_features=2)
    assert selector.fit(spaced, y).transform(spaced).shape[1] == 2
    assert list(selector.get_feature_names_out()) == ["the a", "the c"]


def test_a_selector_can_score_by_the_decision_function():
    wrapped = cpi.ImportanceEstimator(LinearSVC(dual=False), loss="auc", cv=2, n_donors=2)
    assert RFECV(wrapped, scoring="roc_auc", cv=2, step=2).fit(X, y > 0).support_[0]
