"""cpi-engine inside the real MLflow and InterpretML. This file stands alone, so that CI can run it on the wheel."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
DEBT = "<b>debt</b> $5 & $6"


def loans(seed):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], 400)
    X = pd.DataFrame({DEBT: rng.normal(size=400) + (sex == "f"), "home": rng.choice(["own", "rent"], 400), "sex": sex})
    X["note"] = rng.choice(["paid on time", "called twice"], 400)
    return X, pd.Series(
        np.where(2 * X[DEBT] + (X["home"] == "rent") + rng.logistic(size=400) > 2, "late", "paid"), name="y"
    )


(OLD, OLD_Y), (X, Y) = loans(0), loans(1)
STEPS = make_column_transformer((OneHotEncoder(), ["home"]), (CountVectorizer(), "note"), ("passthrough", [DEBT]))
MODEL = make_pipeline(STEPS, LogisticRegression()).fit(OLD.drop(columns="sex"), OLD_Y)


def test_the_entry_points_import_nothing_else():
    code = "import sys, cpi_hosts.blackbox, cpi_hosts.evaluator\n"
    code += "print({'cpi_engine', 'mlflow', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    mlflow, *_ = map(pytest.importorskip, ["mlflow", "sqlalchemy", "alembic"])
    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/runs.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("loans", (folder / "files").as_uri()))
    return mlflow


def logged(mlflow, model, **more):
    options = {"serialization_format": "cloudpickle", "pip_requirements": []}
    return mlflow.sklearn.log_model(model, name="model", **options, **more).model_uri


def stored(mlflow, run, name):
    return mlflow.artifacts.download_artifacts(run_id=run.info.run_id, artifact_path=name)


def test_mlflow_logs_what_explain_finds_and_can_gate_on_it(mlflow):
    config = {"protected": ["sex"], "favourable": "paid"}
    with mlflow.start_run() as run:
        arguments = {"targets": "y", "model_type": "classifier", "evaluators": "cpi", "evaluator_config": config}
        evaluated = mlflow.models.evaluate(logged(mlflow, MODEL), X.assign(y=Y), **arguments)
    expected = cpi.explain(MODEL, X, Y, rows="held_out")
    assert cpi.load_result(stored(mlflow, run, "explanation.json")).to_frame().equals(expected.to_frame())
    assert evaluated.artifacts["cpi_importance_json"].content["data"][0][0] == DEBT
    assert evaluated.artifacts["cpi_importance_png"].content.size > (0, 0)
    assert "four fifths" in evaluated.artifacts["cpi_report_html"].content
    rates = pd.Series(MODEL.predict(X) == "paid").groupby(X["sex"]).mean()
    assert evaluated.metrics["cpi_lowest_ratio"] == pytest.approx(rates.min() / rates.max())
    assert evaluated.metrics["cpi_largest_share"] == expected.shares["share"].max()
    assert mlflow.get_run(run.info.run_id).data.metrics == evaluated.metrics
    gate = {"cpi_lowest_ratio": mlflow.models.MetricThreshold(0.8, greater_is_better=True)}
    with pytest.raises(mlflow.exceptions.MlflowException, match="cpi_lowest_ratio"):
        mlflow.validate_evaluation_results(gate, evaluated)


def metrics_of(mlflow, model, rows, **config):
    with mlflow.start_run():
        arguments = {"targets": "y", "model_type": "classifier", "evaluators": "cpi", "evaluator_config": config}
        return mlflow.models.evaluate(logged(mlflow, model), rows, **arguments).metrics


def test_no_ratio_passes_a_gate_without_a_favourable_class_or_two_levels_to_compare(mlflow):
    rows, config = X.assign(y=Y), {"protected": ["sex"], "favourable": "paid"}
    rates = pd.Series(MODEL.predict(X) == "paid").groupby(X["sex"]).mean()
    to_lowest = metrics_of(mlflow, MODEL, rows, **config, reference={"sex": rates.idxmin()})
    assert to_lowest["cpi_lowest_ratio"] == pytest.approx(rates.min() / rates.max())
    assert "cpi_lowest_ratio" not in metrics_of(mlflow, MODEL, rows, protected=["sex"])
    with_few = rows.drop(rows.index[rows["sex"] == rates.idxmin()][19:])
    assert "cpi_lowest_ratio" not in metrics_of(mlflow, MODEL, with_few, **config)


def test_a_possible_leak_counts_as_a_warning(mlflow):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    y = (rows["a"] > 0).astype(int)
    model = LogisticRegression(C=100).fit(rows[:300], y[:300])
    metrics = metrics_of(mlflow, model, rows.assign(y=y)[300:])
    assert metrics["cpi_possible_leak"] == metrics["cpi_n_warnings"] == 1 > metrics["cpi_loss_removed"] > 0.9


def test_a_loaded_classifier_is_asked_for_its_probabilities(mlflow):
    with mlflow.start_run():
        loaded = mlflow.pyfunc.load_model(logged(mlflow, MODEL))
    ours, expected = (cpi.explain(model, X, Y, rows="held_out").to_frame() for model in (loaded, MODEL))
    assert ours.equals(expected)


def test_mlflow_runs_it_only_if_it_is_named_and_keeps_the_results_of_others(mlflow):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "y"])
    rows["y"] += 2 * rows["a"]
    # Fitted on an array, the model knows the order of its columns only from the signature.
    model = Ridge().fit(rows[["a", "b"]].to_numpy(), rows["y"])
    signature = mlflow.models.infer_signature(rows[["a", "b"]])

    def evaluated(evaluators):
        with mlflow.start_run() as run:
            uri = logged(mlflow, model, signature=signature)
            metrics = mlflow.models.evaluate(
                uri, rows[["b", "a", "y"]], targets="y", model_type="regressor", evaluators=evaluators
            ).metrics
        return metrics, run

    (unnamed, run), (both, our_run) = evaluated(None), evaluated(["default", "cpi"])
    assert unnamed == {name: value for name, value in both.items() if not name.startswith("cpi_")}
    assert "explanation.json" not in [file.path for file in mlflow.artifacts.list_artifacts(run_id=run.info.run_id)]
    loss = cpi.load_result(stored(mlflow, our_run, "explanation.json")).info["model_loss"]
    assert both["cpi_n_needed"] == 1 and loss == pytest.approx(
        np.mean((model.predict(rows[["a", "b"]]) - rows["y"]) ** 2)
    )


def test_mlflow_may_be_given_a_function_of_labels(mlflow):
    with mlflow.start_run() as run:
        rows = X.drop(columns="sex").assign(y=Y)
        mlflow.models.evaluate(MODEL.predict, rows, targets="y", model_type="classifier", evaluators="cpi")
    info = cpi.load_result(stored(mlflow, run, "explanation.json")).info
    assert (info["loss"], info["model_loss"]) == ("error_rate", pytest.approx(1 - MODEL.score(X, Y)))
    assert mlflow.get_run(run.info.run_id).data.metrics["cpi_n_needed"] >= 1


@pytest.fixture(scope="module")
def views():
    explainer = pytest.importorskip("interpret.ext.blackbox").ConditionalImportance(MODEL, X, Y, rows="held_out")
    return explainer.explain_global(), explainer.explain_local(X[:3], Y[:3])


def test_interpretml_gets_our_numbers(views):
    import interpret
    from interpret.provider import InlineProvider

    interpret.set_visualize_provider(InlineProvider())
    overall, local = views
    assert (
        dict(zip(overall.data()["names"], overall.data()["scores"], strict=True))
        == cpi.explain(MODEL, X, Y, rows="held_out").values.to_dict()
    )
    row = local.data(2)
    assert sum(row["scores"] + row["extra"]["scores"]) == pytest.approx(MODEL.predict_proba(X)[2, 1])
    for view in views:
        assert len(json.loads(json.dumps(view.data(-1)))["specific"]) == 3
        interpret.show(view)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_interpretmls_saved_pages_draw_in_a_browser_with_names_as_text(views, tmp_path):
    import interpret
    from playwright.sync_api import sync_playwright

    overall, local = views
    cases = [
        (overall, None, f"{DEBT} (needed)"),
        (overall, DEBT, f"Effect of {DEBT}"),
        (overall, "home", "rent"),
        (local, 1, DEBT),
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number, (view, key, expected) in enumerate(cases):
            path = tmp_path / f"{number}.html"
            interpret.preserve(view, key, file_name=str(path), auto_open=False)
            page.goto(path.as_uri())
            page.wait_for_selector(".trace .point", state="attached")
            assert expected in " ".join(page.locator("svg text").all_text_contents())
