"""R's own predict is the oracle for the models of predicting_in_r.R."""

import json
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_engine.testing import native_predict

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")]
either_file = pytest.mark.parametrize("suffix", [".rds", ".json"])
WRAPPERS = ("parsnip", "caret", "workflow")
FORMULAS = ("number_first", "factor_first", "logical", "constants")
SPECIAL_CASES = ("caret_product", "parsnip_circle", "parsnip_scipen", "bias")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("r")
    script = Path(__file__).with_name("predicting_in_r.R")
    subprocess.run(["Rscript", script, made, files("cpi_adapters.r") / "export.R"], check=True)
    return made


@pytest.fixture
def new(folder):
    return pd.read_csv(folder / "new.csv")


def from_r(folder, name):
    return np.array(json.loads((folder / f"{name}-own.json").read_text()))


@either_file
@pytest.mark.parametrize(
    "name",
    [*(f"{each}_{formula}" for each in WRAPPERS for formula in FORMULAS), *SPECIAL_CASES],
)
def test_numbers_are_those_of_r(folder, new, name, suffix):
    forest = cpi.load_forest(folder / f"{name}{suffix}")
    assert forest.predict(new.drop(columns="pi")).ravel() == pytest.approx(from_r(folder, name))


@either_file
def test_a_forest_with_a_corrected_bias_is_explained_as_r_predicts(folder, new, suffix):
    path, data = folder / f"bias{suffix}", pd.read_csv(folder / "data.csv")
    result = cpi.explain(path, new, new["y"], rows="held_out")
    assert result.info["model_loss"] == pytest.approx(((from_r(folder, "bias") - new["y"]) ** 2).mean())
    assert cpi.explain(path, data, data["y"]).info["model_loss"] < data["y"].var()


def test_a_bare_forest_may_use_a_column_as_a_number_and_as_a_factor(folder, new):
    assert cpi.load_forest(folder / "bare_both.rds").predict(new).ravel() == pytest.approx(from_r(folder, "bare_both"))


@either_file
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_column_named_pi_hides_the_constant(folder, new, wrapper, suffix):
    data = pd.read_csv(folder / "data.csv")
    training = (data, data["y"]) if (wrapper, suffix) == ("parsnip", ".rds") else ()  # that file lists no columns
    forest = cpi.load_forest(folder / f"{wrapper}_pi{suffix}", *training)
    assert forest.predict(new).ravel() == pytest.approx(from_r(folder, f"{wrapper}_pi"))


@either_file
@pytest.mark.parametrize("name", [*(f"cutoff_{each}" for each in ("bare", "named", *WRAPPERS)), "mlr3_classes"])
def test_labels_are_those_of_r(folder, new, name, suffix):
    result = cpi.explain(folder / f"{name}{suffix}", new, new["class"], rows="held_out", loss="error_rate")
    assert result.info["model_loss"] == pytest.approx((from_r(folder, name) != new["class"]).mean())
    forest = cpi.load_forest(folder / f"{name}{suffix}")
    decided = (forest.predict(new) / (forest.targets[0].cutoffs or 1)).argmax(axis=1)
    assert np.array(forest.classes)[decided].tolist() == from_r(folder, name).tolist()


@either_file
@pytest.mark.filterwarnings("ignore:(.*no better than a constant|y averages)")  # a high quantile is far from the mean
@pytest.mark.parametrize(("name", "level"), [("one", 0.9), ("several", 0.25), ("greatest", None)])
def test_a_learners_quantile_is_explained(folder, new, name, level, suffix):
    path, expected = folder / f"quantile_{name}{suffix}", from_r(folder, f"quantile_{name}")
    assert cpi.load_forest(path).targets[0].quantile == level
    assert native_predict(path, new).ravel() == pytest.approx(expected)
    result = cpi.explain(path, new, new["y"], rows="held_out", loss="squared_error")
    assert result.info["model_loss"] == pytest.approx(((expected - new["y"]) ** 2).mean())


def test_carets_quantile_forest_predicts_a_median(folder, new):
    assert native_predict(folder / "median.rds", new).ravel() == pytest.approx(from_r(folder, "median"))
    for suffix in (".rds", ".json"):
        forest = cpi.load_forest(folder / f"median{suffix}")
        assert forest.targets[0].quantile == 0.5 and "0.5 quantile" in forest.prediction_note


def test_a_file_that_is_replaced_is_read_again(folder, new, tmp_path):
    for name in ("quantile_one", "quantile_several"):
        shutil.copy(folder / f"{name}.json", tmp_path / "model.json")
        assert native_predict(tmp_path / "model.json", new).ravel() == pytest.approx(from_r(folder, name))


@pytest.mark.filterwarnings("ignore:.*0.9 quantile", "ignore:By pinball the model predicts no better")
def test_the_mean_never_stands_silently_for_a_quantile(folder, new, tmp_path):
    path, data = folder / "quantile_one.rds", pd.read_csv(folder / "data.csv")
    cpi.load_forest(path).save(tmp_path / "forest.cpi")
    from_forest_file = cpi.explain(tmp_path / "forest.cpi", new, new["y"], rows="held_out")
    for result in (from_forest_file, cpi.importance(path, data, data["y"])):
        assert "0.9 quantile" in " ".join(result.info["warnings"])
    with pytest.raises(cpi.InBagError, match=r"0\.9 quantile"):
        cpi.explain(path, data, data["y"])
    with pytest.raises(cpi.UnsupportedModelError, match="quantile_response"):
        cpi.load_forest(folder / "quantile_unchosen.rds")


@pytest.mark.parametrize("name", ["2", "text", "hexadecimal", "native", "workspace"])
def test_a_forest_is_found_among_any_objects_in_any_format(folder, new, name):
    forest = cpi.load_forest(folder / f"format_{name}.rds", forest="a b\\?é")
    assert forest.predict(new) == pytest.approx(cpi.load_forest(folder / "cutoff_bare.rds").predict(new))
