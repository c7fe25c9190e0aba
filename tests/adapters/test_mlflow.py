"""Folders that MLflow itself saves."""

import importlib
import json
import re
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, linear_model, pipeline, preprocessing

import cpi_engine as cpi
from tests.support import correlated

mlflow = pytest.importorskip("mlflow")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning:mlflow")

X, Y = correlated(200)
NEW, NEW_Y = correlated(200, seed=1)
SHUFFLED = NEW[list("cadb")].assign(other=1.0)
ROWS = X.to_numpy()


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


def saved(flavor, model, folder, **options):
    signature = mlflow.models.infer_signature(X, Y.to_numpy())
    getattr(mlflow, flavor).save_model(
        model, str(folder / "model"), signature=signature, pip_requirements=[], **options
    )
    return folder / "model"


def of_flavor(flavor):
    """Return a model that was fitted without names, its predictions for the new rows, and how to save it."""
    if flavor == "xgboost":
        model = xgboost.XGBRegressor(n_estimators=20, max_depth=2).fit(ROWS, Y)
    elif flavor == "lightgbm":
        model = lightgbm.train({"verbose": -1}, lightgbm.Dataset(ROWS, Y), 30)
    elif flavor == "catboost":
        model = pytest.importorskip("catboost").CatBoostRegressor(30, verbose=0, allow_writing_files=False).fit(ROWS, Y)
    elif flavor == "onnx":
        model = linear_model.Ridge().fit(ROWS, Y)
        return pytest.importorskip("skl2onnx").to_onnx(model, ROWS[:1]), model.predict(NEW.to_numpy()), {}
    else:
        last = linear_model.Ridge() if flavor == "sklearn" else ensemble.RandomForestRegressor(10, random_state=0)
        model = pipeline.make_pipeline(preprocessing.StandardScaler(), last).fit(ROWS, Y)
        types = {"skops_trusted_types": ["sklearn.tree._tree.Tree"]}
        return model, model.predict(NEW.to_numpy()), {"serialization_format": "skops", **types}
    return model, model.predict(NEW.to_numpy()), {}


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("flavor", ["sklearn", "sklearn forest", "xgboost", "lightgbm", "catboost", "onnx"])
def test_the_signature_names_the_columns_of_each_flavor(flavor, tmp_path, run_cpi):
    model, predictions, options = of_flavor(flavor)
    folder = saved(flavor.split()[0], model, tmp_path, **options)
    expected = pytest.approx(np.mean((predictions - NEW_Y) ** 2), rel=1e-4)
    result = cpi.explain(folder, SHUFFLED, NEW_Y, rows="held_out")
    assert result.info["model_loss"] == expected and list(result.values.index) == list(X)
    assert result.info["path"] == ("predict" if flavor in ("sklearn", "onnx") else "trees")
    assert "saved with" not in str(result)

    SHUFFLED.assign(y=NEW_Y).to_csv("new.csv", index=False)
    run = run_cpi("explain", folder / "MLmodel", "new.csv", "--target", "y", "--held-out", "--format", "json")
    assert json.loads(run.out)["info"]["model_loss"] == expected
    if result.info["path"] == "trees":
        X[list("cadb")].assign(y=Y).to_csv("training.csv", index=False)
        run = run_cpi("check", folder, "training.csv", "--target", "y")
        assert (run.code, run.err) == (0, "") and "ok      prediction" in run.out


@pytest.mark.slow
def test_a_pickle_needs_trust_and_then_works_in_every_call(tmp_path):
    model = ensemble.RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(ROWS, Y)
    folder = saved("sklearn", model, tmp_path, serialization_format="cloudpickle")
    with pytest.raises(cpi.CPIError, match=r"open_model\(path, trust=True\)"):
        cpi.explain(folder, X, Y)
    opened, table = cpi.open_model(folder, trust=True), X[list("cadb")]
    assert cpi.load_forest(folder, table, Y, trust=True).feature_names == list(X)
    assert cpi.importance(opened, table, Y).values.equals(cpi.importance(model, X, Y).values)
    assert cpi.explain(opened, table, Y).values.equals(cpi.explain(model, X, Y).values)
    assert cpi.explain(opened, table, Y, cv=3).to_frame().loc["c", "verdict"] == "needed"
    assert {"a", "c"} <= set(cpi.select(opened, table, Y, cv=3).kept)
    assert "of the file model.pkl" in cpi.report(opened, table, Y, "report.html").read_text("utf-8")


def test_unequal_versions_are_noted(tmp_path):
    folder = saved("xgboost", of_flavor("xgboost")[0], tmp_path)
    text = (folder / "MLmodel").read_text()
    (folder / "MLmodel").write_text(re.sub(r"xgb_version: .*", "xgb_version: 1.2.3", text))
    notes = cpi.explain(folder, NEW, NEW_Y, rows="held_out").info["notes"]
    assert sum(f"saved with xgboost 1.2.3 (here {xgboost.__version__})" in note for note in notes) == 1


