"""What every score model must do."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.score_models.cross_fitting import OtherFeatures
from cpi_engine.score_models.nonlinear import NonlinearRefinement
from cpi_engine.score_models.protocol import FoldInputs
from cpi_engine.score_models.screen import CandidatePredictors
from cpi_engine.score_models.user_regressor import UserRegressor
from tests.benchmarks import designs
from tests.score_models.test_cross_fitting import models_of

both_models = pytest.mark.parametrize(
    "new_model", [NonlinearRefinement, partial(UserRegressor, Ridge())], ids=["built_in", "user"]
)


def first_fold():
    """Return inputs that exclude feature 0 and have no linear fit, and a target that follows features 0 and 1."""
    design = models_of(designs.linear(900, 0)[0]).design
    fold = design.folds[0]
    candidates = CandidatePredictors(np.flatnonzero(design.owner != 0), [])
    inputs = FoldInputs(design, fold, [0], np.zeros(len(fold.train)), np.zeros(len(fold.test)), candidates)
    return inputs, design.matrix[:2].sum(axis=0, dtype=np.float64)


def predicted(new_model, inputs, target):
    model = new_model()
    model.fit(inputs, target[inputs.fold.train])
    return model.predict()


@both_models
def test_it_predicts_the_test_rows_in_their_order(new_model):
    inputs, target = first_fold()
    assert np.corrcoef(predicted(new_model, inputs, target), target[inputs.fold.test])[0, 1] > 0.6


@both_models
def test_it_ignores_the_excluded_features(new_model):
    inputs, target = first_fold()
    before = predicted(new_model, inputs, target)
    inputs.design.matrix[inputs.design.owner == 0] = np.nan
    assert np.array_equal(predicted(new_model, inputs, target), before)


@both_models
def test_it_predicts_0_without_predictors(new_model):
    inputs, target = first_fold()
    inputs = inputs._replace(excluded=inputs.design.features, candidates=None)
    assert np.array_equal(predicted(new_model, inputs, target), np.zeros(len(inputs.fold.test)))


@both_models
def test_the_targets_of_the_test_rows_change_no_prediction_for_them(new_model):
    X, y, *_ = designs.product(900, 0)
    models = models_of(X)
    models.new_model = new_model
    target = y[models.design.rows] - y.mean()
    others = OtherFeatures(models, [7])
    before = others.predict(target)
    assert not before.is_linear and not np.array_equal(before.values, before.linear)
    for fold in models.design.folds:
        changed = target.copy()
        changed[fold.test] *= -10
        assert others.predict(changed).values[fold.test] == pytest.approx(before.values[fold.test], abs=1e-12)


def test_the_users_regressor_stays_unfitted():
    regressor = Ridge()
    predicted(partial(UserRegressor, regressor), *first_fold())
    assert not hasattr(regressor, "coef_")


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_a_failing_regressor_is_named(method, monkeypatch):
    def fail(*_):
        raise ValueError("too few rows")

    monkeypatch.setattr(Ridge, method, fail)
    with pytest.raises(cpi.CPIError, match="score_model failed: too few rows"):
        predicted(partial(UserRegressor, Ridge()), *first_fold())
