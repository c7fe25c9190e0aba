"""A boosted tree against a twin that tries every split of every leaf."""

import numpy as np
from hypothesis import given

from cpi_engine.kernels.boosting import Folds, TreeGrower
from tests.support import seeds

DAMPING = 2.0


def one_fold(n_train, n_rows):
    rows = np.arange(n_rows, dtype=np.uint32)[None]
    return Folds(rows, np.array([n_train]), np.array([n_rows]), np.empty((1, 0), np.uint16))


def slow_leaves(table, weight, residuals, n_leaves):
    """Rows of weight 0 go along, and count for nothing."""
    variance = np.sum(weight * residuals**2) / np.count_nonzero(weight)

    def merit(*sides):
        return sum(np.sum((weight * residuals)[side]) ** 2 / (weight[side].sum() + DAMPING) for side in sides)

    def best_split(leaf):
        def gain(right):
            return merit(leaf & right, leaf & ~right) - merit(leaf)

        by_predictor = [(1e-9 * variance, None)]
        for column in table.T if weight[leaf].sum() > DAMPING else ():
            n_bins = column.max() + 1
            excess = np.bincount(column, leaf * weight * (residuals - np.average(residuals, weights=leaf * weight)))
            above = excess[column] > 1e-9
            is_empty = np.bincount(column, leaf * weight)[column] == 0
            above[is_empty] = weight[leaf & above].sum() > weight[leaf & ~above].sum()
            cost = 4 / np.pi * np.count_nonzero(np.bincount(column, leaf * weight)) * variance
            cuts = [(gain(column > cut), column > cut) for cut in range(n_bins - 1)]
            step = n_bins // 16 + 1
            coarse = max([gain(above) - cost, *(each for each, _ in cuts[step - 1 :: step])])
            by_predictor.append((coarse, max([*cuts, (gain(above) - cost, above)], key=first_if_close)))
        return max(by_predictor, key=first_if_close)[1] or (0, None)

    def first_if_close(option):
        return round(option[0], 9)

    leaves = [np.ones(len(table), bool)]
    while len(leaves) < n_leaves:
        splits = list(map(best_split, leaves))
        best = int(np.argmax([gain for gain, _ in splits]))
        if splits[best][1] is None:
            break
        parent = leaves.pop(best)
        leaves += [parent & splits[best][1], parent & ~splits[best][1]]
    return leaves


@given(seeds)
def test_a_tree_splits_its_best_leaf_at_the_best_place_each_time(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(0, [1, 2, 6, 9, 40], (400, 5)).astype(np.uint16)
    table[-1, 3] = 9  # a level without training rows
    effects = rng.normal(size=10)[table[:, 3]] * rng.integers(3) + (table[:, 4] > 22)
    weight, residuals = rng.uniform(0.5, 1.5, 400), effects + rng.normal(size=400)
    left = residuals.copy()
    TreeGrower(table, table.max(axis=0).astype(int) + 1, weight, one_fold(350, 400), 6, DAMPING).add_trees(
        1, left[None], 0.3
    )
    weight[350:] = 0
    leaves = slow_leaves(table, weight, residuals, 6)
    steps = sum(leaf * np.sum(leaf * weight * residuals) / (weight[leaf].sum() + DAMPING) for leaf in leaves)
    np.testing.assert_allclose(left, residuals - 0.3 * steps)


def test_a_tree_without_training_rows_changes_nothing():
    table, residuals = np.arange(10, dtype=np.uint16)[:, None], np.arange(10.0)
    TreeGrower(table, np.array([10]), np.ones(10), one_fold(0, 10), 4, DAMPING).add_trees(1, residuals[None], 0.3)
    assert residuals.tolist() == list(range(10))


@given(seeds)
def test_folds_on_one_table_grow_the_trees_that_each_would_on_its_own_rows(seed):
    rng = np.random.default_rng(seed)
    table, n_bins = rng.integers(0, [5, 30, 8], (200, 3)).astype(np.uint16), np.array([5, 30, 8])
    last_bins = rng.integers(0, 8, (2, 200)).astype(np.uint16)
    weight, residuals = rng.uniform(0.5, 1.5, 200), np.sin(last_bins) + table[:, 0] + rng.normal(size=(2, 200))
    rows = np.array([rng.permutation(200), rng.permutation(200)], np.uint32)
    folds, left = Folds(rows, np.array([120, 101]), np.array([200, 150]), last_bins), residuals.copy()
    TreeGrower(table.copy(), n_bins, weight, folds, 5, DAMPING).add_trees(3, left, 0.3)
    for fold, (n_train, n_rows) in enumerate(zip(folds.n_train, folds.n_rows, strict=True)):
        own = rows[fold, :n_rows]
        own_table = np.column_stack([table[own, :2], last_bins[fold, own]])
        alone, own_left = (
            TreeGrower(own_table, n_bins, weight[own], one_fold(n_train, n_rows), 5, DAMPING),
            residuals[fold, own],
        )
        for _ in range(3):
            alone.add_trees(1, own_left[None], 0.3)
        residuals[fold, own] = own_left
    np.testing.assert_allclose(left, residuals)
