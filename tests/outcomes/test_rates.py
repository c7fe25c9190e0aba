"""Counts with an exposure. Each library's own prediction with its offset is the oracle."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn import ensemble, linear_model, metrics, pipeline, preprocessing
from sklearn.model_selection import KFold

import cpi_engine as cpi
from cpi_adapters.lightgbm.links import MAIN_NAMES

FEATURES = ["age", "power", "tenure"]
OLD, NEW = np.arange(1200), np.arange(1200, 2400)


def policies(n_rows=2400):
    """`tenure` sets how long a policy is held, and has no effect on the rate."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=FEATURES)
    years = np.exp(0.7 * X["tenure"] + 0.2 * rng.normal(size=n_rows) - 1.5).to_numpy()
    return X, rng.poisson(years * np.exp(0.6 * X["age"] - 0.4 * X["power"] + 0.5)), years


X, CLAIMS, YEARS = policies()
OFFSET = np.log(YEARS)


def fitted(library, rows, start=1.0):
    """Return a model that was fitted on these rows, and its own expected claims for any others.

    A booster starts at the rate `start`.
    """
    margin = OFFSET + np.log(start)
    table, y, offset = X.iloc[rows], CLAIMS[rows], margin[rows]
    if library == "xgboost":
        model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=25, max_depth=2)
        model.fit(table, y, base_margin=offset)
        return model, lambda rows: model.predict(X.iloc[rows], base_margin=margin[rows])
    if library == "statsmodels":
        api = pytest.importorskip("statsmodels.api")
        formula = "y ~ age + power + tenure"
        model = api.GLM.from_formula(formula, table.assign(y=y), family=api.families.Poisson(), exposure=YEARS[rows])
        model = model.fit()
        return model, lambda rows: model.predict(X.iloc[rows], exposure=YEARS[rows])
    if library == "catboost":
        catboost = pytest.importorskip("catboost")
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        model = catboost.CatBoostRegressor(30, 0.3, depth=2, loss_function="Poisson", **quiet)
        model.fit(table, y, baseline=offset)
        return model, lambda rows: model.predict(catboost.Pool(X.iloc[rows], baseline=margin[rows, None]))
    if library == "lightgbm":
        booster = lightgbm.LGBMRegressor(
            objective="poisson", n_estimators=25, num_leaves=4, learning_rate=0.3, verbose=-1
        )
        model = pipeline.Pipeline(
            [("scale", preprocessing.StandardScaler().set_output(transform="pandas")), ("last", booster)]
        )
        model.fit(table, y, last__init_score=offset)
        return model, lambda rows: model.predict(X.iloc[rows]) * np.exp(margin[rows])
    model = linear_model.PoissonRegressor(alpha=1e-4).fit(table, y / YEARS[rows], YEARS[rows])
    return model, lambda rows: model.predict(X.iloc[rows]) * YEARS[rows]


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


def held_out(model, table=X, **keywords):
    return cpi.explain(model, table.iloc[NEW], CLAIMS[NEW], rows="held_out", **keywords)


