import io
import json

import pandas as pd
import pytest

import cpi_engine as cpi
from tests.support import correlated, grow

pytestmark = pytest.mark.filterwarnings("default")
X, y = correlated(300)
X = X.rename(columns={"d": "=1+1"})
DATA = ("--data", "data.csv", "--target", "y")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("data.csv", index=False)
    grown = {"one": grow("sklearn", X, y), "two": grow("xgboost", X, y, seed=987654)}
    grown["less"] = grow("sklearn", X.drop(columns="c"), y)
    grown["two"].get_booster().save_model("two.json")
    for name in ("one", "less"):
        cpi.load_forest(grown[name]).save(f"{name}.cpi")
    return grown


def test_compare_gives_the_librarys_numbers(run_cpi, models):
    run = run_cpi("compare", "one.cpi", "b=two.json", *DATA, "--option", "b:seed=987654", "--format", "json")
    expected = cpi.compare({"one": models["one"], "b": models["two"]}, X, y)
    assert json.loads(run.out)["values"] == expected.values.to_dict("index")
    assert "Model 'two'" in run_cpi("compare", "one.cpi", "two.json", *DATA).err


def test_min_agreement_is_a_gate(run_cpi, models):
    assert run_cpi("compare", "one.cpi", "one.cpi", *DATA, "--min-agreement", 1).code == 0
    run = run_cpi("compare", "one.cpi", "less.cpi", *DATA, "--min-agreement", 0.9, "--format", "csv")
    assert run.code == 1 and "'one' and 'less' agree 0." in run.err and "\n'=1+1," in run.out


def test_max_loss_increase_is_a_gate(run_cpi, models):
    run = run_cpi("compare", "one.cpi", "less.cpi", *DATA, "--max-loss-increase", 0.05, "--format", "json")
    assert (
        run.code == 1 and "the loss of 'less' lies" in run.err and json.loads(run.out)["losses"]["less"]["ci_low"] > 0
    )
    assert run_cpi("compare", "less.cpi", "one.cpi", *DATA, "--max-loss-increase", 0).code == 0


def test_sweep_gives_the_librarys_numbers(run_cpi, models):
    run = run_cpi("sweep", "one.cpi", "data.csv", "--target", "y", "--thresholds", "1,0.5", "--format", "csv")
    found = pd.read_csv(io.StringIO(run.out), index_col="feature", dtype=str).map(float)
    assert found.to_numpy().tolist() == cpi.threshold_sweep(models["one"], X, y, [1, 0.5]).values.to_numpy().tolist()
    run = run_cpi("sweep", "one.cpi", "data.csv", "--target", "y", "--format", "json")
    assert list(json.loads(run.out)["ranks"]["a"]) == ["1.0", "0.99", "0.95", "0.9", "0.8"]


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (("importance", "one.cpi", "data.csv", "--target", "y", "--plot", "out.png"), b"\x89PNG"),
        (("sweep", "one.cpi", "data.csv", "--target", "y", "--plot", "out.PDF"), b"%PDF"),
        (("compare", "one.cpi", "less.cpi", *DATA, "--plot", "out.svg"), b"<?xml"),
        (("report", "one.cpi", *DATA, "--output", "out.html"), b"<!DOCTYPE html>"),
    ],
)
def test_files_are_written(run_cpi, models, tmp_path, arguments, start):
    assert run_cpi(*arguments).code == 0
    assert (tmp_path / arguments[-1]).read_bytes().lstrip().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("compare", "one.cpi"), "two or more"),
        (("compare", "a=one.cpi", "a=less.cpi"), "same name"),
        (("compare", "one.cpi", "less.cpi", "--option", "on:seed=1"), "Did you mean 'one'"),
        (("compare", "one.cpi", "less.cpi", "--min-agreement", 80), "from 0 to 1"),
        (("compare", "one.cpi", "less.cpi", "--plot", "out.docx"), ".png"),
        (("report", "one.cpi", "--output", "data.csv"), "one of the inputs"),
    ],
)
def test_bad_input_gets_one_message(run_cpi, models, arguments, message):
    run = run_cpi(*arguments, *DATA)
    assert (run.code, run.out) == (2, "") and message in run.err
