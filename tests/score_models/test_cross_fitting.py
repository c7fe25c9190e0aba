"""The models that predict a target from the features."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.data.description import described_sample
from cpi_engine.data.row_structure import row_structure
from cpi_engine.kernels.regression import forward_selection
from cpi_engine.score_models import learner
from cpi_engine.score_models.cross_fitting import OtherFeatures, ScoreModels
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.products import Factor, best_products
from cpi_engine.score_models.ridge import Ridge as SharedRidge
from cpi_engine.score_models.scores import score_of
from cpi_engine.score_models.screen import Predictors
from tests.benchmarks import designs
from tests.support import seeds


def models_of(X, regressor=None, **structure):
    sample = described_sample(X, list(X), [cpi.Target()], np.zeros(len(X)), None, held_out=True)
    return ScoreModels(Design(sample, row_structure(sample, **structure), np.arange(X.shape[1])), regressor)


@pytest.mark.parametrize("regressor", [None, Ridge()])
@pytest.mark.parametrize("design", ["strobl", "product", "step", "many_levels", "clustered", "drifting"])
def test_no_fit_sees_the_fold_that_it_predicts(design, regressor):
    """The folds share the choice of predictors and of the last round, so these are held fixed."""
    X, y, *_ = getattr(designs, design)(900, 0)
    models = models_of(X, regressor, **designs.keywords(design, 900))
    others, rows = OtherFeatures(models, [X.shape[1] - 1]), models.design
    target, test = y[rows.rows] - y.mean(), rows.folds[2].test
    changed = target.copy()
    changed[test] = np.random.default_rng(0).permutation(target[test])
    predictors = Predictors([0, 1], [(Factor(0), Factor(1, 3))])

    def stages(target):
        if regressor is not None:
            return [others.predict(target).values]
        fits = others.linear(target)[1]
        fits = fits + learner._fit_of_products(rows, predictors.products, target - fits, rows.counts)
        boosted = islice(learner._boosted(rows, predictors.features, fits, target - fits, rows.counts), 4)
        return [rows.out_of_fold(fits), *(target - residuals for _, residuals in boosted)]

    for before, after in zip(stages(target), stages(changed), strict=True):
        assert before[test].std() > 0 and before[test] == pytest.approx(after[test], abs=1e-12)


@pytest.mark.parametrize("regressor", [None, Ridge()])
def test_the_unit_itself_is_never_read(regressor):
    X, y, *_ = designs.product(900, 0)
    models = models_of(X, regressor)
    target, design = y[models.design.rows] - y.mean(), models.design
    others = OtherFeatures(models, [7])
    before = others.predict(target).values
    design.matrix[design.owner == 7], design.bins[:, 7] = 0, 0
    assert others.predict(target).values == pytest.approx(before, abs=1e-9)
    assert not OtherFeatures(models, range(8)).predict(target).values.any()


def test_the_users_regressor_predicts_the_rows_in_their_order_and_stays_unfitted():
    X, *_ = designs.many_levels(3000, 0)
    assert score_of(models_of(X, regressor := Ridge()), [1]).r_squared > 0.86 and not hasattr(regressor, "coef_")


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_a_failing_regressor_is_named(method, monkeypatch):
    def fail(*_):
        raise ValueError("too few rows")

    monkeypatch.setattr(Ridge, method, fail)
    with pytest.raises(cpi.CPIError, match="score_model failed: too few rows"):
        score_of(models_of(designs.linear(100, 0).X, Ridge()), [7])


def test_the_learner_gets_better_with_more_rows():
    errors = []
    for n_rows in (500, 2000, 8000):
        X, y, *_ = designs.sine(n_rows, 0)
        models = models_of(X)
        target = y[models.design.rows] - y.mean()
        errors.append(np.var(target - OtherFeatures(models, [7]).predict(target).values) - 0.25)
    assert errors[0] > 1.5 * errors[1] > 1.5**2 * errors[2]


@pytest.mark.parametrize("design", ["linear", "square", "product", "ratio", "step", "three", "largest", "distance"])
def test_smooth_and_stepped_surfaces_are_learnt(design):
    X, y, *_ = getattr(designs, design)(2000, 0)
    models = models_of(X)
    target = y[models.design.rows] - y.mean()
    assert np.var(target - OtherFeatures(models, [7]).predict(target).values) < 0.25 + 0.04 * y.var()


def test_noise_is_left_alone():
    rng = np.random.default_rng(0)
    models = models_of(pd.DataFrame(rng.normal(size=(500, 10))))
    predictions = [OtherFeatures(models, []).predict(rng.normal(size=500)) for _ in range(30)]
    assert np.mean([each.values.var() for each in predictions]) < 0.01
    assert all(np.array_equal(each.values, each.linear) for each in predictions)


@pytest.mark.parametrize("as_codes", [False, True])
def test_many_levels_are_learnt_also_behind_their_codes(as_codes):
    X, *_ = designs.many_levels(3000, 0)
    X = X.assign(x1=X["x1"].cat.codes) if as_codes else X
    assert score_of(models_of(X), [1]).r_squared > 0.86


@given(seeds)
def test_ridge_without_some_columns(seed):
    rng, penalties = np.random.default_rng(seed), np.array([1e-3, 1, 30, 3000])
    X = rng.normal(size=(rng.integers(4, 30), 8))
    y = X[:, 0] + rng.normal(size=len(X))
    ridge = SharedRidge((X.T @ X)[None], penalties, len(X))
    dropped = ridge.dropping(np.array([0, 1]))
    along, (explained,) = ridge.fit((X.T @ y)[None], dropped)
    found = np.vstack([ridge.coefficients(each, dropped) for each in along.swapaxes(0, 1)])
    expected = np.array([Ridge(penalty, fit_intercept=False).fit(X[:, 2:], y).coef_ for penalty in penalties])
    assert found[:, 2:] == pytest.approx(expected, abs=1e-8) and not found[:, :2].any()
    assert y @ y - explained == pytest.approx(((y - expected @ X[:, 2:].T) ** 2).sum(axis=1), abs=1e-8)


@given(seeds)
def test_forward_selection_adds_the_best_column_each_time(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 7)) + rng.normal(size=(80, 1))
    y = X @ (rng.normal(size=7) * (rng.random(7) < 0.6)) + rng.normal(size=80)

    def fit(columns):
        coefficients = np.zeros(7)
        coefficients[columns] = np.linalg.lstsq(X[:, columns], y, rcond=None)[0] if columns else 0
        return ((y - X @ coefficients) ** 2).sum(), coefficients

    chosen = []
    while rest := [column for column in range(1, 7) if column not in chosen]:
        best, left = min(rest, key=lambda column: fit([*chosen, column])[0]), fit(chosen)[0]
        if left - fit([*chosen, best])[0] <= 2 * np.log(12) * left / (80 - len(chosen)):
            break
        chosen.append(best)
    of_one_fold = (np.array([part]) for part in (X.T @ X, (X * X).sum(axis=0), X.T @ y, y @ y, 80.0))
    assert forward_selection(*of_one_fold, np.array([0]), 30)[0] == pytest.approx(fit(chosen)[1])


def test_products_are_found_and_not_imagined():
    rng = np.random.default_rng(0)
    design, noise = models_of(pd.DataFrame(rng.normal(size=(1000, 6))).add_prefix("x")).design, rng.normal(size=1000)
    for factors in ([2, 3], [1, 2, 5], [4, 4]):
        product = design.matrix[factors].prod(axis=0)
        found = best_products(design, range(6), product + noise, design.counts)
        assert found == [tuple(map(Factor, factors))]
    assert best_products(design, range(6), noise, design.counts) == []


@pytest.mark.filterwarnings("ignore:.*no better than a constant", "ignore:No tree has a split")
def test_a_table_of_constant_columns_is_explained():
    X, y = np.ones((50, 2)), np.random.default_rng(0).normal(size=50)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    assert not cpi.explain(model, X, y).values.any()
    assert not cpi.importance(model, X, y, method="matched").values.any()
