"""Bags that ranger did not keep. Forests that did keep them are the oracle."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import cpi_engine as cpi
from cpi_adapters.r.bags import seeds_after
from cpi_adapters.r.draws import drawn_rows
from tests.support import SAVED, correlated, saved_case


@pytest.mark.parametrize("n_seeds", [20, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["ranger", "ranger_votes", "ranger_probability", "ranger_subsample"])
def test_a_wrong_seed_is_never_accepted(name, n_seeds):
    path, X, y = saved_case(name)
    for seed in [5 + 2**31, 123456789 + 2**31, *range(6, 4 + n_seeds)]:
        with pytest.raises(cpi.InBagError, match=r"(?s)does not give the bags.*keep\.inbag = TRUE"):
            cpi.load_forest(path, X, y, seed=seed)


def without_bags(name, folder):
    fit = json.loads((SAVED / f"{name}.json").read_text())
    bags = fit.pop("inbag.counts")
    (folder / "forest.json").write_text(json.dumps(fit))
    return folder / "forest.json", bags


@pytest.mark.parametrize(
    ("name", "options"),
    [("ranger", {"seed": 123456789}), ("ranger_votes", {}), ("ranger_subsample", {"sample_fraction": 0.7})],
)
def test_json_has_lost_the_call_and_takes_its_arguments_as_options(tmp_path, name, options):
    path, bags = without_bags(name, tmp_path)
    assert [tree.in_bag.tolist() for tree in cpi.load_forest(path, *saved_case(name)[1:], **options).trees] == bags


def test_other_rows_get_no_bags_and_can_be_scored_as_held_out():
    path, X, y = saved_case("ranger")
    with pytest.raises(
        cpi.InBagError, match=r"(?s)not the training data.*ranger\(y ~ \., d, num.trees = 4, seed = 123456789"
    ):
        cpi.importance(path, X, y[::-1].to_numpy())
    new_y = np.random.default_rng(0).normal(y.mean(), y.std(), 40)
    assert cpi.importance(path, X[:40].assign(size=new_y), new_y, rows="held_out").info["rows"] == "held_out"


def test_a_record_that_fits_any_bags_confirms_none(tmp_path):
    stump = {"child.nodeIDs": [[1, 0, 0], [2, 0, 0]], "split.varIDs": [0, 0, 0], "split.values": [0.5, 0, 1]}
    forest = {name: [value] * 30 for name, value in stump.items()} | {"num.trees": 30, "treetype": "Classification"}
    forest |= {"is.ordered": True, "independent.variable.names": "x", "class.values": [0, 1]}
    y = np.arange(100) % 2
    fit = {"forest": forest, "num.samples": 100, "predictions": y.tolist(), "prediction.error": 0}
    (tmp_path / "forest.json").write_text(json.dumps(fit))
    with pytest.raises(cpi.InBagError, match="too slight"):
        cpi.load_forest(tmp_path / "forest.json", y[:, None], y, seed=1)


def test_the_seed_after_set_seed_is_rs():
    # As printed by: set.seed(k); floor(runif(1, 0, .Machine$integer.max))
    assert seeds_after(np.array([1, 42])).tolist() == [570175512, 1964531018]


@pytest.mark.parametrize(
    ("replace", "on_macos", "expected"),
    # As printed by C++ programs built with each library, for mt19937_64(5) and 11 rows.
    [
        (True, False, [7, 0, 2, 7, 0, 1, 1, 7, 8, 2, 0]),
        (False, False, [9, 5, 6, 8, 3, 7, 1, 2, 0, 10, 4]),
        (True, True, [6, 0, 8, 2, 4, 1, 3, 9, 8, 10, 6]),
        (False, True, [6, 1, 10, 5, 8, 0, 9, 4, 7, 3, 2]),
    ],
)
def test_the_draws_are_those_of_both_standard_libraries(replace, on_macos, expected):
    assert drawn_rows(5, 11, 11, replace, on_macos).tolist() == expected


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.slow
@pytest.mark.parametrize("response", ["y", "factor(y > 0)"])
def test_the_search_finds_any_seed(tmp_path, response):
    X, y = correlated(300)
    X.assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    script = (
        f"d <- read.csv('d.csv'); d$y <- with(d, {response}); hidden <- 1987654321;"
        "saveRDS(ranger::ranger(y ~ ., d, seed = hidden), 'lost.rds');"
        "saveRDS(ranger::ranger(y ~ ., d, seed = hidden, keep.inbag = TRUE), 'kept.rds')"
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    lost, kept = (
        cpi.load_forest(tmp_path / f"{name}.rds", X, y if response == "y" else y > 0) for name in ("lost", "kept")
    )
    assert (lost.in_bag == kept.in_bag).all() and "seed 1987654321" in lost.notes[0]
