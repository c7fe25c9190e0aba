"""Whether y has anything to do with the leaves, where it is not known exactly how they follow from it.

Whatever the loss, weights or penalties, trees predict their own rows better than a shuffled y. And a tree that drew a
row leans toward that row's y more than a tree that did not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from cpi_engine.arrays import Bools, Floats
from cpi_engine.data import Sample
from cpi_engine.schema import BinnedTree
from cpi_engine.verify.leaves import LeafContents

N_SHUFFLES, SHUFFLES_AT_ONCE = 20_000, 500
# Beyond this many standard errors, no shuffle need be tried.
BEYOND_DOUBT = 12
MOST_ROWS = 3000
# A few small trees cannot beat every shuffle. Their leaves must then rise with y's means, and beat most shuffles.
LEAST_CORRELATION, MOST_CHANCE = 0.7, 0.01


class TreeRelation(NamedTuple):
    """`predicted` is the tree's `outputs` by all rows. `moments` sums, over the in-bag rows, the product of the leaf's
    value and its mean of y, and the square of each."""

    outputs: list[int]
    predicted: Floats
    in_bag: Bools
    moments: Floats


def tree_relation(binned: BinnedTree, bag: LeafContents) -> TreeRelation:
    means = bag.totals(bag.outcomes) / np.maximum(bag.counts, 1)
    values, means = (
        each[:, bag.leaves] - each[:, bag.leaves].mean(axis=1, keepdims=True) for each in (bag.values, means)
    )
    moments = np.array([(values * means).sum(), (values**2).sum(), (means**2).sum()])
    return TreeRelation(bag.outputs, bag.tree.value[binned.leaves].T, np.asarray(bag.tree.in_bag) > 0, moments)


class Relation:
    def __init__(self, sample: Sample) -> None:
        self.sample, self.moments = sample, np.zeros(3)
        self.sums: Floats | None = None

    def add(self, tree: TreeRelation) -> None:
        if self.sums is None:
            # In and out of bag, by totals and counts, by outputs by rows.
            self.sums = np.zeros((2, 2, *self.sample.outcome.by_output.shape))
        for (totals, counts), rows in zip(self.sums, (tree.in_bag, ~tree.in_bag), strict=True):
            totals[tree.outputs] += tree.predicted * rows
            counts[tree.outputs] += rows
        self.moments += tree.moments

    def is_ruled_out(self) -> bool:
        product, of_values, of_means = self.moments
        if self.sums is None or not of_values > 1e-20 * np.abs(self.sums[:, 0]).max() ** 2:
            return False
        chance = _chance(self._directions(self.sums), self.sample.outcome.by_output)
        follows = product > LEAST_CORRELATION * np.sqrt(of_values * of_means)
        return chance > (MOST_CHANCE if follows else 2 / N_SHUFFLES)

    def _directions(self, sums: Floats) -> Floats:
        """Two by outputs by rows, orthonormal: each row's prediction by the trees that drew it, and how far that lies
        above the other trees'."""
        totals, counts = sums[:, 0], sums[:, 1]
        overall = totals.sum(axis=0) / counts.sum(axis=0)
        lean = totals[0] - counts[0] * overall
        found: list[Floats] = []
        for each in (overall + lean / np.maximum(counts[0], 1), lean):
            each = each - each.mean(axis=1, keepdims=True)
            each -= sum(earlier * (earlier * each).sum() for earlier in found)
            found.append(each / (np.linalg.norm(each) or 1))
        return np.array(found)


def _chance(directions: Floats, y: Floats) -> float:
    """That a shuffled y lies as far along the directions."""

    def statistic(shuffled: Floats) -> Floats:
        return (np.tensordot(directions, shuffled, ([1, 2], [0, -1])).clip(min=0) ** 2).sum(axis=0)

    y = (y - y.mean(axis=1, keepdims=True)) / (y.std() or 1)
    own, n_rows = statistic(y), y.shape[1]
    if own > BEYOND_DOUBT**2:
        return 0.0
    if n_rows > MOST_ROWS:  # a mixture of χ², whose scale is 2 for two classes and less otherwise
        return chdtrc(2, own / 2) / 4 + chdtrc(1, own / 2) / 2
    rng, n_as_far = np.random.default_rng(0), 0
    n_tried = 0
    while n_tried < N_SHUFFLES and n_as_far <= 20:
        orders = rng.permuted(np.tile(np.arange(n_rows), (SHUFFLES_AT_ONCE, 1)), axis=1)
        n_as_far += np.count_nonzero(statistic(y[:, orders]) >= own * (1 - 1e-9))
        n_tried += SHUFFLES_AT_ONCE
    return n_as_far / n_tried
