"""A boosted tree against a twin that tries every split of every leaf."""

import numpy as np
from hypothesis import given

from cpi_engine.kernels.boosting import TreeGrower
from tests.support import seeds

DAMPING = 2.0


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
    TreeGrower(table, table.max(axis=0).astype(int) + 1, weight, 6, DAMPING).add_tree(350, left, 0.3)
    weight[350:] = 0
    leaves = slow_leaves(table, weight, residuals, 6)
    steps = sum(leaf * np.sum(leaf * weight * residuals) / (weight[leaf].sum() + DAMPING) for leaf in leaves)
    np.testing.assert_allclose(left, residuals - 0.3 * steps)


def test_a_tree_without_training_rows_changes_nothing():
    table, residuals = np.arange(10, dtype=np.uint16)[:, None], np.arange(10.0)
    TreeGrower(table, np.array([10]), np.ones(10), 4, DAMPING).add_tree(0, residuals, 0.3)
    assert residuals.tolist() == list(range(10))
