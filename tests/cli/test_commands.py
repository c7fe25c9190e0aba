import io
import json
import re

import joblib
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import cpi_engine as cpi
from tests.support import EXAMPLES, REFERENCE, correlated, reference_case

pytestmark = pytest.mark.filterwarnings("default")
FOREST, DATA = REFERENCE / "airquality" / "forest.json", REFERENCE / "airquality" / "data.csv"


def values_of(run):
    assert run.code == 0, run.err
    return json.loads(run.out)["values"]


@pytest.mark.parametrize("name", ["airquality", "characters", "iris", "missing", "reading_skills"])
def test_the_command_gives_the_librarys_numbers(run_cpi, name):
    path, X, y, _ = reference_case(name)
    run = run_cpi("importance", path, path.with_name("data.csv"), "--format", "json")
    assert values_of(run) == cpi.importance(path, X, y).values.to_dict()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--method marginal --loss absolute_error", {"method": "marginal", "loss": "absolute_error"}),
        ("--threshold 0.8 --select-on oob --max-depth 3", {"method": cpi.Grid(0.8, "oob", 3)}),
        ("--features Temp,Wind --feature Day --n-jobs 2", {"features": ["Temp", "Wind", "Day"]}),
        ("--n-repeats 2 --random-state 5", {"n_repeats": 2, "random_state": 5}),
        ("--weight Month", {"sample_weight": reference_case("airquality").X["Month"]}),
    ],
)
def test_each_flag_reaches_its_keyword(run_cpi, flags, options):
    run = run_cpi("importance", FOREST, DATA, "--format", "json", *flags.split())
    assert values_of(run) == cpi.importance(*reference_case("airquality")[:3], **options).values.to_dict()


def test_table_csv_and_json_agree(run_cpi, tmp_path):
    assert run_cpi("importance", FOREST, DATA, "--format", "json", "--output", tmp_path / "result.json")[:2] == (0, "")
    result = cpi.load_result(tmp_path / "result.json")
    table = pd.read_csv(io.StringIO(run_cpi("importance", FOREST, DATA, "--format", "csv").out))
    assert table.columns[:2].tolist() == ["feature", "importance"]
    assert table["importance"].tolist() == pytest.approx(result.to_frame()["importance"].tolist())
    assert run_cpi("importance", FOREST, DATA).out == f"{result}\n"


@pytest.fixture
def saved(tmp_path):
    X, y = correlated(1000)
    X.columns = ["=1+1", "[red]", "<script>", "$x$"]
    joblib.dump(RandomForestRegressor(3, random_state=0).fit(X[:900], y[:900]), tmp_path / "model.joblib")
    X.assign(y=y)[:900].to_parquet(tmp_path / "train.parquet")
    X.assign(y=y)[900:].to_csv(tmp_path / "test.csv")
    return tmp_path / "model.joblib", tmp_path / "train.parquet", tmp_path / "test.csv"


def test_a_pickle_is_converted_once_and_then_needs_neither_trust_nor_target(run_cpi, saved, tmp_path):
    model, train, test = saved
    assert "--trust" in run_cpi("importance", model, train, "--target", "y").err
    assert "--target, as one of 'y'" in run_cpi("importance", model, train, "--trust").err
    assert run_cpi("convert", model, tmp_path / "model.cpi", "--data", train, "--trust", "--target", "y").code == 0
    direct = run_cpi("importance", model, train, "--trust", "--target", "y")
    assert run_cpi("importance", tmp_path / "model.cpi", train).out == direct.out
    assert "since the grid was too fine" in direct.out and "[red]" in direct.out
    assert "Warning: The grid collapsed" in run_cpi("importance", tmp_path / "model.cpi", train, "--method", "grid").err
    assert "\n'=1+1," in run_cpi("importance", tmp_path / "model.cpi", test, "--held-out", "--format", "csv").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["importance", "absent.json", DATA], "absent.json"),
        (["importance", FOREST, "absent.csv"], "absent.csv"),
        (["importance", DATA, FOREST], "No adapter reads"),
        (["importance", FOREST, DATA, "--target", "Ozon"], "no column 'Ozon'"),
        (["importance", FOREST, DATA, "--target", "Temp"], "one of the model's features"),
        (["importance", FOREST, DATA, "--threshold", "1.5"], "from 0 to 1"),
        (["importance", FOREST, DATA, "--method", "marginal", "--threshold", "0.5"], "does not apply"),
        (["importance", FOREST, DATA, "--held-out"], "training rows"),
        (["importance", FOREST, DATA, "--option", "seed"], "KEY=VALUE"),
        (["importance", FOREST, DATA, "--output", DATA], "one of the inputs"),
        (["convert", FOREST, "absent/forest.cpi"], "folder that exists"),
    ],
)
def test_bad_input_gives_one_message_and_exit_two(run_cpi, arguments, message):
    code, out, err = run_cpi(*arguments)
    assert (code, out, err.count("Error:")) == (2, "", 1) and message in err