LIBRARIES = ["statsmodels", "xgboost", "lightgbm", "catboost", "sklearn"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_prediction_is_the_librarys_own_with_its_offset(library):
    model, expected = fitted(library, OLD)
    result = held_out(model, exposure=YEARS[NEW], loss="poisson")
    assert result.info["model_loss"] == pytest.approx(metrics.mean_poisson_deviance(CLAIMS[NEW], expected(NEW)), 1e-5)
    assert needed(result) == {"age", "power"} and not result.info["warnings"]
    same = held_out(model, offset=OFFSET[NEW], loss="poisson")
    assert same.values.tolist() == pytest.approx(result.values.tolist())


@pytest.mark.parametrize(
    ("library", "unit"), [*((each, 1) for each in LIBRARIES), *((each, 365) for each in LIBRARIES[:4])]
)
def test_copies_are_fitted_with_the_exposure_in_any_unit(library, unit):
    splits = list(KFold(2).split(X))
    errors = [
        fitted(library, train, CLAIMS[train].sum() / YEARS[train].sum())[1](test) - CLAIMS[test]
        for train, test in splits
    ]
    result = cpi.explain(fitted(library, OLD)[0], X.assign(held=unit * YEARS), CLAIMS, cv=splits, exposure="held")
    assert result.info["model_loss"] == pytest.approx(np.mean(np.square(errors)), rel=1e-4)
    assert list(result.values.index) == FEATURES and needed(result) == {"age", "power"}


def test_the_best_constant_is_one_rate():
    result = held_out(fitted("sklearn", OLD)[0], exposure=YEARS[NEW], loss="poisson")
    constant = YEARS[NEW] * CLAIMS[NEW].sum() / YEARS[NEW].sum()
    assert result.info["constant_loss"] == pytest.approx(metrics.mean_poisson_deviance(CLAIMS[NEW], constant))
    assert result.info["outputs"] == ["y per exposure"] and "with their exposure" in str(result)


def test_a_booster_of_rates_keeps_its_base_score(tmp_path):
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=25, max_depth=2)
    model.fit(X.iloc[OLD], (CLAIMS / YEARS)[OLD], sample_weight=YEARS[OLD])
    error = np.mean((model.predict(X.iloc[NEW]) * YEARS[NEW] - CLAIMS[NEW]) ** 2)
    assert held_out(model, exposure=YEARS[NEW]).info["model_loss"] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("form", ["booster", "file", "forest"])
def test_a_saved_booster_takes_its_offset_in_place_of_the_base_score(form, tmp_path):
    model, expected = fitted("xgboost", OLD)
    model.get_booster().save_model(path := tmp_path / "model.json")
    given = {"booster": model.get_booster(), "file": path, "forest": cpi.load_forest(path)}[form]
    error = np.mean((expected(NEW) - CLAIMS[NEW]) ** 2)
    assert held_out(given, exposure=YEARS[NEW]).info["model_loss"] == pytest.approx(error, rel=1e-5)


def rate(rows):
    return np.exp(0.6 * rows["age"] - 0.4 * rows["power"] + 0.5)


@pytest.mark.parametrize(
    ("function", "is_feature"),
    [
        (rate, False),
        (lambda rows: np.exp(rows.to_numpy() @ [0.6, -0.4, 0]), False),
        (lambda rows: rate(rows) + rows["years"] / 9, True),
    ],
)
def test_a_named_exposure_is_a_feature_only_if_the_function_reads_it(function, is_feature):
    result = held_out(function, X.assign(years=YEARS), exposure="years")
    assert list(result.values.index) == FEATURES + ["years"] * is_feature


def test_a_model_without_names_is_not_given_the_exposure():
    model = linear_model.PoissonRegressor(alpha=0).fit(X.to_numpy()[OLD], (CLAIMS / YEARS)[OLD], YEARS[OLD])
    assert needed(held_out(model, pd.DataFrame({"years": YEARS}).join(X), exposure="years")) == {"age", "power"}


def test_the_link_of_a_function_is_the_one_that_fits():
    result = held_out(rate, offset=OFFSET[NEW])
    assert result.values.tolist() == pytest.approx(held_out(rate, exposure=YEARS[NEW]).values.tolist())
    assert "logarithm of its prediction" in result.info["notes"][0]
    y = rate(X) + 3 * X["tenure"] + 20 + np.random.default_rng(1).normal(size=len(X))
    added = cpi.explain(rate, X, y, rows="held_out", offset=3 * X["tenure"] + 20)
    assert added.info["model_loss"] == pytest.approx(1, abs=0.1) and not added.info["missed"]


@pytest.mark.parametrize("link", ["Logit", "CLogLog"])
@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes")])
@pytest.mark.parametrize("cv", [None, 2])
def test_a_classifier_takes_its_offset_on_its_own_link(link, labels, cv):
    api = pytest.importorskip("statsmodels.api")
    table = X.assign(y=np.where(CLAIMS > 0, *labels[::-1]))
    # A formula makes the first of two words the success.
    offset = OFFSET if labels == (0, 1) else -OFFSET
    family = api.families.Binomial(getattr(api.families.links, link)())
    fit = api.GLM.from_formula("y ~ age + power + tenure", table.iloc[OLD], family=family, offset=offset[OLD]).fit()
    shares = fit.predict(X.iloc[NEW], offset=offset[NEW])
    scored = {"cv": [(OLD, NEW)]} if cv else {"rows": "held_out"}
    rows = slice(None) if cv else NEW
    result = cpi.explain(fit, X.iloc[rows], table["y"].iloc[rows], offset=offset[rows], **scored)
    success = (CLAIMS[NEW] > 0) == (labels == (0, 1))
    assert result.info["model_loss"] == pytest.approx(np.mean((shares - success) ** 2), rel=1e-5)
    assert {"age", "power"} <= needed(result)


