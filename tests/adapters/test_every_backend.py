"""What must hold on each backend alike."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_adapters import lineage
from cpi_engine.models import plugins
from tests.adapters.oracles import boost, mixed_frame, save
from tests.support import ROOT, correlated, grow

pytestmark = pytest.mark.thorough

BACKENDS = ["xgboost", "lightgbm"]
FILES = {"xgboost": "model.json", "lightgbm": "model.txt"}


@pytest.fixture(scope="module", params=[(name, classes) for name in BACKENDS for classes in (0, 2, 3)], ids=str)
def trained(request):
    backend, n_classes = request.param
    X, y = (part.to_numpy() for part in correlated(300))
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    return grow(backend, X, y, n_trees=8), X, y


@pytest.mark.parametrize("fault", ["both shuffled", "y shuffled", "filtered", "two y swapped"])
def test_anything_but_the_training_data_in_its_order_is_refused(trained, fault):
    model, X, y = trained
    order, swapped = np.random.default_rng(0).permutation(len(y)), y.copy()
    swapped[[y.argmin(), y.argmax()]] = y.max(), y.min()
    wrong = {
        "both shuffled": (X[order], y[order]),
        "y shuffled": (X, y[order]),
        "filtered": (X[1:], y[1:]),
        "two y swapped": (X, swapped),
    }
    for door in [cpi.load_forest(*trained)] + [model] * (
        fault != "two y swapped" or "XGB" in str(model) or y.dtype == float
    ):
        with pytest.raises(cpi.DataMismatchError, match="training"):
            cpi.importance(door, *wrong[fault])


def test_training_rows_are_refused_as_held_out_and_new_ones_need_no_bags(trained):
    model, X, y = trained
    with pytest.raises(cpi.DataMismatchError, match="training rows"):
        cpi.importance(model, X, y, rows="held_out")
    # Out of order, nothing proves that y is the old one.
    with pytest.warns(UserWarning, match="overlap with the training rows"):
        cpi.importance(model, X[::-1], y[::-1], "marginal", rows="held_out")
    X, signal = correlated(300, seed=1)
    y = signal if y.dtype == float else pd.qcut(signal, y.max() + 1, labels=False)
    assert cpi.importance(model, X, y, "marginal", rows="held_out").values.idxmax() == "a"


@pytest.mark.parametrize("backend", BACKENDS)
def test_columns_and_categories_may_come_in_any_order(backend, run_cpi, tmp_path):
    X, y = mixed_frame(400)
    X["soil"] = X["soil"].cat.reorder_categories(sorted(X["soil"].cat.categories))
    X = X.drop(columns="grade")
    model = grow(backend, X, y, n_trees=4)
    expected = cpi.importance(model, X, y)
    turned = X.assign(soil=X["soil"].cat.reorder_categories(X["soil"].cat.categories[::-1]), extra=1).iloc[:, ::-1]
    assert cpi.importance(model, turned, y).values.equals(expected.values)
    path = save(model, tmp_path / FILES[backend])
    X.assign(y=y).to_parquet(tmp_path / "data.parquet")
    assert run_cpi("importance", path, tmp_path / "data.parquet", "--target", "y").out.startswith(str(expected)[:400])
    assert run_cpi("check", path, tmp_path / "data.parquet", "--target", "y").out.count("ok ") == 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_constant_y_gives_zeros_and_an_unfitted_model_is_named(backend):
    X, y = correlated(100)[0], np.full(100, 3.0)
    model = grow(backend, X, y, n_trees=3)
    with pytest.warns(UserWarning, match="No tree has a split"):
        assert not cpi.importance(model, X, y).values.any()
    with pytest.raises(cpi.UnsupportedModelError, match=f"{type(model).__name__} is not fitted"):
        cpi.load_forest(type(model)())


def test_without_the_libraries_model_files_work_and_pickles_get_the_install_command(tmp_path):
    X, y = correlated(200)
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    xgb, lgb = (grow(backend, X, y, n_trees=3) for backend in BACKENDS)
    for name in ("xgb.json", "xgb.ubj"):
        xgb.get_booster().save_model(tmp_path / name)
    lgb.booster_.save_model(tmp_path / "lgb.txt")
    joblib.dump(lgb, tmp_path / "lgb.joblib")
    code = """
import sys, pandas as pd, cpi_engine as cpi
sys.modules.update(xgboost=None, lightgbm=None)
data = pd.read_csv(sys.argv[1])
for path in sys.argv[2:]:
    try:
        print(cpi.load_forest(path, data, data["y"], trust=True).adapter)
    except cpi.CPIError as error:
        print(str(error).rpartition(": ")[2])
"""
    files = [tmp_path / name for name in ("data.csv", "xgb.json", "lgb.txt", "xgb.ubj", "lgb.joblib")]
    printed = subprocess.check_output([sys.executable, "-c", code, *files], cwd=ROOT, text=True)
    assert printed.splitlines() == ["xgboost", "lightgbm", "xgboost", "pip install lightgbm"]


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
def test_y_is_verified_when_every_leaf_holds_one_row(backend):
    X, y = correlated(20)
    model = grow(backend, X, y, n_trees=3, depth=None, leaf=1)
    if backend == "lightgbm":
        model.set_params(min_data_in_bin=1).fit(X, y)
    forest = cpi.load_forest(model, X, y)
    assert {count for tree in forest.trees for count in tree.row_count[tree.is_leaf]} == {1}
    for shift in range(1, 6):
        with pytest.raises(cpi.DataMismatchError):
            cpi.load_forest(model, X, np.roll(y, shift))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_commands_check_and_convert_boosted_trees_and_importance_refuses_them(backend, run_cpi, tmp_path):
    X, y = correlated(100)
    model, data = boost(backend, X, y), (tmp_path / "data.csv", "--target", "y")
    path = save(model, tmp_path / FILES[backend])
    X.assign(y=y).to_csv(data[0], index=False)
    checked = run_cpi("check", path, *data)
    assert checked.code == 0 and "ok      prediction" in checked.out and "skipped bags: boosted" in checked.out
    assert "3 boosted trees, for cpi explain" in run_cpi("convert", path, tmp_path / "forest.cpi").err
    assert cpi.load_forest(tmp_path / "forest.cpi").predict(X).ravel() == pytest.approx(model.predict(X), abs=1e-5)
    for file in (path, tmp_path / "forest.cpi"):
        for flags in ([], ["--held-out"], ["--method", "mdi"]):
            refused = run_cpi("importance", file, *data, *flags)
            assert refused.code and "boosted" in refused.err and "explain" in refused.err


def test_the_adapters_and_the_engine_name_the_way_on_in_the_same_words():
    assert lineage.USE_EXPLAIN == plugins.USE_EXPLAIN
