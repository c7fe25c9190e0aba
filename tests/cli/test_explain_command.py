import io
from pathlib import Path

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi
from tests.support import EXAMPLES, correlated

X, Y = correlated(400)
X = X.assign(
    grade=pd.Categorical(np.array(["007", "08", "9"])[np.digitize(X["c"], [-0.5, 0.5])]), b=X["b"].mask(X["d"] > 1)
)
X, LABELS = X.drop(columns="c"), pd.Series(np.where(Y > 0, "good", "bad"), name="y")
TOWNS = pd.Series([f"{9007199254740992 + each % 40}" for each in range(400)])


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=LABELS, town=TOWNS).to_csv("all.csv", index=False, sep=";", decimal=",")
    X.assign(y=LABELS)[200:].to_csv("new.csv", index=False)


def assert_same(run, expected):
    assert run.code == 0, run.err
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(run.out), index_col="feature"), expected.to_frame(), check_dtype=False
    )


def logistic():
    from sklearn.impute import SimpleImputer

    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["grade"]), remainder=SimpleImputer())
    return make_pipeline(steps, LogisticRegression())


def test_a_boosted_models_own_file(run_cpi):
    model = lgb.LGBMClassifier(n_estimators=20, verbose=-1).fit(X[:200], LABELS[:200])
    model.booster_.save_model("model.txt")
    run = run_cpi("explain", "model.txt", "new.csv", "--target", "y", "--held-out", "--format", "csv")
    assert_same(run, cpi.explain(model, X[200:], LABELS[200:], rows="held_out"))
    for flags, way_on in (
        (["explain"], "--held-out"),
        (["explain", "--cv", 5], "--held-out"),
        (["importance"], "explain"),
    ):
        run = run_cpi(*flags, "model.txt", "new.csv", "--target", "y")
        assert run.code == 2 and way_on in run.err


def test_any_pickled_model_keeps_labels_that_look_like_numbers(run_cpi):
    from sklearn.calibration import CalibratedClassifierCV

    joblib.dump(model := CalibratedClassifierCV(logistic(), cv=2).fit(X[:200], LABELS[:200]), "model.joblib")
    run = run_cpi("explain", "model.joblib", "new.csv", "--target", "y", "--held-out", "--trust", "--format", "csv")
    assert_same(run, cpi.explain(model, X[200:], LABELS[200:], rows="held_out"))


@pytest.mark.parametrize(
    "make", [logistic, lambda: xgb.XGBClassifier(n_estimators=10, enable_categorical=True, tree_method="hist")]
)
@pytest.mark.filterwarnings("ignore:.*stores no labels")  # XGBoost before 3.1
def test_cross_validation_by_clusters(run_cpi, make):
    y = LABELS if make is logistic else (LABELS == "good") * 1
    joblib.dump(make().fit(X, y), "model.joblib")
    flags = ["--target", "y", "--trust", "--cv", 3, "--clusters", "town", "--format", "csv"]
    assert_same(run_cpi("explain", "model.joblib", "all.csv", *flags), cpi.explain(make(), X, y, cv=3, clusters=TOWNS))


def test_the_json_is_a_result_file_and_the_plot_is_drawn(run_cpi):
    files = EXAMPLES / "airquality.json", EXAMPLES / "airquality.csv"
    assert run_cpi("explain", *files, "--format", "json", "-o", "result.json", "--plot", "plot.png").code == 0
    assert str(cpi.load_result("result.json")).strip().startswith(run_cpi("explain", *files).out.strip())
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
