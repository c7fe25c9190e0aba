"""`cpi_export` in R itself."""

import shutil
import subprocess
from importlib.resources import files

import numpy as np
import pytest

import cpi_engine as cpi
from tests.support import correlated, exported_case

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
X, Y = correlated(150)


def run_in_r(folder, table, code):
    table.to_csv(folder / "d.csv", index=False)
    script = f'source("{files("cpi_adapters.r") / "export.R"}"); set.seed(1); d <- read.csv("d.csv"); {code}'
    return subprocess.run(["Rscript", "-e", script], cwd=folder, capture_output=True, text=True, check=False)


def test_a_formula_may_call_any_function(tmp_path):
    terms = "a + b:c + cut(b, -9:9) + stats::plogis(b) + twice(c)"
    fit = f"twice <- function(x) 2 * x; f <- randomForest::randomForest(y ~ {terms}, d, ntree = 5, keep.inbag = TRUE)"
    assert run_in_r(tmp_path, X.assign(y=Y), f"{fit}; cpi_export(f, data = d)").stderr == ""
    assert len(cpi.importance(*exported_case(tmp_path), "marginal").values) == 6


def test_y_over_many_orders_of_magnitude_is_recognized(tmp_path):
    y = np.exp(7 * X["a"])
    run_in_r(tmp_path, X.assign(y=y), "cpi_export(randomForest::randomForest(y ~ ., d, ntree = 10, keep.inbag = TRUE))")
    for model in (tmp_path / "forest.json", cpi.load_forest(tmp_path / "forest.json")):
        assert cpi.importance(model, X, y, "marginal").info["trees_scored"] == 10
        with pytest.raises(cpi.DataMismatchError):
            cpi.importance(model, X, y.to_numpy()[::-1], "marginal")


def test_a_forest_without_bags_is_warned_of_in_r(tmp_path):
    assert "keep.inbag" in run_in_r(tmp_path, X.assign(y=Y), "cpi_export(ranger::ranger(y ~ ., d), data = d)").stderr


def test_a_jsonlite_that_caps_the_digits_is_refused(tmp_path):
    capped = (
        'real <- jsonlite::toJSON; assignInNamespace("toJSON", function(x, digits, ...) real(x, digits = I(15), ...), '
        '"jsonlite")'
    )
    done = run_in_r(tmp_path, X.assign(y=Y), f"{capped}; cpi_export(ranger::ranger(y ~ ., d), data = d)")
    assert done.returncode and "1.8.5" in done.stderr and not (tmp_path / "forest.json").exists()
