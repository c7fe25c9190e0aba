"""The AUC and scaling."""

import numpy as np
import pytest
from hypothesis import given
from sklearn.metrics import roc_auc_score

import cpi_engine as cpi
from cpi_engine.losses.classification import auc_losses
from tests.support import correlated, grow, seeds


@given(seeds)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_auc_is_scikit_learns(n_classes, seed):
    rng = np.random.default_rng(seed)
    y, leaves = np.append(range(n_classes), rng.integers(0, n_classes, 30)), rng.integers(0, 6, (3, 30 + n_classes))
    shares, weight = rng.dirichlet(np.ones(n_classes), 6), rng.random(len(y)) if n_classes == 2 else None
    found = np.average(auc_losses(y, np.ones(len(y)) if weight is None else weight, shares)(None, leaves), 1, weight)
    scores = shares[:, 1] if n_classes == 2 else shares
    expected = [1 - roc_auc_score(y, scores[each], sample_weight=weight, multi_class="ovo") for each in leaves]
    np.testing.assert_allclose(found, expected)


def test_the_rows_spread_gives_delongs_variance():
    rng = np.random.default_rng(0)
    y = (rng.random(200) < 0.3).astype(int)
    score = 1 / (1 + np.exp(-y - rng.normal(size=200)))
    losses, wins = (
        auc_losses(y, np.ones(200), np.c_[1 - score, score])(None, np.arange(200)),
        score[y == 1, None] > score[y == 0],
    )
    assert losses.var() / 200 == pytest.approx(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))


def test_auc_importance_is_the_drop_under_real_permutations():
    X, y = correlated(300)
    y, rng = y > 1.5, np.random.default_rng(0)
    model = grow("sklearn", X, y, 4, 4)
    drops = []
    for tree, bag in zip(model, cpi.load_forest(model).in_bag, strict=True):
        rows, truth = X[~bag], y[~bag]
        tables = [rows, *(rows.assign(c=rng.permutation(rows["c"])) for _ in range(60))]
        before, *after = (roc_auc_score(truth, tree.predict_proba(each.to_numpy())[:, 1]) for each in tables)
        drops.append(before - np.array(after))
    found = cpi.importance(model, X, y, "marginal", loss="auc", n_repeats=600, random_state=0).values["c"]
    assert abs(found - np.mean(drops)) < 4 * np.mean(drops, axis=0).std() / np.sqrt(55) < found / 3


def test_the_auc_is_repeatable_and_leaves_out_trees_with_one_class():
    X, _ = correlated(60)
    y = X["a"].rank() > 57
    model = grow("sklearn", X, y, 60, leaf=1)
    first, second = (cpi.importance(model, X, y, "matched", loss="auc", per_row=True) for _ in range(2))
    assert first.values.equals(second.values) and first.info["n_repeats"] == 10
    assert first.info["trees_left_out"] == cpi.load_forest(model).in_bag[:, y].all(axis=1).sum() > 0


def pinball(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


def entropy(y):
    shares = y.value_counts(normalize=True)
    return -(shares * np.log(shares)).sum()


@pytest.mark.parametrize(
    ("data", "loss", "best_constant"),
    [
        ("regression", "squared_error", np.var),
        ("regression", "absolute_error", lambda y: abs(y - y.median()).mean()),
        ("regression", pinball, lambda y: min(pinball(y, each).mean() for each in y)),
        ("classification", "error_rate", lambda y: 1 - y.value_counts(normalize=True).max()),
        ("classification", "brier", lambda y: 1 - (y.value_counts(normalize=True) ** 2).sum()),
        ("classification", "log_loss", entropy),
        ("classification", "auc", lambda y: 0.5),
        (
            "classification",
            lambda y, p: 1 - p[range(len(y)), np.searchsorted(["high", "low", "mid"], y)],
            lambda y: 1 - y.value_counts(normalize=True).max(),
        ),
    ],
)
def test_scaling_divides_each_tree_by_the_best_constants_loss(request, data, loss, best_constant):
    model, X, y = request.getfixturevalue(data)
    plain, scaled = (cpi.importance(model, X, y, loss=loss, scale=scale).per_tree for scale in (False, True))
    divisors = [best_constant(y[~bag]) for bag in cpi.load_forest(model).in_bag]
    np.testing.assert_allclose(scaled, plain.div(divisors, axis=0), rtol=1e-6)
