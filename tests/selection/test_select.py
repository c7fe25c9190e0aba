"""`select` drops what can go, and says what that costs."""

import pickle

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import compose, ensemble, linear_model, metrics, model_selection, neighbors, pipeline, preprocessing

import cpi_engine as cpi
from cpi_engine.inference import loss_difference
from tests.support import HOSTILE_NAMES, SAMPLES, evidence_of

RIDGE = linear_model.Ridge()


def table(seed, n_rows=400):
    """y follows a and b. `twin` is a near copy of a."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["a", "twin", "b", "noise"])
    X["twin"] = X["a"] + 0.02 * X["twin"]
    return X, X["a"] + X["twin"] + X["b"] + 0.5 * rng.normal(size=n_rows)


X, Y = table(0)


def is_right(selection):
    return selection.kept in (["a", "b"], ["twin", "b"])


@pytest.fixture(scope="module")
def selection():
    return cpi.select(RIDGE, X, Y)


def test_one_of_two_near_copies_stays_and_stands_in_for_the_other(selection):
    assert is_right(selection) and sorted(selection.kept + selection.dropped) == sorted(X)
    copy, noise = selection.reasons.to_dict("records")
    assert (copy["reason"], copy["stand_ins"], noise["reason"]) == ("replaced", selection.kept[:1], "said nothing")
    assert selection.cost < selection.cost_high < 0.01 and "That bound is within the tolerance of 1%." in " ".join(
        str(selection).split()
    )


def test_the_path_has_the_losses_of_copies_that_were_fitted_without_the_columns():
    folds = model_selection.KFold(3)
    path, left = cpi.select(RIDGE, X, Y, cv=folds).path, X
    for n_features, step in path.iterrows():
        left = left.drop(columns=step["dropped"])
        loss = metrics.mean_squared_error(Y, model_selection.cross_val_predict(RIDGE, left, Y, cv=folds))
        cost = (loss - path["loss"].iloc[0]) / (Y.var(ddof=0) - path["loss"].iloc[0])
        assert (n_features, step["loss"], step["cost"]) == pytest.approx((left.shape[1], loss, cost))
    assert list(path.index) == [4, 3, 2, 1]


@pytest.mark.slow
def test_a_path_that_looks_too_good_is_not_believed():
    """Among many weak features, the rows that chose some of them make these seem enough."""
    costs, bounds, on_path = [], [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(20_200, 16))).add_prefix("c")
        y = 0.2 * rows.sum(axis=1) + rng.normal(size=len(rows))
        result = cpi.select(RIDGE, rows[:200], y[:200], cv=3)
        parts = rows[result.kept], rows
        scores = [linear_model.Ridge().fit(part[:200], y[:200]).score(part[200:], y[200:]) for part in parts]
        costs.append(1 - scores[0] / scores[1])
        bounds.append(result.cost_high)
        on_path.append(result.path.index[result.path["cost"] <= 0.01].min() < len(result.kept))
    assert sum(on_path) >= 2 and np.all(np.array(costs) <= bounds) and np.mean(costs) < 0.05


@pytest.mark.parametrize("loss", ["squared_error", "r2"])
def test_a_difference_has_the_paired_standard_error(loss):
    models = [lambda rows, slope=slope: 2 * rows["a"] + slope * rows["b"] for slope in (0.7, 1)]
    worse, better = (evidence_of(model, X, Y, rows="held_out", loss=loss, features="a")[0] for model in models)
    gaps = ((models[0](X) - Y) ** 2 - (models[1](X) - Y) ** 2) / (Y.var(ddof=0) if loss == "r2" else 1)
    difference = loss_difference(worse, better)
    assert difference.estimate == pytest.approx(gaps.mean())
    assert difference.error == pytest.approx(gaps.sem(), rel=0.3 if loss == "r2" else 0.01)


def test_a_wide_tolerance_takes_a_real_feature_too():
    result = cpi.select(RIDGE, X, Y, tolerance=0.3, cv=2)
    assert len(result.kept) == 1 and result.reasons.loc["b", "reason"] == "said little"
    assert result.cost == pytest.approx(0.2, abs=0.05)


def test_keep_and_groups_are_obeyed():
    assert cpi.select(RIDGE, X, Y, cv=2, keep=["twin", "noise"]).kept == ["twin", "b", "noise"]
    assert cpi.select(RIDGE, X, Y, cv=2, groups={"pair": ["b", "noise"]}, keep="a").kept == ["a", "b", "noise"]
    everything = cpi.select(RIDGE, X, Y, cv=2, groups="auto", keep="noise")
    assert (everything.dropped, everything.cost, everything.cost_high) == ([], 0, 0)


def by_name():
    steps = compose.make_column_transformer((preprocessing.StandardScaler(), list(X)))
    return pipeline.make_pipeline(steps, RIDGE)


def with_constant():
    api = pytest.importorskip("statsmodels.api")
    return api.OLS(Y + 9, api.add_constant(X)).fit()


TREES = {"n_estimators": 40, "max_depth": 2, "learning_rate": 0.4}
MODELS = {
    "by name": by_name,
    "by position": lambda: pipeline.make_pipeline(compose.make_column_transformer(("passthrough", [0, 1, 2])), RIDGE),
    "constraints by name": lambda: xgboost.XGBRegressor(monotone_constraints={"b": 1, "noise": -1}, **TREES),
    "constraints by position": lambda: lightgbm.LGBMRegressor(monotone_constraints=[0, -1, 1, -1], verbose=-1, **TREES),
    "fitted": lambda: ensemble.RandomForestRegressor(10, min_samples_leaf=3).fit(X[X.columns[::-1]], Y),
    "formula": lambda: (
        pytest.importorskip("statsmodels.formula.api").ols("y ~ a + twin + b + noise", X.assign(y=Y)).fit()
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_settings_may_name_or_count_columns(model):
    result = cpi.select(MODELS[model](), X, Y, cv=3, tolerance=0.03)
    assert sorted(result.kept) in (["a", "b"], ["b", "twin"])
    assert any("one value" in note for note in result.info["notes"]) == (model != "fitted")


def test_a_column_of_ones_is_put_back():
    result = cpi.select(with_constant(), X.assign(const=1.0), Y + 9, cv=2)
    assert sorted(result.kept) in (["a", "b", "const"], ["b", "const", "twin"])


@pytest.mark.slow
def test_a_category_that_catboost_names_can_go():
    catboost = pytest.importorskip("catboost")
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(40, 0.4, depth=2, cat_features=["noise"], **quiet)
    assert is_right(cpi.select(model, X.assign(noise=np.where(X["noise"] > 0, "up", "down")), Y, cv=3, tolerance=0.03))


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["classes", "f1", "rate", "quantile", "survival", "ranking", "time", "weights"])
def test_every_outcome_and_structure_works(outcome):
    rng, n_rows = np.random.default_rng(2), len(X)
    rows, years = X.assign(key=np.arange(n_rows) // 8), rng.uniform(0.5, 2, n_rows)
    risk = xgboost.XGBRegressor(objective="survival:cox", **TREES)
    model, y, keywords = {
        "classes": (linear_model.LogisticRegression(), np.where(Y > 0, "up", "down"), {"clusters": "key"}),
        "f1": (linear_model.LogisticRegression(), Y > 0, {"loss": "f1"}),
        "rate": (
            linear_model.PoissonRegressor(alpha=0.01),
            rng.poisson(years * np.exp(Y / 2)),
            {"exposure": years, "loss": "poisson"},
        ),
        "quantile": (linear_model.QuantileRegressor(quantile=0.8, alpha=0), Y, {}),
        "survival": (risk, np.column_stack([np.exp(-Y), rng.random(n_rows) < 0.7]), {}),
        "ranking": (lightgbm.LGBMRanker(verbose=-1, **TREES), np.digitize(Y, [-1, 1, 2]), {"clusters": "key"}),
        "time": (RIDGE, Y, {"order": "key", "cv": model_selection.TimeSeriesSplit(3)}),
        "weights": (RIDGE, Y.where(years > 1, 9 * X["noise"]), {"sample_weight": years * (years > 1)}),
    }[outcome]
    result = cpi.select(
        model, rows if "key" in map(str, keywords.values()) else X, y, **{"cv": 3, "tolerance": 0.04} | keywords
    )
    assert is_right(result) and result.cost_high >= result.cost


@pytest.mark.parametrize("form", ["array", "sparse", "polars", "spaces"])
def test_the_names_are_those_of_x(form):
    given = {
        "array": X.to_numpy,
        "sparse": lambda: sparse.csr_matrix(X),
        "polars": lambda: pytest.importorskip("polars").DataFrame(X.to_dict("list")),
        "spaces": lambda: X.add_prefix("the "),
    }[form]()
    model = lightgbm.LGBMRegressor(verbose=-1, **TREES).fit(given, Y) if form == "spaces" else RIDGE
    expected = {"polars": ["a", "b"], "spaces": ["the a", "the b"]}.get(form, ["x0", "x2"])
    assert cpi.select(model, given, Y, cv=2, keep=[0], tolerance=0.04).kept == expected


def test_any_number_of_workers_gives_the_same_answer(selection, capsys):
    assert pickle.dumps(cpi.select(RIDGE, X, Y, n_jobs=2, progress=True)) == pickle.dumps(selection)
    assert "features: 100%" in capsys.readouterr().err


def test_a_model_without_an_advantage_has_no_cost():
    with pytest.warns(UserWarning, match="no better than a constant"):
        result = cpi.select(RIDGE, X, np.random.default_rng(5).normal(size=len(X)), cv=2)
    assert np.isnan([result.cost, result.cost_high]).all() and "not known" in str(result)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (SAMPLES / "boosted.v2.cpi", {}, "estimator in scikit-learn's manner"),
        (np.sum, {}, "estimator in scikit-learn's manner"),
        (RIDGE, {"tolerance": 5}, "share from 0"),
        (RIDGE, {"keep": "niose"}, "noise"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_way_on(model, keywords, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.select(model, X, Y, **keywords)


def test_it_is_saved_drawn_and_shown_with_names_as_text(tmp_path):
    result = cpi.select(RIDGE, X.set_axis(HOSTILE_NAMES, axis=1), Y, cv=2)
    result.save(tmp_path / "selection.json")
    for again in (cpi.load_result(tmp_path / "selection.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(again.path, result.path)
        assert (str(again), again.dropped, again.cost_high) == (str(result), result.dropped, result.cost_high)
    assert "<script>" not in result._repr_html_()
    line = result.plot(ax=pytest.importorskip("matplotlib.figure").Figure()).lines[0]
    assert list(line.get_ydata()) == result.path["loss"].tolist()


def test_the_command_gives_the_librarys_answer(selection, run_cpi, tmp_path):
    joblib.dump(linear_model.Ridge(), model := tmp_path / "model.joblib")
    X.assign(y=Y).to_csv(rows := tmp_path / "rows.csv", index=False)
    assert run_cpi("select", model, rows, "--trust", "--target", "y").out == f"{selection}\n"
    printed = run_cpi(
        "select", model, rows, "--trust", "--target", "y", "--keep", "a,noise", "--cv", 2, "--format", "csv"
    ).out
    assert [line.split(",")[:2] for line in printed.splitlines()[1:]] == [
        ["a", "True"],
        ["b", "True"],
        ["noise", "True"],
        ["twin", "False"],
    ]
    assert "estimator in scikit-learn's manner" in " ".join(
        run_cpi("select", SAMPLES / "boosted.v2.cpi", rows).err.split()
    )


def test_a_step_that_refuses_a_constant_gets_shuffled_columns():
    steps = compose.make_column_transformer((preprocessing.PowerTransformer("box-cox"), list(X)))
    selection = cpi.select(pipeline.make_pipeline(steps, RIDGE), np.exp(X), Y, cv=3)
    assert is_right(selection) and "shuffled" in selection.info["notes"][0]


@pytest.mark.parametrize(
    "labels",
    [[3, 1, 2], [("size", "a"), ("size", "b"), ("other", "")], ["a b", 7, 0.5], pd.date_range("2020", periods=3)],
)
def test_what_is_kept_picks_the_columns_of_x(labels):
    rows = X[["a", "noise", "b"]].set_axis(pd.Index(labels), axis=1)
    selection = cpi.select(cpi.FunctionEstimator(fitted_on_array), rows, Y, cv=2)
    assert rows[selection.kept].equals(rows.iloc[:, [0, 2]]) and rows[selection.dropped].equals(rows.iloc[:, [1]])
    selector = cpi.Selector(cpi.FunctionEstimator(fitted_on_array), cv=2)
    assert selector.fit_transform(rows, Y).equals(rows.iloc[:, [0, 2]])


def fitted_on_array(X, y):
    model = linear_model.Ridge().fit(X.to_numpy(), y)
    return lambda rows: model.predict(rows.to_numpy())


def test_a_column_that_explain_needs_is_not_said_to_have_said_nothing():
    rng = np.random.default_rng(4)
    rows = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["large", "small", "noise"])
    outcome = 3 * rows["large"] + 0.16 * rows["small"] + rng.normal(size=1000)
    reasons = cpi.select(RIDGE, rows, outcome, tolerance=0.05, cv=3).reasons["reason"]
    assert reasons.to_dict() == {"small": "said little", "noise": "said nothing"}


@pytest.mark.parametrize("progress", [None, False])
def test_long_work_writes_its_progress_as_lines_where_nobody_watches(progress, monkeypatch, capsys):
    monkeypatch.setattr("cpi_engine.parallel.progress.SECONDS_PER_LINE", 0)
    cpi.select(RIDGE, X, Y, progress=progress)
    written = capsys.readouterr()
    assert written.out == "" and "\r" not in written.err
    assert written.err.startswith("select, dropping features: 1 of at most 24,") == (progress is None)


def test_noise_goes_before_the_copies_that_outweigh_it_among_neighbours():
    rng = np.random.default_rng(1)
    real = rng.normal(size=(300, 2))
    rows = np.hstack([np.repeat(real, 3, axis=1) + 0.03 * rng.normal(size=(300, 6)), rng.normal(size=(300, 5))])
    selection = cpi.select(neighbors.KNeighborsRegressor(), rows, real.sum(axis=1) + 0.5 * rng.normal(size=300), cv=3)
    assert sorted(int(name[1:]) // 3 for name in selection.kept) == [0, 1]
    assert all(int(name[1:]) >= 6 for name in selection.path["dropped"].iloc[1:3].sum())


def test_a_repeat_stops_once_its_test_rows_show_that_the_tolerance_is_far_behind():
    widths = []

    def fit(X, y):
        widths.append(X.shape[1])
        return linear_model.Ridge().fit(X, y)

    rows = np.random.default_rng(0).normal(size=(300, 6))
    assert len(cpi.select(cpi.FunctionEstimator(fit), rows, rows.sum(axis=1)).kept) == 6
    assert widths.count(5) > 5 == widths.count(4)  # only the path itself goes on, in its five folds


def test_a_repeat_ends_where_its_copies_cannot_be_fitted():
    def fit(X, y):
        has_both_twins = {"a", "twin"} <= set(X) and (X["a"] - X["twin"]).std() < 0.1
        if len(X) < 300 and not has_both_twins:  # only the repeats' inner folds are so small
            raise ValueError("Too little to learn from")
        return linear_model.Ridge().fit(X, y)

    selection = cpi.select(cpi.FunctionEstimator(fit), X, Y)
    assert selection.kept == ["a", "twin", "b"] and selection.cost_high < 0.01
