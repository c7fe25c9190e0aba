"""Simulated data in which it is known what each feature adds, given the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.datasets import load_breast_cancer


class Data(NamedTuple):
    """`nulls` tell nothing about y that the other features do not, though they depend on these.

    `redraw(X, feature, rng)` draws a feature from its real distribution given the rest, where that is known.
    """

    X: pd.DataFrame
    y: np.ndarray
    nulls: list[str]
    redraw: Callable | None = None


def _frame(values):
    return pd.DataFrame(values, columns=[f"x{number + 1}" for number in range(values.shape[1])])


def _gaussian(covariance, n_rows, rng):
    precision = np.linalg.inv(covariance)

    def redraw(X, feature, rng):
        mean = X[:, feature] - X @ precision[feature] / precision[feature, feature]
        return mean + rng.normal(size=len(X)) / np.sqrt(precision[feature, feature])

    return rng.normal(size=(n_rows, len(covariance))) @ np.linalg.cholesky(covariance).T, redraw


def strobl(n_rows, seed, noise=0.5):
    """Strobl et al. (2008): twelve normal features, the first four with correlation 0.9."""
    rng, covariance = np.random.default_rng(seed), np.eye(12)
    covariance[:4, :4] = 0.9 + 0.1 * np.eye(4)
    X, redraw = _gaussian(covariance, n_rows, rng)
    return Data(_frame(X), X[:, :7] @ [5, 5, 2, 0, -5, -5, -2] + noise * rng.normal(size=n_rows), ["x4"], redraw)


def binary(n_rows, seed):
    data = strobl(n_rows, seed, noise=5)
    return data._replace(y=(data.y > 0).astype(int))


def skewed(n_rows, seed):
    """Log-normal features whose logarithms have correlation 0.85 to the power of their distance."""
    rng, lags = np.random.default_rng(seed), np.arange(10)
    logs, redraw = _gaussian(0.85 ** abs(lags - lags[:, None]), n_rows, rng)
    y = logs[:, [0, 2, 5]] @ [3, 2, 2] + rng.normal(size=n_rows)
    return Data(_frame(np.exp(logs)), y, ["x2", "x4"], lambda X, *rest: np.exp(redraw(np.log(X), *rest)))


def _with_null(effect, null):
    """Seven independent features, and x8, which follows them. y is `effect` plus x3 and noise."""

    def design(n_rows, seed, noise=0.5):
        rng = np.random.default_rng(seed)
        X, scatter = _frame(rng.normal(size=(n_rows, 7))), rng.normal(size=n_rows)
        y = 2 * effect(X) + X["x3"] + noise * rng.normal(size=n_rows)
        return Data(X.assign(x8=null(X, scatter)), y.to_numpy(), ["x8"])

    return design


def _six_levels(X, scatter):
    level = np.digitize(X["x1"] + 0.3 * scatter, [-1, -0.4, 0, 0.4, 1])
    return pd.Categorical.from_codes(np.array([3, 0, 5, 1, 4, 2])[level], list("abcdef"))


linear = _with_null(lambda X: X["x1"], lambda X, scatter: X["x1"] + 0.3 * scatter)
square = _with_null(lambda X: X["x1"] ** 2, lambda X, scatter: X["x1"] ** 2 + 0.3 * scatter)
product = _with_null(lambda X: X["x1"] * X["x2"], lambda X, scatter: X["x1"] * X["x2"] + 0.3 * scatter)
ratio = _with_null(
    lambda X: X["x1"] / (1 + X["x2"] ** 2), lambda X, scatter: X["x1"] / (1 + X["x2"] ** 2) + 0.3 * scatter
)
spread = _with_null(lambda X: X["x1"], lambda X, scatter: np.exp(X["x1"]) * scatter)
categorical = _with_null(lambda X: X["x1"], _six_levels)
# Two peaks or one, by the sign of x1, with the same mean and mean deviation.
shape = _with_null(
    lambda X: np.sign(X["x1"]), lambda X, scatter: np.where(X["x1"] > 0, 0.8 * np.sign(scatter), scatter)
)


def _noisy_copy(effect):
    return _with_null(effect, lambda X, scatter: effect(X) + 0.3 * scatter)


step = _noisy_copy(lambda X: 1.0 * (X["x1"] > 0))
three = _noisy_copy(lambda X: X["x1"] * X["x2"] * X["x4"])
wave = _noisy_copy(lambda X: np.sin(2 * X["x1"] + X["x2"]))
sine = _noisy_copy(lambda X: np.sin(2 * np.pi * X["x1"]))
# A copy so noisy, of a product so hard to learn, that nothing built from the others predicts as well.
faint_three = _with_null(
    lambda X: X["x1"] * X["x2"] * X["x4"], lambda X, scatter: X["x1"] * X["x2"] * X["x4"] + scatter
)
largest = _noisy_copy(lambda X: X[["x1", "x2", "x4"]].max(axis=1))
distance = _noisy_copy(lambda X: np.hypot(X["x1"], X["x2"]))
bent = _noisy_copy(lambda X: X["x1"] + 0.15 * X["x2"] ** 2)
total = _noisy_copy(lambda X: np.exp(X[["x1", "x2", "x4", "x5"]]).sum(axis=1) / 3)
quotient = _noisy_copy(lambda X: np.exp(X["x1"] / 2) / (0.2 + abs(X["x2"])) / 2)
flag = _with_null(lambda X: X["x1"] + X["x2"], lambda X, scatter: 1.0 * (X["x1"] + X["x2"] + 0.3 * scatter > 0))


def many_levels(n_rows, seed, n_levels=300):
    """x2 is a noisy copy of the effect that the category x1 has."""
    rng = np.random.default_rng(seed)
    level, effect, (scatter, x3, noise) = (
        rng.integers(0, n_levels, n_rows),
        rng.normal(size=n_levels),
        rng.normal(size=(3, n_rows)),
    )
    X = pd.DataFrame({"x1": pd.Categorical(level), "x2": effect[level] + 0.3 * scatter, "x3": x3})
    return Data(X, 2 * effect[level] + x3 + 0.5 * noise, ["x2"])


def _dependent(shared, rng):
    """Rows share the five series of `shared`. x1 varies by row and x2 is shared, and both are real. x3 and x4 are
    shared noise, x5 is partly shared noise, and x6 is noise by row. y also has a shared part that no feature tells."""
    own = rng.normal(size=(4, shared.shape[1]))
    X = _frame(np.column_stack([own[0], *shared[:3], (shared[3] + own[1]) / np.sqrt(2), own[2]]))
    return Data(X, own[0] + 1.5 * shared[0] + shared[4] + 0.5 * own[3], ["x3", "x4", "x5"])


def clustered(n_rows, seed):
    """Clusters of 12 rows, one after the other."""
    rng = np.random.default_rng(seed)
    return _dependent(rng.normal(size=(5, n_rows))[:, np.arange(n_rows) // 12], rng)


def drifting(n_rows, seed):
    """Series in which a row has correlation 0.9 with the one before."""
    rng = np.random.default_rng(seed)
    return _dependent(lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(5, n_rows + 100)))[:, 100:], rng)


def keywords(design, n_rows):
    """What `explain` must be told about the design's rows."""
    return {"clustered": {"clusters": np.arange(n_rows) // 12}, "drifting": {"order": np.arange(n_rows)}}.get(
        design, {}
    )


def breast_cancer(n_rows, seed):
    """The 30 features of Wolberg, Street and Mangasarian's Wisconsin data. y is simulated from three of them."""
    X, real = load_breast_cancer(as_frame=True).data[:n_rows], ["mean radius", "mean texture", "worst concavity"]
    y = ((X[real] - X[real].mean()) / X[real].std()).sum(axis=1) + 0.5 * np.random.default_rng(seed).normal(size=len(X))
    return Data(X, y.to_numpy(), list(X.columns.drop(real)))


def true_importance(forest, data, out_of_bag=True, draws=5):
    """The forest's rise in squared error, or Brier score, when each feature is redrawn. It shares no code with
    the engine."""
    rng, X, rises = np.random.default_rng(0), data.X.to_numpy(), np.zeros(data.X.shape[1])
    for tree in forest.trees:
        rows = np.tile(np.flatnonzero(tree.in_bag == 0) if out_of_bag else np.arange(len(X)), draws)
        scored, y = X[rows], data.y[rows]
        before = np.mean((y - _predict(tree, scored)) ** 2)
        for feature in np.unique(tree.feature[~tree.is_leaf]):
            redrawn = scored.copy()
            redrawn[:, feature] = data.redraw(scored, feature, rng)
            rises[feature] += np.mean((y - _predict(tree, redrawn)) ** 2) - before
    return pd.Series(rises / len(forest.trees), data.X.columns)


def _predict(tree, X):
    node, going = np.zeros(len(X), int), np.arange(len(X))
    while len(going := going[tree.left[node[going]] >= 0]):
        at = node[going]
        node[going] = np.where(X[going, tree.feature[at]] <= tree.threshold[at], tree.left[at], tree.right[at])
    return tree.value[node, -1]


def error(values, truth):
    return abs(values - truth).sum() / abs(truth).sum()


def leak(values, marginal, data):
    return values[data.nulls].sum() / marginal[data.nulls].sum()
