"""The plugins in docs/examples install and are found. YDF is the oracle for its own, and faults put into it are
caught."""

import importlib
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.support import EXAMPLES, correlated


def installed(plugin, folder):
    """The Python of a new environment with the plugin. It sees this one's packages, so nothing is downloaded."""
    venv.create(folder)
    paths = sysconfig.get_paths("venv", {"base": folder})
    Path(paths["purelib"], "outer.pth").write_text(f"import site; list(map(site.addsitedir, {site.getsitepackages()}))")
    python = Path(paths["scripts"], Path(sys.executable).name)
    install = ["-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([python, *install, EXAMPLES / plugin], check=True)
    return python


@pytest.mark.slow
def test_the_stumps_install_and_are_found(tmp_path):
    python = installed("cpi-stumps", tmp_path)
    code = (
        "import numpy as np, stumps, cpi_engine as cpi; X = np.random.default_rng(0).normal(size=(99, 3));"
        "result = cpi.importance(stumps.BaggedStumps().fit(X, X[:, 1]), X, X[:, 1]);"
        "print(result.info['adapter'], result.values.idxmax())"
    )
    assert subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True).split() == ["stumps", "x1"]
    assert "cpi-stumps" in subprocess.check_output([python, "-m", "cpi_engine", "adapters"], cwd=tmp_path, text=True)


@pytest.fixture
def adapter(monkeypatch):
    pytest.importorskip("ydf")
    monkeypatch.syspath_prepend(EXAMPLES / "cpi-ydf")
    return importlib.import_module("cpi_ydf").YdfAdapter()


def grown(learner="RandomForestLearner", n_classes=0, **settings):
    import ydf

    (X, y), rng = correlated(300), np.random.default_rng(1)
    X = X.assign(soil=rng.choice(["clay", "sand", "peat", "loam"], 300), sunny=rng.random(300) < 0.5)
    y = y + 2 * X["soil"].isin(["clay", "peat"]) + X["sunny"]
    y = pd.qcut(y, n_classes, labels=list("pqr")[:n_classes]).astype(str) if n_classes else y
    task = ydf.Task.CLASSIFICATION if n_classes else ydf.Task.REGRESSION
    learner = getattr(ydf, learner)(label="y", task=task, num_trees=5, num_threads=1, **settings)
    return learner.train(X.assign(y=y), verbose=0), X, y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("learner", ["RandomForestLearner", "GradientBoostedTreesLearner"])
def test_the_plugin_for_ydf_conforms(adapter, learner, n_classes):
    outcomes = check_adapter(adapter, *grown(learner, n_classes))
    assert {outcomes[name] for name in outcomes if name.startswith(("leaves", "predicts"))} == {"passed"}


def missing_labels_go_astray(forest):
    def flipped(tree):
        return tree.replace(
            missing_left=tree.missing_left ^ np.isin(np.arange(len(tree.left)), [*tree.left_categories])
        )

    return forest.replace(trees=list(map(flipped, forest.trees)))


def new_labels_go_astray(forest):
    new = {len(forest.features[4].categories)}

    def flipped(tree):
        sets = {
            node: set(codes) ^ new if tree.feature[node] == 4 else codes for node, codes in tree.left_categories.items()
        }
        return tree.replace(left_categories={node: sorted(codes) for node, codes in sets.items()})

    return forest.replace(trees=list(map(flipped, forest.trees)))


@pytest.mark.parametrize(
    ("fault", "check"), [(missing_labels_go_astray, "missing_values"), (new_labels_go_astray, "unknown_labels")]
)
def test_a_wrong_rule_at_categorical_splits_is_caught(adapter, fault, check):
    load = adapter.load
    adapter.load = lambda *given: fault(load(*given))
    with pytest.raises(AssertionError, match=f"failed 1 of .*\nleaves_match_on_{check}: "):
        check_adapter(adapter, *grown())


def test_an_oracle_that_adds_the_label_to_x_is_caught(adapter):
    ask = adapter.native_leaves
    adapter.native_leaves = lambda model, X: X.insert(0, "y", 0.0) or ask(model, X)
    with pytest.raises(AssertionError, match="native_leaves changed X"):
        check_adapter(adapter, *grown())


def test_a_directory_is_a_model(adapter, tmp_path):
    model, X, y = grown()
    model.save(str(tmp_path))
    assert check_adapter(adapter, tmp_path, X, y)["predicts_as_the_library"] == "passed"
    with pytest.raises(cpi.UnsupportedModelError, match="No adapter reads the directory"):
        cpi.load_forest(tmp_path)


@pytest.mark.slow
def test_the_installed_plugin_explains_a_saved_model(adapter, tmp_path):
    python, (model, X, y) = installed("cpi-ydf", tmp_path / "env"), grown("GradientBoostedTreesLearner")
    model.save(str(tmp_path / "model"))
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    command = [python, "-m", "cpi_engine", "explain", "model", "rows.csv", "--held-out"]
    assert "soil" in subprocess.check_output(command, cwd=tmp_path, text=True)
