"""Data and assertions that the adapters' tests share."""

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from tests.support import grow


def mixed_frame(n, seed=0, categories=True):
    """Numbers with informative gaps and zeros, dates as integers, and categories of each kind."""
    rng = np.random.default_rng(seed)
    size, soil, grade = rng.normal(size=n), rng.integers(0, 7, n), rng.integers(0, 3, n)
    signal = size + soil % 2 + grade / 2 - 1 + rng.normal(size=n) / 2
    X = pd.DataFrame(
        {
            "size": np.where((signal > 0.5) & (rng.random(n) < 0.3), np.nan, size),
            "rain mm": np.where(rng.random(n) < 0.4, 0, signal + rng.normal(size=n)),
            "day": 20180101 + rng.integers(0, 30, n),
        }
    )
    if categories:
        X["soil"] = pd.Categorical.from_codes(soil - (rng.random(n) < 0.05), ["None", "NA", "10", "z", "007", "b", "a"])
        X["grade"] = pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True)
    return X, signal


def boost(backend, X, y, n_rounds=3):
    """Small boosted trees from XGBoost or LightGBM."""
    model = grow(backend, X, y, n_trees=n_rounds, depth=3)
    changes = {"num_parallel_tree": 1, "n_estimators": n_rounds} if backend == "xgboost" else {"boosting_type": "gbdt"}
    return model.set_params(learning_rate=0.3, **changes).fit(X, y)


def save(model, path):
    """The library's own file of an XGBoost or LightGBM wrapper."""
    (model.get_booster() if hasattr(model, "get_booster") else model.booster_).save_model(path)
    return path


def assert_leaves_are_in_bag_means(forest, X, outcomes, weight=1, tolerance=1e-6):
    for bag, leaves, predicted in zip(forest.in_bag, forest.apply(X).T, forest.predict_trees(X), strict=True):
        own = ~np.isnan(predicted[0])
        for leaf in set(leaves[bag]):
            mean = np.average(outcomes[:, own], axis=0, weights=bag * (leaves == leaf) * weight)
            assert predicted[leaves == leaf][0, own] == pytest.approx(mean, abs=tolerance)


def through_every_door(models, X, y, folder):
    """The one result that all these models, and our own file of the first, give."""
    cpi.load_forest(models[0], X, y).save(folder / "forest.cpi")
    first, *others = (cpi.importance(model, X, y) for model in [*models, folder / "forest.cpi"])
    assert first.values.any() and all(other.per_tree.equals(first.per_tree) for other in others)
    return first
