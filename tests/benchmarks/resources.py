"""The parts of the benchmark that measure memory, traffic and the wait for Ctrl-C."""

import ctypes
import pickle
import re
import signal
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from distributed import Client, LocalCluster

import cpi_engine as cpi
from tests.benchmarks.common import fitted, row, seconds


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def heard_at(work):
    """When the work began and ended, and between them when Python took a signal. One is sent every 20 ms."""
    times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.array([*times, time.perf_counter()])


def million():
    model, X, y = fitted(1_000_000)
    own_size = sum(tree.tree_.__getstate__()["nodes"].nbytes + tree.tree_.value.nbytes for tree in model)
    predicting = seconds(partial(model.predict, X), 1)
    for method in ("grid", "matched"):
        cpi.importance(*fitted(1000, 20, 2), method)
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, work = megabytes("VmRSS"), f"`{method.title()}`, 1,000,000 by 20"
        heard = heard_at(partial(cpi.importance, model, X, y, method))
        row(work, np.ptp(heard), "`predict`", predicting)
        row("Its extra peak memory", megabytes("VmHWM") - before, "model + 4 X", (own_size + 4 * X.nbytes) / 1e6, "MB")
        row("Its longest wait for Ctrl-C", np.diff(heard).max(), "the run, per tree", np.ptp(heard) / len(model))


def loopback_bytes():
    return int(re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[1])


def cluster():
    model, X, y = fitted(100_000)
    trees = sum(len(pickle.dumps(tree, 5)) for tree in cpi.load_forest(model).trees)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as local, Client(local), joblib.parallel_config(backend="dask"):
        cpi.importance(*fitted(1000, 20, 8))
        before = loopback_bytes()
        took = seconds(partial(cpi.importance, model, X, y), 1)
        sent = loopback_bytes() - before
    row(
        "Default, 100,000 by 20, two Dask workers", took, "one thread", seconds(partial(cpi.importance, model, X, y), 1)
    )
    # Each tree passes through the scheduler. The data goes to it, and from there to both workers.
    row(
        "Traffic to two Dask workers, 100,000 by 20",
        sent / 1e6,
        "2 × trees + 3 × data",
        (2 * trees + 3 * len(X) * (12 * X.shape[1] + 16)) / 1e6,
        "MB",
    )
