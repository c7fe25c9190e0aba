"""Survival curves and risk scores get verdicts."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import norm

import cpi_engine as cpi
from tests.support import reference_case


def trial(seed, n_rows=400):
    """`travel` makes patients drop out, and has no effect on their hazard."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["dose", "age", "travel"])
    event, dropout = rng.exponential(np.exp([-X["dose"] - 0.5 * X["age"], 0.5 - X["travel"]]))
    return X, pd.DataFrame({"days": 100 * np.minimum(event, dropout), "died": event < dropout})


(OLD_X, OLD_Y), (X, Y) = trial(0), trial(1)


def structured(y):
    return y[["died", "days"]].to_records(index=False)


def signed(y):
    return y["days"].where(y["died"], -y["days"])


def risk(rows):
    return rows["dose"] + 0.5 * rows["age"]


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


def misordered(scores):
    first = Y["died"].to_numpy()[:, None] & np.less.outer(*[Y["days"].to_numpy()] * 2)
    return np.mean((1 - np.sign(np.subtract.outer(*[np.asarray(scores, float)] * 2)))[first] / 2)


def scorer(library):
    """Return a fitted model of risks or times, and its risks for X."""
    if library == "aft":
        rows = xgboost.DMatrix(
            OLD_X, label_lower_bound=OLD_Y["days"], label_upper_bound=OLD_Y["days"].where(OLD_Y["died"], np.inf)
        )
        model = xgboost.train({"objective": "survival:aft", "max_depth": 2}, rows, 30)
        return model, -model.predict(xgboost.DMatrix(X))
    if library == "statsmodels":
        model = (
            pytest.importorskip("statsmodels.formula.api")
            .phreg("days ~ dose + age + travel", OLD_X.join(OLD_Y), status="died")
            .fit()
        )
        return model, X @ model.params
    if library == "cox":
        model = xgboost.XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=2).fit(OLD_X, signed(OLD_Y))
    elif library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        model = pytest.importorskip("catboost").CatBoostRegressor(40, 0.2, depth=2, loss_function="Cox", **quiet)
        model.fit(OLD_X, signed(OLD_Y))
    else:
        svm = pytest.importorskip("sksurv.svm").FastSurvivalSVM
        model = svm(rank_ratio=float(library == "svm"), fit_intercept=library != "svm", max_iter=99).fit(
            OLD_X, structured(OLD_Y)
        )
    return model, model.predict(X) * (-1 if library == "svm of times" else 1)


@pytest.mark.parametrize("library", ["cox", "aft", "catboost", "svm", "svm of times", "statsmodels"])
def test_scores_are_judged_by_their_concordance(library):
    model, risks = scorer(library)
    result = cpi.explain(model, X, Y, rows="held_out")
    assert (result.info["model_loss"], result.info["constant_loss"]) == pytest.approx((misordered(risks), 0.5))
    assert needed(result) == {"dose", "age"} and not result.info["warnings"]
    if library == "aft":  # a Booster has no fit
        with pytest.raises(cpi.UnsupportedModelError):
            cpi.explain(model, X, Y, cv=3)
    else:
        assert needed(cpi.explain(model, X, Y, cv=3)) == {"dose", "age"}


@pytest.mark.parametrize(
    "y", [structured(Y), Y.to_numpy(float), np.column_stack([Y["days"], Y["days"].where(Y["died"], np.inf)])]
)
def test_a_function_is_a_risk_in_any_form_of_y_and_on_any_scale(y):
    result = cpi.explain(lambda rows: np.exp(3 * risk(rows)), X, y, rows="held_out")
    assert result.values.tolist() == pytest.approx(cpi.explain(risk, X, Y, rows="held_out").values.tolist())
    assert (result.info["n_events"], result.info["n_censored"]) == (Y["died"].sum(), (~Y["died"]).sum())
    assert needed(result) == {"dose", "age"} and f"with {Y['died'].sum()} events" in str(result)


def test_a_score_in_the_wrong_direction_is_named():
    with pytest.warns(UserWarning, match="higher score must mean an earlier event"):
        assert not needed(cpi.explain(lambda rows: -risk(rows), X, Y, rows="held_out"))


@pytest.mark.parametrize("loss", [None, "concordance"])
def test_curves_get_verdicts_whatever_the_loss(loss):
    model = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis().fit(OLD_X, structured(OLD_Y))
    result = cpi.explain(model, X, Y, rows="held_out", loss=loss)
    assert needed(result) == {"dose", "age"} and "Cox regression" in result.methods()
    assert loss is None or result.info["model_loss"] == pytest.approx(1 - model.score(X, structured(Y)))


def test_near_copies_of_a_risk_form_a_family():
    table = X.assign(copy=X["dose"] + 0.02 * np.random.default_rng(2).normal(size=len(X)))
    result = cpi.explain(lambda rows: risk(rows) + rows["copy"], table, Y, rows="held_out")
    assert result.families["members"].tolist() == [["dose", "copy"]]


@pytest.mark.filterwarnings("ignore:By integrated_brier")  # it has few trees
def test_a_survival_forest_from_r_gets_verdicts():
    """The Karnofsky score is the known predictor in the veterans' cancer trial, where the treatment had no effect."""
    verdicts = cpi.explain(*reference_case("survival")[:3]).to_frame()["verdict"]
    assert verdicts["karno"] == "needed" and verdicts["trt"] != "needed"


def test_it_is_about_as_strong_as_a_cox_regression():
    cox, ratios = pytest.importorskip("statsmodels.duration.hazard_regression").PHReg, []
    for seed in range(4):
        table, y = trial(seed)
        table["age"] += table["dose"]
        ours = cpi.explain(risk, table, y, rows="held_out", features="age").to_frame()["p_value"]["age"]
        ratios.append(norm.isf(ours / 2) / cox(y["days"], table, y["died"]).fit().tvalues[1])
    assert 0.8 < np.mean(ratios) < 1.05


def test_the_command_and_the_report_take_a_file_of_risks(run_cpi, tmp_path):
    scorer("cox")[0].get_booster().save_model(path := tmp_path / "model.json")
    X.join(Y).assign(signed=signed(Y)).to_csv(table := tmp_path / "rows.csv", index=False)
    flags = "--held-out", "--time", "days", "--event", "died"
    printed = run_cpi("explain", path, table, *flags).out
    assert (
        "1 - concordance" in printed
        and run_cpi("explain", path, table, "--held-out", "--target", "signed").out == printed
    )
    assert "--time and --event" in run_cpi("explain", path, table, "--held-out").err
    assert run_cpi("report", path, "--data", table, *flags, "-o", tmp_path / "report.html").code == 0
    assert "Needed" in (tmp_path / "report.html").read_text()


def test_shorter_follow_up_for_later_patients_is_no_sign_of_dependent_rows():
    rng = np.random.default_rng(3)
    table = X.assign(year=np.linspace(0, 1, len(X)) + rng.normal(0, 0.7, len(X)))
    event, closing = rng.exponential(np.exp(1 - risk(table))), np.linspace(2, 0.05, len(X))
    y = np.column_stack([np.minimum(event, closing), event < closing])
    assert not cpi.explain(risk, table, y, rows="held_out").info["warnings"]