def test_a_null_that_drives_a_classifiers_offset_is_spared():
    y = np.random.default_rng(2).random(len(X)) < expit(X["age"] + 2 * X["tenure"])
    model = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=4, verbose=-1)
    assert needed(cpi.explain(model, X, y, cv=2, offset=2 * X["tenure"])) == {"age"}
    with pytest.raises(cpi.CPIError, match="takes no offset"):
        cpi.explain(linear_model.LogisticRegression(), X, y, cv=2, offset=2 * X["tenure"])


@pytest.mark.parametrize("cv", [None, 2])
def test_a_missing_exposure_is_refused_or_named(cv):
    scored = {"cv": cv, "rows": None if cv else "held_out"}
    with pytest.raises(cpi.DataMismatchError, match="exposure="):
        cpi.explain(fitted("statsmodels", OLD)[0], X.iloc[NEW], CLAIMS[NEW], **scored)
    with pytest.warns(UserWarning, match="exposure=|no better") as caught:
        cpi.explain(fitted("lightgbm", OLD)[0], X.iloc[NEW], CLAIMS[NEW], **scored)
    told = " ".join(str(warning.message) for warning in caught)
    assert "exposure=" in told and "logarithm" not in told


def test_a_booster_without_an_offset_is_not_asked_for_one():
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=40, num_leaves=4, verbose=-1)
    assert not held_out(model.fit(X.iloc[OLD], CLAIMS[OLD])).info["warnings"]


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.3), ("tweedie:1.8", 1.8)])
def test_the_deviances_are_scikit_learns(loss, power):
    y = rate(X) * np.random.default_rng(3).gamma(2, 0.5, len(X))
    model = linear_model.TweedieRegressor(power=1.3, alpha=0).fit(X.iloc[OLD], y[OLD])
    info = cpi.explain(model, X.iloc[NEW], y[NEW], rows="held_out", loss=loss, features="age").info
    predictions = model.predict(X.iloc[NEW]), np.full(len(NEW), y[NEW].mean())
    expected = [metrics.mean_tweedie_deviance(y[NEW], predicted, power=power) for predicted in predictions]
    assert [info["model_loss"], info["constant_loss"]] == pytest.approx(expected)