def test_python_code_runs_only_with_trust_and_gets_the_types_of_its_signature(tmp_path):
    class Rule(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return 2 * model_input["a"] + model_input["c"]

    signature = mlflow.models.infer_signature(X)
    mlflow.pyfunc.save_model(str(tmp_path / "rule"), python_model=Rule(), signature=signature, pip_requirements=[])
    with pytest.raises(cpi.CPIError, match=r"Python code.*--trust"):
        cpi.explain(tmp_path / "rule", NEW, NEW_Y, rows="held_out")
    table = SHUFFLED.assign(d=NEW["d"].round().astype(int))
    for model in (cpi.open_model(tmp_path / "rule", trust=True), mlflow.pyfunc.load_model(str(tmp_path / "rule"))):
        result = cpi.explain(model, table, NEW_Y, rows="held_out")
        assert result.info["model_loss"] == pytest.approx(np.mean((NEW @ [2, 0, 1, 0] - NEW_Y) ** 2))
        assert list(result.values.index) == list(X)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("flavors: {xgboost: {data: ../outside.json}}", "not inside its folder"),
        ("flavors: {xgboost: {data: absent.json}}", "Copy or download the whole folder"),
        ("flavors: {xgboost: {data: .}}", "not inside its folder"),
        ("flavors: {xgboost: {data: MLmodel}}", "not a model"),
        ("flavors: {crate: {}}", "no flavor that Python can run"),
        ("flavors: [", "damaged"),
        ("#" * (9 << 20), "larger than the limit"),
    ],
    ids=lambda text: text[:40],
)
def test_a_broken_folder_is_refused(description, message, tmp_path):
    (tmp_path / "outside.json").write_text("{}")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "MLmodel").write_text(description)
    with pytest.raises(cpi.CPIError, match=message):
        cpi.explain(tmp_path / "model", NEW, NEW_Y, rows="held_out")


def loss_of(model, table=NEW):
    return cpi.explain(model, table, NEW_Y, rows="held_out", n_donors=2).info["model_loss"]


def served(folder, table=NEW):
    return np.mean((mlflow.pyfunc.load_model(str(folder)).predict(table) - NEW_Y) ** 2)


@pytest.mark.slow
def test_a_booster_that_stopped_early_predicts_as_it_is_served(tmp_path):
    old, new = xgboost.DMatrix(X, Y), xgboost.DMatrix(NEW, NEW_Y)
    booster = xgboost.train({"eta": 1}, old, 30, evals=[(new, "new")], early_stopping_rounds=8, verbose_eval=False)
    folder = saved("xgboost", booster, tmp_path)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    assert loss_of(folder) == pytest.approx(served(folder), rel=1e-5)


@pytest.mark.slow
def test_the_code_in_the_folder_runs_and_never_an_edited_copy(tmp_path, monkeypatch):
    module = tmp_path / "work" / "our_steps.py"
    module.parent.mkdir()
    module.write_text("def pick(X):\n    return X[['a']]\n")
    monkeypatch.syspath_prepend(module.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    step = preprocessing.FunctionTransformer(importlib.import_module("our_steps").pick)
    model = pipeline.make_pipeline(step, linear_model.Ridge()).fit(X, Y)
    folder = saved("sklearn", model, tmp_path, code_paths=[str(module)], serialization_format="cloudpickle")
    module.write_text("def pick(X):\n    return X[['d']]\n")
    with pytest.raises(cpi.UnsupportedModelError, match="our_steps is already imported"):
        cpi.open_model(folder, trust=True)
    del sys.modules["our_steps"]
    assert loss_of(cpi.open_model(folder, trust=True)) == pytest.approx(np.mean((model.predict(NEW) - NEW_Y) ** 2))
    del sys.modules["our_steps"]


@pytest.mark.slow
@pytest.mark.parametrize("has_lists", [False, True])
def test_a_signature_may_have_lists_or_an_optional_column(has_lists, tmp_path):
    class Twice(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return 2 * model_input["a"].to_numpy()

    table = NEW.assign(pair=NEW[["b", "c"]].to_numpy().tolist()) if has_lists else NEW.drop(columns="d")
    optional = mlflow.types.Schema([mlflow.types.ColSpec("double", name, required=name != "d") for name in NEW])
    signature = mlflow.models.infer_signature(table) if has_lists else mlflow.models.ModelSignature(optional)
    mlflow.pyfunc.save_model(tmp_path / "model", python_model=Twice(), signature=signature, pip_requirements=[])
    assert loss_of(cpi.open_model(tmp_path / "model", trust=True), table) == served(tmp_path / "model", table)
