"""Files made by tests/from_r/saved.R and partykit.R. Where R is installed, they are also made afresh."""

import gzip
import json
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.support import FROM_R, SAVED, exported_case, saved_case

KINDS = sorted(path.name.removesuffix("-expected.json") for path in SAVED.glob("*-expected.json"))
PARTYKIT = ["partykit_numbers", "partykit_classes", "partykit_survival"]
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")


def assert_equals_r(name, folder):
    (path, X, y), expected = saved_case(name, folder), json.loads((folder / f"{name}-expected.json").read_text())
    forest = cpi.load_forest(path, X, y)
    assert forest.apply(X).tolist() == expected["leaves"]
    assert [tree.in_bag.tolist() for tree in forest.trees] == expected["bags"]
    ours, exported = (cpi.importance(model, X, y).values for model in (forest, folder / f"{name}.json"))
    assert set(ours.index) <= set(X.columns)
    pd.testing.assert_series_equal(ours, exported.reindex_like(ours), rtol=1e-12)


@pytest.mark.parametrize("name", KINDS)
def test_leaves_and_bags_are_those_of_r_and_values_those_of_the_export(name):
    assert_equals_r(name, SAVED)


def assert_partykit_equals_r(folder):
    (forest, X, y), expected = exported_case(folder), json.loads((folder / "expected.json").read_text())
    assert forest.apply(X).T.tolist() == expected["leaves"]
    assert [tree.in_bag.tolist() for tree in forest.trees] == expected["bags"]
    if "forest" in expected:
        np.testing.assert_allclose(forest.predict(X), np.reshape(expected["forest"], (len(X), -1)), atol=1e-12)
    assert np.isfinite(cpi.importance(forest, X, y, "party").values).all()


@pytest.mark.parametrize("name", PARTYKIT)
def test_partykit_is_exported(name):
    assert_partykit_equals_r(FROM_R / name)


@needs_r
@pytest.mark.slow
def test_files_made_afresh_in_r(tmp_path):
    for script in ("saved.R", "partykit.R"):
        subprocess.run(["Rscript", FROM_R / script, tmp_path, files("cpi_adapters.r") / "export.R"], check=True)
    for name in KINDS:
        assert_equals_r(name, tmp_path)
    for name in PARTYKIT:
        assert_partykit_equals_r(tmp_path / name)


@pytest.mark.parametrize("name", ["ranger", "randomForest_classes", "caret", "workflow"])
def test_the_adapter_conforms(name):
    assert check_adapter("rds", *saved_case(name))["refuses_shuffled_y"] == "passed"


def test_a_factors_dummies_move_together_and_never_condition_on_each_other():
    result = cpi.importance(*saved_case("caret"), cpi.Grid(0))
    assert result.values.index.tolist() == ["size", "soil", "grade", "sunny", "town", "age", "day", "hour"]
    assert not np.diag(result.conditioning).any() and result.info["notes"][0].startswith("The bags were drawn again")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["importance", "explain"])
@pytest.mark.parametrize("name", ["ranger", "caret", "parsnip_rf"])
def test_the_commands_take_a_saved_model_and_a_table_with_dates(run_cpi, command, name):
    run = run_cpi(command, SAVED / f"{name}.rds", SAVED / "data.csv", "--format", "csv")
    assert run.code == 0 and sorted(line.split(",")[0] for line in run.out.split()[1:]) == sorted(saved_case(name)[1])


def test_several_forests_are_named_and_one_is_chosen():
    with pytest.raises(cpi.CPIError, match=r"'one', 'more\$fits\$b'.*--option forest=one"):
        cpi.load_forest(SAVED / "workspace.RData")
    chosen = [cpi.load_forest(SAVED / "workspace.RData", forest=name) for name in ("one", "more$fits$b")]
    assert [len(forest.features) for forest in chosen] == [8, 5]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("recipe", r"(?s)a recipe \(step_normalize\).*extract_fit_engine\(model\).*bake"),
        ("preprocess", r"(?s)preProcess.*model\$finalModel"),
        ("poly", r"(?s)poly\(size, 2\).*raw = FALSE"),
        ("lm", "no fitted forest.* but lm"),
    ],
)
def test_what_only_r_can_compute_is_refused_by_name(name, message):
    with pytest.raises(cpi.UnsupportedModelError, match=message):
        cpi.load_forest(SAVED / f"{name}.rds")


def test_labels_that_random_forest_lost_are_asked_for():
    _, X, y = saved_case("ranger")
    with pytest.raises(cpi.DataMismatchError, match=r"no labels.*grade.*levels="):
        cpi.load_forest(SAVED / "labels_lost.rds", X, y)
    assert cpi.load_forest(SAVED / "labels_lost.rds", X, y, levels={"grade": ["low", "mid", "high"]}).in_bag.any()


def test_equal_cutoffs_are_none_as_are_those_of_an_export_of_format_1():
    for suffix in (".rds", ".json"):
        assert cpi.load_forest(SAVED / f"randomForest_classes{suffix}").targets[0].cutoffs is None


def test_an_export_of_format_2_opens_with_its_cutoffs():
    forest = cpi.load_forest(Path(__file__).with_name("samples") / "randomForest.v2.json")
    assert forest.targets[0].cutoffs == (0.2, 0.3, 0.5)


def test_without_bags_the_error_has_the_call_that_keeps_them():
    with pytest.raises(
        cpi.InBagError, match=r"randomForest\(formula = y ~ size, data = d, ntree = 2, keep.inbag = TRUE\)"
    ):
        cpi.importance(SAVED / "no_bags.rds", *saved_case("ranger")[1:])


def test_any_name_and_compression_will_do_but_zstd(tmp_path):
    content = (SAVED / "no_bags.rds").read_bytes()
    for name, packed in {"model": gzip.compress(content), "MODEL.RDS": content}.items():
        (tmp_path / name).write_bytes(packed)
        assert len(cpi.load_forest(tmp_path / name).trees) == 2
    (tmp_path / "model.rds").write_bytes(b"\x28\xb5\x2f\xfd" + content)
    with pytest.raises(cpi.UnsupportedModelError, match=r'(?s)zstd.*readRDS\(".*model.rds"\); cpi_export\(model'):
        cpi.load_forest(tmp_path / "model.rds")


@needs_r
@pytest.mark.slow
@pytest.mark.parametrize(
    "fit",
    [
        "party::cforest(y ~ size + age, d, controls = party::cforest_unbiased(ntree = 3, mtry = 1))",
        "partykit::cforest(y ~ size + age, d, ntree = 3)",
        "caret::train(y ~ poly(size, 2), d, method = 'rf', ntree = 3, keep.inbag = TRUE, tuneGrid = data.frame(mtry = "
        "1))",
        f"readRDS('{SAVED / 'recipe.rds'}')",
    ],
    ids=["party", "partykit", "poly", "recipe"],
)
def test_the_line_in_a_refusal_exports_the_forest(tmp_path, fit):
    shutil.copy(files("cpi_adapters.r") / "export.R", tmp_path)
    start = f"your_data <- d <- read.csv('{SAVED / 'data.csv'}');"
    subprocess.run(["Rscript", "-e", f"{start} saveRDS({fit}, 'model.rds')"], cwd=tmp_path, check=True)
    with pytest.raises(cpi.UnsupportedModelError) as refusal:
        cpi.load_forest(tmp_path / "model.rds")
    subprocess.run(["Rscript", "-e", start + str(refusal.value).splitlines()[-1]], cwd=tmp_path, check=True)
    _, X, y = exported_case(tmp_path)
    assert len(cpi.importance(tmp_path / "forest.json", X, y).values) == 2