def test_out_of_bag_rates_get_their_exposure():
    forest = ensemble.RandomForestRegressor(30, min_samples_leaf=40, random_state=0).fit(X, CLAIMS / YEARS, YEARS)
    result = cpi.explain(forest, X, CLAIMS, exposure=YEARS)
    assert needed(result) == {"age", "power"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"exposure": np.r_[1, 0, YEARS[NEW][2:]]}, "above 0, but is 0 in row 2"),
        ({"offset": np.r_[np.nan, OFFSET[NEW][1:]]}, "finite"),
        ({"exposure": YEARS}, "each of 1200 rows"),
        ({"exposure": "years"}, "which X lacks"),
        ({"loss": "gamma"}, "y that is above 0"),
        ({"loss": "tweedie:0.5"}, "from 1 to 3"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(cpi.CPIError, match=message):
        held_out(rate, **keywords)


def test_the_command_a_comparison_and_a_report_take_the_exposure(run_cpi, tmp_path):
    model = fitted("xgboost", OLD)[0]
    model.get_booster().save_model(path := tmp_path / "model.json")
    X.assign(claims=CLAIMS, years=YEARS).iloc[NEW].to_csv(table := tmp_path / "rows.csv", index=False)
    flags = "--held-out", "--target", "claims", "--exposure", "years", "--loss", "poisson"
    assert run_cpi("explain", path, table, *flags, "--format", "json", "-o", tmp_path / "out.json").code == 0
    stored, expected = cpi.load_result(tmp_path / "out.json"), held_out(model, exposure=YEARS[NEW], loss="poisson")
    assert (
        stored.values.tolist() == pytest.approx(expected.values.tolist()) and "Poisson regression" in stored.methods()
    )
    models = {"trees": model, "glm": fitted("sklearn", OLD)[0]}
    compared = cpi.compare(models, X.iloc[NEW], CLAIMS[NEW], rows="held_out", exposure=YEARS[NEW], loss="poisson")
    assert compared.values["trees"].tolist() == pytest.approx(expected.values.tolist())
    assert run_cpi("report", path, "--data", table, *flags, "-o", tmp_path / "report.html").code == 0
    assert "Poisson deviance" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("keyword", ["exposure", "offset"])
def test_a_fit_with_an_exposure_and_an_offset_needs_both(keyword):
    api = pytest.importorskip("statsmodels.api")
    both = {"exposure": YEARS, "offset": np.sin(np.arange(len(X)))}
    fit = api.GLM(CLAIMS, X, family=api.families.Poisson(), **both).fit()
    with pytest.raises(cpi.DataMismatchError, match="both an exposure and an offset"):
        cpi.explain(fit, X, CLAIMS, cv=2, **{keyword: both[keyword]})


@pytest.mark.slow
def test_the_report_gives_each_protected_level_its_claims_per_exposure(tmp_path):
    model, expected = fitted("sklearn", OLD)
    rows = X.assign(years=YEARS, is_old=X["age"] + X["tenure"] > 0).iloc[NEW]
    keywords = {"rows": "held_out", "exposure": "years", "protected": ["is_old", "age"]}
    page = cpi.report(model, rows, CLAIMS[NEW], tmp_path / "report.html", **keywords).read_text("utf-8")
    totals = rows.assign(claims=expected(NEW)).groupby("is_old").sum()
    young, old = totals["claims"] / totals["years"]
    assert f"is {old:.3g} for “True” and {young:.3g} for “False”" in page
    assert "is given “age” itself" in page and "is given “is_old” itself" not in page


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize("objective", ["reg:quantileerror", "reg:absoluteerror"])
def test_xgboost_drops_its_start_also_where_it_does_not_aim_at_the_mean(objective):
    if objective == "reg:quantileerror" and xgboost.__version__ < "2":
        pytest.skip("this XGBoost has no quantiles")
    y = X["age"] + OFFSET + np.random.default_rng(0).lognormal(1, 1, len(X))
    level = {"quantile_alpha": 0.1} if objective == "reg:quantileerror" else {}
    model = xgboost.XGBRegressor(objective=objective, n_estimators=30, max_depth=2, **level)
    model.fit(X.iloc[OLD], y[OLD], base_margin=OFFSET[OLD])
    result = cpi.explain(model, X.iloc[NEW], y[NEW], rows="held_out", offset=OFFSET[NEW], loss="absolute_error")
    expected = metrics.mean_absolute_error(y[NEW], model.predict(X.iloc[NEW], base_margin=OFFSET[NEW]))
    assert result.info["model_loss"] == pytest.approx(expected, rel=1e-5)


def test_lightgbms_sigmoid_scales_the_offset_too():
    y = 1 * (CLAIMS > 0)
    model = lightgbm.LGBMClassifier(n_estimators=10, num_leaves=4, sigmoid=2, verbose=-1)
    model.fit(X.iloc[OLD], y[OLD], init_score=OFFSET[OLD] / 2)
    shares = expit(2 * (model.predict(X.iloc[NEW], raw_score=True) + OFFSET[NEW] / 2))
    result = cpi.explain(model, X.iloc[NEW], y[NEW], rows="held_out", offset=OFFSET[NEW] / 2)
    assert result.info["model_loss"] == pytest.approx(np.mean((shares - y[NEW]) ** 2))


def test_each_other_name_of_a_lightgbm_objective_is_one_that_lightgbm_gives_it():
    for alias, name in MAIN_NAMES.items():
        settings = {"objective": alias, "num_class": 1 + name.startswith("multiclass"), "verbose": -1}
        booster = lightgbm.train(settings, lightgbm.Dataset(X, 1 * (CLAIMS > 0), group=[len(X)]), 1)
        assert booster.dump_model()["objective"].split()[0] == name
