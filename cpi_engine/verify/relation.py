"""Whether y has anything to do with the leaves, where it is not known exactly how they follow from it.

Whatever the loss, weights or penalties, trees predict their own rows better than a shuffled y. And a tree that drew a
row leans toward that row's y more than a tree that did not.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from cpi_engine.arrays import Bools, Floats
from cpi_engine.schema import BinnedTree
from cpi_engine.verify.leaves import LeafContents

# The constants are empirical.
N_SHUFFLES, SHUFFLES_AT_ONCE = 20_000, 500
# Beyond this many standard errors, no shuffle need be tried.
DECISIVE_Z = 12
MAX_ROWS = 3000  # with more, a limiting distribution replaces the shuffles
# Medians, penalties and unknown weights bend the leaves, but they still rise with y's means at least this closely.
MIN_CORRELATION = 0.75
# A forest of this size beats all but this share of the shuffles. A smaller one need not.
AMPLE_TREES, AMPLE_ROWS, MAX_P = 10, 40, 0.02


class Related(Enum):
    YES = "yes"
    UNSURE = "the trees are too few or too small to tell"
    NO = "no"


class TreeRelation(NamedTuple):
    """Each tree adds these predictions and cross-products to a `Relation`.

    `predicted` is the tree's `outputs` by all rows. `products` are those of the leaves' values and in-bag means.
    """

    outputs: list[int]
    predicted: Floats
    in_bag: Bools
    products: Floats


def tree_relation(binned: BinnedTree, bag: LeafContents, weights: Floats) -> TreeRelation:
    means = bag.totals(bag.outcomes * weights) / np.maximum(bag.total(weights), 1e-300)
    fits = np.array([bag.values, means]).take(np.searchsorted(bag.leaf_nodes, binned.leaves), axis=2)
    fits -= fits.mean(axis=2, keepdims=True)  # a tree without a split may predict anything
    products = np.tensordot(fits, fits, ([1, 2], [1, 2]))
    return TreeRelation(bag.outputs, fits[0], np.asarray(bag.tree.in_bag) > 0, products)


class Relation:
    """A relation sums predictions, outputs by rows, over all trees and over those that drew the row."""

    def __init__(self, y: Floats) -> None:
        self.y = y
        self.products = np.zeros((2, 2))
        self.total, self.n_trees, self.drawn, self.n_drawn = np.zeros((4, *y.shape))

    def add(self, tree: TreeRelation) -> None:
        self.products += tree.products
        self.total[tree.outputs] += tree.predicted
        self.n_trees[tree.outputs] += 1
        self.drawn[tree.outputs] += tree.predicted * tree.in_bag
        self.n_drawn[tree.outputs] += tree.in_bag

    def conclusion(self) -> Related:
        (value_squares, product), (_, mean_squares) = self.products
        if value_squares <= 1e-24 * self.n_trees.sum() * np.abs(self.y).max() ** 2:  # then no importance depends on y
            return Related.YES
        p_value = _p_value(self._directions(), self.y)
        if p_value <= 1 / N_SHUFFLES:
            return Related.YES
        is_ample = self.n_trees.min() >= AMPLE_TREES and self.y.shape[1] >= AMPLE_ROWS
        if product <= MIN_CORRELATION * np.sqrt(value_squares * mean_squares) or (is_ample and p_value > MAX_P):
            return Related.NO
        return Related.UNSURE

    def _directions(self) -> Floats:
        """Return two orthonormal directions, with shape (2, n_outputs, n_rows).

        They are each row's prediction by the trees that drew it, and how far that lies above the other trees'.
        """
        overall = self.total / self.n_trees
        excess = self.drawn - self.n_drawn * overall
        directions: list[Floats] = []
        for direction in (overall + excess / np.maximum(self.n_drawn, 1), excess):
            direction = direction - direction.mean(axis=1, keepdims=True)
            direction -= sum(earlier * (earlier * direction).sum() for earlier in directions)
            directions.append(direction / (np.linalg.norm(direction) or 1))
        return np.array(directions)


def _p_value(directions: Floats, y: Floats) -> float:
    """Return the probability that a shuffled y lies as far along the directions."""

    def statistic(shuffled: Floats) -> Floats:
        return (np.tensordot(directions, shuffled, ([1, 2], [0, -1])).clip(min=0) ** 2).sum(axis=0)

    y = (y - y.mean(axis=1, keepdims=True)) / (y.std() or 1)
    observed = statistic(y)
    n_rows = y.shape[1]
    if observed > DECISIVE_Z**2:
        return 0.0
    if n_rows > MAX_ROWS:  # a mixture of χ², whose scale is 2 for two classes and less otherwise
        return chdtrc(2, observed / 2) / 4 + chdtrc(1, observed / 2) / 2
    rng = np.random.default_rng(0)
    n_as_far = 0
    n_tried = 0
    while n_tried < N_SHUFFLES and n_as_far <= 20:
        orders = rng.permuted(np.tile(np.arange(n_rows), (SHUFFLES_AT_ONCE, 1)), axis=1)
        n_as_far += int((statistic(y[:, orders]) >= observed * (1 - 1e-9)).sum())
        n_tried += SHUFFLES_AT_ONCE
    return n_as_far / n_tried
