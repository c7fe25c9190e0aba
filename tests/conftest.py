import os
import signal
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, settings
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from cpi_engine.cli import main
from tests.benchmarks.designs import strobl
from tests.support import correlated

# For the test workers, which start later. Their libraries' threads would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    phases=[Phase.generate],  # shrinking a failure would train models for minutes
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Fitted(NamedTuple):
    model: object
    X: object
    y: object


@pytest.fixture(scope="session")
def regression():
    X, y = correlated(200)
    return Fitted(RandomForestRegressor(20, min_samples_leaf=8, max_features=2, random_state=0).fit(X, y), X, y)


@pytest.fixture(scope="session")
def classification():
    X, y = correlated(200)
    labels = y.map(lambda value: "low" if value < -1 else "high" if value > 1 else "mid")
    return Fitted(RandomForestClassifier(20, min_samples_leaf=5, random_state=0).fit(X, labels), X, labels)


@pytest.fixture(scope="session")
def deep():
    """A forest whose grid collapses for x1 to x4."""
    X, y, *_ = strobl(500, 0)
    return Fitted(RandomForestRegressor(10, max_features=4, random_state=0).fit(X, y), X, y)


@pytest.fixture
def ctrl_c():
    """Presses it. A background job starts with the signal ignored, so Python's own handler is put in place."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda *_: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, inherited)


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run_cpi(monkeypatch, capsys):
    """Run the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cpi", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code, *capsys.readouterr())

    return run
