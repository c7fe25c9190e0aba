"""The part of the benchmark that runs on a Dask cluster."""

from functools import partial

import joblib
import numpy as np
from distributed import Client

import cpi_engine as cpi
from tests.benchmarks.common import correlated_blocks, in_turn, row


def slow_model(rows):
    return np.array([sum(value for _ in range(150) for value in cells[::4]) / 150 for cells in rows.tolist()])


def cluster():
    X, y = correlated_blocks(1000, 8)
    explaining = partial(cpi.explain, slow_model, X, y, rows="held_out")
    cpi.explain(slow_model, X[:50], y[:50], rows="held_out")

    def on_cluster():
        with joblib.parallel_config(backend="dask"):
            explaining()

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        together, alone = in_turn(on_cluster, explaining, repeats=5)
    row("A slow Python function, 1,000 by 8, on two Dask processes", together, "one process", alone)
