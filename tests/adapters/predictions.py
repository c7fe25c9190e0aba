"""Drawn data for the tests that hold `Forest.predict` against a library's own prediction."""

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_engine.testing import native_predict
from tests.adapters.oracles import mixed_frame

OUTCOMES = {
    "number": lambda signal: 3 + signal,
    "positive": lambda signal: np.exp(signal / 2),
    "share": lambda signal: 1 / (1 + np.exp(-signal)),
    "two": lambda signal: (signal > 0.8).astype(int),
    "three": lambda signal: pd.qcut(signal, [0, 0.2, 0.5, 1], labels=False),
    "numbers": lambda signal: np.column_stack([signal, signal**2]),
    "labels": lambda signal: np.column_stack([signal > 0, np.abs(signal) > 1]).astype(int),
}


def drawn(outcome, seed, categories=True, n=150):
    """X, y, and new rows."""
    X, signal = mixed_frame(n, seed, categories)
    return X, OUTCOMES[outcome](signal), mixed_frame(60, seed + 1, categories)[0]


def assert_predicts(model, rows, expected, precision, **arguments):
    """Both the forest and `native_predict` give what is expected. `precision` is a share of the largest prediction."""
    forest, expected = cpi.load_forest(model, **arguments), np.reshape(expected, (len(expected), -1))
    assert forest.prediction_note is None
    options = {name: value for name, value in arguments.items() if name not in ("X", "y")}
    for found in (forest.predict(rows), native_predict(model, rows, **options)):
        assert found.shape == expected.shape
        assert np.abs(found - expected).max() <= precision * np.abs(expected).max()
    return forest


def both_classes(shares):
    return np.column_stack([part for share in shares.reshape(len(shares), -1).T for part in (1 - share, share)])
