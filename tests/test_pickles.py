"""Pickles outlive the layout of the package."""

import io
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from tests import release_work
from tests.support import ROOT

# Each release, and a name in its pickles that is no longer used.
RELEASES = {"7552b9c": b"cpi_engine.conditioning.grid", "615a9f1": b"_per_donor", "1a3ccf7": b"direct and gain"}


def our_modules_in(thing):
    found = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(thing))).load()
    return {module for module in found if module.startswith("cpi_")}


def test_new_pickles_name_public_paths_only():
    assert our_modules_in(release_work.objects()) == {"cpi_engine", "cpi_adapters.sklearn"}


def test_a_result_is_pickled_as_the_content_of_its_file(tmp_path):
    made = release_work.objects()
    for result in (made["result"], made["explanation"], made["dependence"]):
        result.save(tmp_path / "result.json")
        assert list(result.__getstate__()) == list(json.loads((tmp_path / "result.json").read_text()))
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_pickle_keeps_row_labels_that_a_file_turns_into_text():
    X, y = release_work.rows()
    X = pd.DataFrame(X, pd.MultiIndex.from_product([pd.date_range("2020", periods=75), ["a", "b"]]))
    result = cpi.explain(lambda rows: rows[0], X, y, rows="held_out")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).per_row, result.per_row)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_pickles_of_each_release_open_and_hold_todays_numbers(release, tmp_path):
    source = subprocess.run(["git", "archive", release, "cpi_engine", "cpi_adapters"], cwd=ROOT, capture_output=True)
    if source.returncode:
        pytest.skip("it needs the history of the repository")
    subprocess.run(["tar", "x"], input=source.stdout, cwd=tmp_path, check=True)
    stored, environment = tmp_path / "stored.pickle", {**os.environ, "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-P", release_work.__file__, stored], env=environment, check=True)
    assert RELEASES[release] in stored.read_bytes()
    # In a process that has not imported the package yet.
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.load(open({str(stored)!r}, 'rb'))"], check=True)

    old, new, (X, y) = pickle.loads(stored.read_bytes()), release_work.objects(), release_work.rows()
    assert old["plain"] == new["plain"] and type(old["error"]) is cpi.InBagError
    assert all(repr(old[name]) == repr(new[name]) for name in ("result", "sweep"))
    assert set(repr(old["comparison"]).splitlines()) <= set(repr(new["comparison"]).splitlines())  # now with verdicts
    assert old["selector"][-1].method == cpi.Grid(0.9)
    for view in (
        lambda made: made["selector"].predict(X),
        lambda made: made["selector"][-1].importance_.conditioning,
        lambda made: made["selector"][-1].feature_importances_,
        lambda made: made["result"].inference(),
        lambda made: cpi.importance(made["forest"], X, y, "marginal").values,
    ):
        np.testing.assert_allclose(view(old), view(new), rtol=1e-12, atol=1e-12)
    assert release_work.as_printed(old) == old["printed"]
    assert release_work.as_printed(pickle.loads(pickle.dumps(old))) == old["printed"]
    old["result"].save(tmp_path / "result.json")
    assert our_modules_in(old) == our_modules_in(new)
