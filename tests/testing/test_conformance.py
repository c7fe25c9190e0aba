"""The example plugin passes every check, and each check fails on an adapter broken on purpose."""

import importlib
import itertools
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import joblib
import numpy as np
import pytest

import cpi_engine as cpi
from cpi_adapters.sklearn.forests import SklearnAdapter
from cpi_engine.testing import check_adapter
from cpi_engine.testing.conformance import CHECKS
from tests.support import EXAMPLES, correlated, reference_case


@pytest.fixture
def stumps(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "cpi-stumps")
    X, y = (part.to_numpy().copy() for part in correlated(100))
    model = importlib.import_module("stumps").BaggedStumps().fit(X, y)
    return importlib.import_module("cpi_stumps").StumpsAdapter(), model, X, y


def each_tree(change):
    return lambda forest, _: forest.replace(trees=[tree.replace(**change(tree)) for tree in forest.trees])


def scribble(forest, training):
    if training:
        training.X[0, 0] += 1e-9
    return forest


drift = itertools.count(1)
FAULTS = {
    "accepts_its_model": {"accepts": lambda model: False},
    "declines_others": {"accepts": lambda model: True},
    "leaves_data_untouched": {"load": scribble},
    "loads_the_same_twice": {"load": each_tree(lambda tree: {"value": tree.value + 1e-12 * next(drift)})},
    "loads_without_data": {"load": lambda forest, training: training.X is not None and forest},
    "leaves_match": {"load": each_tree(lambda tree: {"node_ids": None})},
    "leaves_match_on_thresholds": {"load": each_tree(lambda tree: {"threshold": np.nextafter(tree.threshold, 9)})},
    "leaves_match_on_missing_values": {"load": each_tree(lambda tree: {"missing_left": [True] * 3})},
    "predicts_as_the_library": {"load": each_tree(lambda tree: {"value": 2 * tree.value})},
    "holds_class_shares": {
        "load": lambda forest, _: forest.replace(
            trees=[tree.replace(value=np.tile(tree.value, 2)) for tree in forest.trees],
            targets=[cpi.Target(classes=(0, 1))],
        )
    },
    "bags_fit_the_record": {"load": each_tree(lambda tree: {"in_bag": tree.in_bag[::-1]})},
    "refuses_shuffled_y": {
        "load": lambda forest, _: each_tree(lambda tree: {"value": tree.value * 0})(forest, _).replace(record=None)
    },
    "survives_a_forest_file": {"load": lambda forest, _: forest.replace(notes=[object()])},
}


def test_every_check_has_a_fault():
    assert FAULTS.keys() == CHECKS.keys()


@pytest.mark.parametrize("check", FAULTS)
def test_each_check_fails_on_its_fault(stumps, check):
    adapter, model, X, y = stumps
    fault, load = FAULTS[check], adapter.load
    adapter.accepts = fault.get("accepts", adapter.accepts)
    if "load" in fault:
        adapter.load = lambda model, training: fault["load"](load(model, training), training)
    with pytest.raises(AssertionError, match=f"\n{check}: "):
        check_adapter(adapter, model, X, y, prediction=model.predict(X))


def test_the_example_passes(stumps):
    outcomes = check_adapter(*stumps, prediction=stumps[1].predict(stumps[2]))
    assert [name for name, outcome in outcomes.items() if outcome != "passed"] == ["holds_class_shares"]


@pytest.mark.parametrize("name", ["characters", "factors_order", "factors_partition", "probability", "missing"])
def test_ranger_conforms(name):
    assert check_adapter("ranger", *reference_case(name)[:3])["refuses_shuffled_y"] == "passed"


@pytest.mark.slow
def test_the_example_installs_into_a_new_environment_and_is_found(tmp_path):
    venv.create(tmp_path)
    paths = sysconfig.get_paths("venv", {"base": tmp_path})
    # The new environment sees this one's packages, so that nothing need be downloaded.
    Path(paths["purelib"], "outer.pth").write_text(f"import site; list(map(site.addsitedir, {site.getsitepackages()}))")
    python = Path(paths["scripts"], Path(sys.executable).name)
    install = ["-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([python, *install, EXAMPLES / "cpi-stumps"], check=True)
    code = (
        "import numpy as np, stumps, cpi_engine as cpi; X = np.random.default_rng(0).normal(size=(99, 3));"
        "result = cpi.importance(stumps.BaggedStumps().fit(X, X[:, 1]), X, X[:, 1]);"
        "print(result.info['adapter'], result.values.idxmax())"
    )
    assert subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True).split() == ["stumps", "x1"]
    assert "cpi-stumps" in subprocess.check_output([python, "-m", "cpi_engine", "adapters"], cwd=tmp_path, text=True)


def test_cpi_check_passes_a_sound_model_and_exits_one_on_other_leaves_or_rows(
    run_cpi, regression, tmp_path, monkeypatch
):
    model, X, y = regression
    joblib.dump(model, tmp_path / "model.joblib")
    X.assign(y=y).to_csv(tmp_path / "train.csv")
    X.assign(y=y)[::-1].to_csv(tmp_path / "reversed.csv")

    def outcomes(data):
        run = run_cpi("check", tmp_path / "model.joblib", tmp_path / data, "--trust", "--target", "y")
        return run.code, [line.split()[0] for line in run.out.splitlines() if line[0] != " "]

    assert outcomes("train.csv") == (0, ["ok", "ok", "ok"])
    assert outcomes("reversed.csv") == (1, ["ok", "ok", "FAILED"])
    monkeypatch.setattr(SklearnAdapter, "native_leaves", lambda self, model, X: model.apply(X + 0.1))
    assert outcomes("train.csv") == (1, ["FAILED", "ok", "ok"])
    monkeypatch.setattr(SklearnAdapter, "native_predict", lambda self, model, X: model.predict(X) + 0.001)
    assert outcomes("train.csv") == (1, ["FAILED", "FAILED", "ok"])


def test_native_predict_is_the_oracle_where_no_prediction_is_given(stumps):
    adapter, model, X, y = stumps
    assert check_adapter(*stumps)["predicts_as_the_library"].startswith("skipped")
    adapter.native_predict = lambda model, X: model.predict(X)
    assert check_adapter(*stumps)["predicts_as_the_library"] == "passed"
    adapter.native_predict = lambda model, X: model.predict(X) + 0.001
    with pytest.raises(AssertionError, match="predicts_as_the_library"):
        check_adapter(adapter, model, X, y)