def test_inference_adds_its_columns_in_every_format(run_cpi):
    path, X, y, _ = reference_case("airquality")
    expected = cpi.importance(path, X, y, cpi.Matched(cell_size=4), per_row=True).inference(0.1)
    arguments = ["importance", path, path.with_name("data.csv"), "--method", "matched", "--cell-size", 4]
    table, csv, text = (
        run_cpi(*arguments, "--inference", "--alpha", 0.1, "--format", form).out for form in ("table", "csv", "json")
    )
    found = pd.read_csv(io.StringIO(csv), index_col=0)
    assert found.loc[expected.index, expected.columns].to_numpy() == pytest.approx(expected.to_numpy())
    assert "p_adjusted" in table
    assert json.loads(text)["inference"] == expected.to_dict("index")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_the_run_quietly_and_keeps_the_old_output(run_cpi, ctrl_c, monkeypatch, tmp_path, n_jobs):
    monkeypatch.setattr("cpi_engine.engine.per_tree.totals.Totals.add", ctrl_c)
    (output := tmp_path / "values.csv").write_text("old")
    run = run_cpi("importance", FOREST, DATA, "--n-jobs", n_jobs, "-o", output)
    assert run.code == 130 and not run.out and "Warning" not in run.err
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("x.json", [], '{"format"'),
        ("x.CSV", [], "feature,"),
        ("x.txt", [], "Perm"),
        ("x.csv", ["--format", "json"], "{"),
    ],
)
def test_the_ending_of_the_output_is_its_format_unless_one_is_named(name, flags, start, run_cpi, tmp_path):
    files = EXAMPLES / "airquality.json", EXAMPLES / "airquality.csv"
    assert run_cpi("importance", *files, "--method", "marginal", "-o", tmp_path / name, *flags).code == 0
    assert (tmp_path / name).read_text().startswith(start)


@pytest.mark.parametrize(
    "command",
    [
        "importance MODEL DATA --method mdi",
        "importance MODEL DATA --method marginal --inference",
        "sweep MODEL DATA",
        "compare a=MODEL b=MODEL --data DATA --features Temp",
        "explain MODEL DATA --features Temp",
        "proxies MODEL DATA --protected Month",
        "dependence DATA --seed 1",
    ],
)
def test_the_json_of_every_command_opens_as_what_it_prints(command, run_cpi, tmp_path):
    files = {"MODEL": EXAMPLES / "airquality.json", "DATA": EXAMPLES / "airquality.csv"}
    arguments = [re.sub("MODEL|DATA", lambda found: str(files[found[0]]), word) for word in command.split()]
    assert [run_cpi(*arguments, "-o", tmp_path / name).code for name in ("x.json", "x.txt")] == [0, 0]
    loaded, printed = cpi.load_result(tmp_path / "x.json"), (tmp_path / "x.txt").read_text()
    if arguments[0] == "importance":
        assert "Temp" in repr(loaded) and "Temp" in printed
    else:
        assert f"{loaded}\n" == printed
