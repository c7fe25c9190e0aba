"""One row's prediction, split among groups of columns."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure
from tests.support import seeds
from tests.twins import shapley_values


def numbers(n_rows, n_columns, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, n_columns))).add_prefix("x")
    return X, X["x0"] * X["x1"] + X["x0"] + np.abs(X["x2"])


def loans(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arrears": rng.normal(size=n_rows), "income": rng.normal(size=n_rows)}, np.arange(n_rows) + 1000)
    X["home"] = pd.Categorical(rng.choice(["rent", "own", "other"], n_rows), ["rent", "own", "other"])
    X["days late"] = 30 * X["arrears"] + rng.normal(size=n_rows)
    return X, np.where(2 * X["arrears"] - X["income"] + 2 * (X["home"] == "rent") > 1, "default", "clear")


def adds_up(parts, expected):
    return (parts.base + parts.values.sum(axis=1)).to_numpy() == pytest.approx(expected, abs=1e-5) == parts.predictions


@settings(max_examples=10)
@given(seeds)
def test_few_groups_get_the_shapley_values_by_enumeration(seed):
    X, _ = numbers(21, 6, seed)
    groups = {"pair": ["x0", "x4"], **{name: [name] for name in ("x1", "x2", "x3", "x5")}}

    def predict(rows):
        return np.tanh(rows["x0"] * rows["x1"] + rows["x2"]) * rows["x3"] + rows["x4"] * (rows["x5"] > 0)

    def worth(players):
        return predict(X[1:].assign(**{column: X[column][0] for name in players for column in groups[name]})).mean()

    parts = cpi.contributions(predict, X[:1], background=X[1:], groups=groups)
    assert parts.values.loc[0, list(groups)].to_numpy() == pytest.approx(shapley_values(worth, list(groups)))
    assert not parts.errors.any(axis=None) and "exact" in str(parts) and parts.groups == groups


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray, sparse.csr_matrix, pl.from_pandas])
@pytest.mark.parametrize("n_background", [50, 700])
def test_a_line_gets_its_closed_form_against_any_background(container, n_background):
    X, y = numbers(n_background + 5, 12)
    model = Ridge().fit(container(X), y)
    parts = cpi.contributions(model, container(X[:5]), background=container(X[5:]))
    assert parts.values.to_numpy() == pytest.approx((X[:5] - X[5:].mean()).to_numpy() * model.coef_)


@pytest.mark.parametrize("n_background", [40, 300])
def test_trees_get_shaps_interventional_values_within_the_stated_errors(n_background):
    shap = pytest.importorskip("shap")
    X, y = numbers(500, 10)
    model = RandomForestRegressor(10, max_depth=6, max_features=4, random_state=0).fit(X, y)
    background = X[-n_background:]
    exact = shap.TreeExplainer(model, shap.maskers.Independent(background, n_background)).shap_values(X[:40])
    parts = cpi.contributions(model, X[:40], background=background, groups=None)
    gaps, errors = (parts.values - exact).to_numpy(), parts.errors.to_numpy()
    assert adds_up(parts, model.predict(X[:40])) and np.abs(gaps).max() < 0.05 * np.abs(exact).max()
    assert np.mean(np.abs(gaps) <= 2 * errors + 1e-6) > 0.9 and np.mean(errors**2) < 25 * np.mean(gaps**2)


def test_a_row_gets_the_same_values_alone_among_others_and_on_threads():
    X, y = numbers(300, 9)
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(X, y)
    among = cpi.contributions(model, X, n_jobs=2).values
    assert cpi.contributions(model, X.iloc[[250]], background=X).values.equals(among.iloc[[250]])


def test_copies_do_not_split_a_reason():
    X, _ = numbers(400, 3)
    X = X.assign(copy=X["x0"].round(1), twice=2 * X["x0"])
    row = pd.DataFrame([[2.0, 2.0, 0.0, 2.0, 4.0]], columns=X.columns)
    parts = cpi.contributions(lambda rows: rows @ [1, 2, 0, 1, 0.5], row, background=X)
    assert parts.reasons()[["group", "values"]].to_numpy().tolist() == [
        ["x0 + copy + twice", "x0 = 2, copy = 2, twice = 4"],
        ["x1", "x1 = 2"],
    ]


@pytest.mark.parametrize(
    "as_typed",
    [
        lambda rows: rows.iloc[0],
        lambda rows: rows.iloc[0].to_dict(),
        lambda rows: rows.astype({"home": str}).astype({"home": "category"}),
        lambda rows: rows[rows.columns[::-1]].assign(name="Ann"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*stores no labels")  # as old releases of XGBoost do not
def test_one_row_may_be_typed_in_any_way(as_typed):
    X, y = loans()
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, tree_method="hist").fit(X, y == "default")
    row = X[X["home"] == "own"][:1]
    assert adds_up(cpi.contributions(model, as_typed(row), background=X), model.predict_proba(row)[:, 1])


def test_a_pipeline_of_text_and_categories_is_split_by_its_own_columns():
    X, y = loans()
    X["note"] = np.where(y == "default", "missed a payment", "paid on time")
    steps = make_column_transformer((OneHotEncoder(), ["home"]), (CountVectorizer(), "note"), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression(max_iter=1000)).fit(X, y)
    parts, clear = (cpi.contributions(model, X, groups=None, output=output) for output in (None, "clear"))
    assert adds_up(parts, model.predict_proba(X)[:, 1]) and clear.values.to_numpy() == pytest.approx(-parts.values)
    assert parts.reasons(1).loc[X.index[y == "default"], "values"].mode()[0] == "note = missed a payment"


def test_dummies_give_their_level_as_the_reason():
    X = pd.get_dummies(loans()[0], drop_first=True)
    reasons = cpi.contributions(lambda rows: 1.0 * rows["home_own"] - 3.0 * rows["home_other"], X).reasons()
    assert set(reasons["values"]) == {"home_own", "home: none"}
    counts = pd.DataFrame({"years": np.arange(100) % 10, "in role": np.arange(100) % 10 // 2})
    reasons = cpi.contributions(lambda rows: -rows["years"], counts[1:2], background=counts).reasons()
    assert reasons["values"].tolist() == ["years = 1, in role = 0"]


def test_one_of_several_outputs_must_be_named():
    X, y = numbers(200, 3)
    classes = LogisticRegression().fit(X, np.digitize(y, [0, 1]) + 1)
    assert adds_up(cpi.contributions(classes, X, output=1), classes.predict_proba(X)[:, 0])
    targets = Ridge().fit(X, np.column_stack([y, -2 * y]))
    assert adds_up(cpi.contributions(targets, X, output=1), targets.predict(X)[:, 1])
    for model, output, message in ((classes, None, "several"), (targets, None, "several"), (classes, 0, "Unknown")):
        with pytest.raises(cpi.CPIError, match=message):
            cpi.contributions(model, X, output=output)


def test_what_cannot_be_compared_is_refused_with_the_way_on():
    X, y = numbers(100, 3)
    model = Ridge().fit(X, y)
    for row in (X[:1], X.iloc[0], X.to_numpy()[0]):
        with pytest.raises(cpi.CPIError, match="background="):
            cpi.contributions(model, row)
    with pytest.raises(cpi.DataMismatchError, match="background lacks 'x2'"):
        cpi.contributions(model, X, background=X[["x0", "x1"]])
    with pytest.warns(UserWarning, match="only 5"):
        cpi.contributions(model, X[:5])
    with pytest.raises(cpi.CPIError, match="at most 2,000"):
        cpi.contributions(lambda rows: rows[:, 0], np.eye(40, 2001))


@pytest.fixture(scope="module")
def parts():
    X, y = loans()
    X.loc[1001, "income"] = np.nan
    return cpi.contributions(lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y), X[:9], background=X)


def test_both_waterfalls_end_at_the_prediction(parts):
    import matplotlib.pyplot as plt

    shap = pytest.importorskip("shap")
    top = parts.plot(1003, ax=new_figure(), top=2).patches[0]
    assert top.get_x() + top.get_width() == pytest.approx(parts.predictions[1003])
    assert parts.plot(3, ax=new_figure()).get_title("left").startswith("Row 1003")
    assert len(parts.plot(ax=new_figure(), top=2).collections[0].get_offsets()) == 9 * 3
    row = parts.to_shap()[3]
    assert row.base_values + row.values.sum() == pytest.approx(parts.predictions[1003])
    for draw, drawn in ((shap.plots.waterfall, row), (shap.plots.beeswarm, parts.to_shap())):
        plt.figure()
        draw(drawn, show=False)
    plt.close("all")


def test_the_file_and_the_pickle_hold_it_whole(parts, tmp_path):
    parts.save(tmp_path / "parts.json")
    for again in (cpi.load_result(tmp_path / "parts.json"), pickle.loads(pickle.dumps(parts))):
        assert (
            again.values.equals(parts.values) and again.reasons().equals(parts.reasons()) and str(again) == str(parts)
        )


def test_the_command_explains_rows_of_a_file(run_cpi, tmp_path):
    X, y = loans()
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y)
    model.booster_.save_model(tmp_path / "model.txt")
    X.assign(y=y).to_csv(tmp_path / "all.csv", index=False, sep=";", decimal=",")
    X[4:5].to_csv(tmp_path / "one.csv", index=False)
    start, output = ("contributions", tmp_path / "model.txt"), tmp_path / "out.json"
    assert run_cpi(*start, tmp_path / "all.csv", "--rows", "1,5", "-o", output, "--plot", tmp_path / "a.png").code == 0
    stored = cpi.load_result(output)
    assert stored.values.index.tolist() == [1, 5] and adds_up(stored, model.predict_proba(X)[[0, 4], 1])
    assert run_cpi(*start, tmp_path / "one.csv", "--background", tmp_path / "all.csv", "-o", output).code == 0
    assert cpi.load_result(output).values.to_numpy() == pytest.approx(stored.values[1:].to_numpy())
    header = run_cpi(*start, tmp_path / "all.csv", "--rows", "2", "--each-column", "--format", "csv").out.split("\n")[0]
    assert header == "row,base,prediction,arrears,income,home,days late"
    assert "--background" in run_cpi(*start, tmp_path / "one.csv").err
    assert "from 1 to 400" in run_cpi(*start, tmp_path / "all.csv", "--rows", "0").err
