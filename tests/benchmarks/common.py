"""Data and timing for the benchmarks."""

import time

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor


def correlated_blocks(n_rows, n_features, seed=0):
    """Blocks of four features with correlation 0.7. y follows the first of each block, and x1."""
    rng = np.random.default_rng(seed)
    shared = np.repeat(rng.normal(size=(n_rows, n_features // 4)), 4, axis=1)
    X = np.sqrt(0.7) * shared + np.sqrt(0.3) * rng.normal(size=(n_rows, n_features))
    return X, X[:, ::4].sum(axis=1) + X[:, 1] + rng.normal(size=n_rows)


def seconds(work, repeats=5):
    """The least time of several runs. More than one is enough to leave a cold first run out."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turn(*works, repeats=7):
    """The least time of each. They take turns, so that a slow spell of the machine falls on all alike."""
    return np.min([[seconds(work, 1) for work in works] for _ in range(repeats)], axis=0)


def fitted(n_rows, n_features=20, n_trees=100, leaf=5):
    """A forest that predicts on one thread, X and y."""
    X, y = correlated_blocks(n_rows, n_features)
    model = RandomForestRegressor(n_trees, max_features=1 / 3, min_samples_leaf=leaf, random_state=0, n_jobs=-1)
    return model.fit(X, y).set_params(n_jobs=1), X, y


def boosted(n_features, n_rows=10_000):
    """XGBoost on one thread, fitted on 10,000 rows, and new X and y."""
    model = XGBRegressor(n_estimators=200, max_depth=6, n_jobs=1).fit(*correlated_blocks(10_000, n_features))
    return model, *correlated_blocks(n_rows, n_features, seed=1)


def row(work, ours, yardstick, theirs, unit="s"):
    own, other = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (ours, theirs))
    ratio = f"{ours / theirs:.2f}" if ours > theirs else f"1/{theirs / ours:.3g}"
    print(f"| {work} | {own} {unit} | {yardstick} | {other} {unit} | {ratio} |", flush=True)
