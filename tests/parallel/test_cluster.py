"""A real cluster of worker processes, on loopback."""

import os
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import cpi_engine as cpi
from tests.support import correlated, grow

pytestmark = pytest.mark.slow
X, y = correlated(300)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def plugins(client):
    return client.run(lambda dask_worker: sorted(dask_worker.plugins))


@pytest.mark.parametrize("options", [{"method": "matched", "per_row": True}, {"n_repeats": 2, "random_state": 0}])
def test_the_numbers_are_those_of_the_serial_run(client, options):
    model, before = grow("sklearn", X, y, 12), plugins(client)
    with joblib.parallel_config(backend="dask"):
        result = cpi.importance(model, X, y, **options)
    serial = cpi.importance(model, X, y, **options)
    assert result.per_tree.equals(serial.per_tree) and result.diagnostics.equals(serial.diagnostics)
    assert plugins(client) == before


def test_an_error_on_a_worker_reaches_the_caller(client, regression):
    with joblib.parallel_config(backend="dask"), pytest.raises(cpi.CPIError, match="one loss per row"):
        cpi.importance(*regression, loss=lambda y, prediction: 0.0)


def test_each_worker_gets_the_data_once_and_one_may_die(client, tmp_path):
    class Loss:
        """It is shipped with the data. It notes each arrival, and kills one worker on the way."""

        calls = 0

        def __setstate__(self, state):
            with Path(tmp_path, "arrivals").open("a") as log:
                log.write(f"{os.getpid()}\n")

        def __getstate__(self):
            return True

        def __call__(self, y, prediction):
            self.calls += 1
            if self.calls == 8 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os._exit(1)
            return abs(y - prediction)

    model = grow("sklearn", X, y, 40)
    with joblib.parallel_config(backend="dask"):
        result = cpi.importance(model, X, y, loss=Loss())
    np.testing.assert_array_equal(result.per_tree, cpi.importance(model, X, y, loss="absolute_error").per_tree)
    arrivals = [pid for pid in (tmp_path / "arrivals").read_text().split() if pid != str(os.getpid())]
    assert (tmp_path / "killed").exists() and len(arrivals) == len(set(arrivals)) >= 2


@pytest.mark.parametrize("way", ["out of bag", "folds", "function"])
def test_explain_gives_the_numbers_of_the_serial_run(client, way):
    model = grow("sklearn", X, y, 12)
    keywords = {"out of bag": {}, "folds": {"cv": 3}, "function": {"rows": "held_out"}}[way]
    model = model.predict if way == "function" else model
    with joblib.parallel_config(backend="dask"):
        result = cpi.explain(model, X, y, **keywords)
    serial = cpi.explain(model, X, y, **keywords)
    assert result.to_frame().equals(serial.to_frame()) and result.effects("a").equals(serial.effects("a"))
    assert "cpi-engine" not in str(plugins(client))


def test_explain_sends_a_worker_only_blocks_of_rows(client, tmp_path):
    caller, (many, outcome) = os.getpid(), correlated(5000)
    many = many.assign(key=np.arange(len(many)) + 0.5)

    def model(table):
        if os.getpid() != caller:
            (tmp_path / str(table["key"].nunique())).touch()
        return table.iloc[:, 0]

    with joblib.parallel_config(backend="dask"):
        cpi.explain(model, many, outcome, rows="held_out", features=[many.columns[0]])
    assert 0 < max(int(each.name) for each in tmp_path.iterdir()) < len(many) / 2


def test_a_selection_is_that_of_the_serial_run(client):
    model = grow("sklearn", X, y, 5, 4)
    with joblib.parallel_config(backend="dask"):
        result = cpi.select(model, X, y, cv=2)
    serial = cpi.select(model, X, y, cv=2)
    assert result.path.equals(serial.path) and (result.kept, result.cost_high) == (serial.kept, serial.cost_high)
