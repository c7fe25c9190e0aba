"""Sizes under exact arithmetic and long tails, which ranks alone cannot see."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

import cpi_engine as cpi
from cpi_engine.score_models import OtherFeatures
from cpi_engine.score_models.ridge import PENALTIES
from tests.score_models.test_cross_fitting import models_of
from tests.support import seeds


def fit_of(X, feature):
    scale, dropped = OtherFeatures(models_of(X), [feature]).scales[0]
    return scale.fit(feature, dropped)


@settings(max_examples=10)
@given(seeds)
def test_the_shared_decomposition_gives_each_fold_a_ridge_fit_of_its_own_rows(seed):
    rng = np.random.default_rng(seed)
    shape = (120, 30) if seed % 2 else (40, 50)
    X = pd.DataFrame(rng.normal(size=(shape[0], 1)) + 0.5 * rng.normal(size=shape))
    fit = fit_of(X.add_prefix("x"), 0)
    scale = fit.scale
    columns, y = scale.matrix[1:].T, scale.matrix[0]
    for (train, test), found in zip(scale.design.folds, fit.coefficients[:, 1:], strict=True):
        selected = np.zeros(len(found))
        selected[found != 0] = np.linalg.lstsq(columns[train][:, found != 0], y[train], rcond=None)[0]
        ridges = [
            Ridge(len(y) * each, fit_intercept=False).fit(columns[train], y[train]).coef_ for each in PENALTIES[2:]
        ]
        assert min(abs(found - expected).max() for expected in (selected, *ridges)) < 1e-6
        assert fit.mean[test] == pytest.approx(scale.centres[0] + scale.spreads[0] * columns[test] @ found)


def spectra(seed, n_rows=500, n_bands=40):
    """Three skewed contents absorb in every band, and each band has a little noise of its own."""
    rng = np.random.default_rng(seed)
    shapes = np.exp(-((np.linspace(0, 1, n_bands) - rng.random((3, 1))) ** 2) / 0.1)
    X = pd.DataFrame(rng.lognormal(size=(n_rows, 3)) @ shapes + 0.002 * rng.normal(size=(n_rows, n_bands)))
    return rng, X.add_prefix("band")


@pytest.mark.parametrize("seed", range(2))
def test_a_band_among_collinear_ones_gets_twice_its_variance_given_them(seed):
    rng, X = spectra(seed)

    def model(rows):
        return 300 * (rows["band10"] - rows["band11"])

    result = cpi.explain(model, X, model(X) + rng.normal(size=len(X)), rows="held_out", features=["band10"])
    left = X["band10"] - LinearRegression().fit(others := X.drop(columns="band10"), X["band10"]).predict(others)
    n_rows, n_bands = X.shape
    # A fit out of fold leaves a little more than the truth, as one on all rows leaves a little less.
    assert result.values["band10"] == pytest.approx(2 * 300**2 * left.var() * n_rows / (n_rows - n_bands), rel=0.25)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_long_tail_is_modelled_in_logarithms_where_these_are_better_on_their_own_scale():
    X = spectra(2)[1]
    spread = 0.01 * X["band0"] / X["band0"].mean()
    X["band10"] += spread * np.random.default_rng(2).standard_t(5, len(X))
    result = cpi.explain(lambda rows: rows["band10"], X, X["band10"], rows="held_out", features=["band10"])
    assert result.values["band10"] == pytest.approx(2 * (0.002**2 + 5 / 3 * np.mean(spread**2)), rel=0.6)


@pytest.mark.parametrize("relation", ["difference", "total", "ratio"])
def test_a_column_that_others_give_exactly_adds_nothing(relation):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"large": rng.uniform(50, 4000, 800), "small": rng.gamma(3, 5, 800), "z": rng.normal(size=800)})
    X["made"] = {"difference": X.large - X.small, "total": X.large + X.small, "ratio": X.large / X.small}[relation]
    y = X["small"] / 8 + X["z"] + rng.normal(size=800)
    result = cpi.explain(RandomForestRegressor(25, min_samples_leaf=5, random_state=0).fit(X, y), X, y)
    table = result.to_frame()
    assert table.loc[["small", "z"], "verdict"].tolist() == ["replaceable", "needed"]
    assert abs(table.loc["small", "importance"]) < 0.01 * table.loc["small", "marginal"]
    assert result.dependence.r_squared["small"] > 0.999


def test_a_total_is_grouped_with_its_parts():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.lognormal(size=(600, 6)) * [30, 10, 3, 1, 1, 1], columns=list("abcdyz"))
    X["total"] = X[list("abcd")].sum(axis=1)
    assert sorted(map(sorted, cpi.dependence(X).groups.values()))[0] == [*"abcd", "total"]


@pytest.mark.parametrize("container", ["pandas", "polars", "numpy", "whole numbers"])
def test_a_value_that_no_row_holds_reaches_the_model_in_its_own_type(container):
    rng, X = spectra(3, 300, 6)
    X = (1e6 * X).round().astype("int64") if container == "whole numbers" else X
    given = {"polars": lambda: pytest.importorskip("polars").DataFrame(X.to_dict("list")), "numpy": X.to_numpy}
    table, seen = given.get(container, X.copy)(), set()

    def model(rows):
        assert type(rows) is type(table) and np.asarray(rows).dtype == X.to_numpy().dtype
        seen.update(np.asarray(rows)[:, 0])
        return np.asarray(rows, float)[:, 0]

    cpi.explain(model, table, X["band0"] + rng.normal(size=300), rows="held_out", features=[0])
    assert seen - set(X["band0"]) and min(seen) == X["band0"].min()
    assert np.array_equal(np.asarray(table), X)


@pytest.mark.parametrize("elsewhere", [np.nan, 0.0])
def test_a_column_with_a_few_values_gets_no_fit_wherever_they_lie(elsewhere):
    for seed in range(8):
        X = pd.DataFrame(np.random.default_rng(seed).normal(size=(8000, 3)), columns=list("abc"))
        X.loc[5:, "c"] = elsewhere
        assert fit_of(X, 2) is None


def test_a_fit_that_was_chosen_on_the_first_rows_predicts_them_all():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9000, 5)), columns=list("abcde"))
    X["total"] = X.sum(axis=1)
    fit = fit_of(X, 5).completed()
    assert fit.mean == pytest.approx(fit.values, abs=1e-5)
