"""Forests made by the scripts in tests/from_r. Where R is installed, the export also runs live."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.support import FROM_R, exported_case

EXPORTED = [path.name for kind in ("randomForest", "cforest", "exported") for path in sorted(FROM_R.glob(f"{kind}_*"))]


@pytest.mark.parametrize("folder", sorted(FROM_R.glob("ranger_*")), ids=lambda folder: folder.name)
def test_leaves_are_rangers_and_only_the_training_data_is_accepted(folder):
    forest, X, y = exported_case(folder, "data.csv")
    assert forest.apply(X).tolist() == json.loads((folder / "leaves.json").read_text())
    assert np.isfinite(cpi.importance(forest, X, y).values).all()
    with pytest.raises(cpi.DataMismatchError):
        cpi.importance(forest, X, np.roll(y, 1))


def assert_equals_r(folder):
    (forest, X, y), expected = exported_case(folder), json.loads((folder / "expected.json").read_text("utf-8"))
    predicted, theirs = forest.predict_trees(X), np.array(expected["predictions"])
    if theirs.dtype.kind == "U":
        assert np.array(forest.classes)[predicted.argmax(axis=2)].tolist() == theirs.tolist()
    else:
        np.testing.assert_allclose(predicted.reshape(theirs.shape), theirs, rtol=0, atol=1e-12)
    if "forest" in expected:
        assert forest.prediction_note is None
        np.testing.assert_allclose(forest.predict(X), np.reshape(expected["forest"], (len(X), -1)), rtol=0, atol=1e-12)
    if "leaves" in expected:
        assert forest.apply(X).T.tolist() == expected["leaves"]
    result = cpi.importance(forest, X, y, "party")
    assert np.isfinite(result.values).all() and result.info["notes"] == []
    with pytest.raises(cpi.DataMismatchError):
        cpi.importance(forest, X, np.roll(y, 1, axis=0))
    with pytest.raises(cpi.DataMismatchError):
        cpi.importance(forest, X[::-1].reset_index(drop=True), y)


@pytest.mark.parametrize("name", EXPORTED)
def test_trees_predict_as_in_r_and_only_the_training_data_is_accepted(name):
    assert_equals_r(FROM_R / name)


@pytest.mark.parametrize("name", EXPORTED)
def test_the_adapters_conform(name):
    forest, X, y = exported_case(FROM_R / name)
    assert "passed" in check_adapter(forest.adapter, FROM_R / name / "forest.json", X, y).values()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.slow
def test_the_printed_script_exports_live(tmp_path):
    script = subprocess.run([sys.executable, "-m", "cpi_adapters.r"], check=True, capture_output=True).stdout
    (tmp_path / "export.R").write_bytes(script)
    subprocess.run(["Rscript", FROM_R / "exported.R", tmp_path, tmp_path / "export.R", "quick"], check=True)
    for name in EXPORTED:
        assert_equals_r(tmp_path / name)


def test_missing_values_are_refused_where_r_has_no_rule_that_a_split_can_hold():
    with pytest.raises(cpi.DataMismatchError, match="surrogate"):
        cpi.importance(*exported_case(FROM_R / "surrogates"))
    forest, X, _ = exported_case(FROM_R / "randomForest_numbers")
    with pytest.raises(cpi.DataMismatchError, match="missing values"):
        forest.apply(X.assign(size=np.nan))


def test_a_random_forest_written_by_jsonlite_alone_is_pointed_to_the_script(tmp_path):
    (tmp_path / "rf.json").write_text('{"type": "regression", "forest": {"ndbigtree": [3]}}')
    with pytest.raises(cpi.InvalidModelError, match=r"python -m cpi_adapters\.r"):
        cpi.load_forest(tmp_path / "rf.json")


def test_a_forest_that_r_combines_otherwise_says_so(tmp_path):
    assert "one curve" in cpi.load_forest(FROM_R / "cforest_survival" / "forest.json").prediction_note
    content = json.loads((FROM_R / "randomForest_numbers" / "forest.json").read_text("utf-8"))
    (tmp_path / "forest.json").write_text(json.dumps(content | {"bias_corrected": True}, separators=(",", ":")))
    assert "corr.bias" in cpi.load_forest(tmp_path / "forest.json").prediction_note
