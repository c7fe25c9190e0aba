"""The code in the README and the docs runs as it stands."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import cpi_engine as cpi
from cpi_engine import testing
from cpi_engine.models import hooks
from cpi_engine.testing.conformance import CHECKS
from tests.support import EXAMPLES, HOSTILE_NAMES, ROOT, correlated

# Other processors round otherwise, which can pick other donors and so move a number as another seed would. So a
# number may be off by this share of the largest in its column, or by its last digit.
TOLERANCE = 0.05
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name != "README.md")) for page in PAGES],
)
@pytest.mark.filterwarnings("default")
def test_each_pages_code_prints_what_it_shows(page, run_cpi, capsys, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    names, printed = {"__name__": "__main__"}, None
    for language, code in re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "r" and shutil.which("Rscript"):
            subprocess.run(["Rscript", "-e", code], check=True)
        elif language == "r" and "cpi_export" in code:
            pytest.skip("the rest of the page needs R")
        elif language == "sh" and code.startswith("python -m"):
            subprocess.run(code.replace("python", shlex.quote(sys.executable), 1), shell=True, check=True)
        elif language == "sh":
            for command in re.findall(r"(?:^|/bin/)cpi (.*)", code.replace("\\\n", ""), re.M):
                status, printed, err = run_cpi(*shlex.split(command, comments=True))
                assert status == 0, err
        elif language == "output":
            require_shown(page, code, re.sub(r" +$", "", printed, flags=re.M))


def require_shown(page, shown, printed):
    if os.environ.get("CPI_UPDATE_DOCS"):
        text = page.read_text(encoding="utf-8")
        page.write_text(text.replace(f"```output\n{shown}```", f"```output\n{printed}```", 1), encoding="utf-8")
    else:
        assert differences(shown, printed) == []


def differences(shown, printed):
    """The lines that differ in a word, or in a number by more than the tolerance."""
    pairs = list(zip_longest(shown.splitlines(), printed.splitlines(), fillvalue="(no line)"))
    # Lines with as many numbers and words as each other form a table.
    largest = defaultdict(float)
    for line, _ in pairs:
        for column, number in enumerate(numbers := NUMBER.findall(line)):
            key = len(line.split()), len(numbers), column
            largest[key] = max(largest[key], abs(float(number)))

    def agree(line, other):
        if NUMBER.sub("#", line).split() != NUMBER.sub("#", other).split():
            return False
        numbers = NUMBER.findall(line)
        for column, (number, found) in enumerate(zip(numbers, NUMBER.findall(other), strict=True)):
            last_digit = min(10.0 ** Decimal(number).normalize().as_tuple().exponent, 1)
            slack = max(TOLERANCE * largest[len(line.split()), len(numbers), column], 1.01 * last_digit)
            if abs(float(found) - float(number)) > slack:
                return False
        return True

    return [pair for pair in pairs if not agree(*pair)]


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("1024.0", "1001.0", True),
        ("-35.0", " -9.0", True),
        ("1024.0", "900.0", False),
        ("1526.0 1024.0 needed", "0.0 -5.0 unused", False),
        ("needed", "used", False),
        ("s5", "s4", False),
        ("replaceable", "replaceable\nage 1.0 1.0 used", False),
    ],
)
def test_a_changed_word_or_number_is_noticed(old, new, passes):
    shown = "bmi 1526.0 1024.0 needed\ns5 1299.0 -35.0 replaceable"
    assert (differences(shown, shown.replace(old, new)) == []) == passes


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: (.*)", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), re.M)
    public = [f"{module.__name__}.{name}" for module in (cpi, testing) for name in module.__all__]
    assert sorted(listed) == sorted(name for name in public if "__" not in name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    return pytest.importorskip("mlflow")


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_the_recipe_for_mlflow_keeps_the_names(mlflow):
    X, y = correlated(100)
    X.columns = HOSTILE_NAMES
    names = {"cpi": cpi, "mlflow": mlflow, "model": LinearRegression(), "X": X, "y": y}
    names["result"] = cpi.explain(LinearRegression(), X, y, cv=5)
    guide = (ROOT / "docs" / "other-tools.md").read_text("utf-8")
    exec(re.findall(r"```python mlflow\n(.*?)```", guide, re.S)[-1], names)
    folder = Path(mlflow.artifacts.download_artifacts(run_id=names["run"].info.run_id))
    assert {row[0] for row in json.loads((folder / "importance.json").read_text())["data"]} == set(HOSTILE_NAMES)
    assert list(cpi.load_result(folder / "explanation.json").values.index) == HOSTILE_NAMES
    assert (folder / "report.html").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_the_recipe_for_mlflows_gates_runs(mlflow):
    X, y = correlated(600)
    X, y = X.assign(sex=X.index % 2), 1 * (y > y.quantile(0.8))
    options = {"serialization_format": "cloudpickle", "pip_requirements": []}
    mlflow.sklearn.save_model(LogisticRegression(C=0.01).fit(X[:300], y[:300]), "model", **options)
    names = {"model_uri": "model", "X": X[300:], "y": y[300:]}
    guide = (ROOT / "docs" / "other-tools.md").read_text("utf-8")
    exec(re.findall(r"```python mlflow\n(.*?)```", guide, re.S)[0], names)
    assert list(names["result"].values.index) == list(X)


def test_the_guide_names_every_hook_and_check():
    guide = (ROOT / "docs" / "adapters.md").read_text(encoding="utf-8")
    names = [
        *CHECKS,
        *(
            f"{name}({', '.join(inspect.signature(hook).parameters)})"
            for name, hook in vars(hooks).items()
            if name.startswith("cpi_")
        ),
    ]
    assert [name for name in names if f"`{name}`" not in guide] == []
