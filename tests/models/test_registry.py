import subprocess
import sys
import textwrap

import pytest

import cpi_engine as cpi
from cpi_engine.models.plugins import registry
from tests.support import correlated

PLUGIN = """
import cpi_engine as cpi

class Greedy:
    name = __name__
    def accepts(self, model):
        return {accepts}
    def load(self, model, training, value=1.0):
        tree = cpi.Tree(left=[-1], right=[-1], feature=[0], threshold=[0], value=[value])
        return cpi.Forest(features=[cpi.Feature()], trees=[tree])

@cpi.hookimpl
def cpi_register_adapters():
    return [Greedy()]
"""
WORKING = PLUGIN.format(accepts="True")
OPENER = """
"Lists of slopes."
import cpi_engine as cpi

@cpi.hookimpl
def cpi_open_model(model):
    if str(model).endswith(".slopes"):
        names, slopes = zip(*map(str.split, model.read_text().splitlines()))
        return cpi.Source(lambda rows: rows @ list(map(float, slopes)), columns=names, notes=["Made by hand."])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a module into a distribution with an entry point."""
    names = []

    def make(name, source):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[cpi_engine]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        names.append(name)
        registry.cache_clear()

    yield make
    registry.cache_clear()
    for name in names:
        sys.modules.pop(name, None)


def test_an_outside_adapter_is_asked_first_and_gets_its_options(install, regression):
    install("mine", WORKING)
    forest = cpi.load_forest(regression.model, value=7)
    assert forest.adapter == "mine" and forest.trees[0].value[0, 0] == 7
    with pytest.raises(cpi.CPIError, match=r"no option 'valu'\. It has 'value'"):
        cpi.load_forest(regression.model, valu=7)


def test_two_of_equal_standing_are_both_named_and_adapter_settles_it(install, regression):
    install("one", WORKING)
    install("two", WORKING)
    with pytest.raises(cpi.UnsupportedModelError, match=r"'one', 'two'.*adapter="):
        cpi.load_forest(regression.model)
    assert [cpi.load_forest(regression.model, adapter=name).adapter for name in ("two", "sklearn")] == [
        "two",
        "sklearn",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "import absent_library",
        "raise SystemExit(1)",
        "pass",
        WORKING.replace("[Greedy()]", "[Greedy]"),
        WORKING.replace("[Greedy()]", "1 / 0"),
        WORKING.replace("cpi_register_adapters", "cpi_register_adapter"),
    ],
)
@pytest.mark.filterwarnings("default")
def test_a_broken_plugin_is_reported_and_takes_no_other_down(install, regression, run_cpi, source):
    install("broken", source)
    with pytest.warns(UserWarning, match="broken"):
        assert cpi.load_forest(regression.model).adapter == "sklearn"
    code, out, _ = run_cpi("adapters")
    assert code == 0 and "FAILED" in out and "ranger" in out


def test_an_adapter_that_fails_to_answer_is_passed_over(install, regression):
    install("careless", PLUGIN.format(accepts="model.absent"))
    with pytest.warns(UserWarning, match="careless"):
        assert cpi.load_forest(regression.model).adapter == "sklearn"


def test_an_unknown_file_lists_the_adapters(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    with pytest.raises(cpi.UnsupportedModelError, match=r"data\.csv.*CatBoost.*MLflow.*ONNX.*ranger.*lambda rows"):
        cpi.load_forest(tmp_path / "data.csv")


def test_finding_the_adapters_imports_no_backend():
    code = (
        "import sys, cpi_engine as cpi, cpi_engine.models.plugins as r; cpi.importance; r.registry();"
        "print([name for name in ('sklearn', 'matplotlib', 'xgboost', 'lightgbm', 'onnx') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_plugin_may_only_open_a_file_that_is_predicted_through(install, tmp_path, run_cpi):
    install("slopes", OPENER)
    (tmp_path / "model.slopes").write_text("c 1\na 2")
    X, y = correlated(100)
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    result = cpi.explain(tmp_path / "model.slopes", X, y, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(((2 * X["a"] + X["c"] - y) ** 2).mean())
    assert set(result.values.index) == {"a", "c"} and "Made by hand." in result.info["notes"]
    run = run_cpi("explain", tmp_path / "model.slopes", tmp_path / "data.csv", "--target", "y", "--held-out")
    assert "needed" in run.out and "Lists of slopes" in run_cpi("adapters").out


@pytest.mark.parametrize(
    ("name", "content", "package", "extra"),
    [
        ("model.cbm", b"CBM1....", "catboost", "catboost"),
        ("model.onnx", b"\x08\x08", "onnxruntime", "onnx"),
        ("MLmodel", b"flavors: {}", "yaml", "mlflow"),
    ],
)
def test_a_missing_extra_is_named(name, content, package, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cpi.UnsupportedModelError, match=rf"cpi-engine\[{extra}\]"):
        cpi.open_model(tmp_path / name)
