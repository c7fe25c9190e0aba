"""The part of the benchmark that measures memory."""

import ctypes
import re
from functools import partial
from pathlib import Path

import cpi_engine as cpi
from tests.benchmarks.common import boosted, row, seconds


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def million():
    (model, X, y), times = boosted(20, 1_000_000), []
    for n_rows in (1000, 100_000, 1_000_000):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = megabytes("VmRSS")
        times.append(seconds(partial(cpi.explain, model, X[:n_rows], y[:n_rows], rows="held_out", per_row=False), 1))
    row("`explain`, XGBoost, 1,000,000 by 20", times[2], "100,000 rows", times[1])
    row("Its extra peak memory", megabytes("VmHWM") - before, "X", X.nbytes / 1e6, "MB")
