"""How often each of a scikit-learn model's trees drew each training row."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

NEWEST_TESTED_RELEASE = (1, 10)
FORGOTTEN = "With warm_start, bagging forgets the earlier bags: refit without it."


def read_bags(model: Any, training: cpi.Training | None) -> tuple[Iterable[np.ndarray | None], str]:
    """The draws, and what to say if they leave no row to score."""
    if not hasattr(model, "estimators_"):
        # A tree's root does not count rows of weight 0.
        n_rows = model.tree_.n_node_samples[0] if training is None else len(training.y)
        return [np.ones(n_rows, bool)], "A single tree is grown on all of its training rows."
    drawn: Iterable[np.ndarray]
    advice = "It was fitted with bootstrap=False: refit with bootstrap=True."
    if descends_from(model, "imblearn", "BalancedRandomForestClassifier"):
        if training is None:
            return [None] * len(model.estimators_), "Pass the training data to load_forest, or to cpi convert --data."
        drawn = list(_balanced(model, training))
        n_rows = max(len(training.y), *(rows.max() + 1 for rows in drawn))
    elif getattr(model, "_n_samples_bootstrap", None) and model.warm_start:
        drawn, n_rows = _warm_started(model), model._n_samples
    elif _is_plain_bootstrap(model):
        drawn, n_rows = _bootstrapped(model), model._n_samples
    else:
        drawn, n_rows = model.estimators_samples_, model._n_samples
        if len(drawn) != len(model.estimators_):
            return [None] * len(model.estimators_), FORGOTTEN
    return (np.bincount(rows, minlength=n_rows) for rows in drawn), advice


@cache
def release() -> tuple[int, ...]:
    return tuple(map(int, version("scikit-learn").split(".")[:2]))


def _is_plain_bootstrap(model: Any) -> bool:
    known = type(model).__module__ == "sklearn.ensemble._forest" and release() <= NEWEST_TESTED_RELEASE
    return known and model.bootstrap and getattr(model, "_sample_weight", None) is None


def _bootstrapped(model: Any) -> Iterator[np.ndarray]:
    """The same as `estimators_samples_`, which holds all draws at once, and builds a costly generator for each tree."""
    generator = np.random.RandomState()
    for tree in model.estimators_:
        generator.seed(tree.random_state)
        yield generator.randint(0, model._n_samples, model._n_samples_bootstrap)


def _warm_started(model: Any) -> list[np.ndarray]:
    """`estimators_samples_` gives all trees the latest `max_samples`, which may have changed as the forest grew."""
    stated: list[np.ndarray] = model.estimators_samples_
    if _match_roots(stated, model):
        return stated
    stage, most = copy(model), max(model._n_samples, model._n_samples_bootstrap)
    drawn: list[np.ndarray] = []
    for tree in model.estimators_:
        # A root weighs as much as its number of draws, unless weights multiplied them.
        stage.estimators_, stage._n_samples_bootstrap = [tree], min(round(tree.tree_.weighted_n_node_samples[0]), most)
        drawn += stage.estimators_samples_
    return drawn if _match_roots(drawn, model) else stated


def _match_roots(drawn: list[np.ndarray], model: Any) -> bool:
    return [len(np.unique(rows)) for rows in drawn] == [tree.tree_.n_node_samples[0] for tree in model.estimators_]


def _balanced(model: Any, training: cpi.Training) -> Iterator[np.ndarray]:
    """imbalanced-learn first samples each class, and may then bootstrap those rows as scikit-learn does."""
    from sklearn.utils.class_weight import compute_sample_weight

    weight = training.fit_weight
    if model.class_weight not in (None, "balanced_subsample"):
        weight = compute_sample_weight(model.class_weight, training.y) * (1 if weight is None else weight)
    for sampler, tree in zip(model.samplers_, model.estimators_, strict=True):
        rows, generator = sampler.sample_indices_, np.random.RandomState(tree.random_state)
        n_draws = _n_draws(model, rows, tree, len(training.y))
        if not model.bootstrap:
            yield rows
        elif weight is not None and release() >= (1, 9):
            yield rows[generator.choice(len(rows), n_draws, p=weight[rows] / weight[rows].sum())]
        else:
            yield rows[generator.randint(0, len(rows), n_draws)]


def _n_draws(model: Any, rows: np.ndarray, tree: Any, n_rows: int) -> int:
    if model.max_samples is None:
        return len(rows)
    if release() >= (1, 9):  # weights act through the draws, and a share is one of their sum
        return round(tree.tree_.weighted_n_node_samples[0])
    share = not isinstance(model.max_samples, Integral)
    return min(max(round(n_rows * model.max_samples), 1) if share else model.max_samples, len(rows))
