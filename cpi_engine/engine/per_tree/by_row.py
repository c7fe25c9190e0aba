"""Each row's contribution, and the standard error that follows from these."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.engine.per_tree.scoring import TreeScore, TreeScorer
from cpi_engine.inference import variance_over_rows
from cpi_engine.schema import Forest


class RowTotals:
    """A row's contribution is its mean rise in loss over the trees that scored it, summed over the output groups."""

    def __init__(self, forest: Forest, scorer: TreeScorer, groups: Ints) -> None:
        self.sample = scorer.study.sample
        self.groups = groups
        self.n_trees = np.zeros((groups.max() + 1, self.sample.n_rows), np.int32)
        for tree, group in zip(forest.trees, groups, strict=True):
            rows = scorer.scored_rows(tree)
            self.n_trees[group, rows] += self.sample.weight[rows].any()
        self.means = np.zeros((len(scorer.study.units), self.sample.n_rows))
        self.means[:, ~self.n_trees.all(axis=0)] = np.nan

    def add(self, score: TreeScore, by_row: Floats) -> None:
        self.means[np.ix_(score.units, score.rows)] += by_row / self.n_trees[self.groups[score.index], score.rows]

    def standard_errors(self) -> tuple[Floats, float]:
        """Return each unit's standard error, and the effective number of rows.

        A row counts as much as it does in the forest's value.
        """
        weight = self.sample.weight * self.n_trees.sum(axis=0) * self.n_trees.all(axis=0)
        if np.count_nonzero(weight) < 2:
            return np.full(len(self.means), np.nan), 1.0
        variances, n_rows = variance_over_rows(self.means, weight, self.sample.held_out)
        return np.sqrt(variances / (1 - 1 / n_rows)), float(n_rows)
