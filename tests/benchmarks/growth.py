"""The part of the benchmark that looks for costs that grow faster than the job."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi
from tests.benchmarks.common import correlated_blocks, fitted, in_turn, row


def with_features(n_features, grouped=False, **options):
    groups = {f"pair {at}": [at, at + 1] for at in range(0, n_features, 2)} if grouped else None
    return partial(cpi.importance, *fitted(2000, n_features, 30), groups=groups, **options)


def with_levels(n_levels):
    (X, y), rng = correlated_blocks(20_000, 4), np.random.default_rng(0)
    town = rng.permutation(len(y)) % n_levels
    X, y = pd.DataFrame(X).add_prefix("x").assign(town=town.astype(str)), y + rng.normal(size=n_levels)[town]
    coding = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    forest = RandomForestRegressor(30, max_features=1 / 3, min_samples_leaf=2, max_depth=16, random_state=0)
    return partial(cpi.importance, make_pipeline(coding, forest).fit(X, y), X, y, "grid")


def with_classes(loss):
    X, y = correlated_blocks(5000, 8)
    y = pd.qcut(y, 100, labels=False)
    return partial(
        cpi.importance,
        RandomForestClassifier(10, min_samples_leaf=5, random_state=0).fit(X, y),
        X,
        y,
        "grid",
        loss=loss,
    )


def jobs():
    for name, options in (
        ("`grid`, in groups of two", {"grouped": True, "method": "grid"}),
        ("`party`", {"method": "party"}),
        ("`matched`", {"method": "matched"}),
    ):
        yield f"{name}, 400 features", with_features(400, **options), "40 features", with_features(40, **options)
    yield "`grid`, a one-hot column of 5,000 levels", with_levels(5000), "500 levels", with_levels(500)
    yield "`grid`, AUC of 100 classes", with_classes("auc"), "Brier score", with_classes("brier")


def growth():
    for work, large, yardstick, small in jobs():
        costs = in_turn(large, small, repeats=2)
        row(work, costs[0], yardstick, costs[1])
