"""The models that predict a target from the features."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.data.description import described_sample
from cpi_engine.data.row_structure import row_structure
from cpi_engine.kernels.regression import explained_by_sets, forward_selection
from cpi_engine.kernels.terms import STEP
from cpi_engine.score_models.cross_fitting import CrossFitting, OtherFeatures
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.linear import PENALTIES, Regressions, Sums
from cpi_engine.score_models.scores import score_of
from cpi_engine.score_models.spectrum import spectrum_of, thin_spectrum_of
from cpi_engine.score_models.terms import Factor, select_terms, term_values
from tests.benchmarks import designs
from tests.support import seeds


def models_of(X, regressor=None, **structure):
    sample = described_sample(X, list(X), [cpi.Target()], np.zeros(len(X)), None, held_out=True)
    return CrossFitting(Design(sample, row_structure(sample, **structure), np.arange(X.shape[1])), regressor)


@pytest.mark.parametrize("regressor", [None, Ridge()])
@pytest.mark.parametrize("design", ["strobl", "product", "step", "many_levels", "clustered", "drifting"])
def test_no_fit_and_no_choice_sees_the_fold_that_it_predicts(design, regressor):
    X, y, *_ = getattr(designs, design)(900, 0)
    models = models_of(X, regressor, **designs.keywords(design, 900))
    target, test = y[models.design.rows] - y.mean(), models.design.folds[2].test
    changed = target.copy()
    changed[test] = 10 * np.random.default_rng(0).normal(size=len(test))
    before, after = (OtherFeatures(models, [X.shape[1] - 1]).predict(each).values for each in (target, changed))
    assert before[test].std() > 0 and before[test] == pytest.approx(after[test], abs=1e-12)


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
    assert all(each.is_linear for each in predictions)


@pytest.mark.parametrize("as_codes", [False, True])
def test_many_levels_are_learnt_also_behind_their_codes(as_codes):
    X, *_ = designs.many_levels(3000, 0)
    X = X.assign(x1=X["x1"].cat.codes) if as_codes else X
    assert score_of(models_of(X), [1]).r_squared > 0.86


@given(seeds)
def test_ridge_without_the_barred_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(4, 30), 8))
    gram, y = (X.T @ X)[None], X[:, 0] + rng.normal(size=len(X))
    spectrum = thin_spectrum_of([X.T]) if len(X) < 8 else spectrum_of(gram)
    sums = Sums((X.T @ y)[None], X.T @ y @ spectrum.vectors, np.array([y @ y]))
    regressions = Regressions(gram, spectrum)
    (rotated,), (explained,) = regressions.ridges(sums, regressions.barring(np.array([0, 1])))
    expected = np.array([Ridge(penalty, fit_intercept=False).fit(X[:, 2:], y).coef_ for penalty in PENALTIES])
    assert (rotated @ spectrum.vectors[0].T)[:, 2:] == pytest.approx(expected, abs=1e-8)
    assert y @ y - explained == pytest.approx(((y - expected @ X[:, 2:].T) ** 2).sum(axis=1))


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


@given(seeds)
def test_sums_of_squares_between_sets(seed):
    rng = np.random.default_rng(seed)
    sets, rows, values = rng.integers(0, [3, 20], (50, 2)), rng.permutation(50)[:30], rng.normal(size=30)
    found = explained_by_sets((sets + np.array([0, 3])).astype(np.uint32), np.array([0, 3, 23]), rows, values)
    for own, (n_sets, *between) in zip(sets[rows].T, found.T, strict=True):
        expected = [30 * pd.Series(each).groupby(own).transform("mean").var(ddof=0) for each in (values, abs(values))]
        assert n_sets == len(set(own)) and between == pytest.approx(expected, abs=1e-4)


def test_terms_are_found_and_not_imagined():
    rng = np.random.default_rng(0)
    columns, noise = rng.normal(size=(6, 1000)).astype(np.float32), rng.normal(size=1000)
    product, step = (Factor(2, 0), Factor(3, 0)), (Factor(4, STEP, 1.0),)
    terms = select_terms(columns, term_values([product, step], columns).sum(axis=0) + noise / 3, 1)
    assert set(terms[2]) == set(product) and terms[3][0].threshold == pytest.approx(1, abs=0.02)
    assert {factor.column for term in terms[2:] for factor in term} == {2, 3, 4}
    assert len(select_terms(columns, noise * np.exp(columns[1]), 1)) == 2


@pytest.mark.filterwarnings("ignore:.*no better than a constant", "ignore:No tree has a split")
def test_a_table_of_constant_columns_is_explained():
    X, y = np.ones((50, 2)), np.random.default_rng(0).normal(size=50)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    assert not cpi.explain(model, X, y).values.any()
    assert not cpi.importance(model, X, y, method="matched").values.any()
