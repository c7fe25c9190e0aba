"""What a set of rows amounts to in each leaf of a tree, to set beside what the model recorded."""

from functools import cached_property

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.schema import BinnedTree, outputs_of


class LeafContents:
    """The `rows` are grouped by leaf. Arrays by leaf follow `leaf_nodes`; `leaves` is each row's index there."""

    def __init__(self, binned: BinnedTree, sample: Sample, rows: Ints, nodes: Ints) -> None:
        self.tree = binned.tree
        self._sample = sample
        self.outputs = list(outputs_of(self.tree))
        self.leaf_nodes = np.flatnonzero(self.tree.is_leaf)
        leaf_index = np.empty(len(self.tree.left), np.intp)
        leaf_index[self.leaf_nodes] = np.arange(len(self.leaf_nodes))
        self.rows = rows
        self.leaves = leaf_index.take(nodes)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.leaves, minlength=len(self.leaf_nodes))

    def total(self, by_row: np.ndarray) -> Floats:
        """Sum the values over each leaf's rows."""
        return np.bincount(self.leaves, by_row, len(self.leaf_nodes)).astype(np.float64, copy=False)

    def totals(self, by_output_and_row: np.ndarray) -> Floats:
        return np.array([self.total(by_row) for by_row in by_output_and_row])

    @property
    def tolerance(self) -> Floats:
        return self._sample.tolerance[self.outputs, None]

    @cached_property
    def outcomes(self) -> Floats:
        """Return the rows' outcomes, with shape (n_outputs, n_rows)."""
        return np.array([self._sample.outcome.by_output[output].take(self.rows) for output in self.outputs])

    @cached_property
    def values(self) -> Floats:
        """Return the leaves' predictions, with shape (n_outputs, n_leaves)."""
        return self.tree.value.take(self.leaf_nodes, axis=0).T

    def support(self) -> Floats:
        """Count the rows on the thinner side of each leaf's value. A mean or a vote needs at least one."""
        gap = self.outcomes - self.values[:, self.leaves]
        return np.minimum(self.totals(gap <= self.tolerance), self.totals(gap >= -self.tolerance)).min(axis=0)


def in_bag_rows(binned: BinnedTree, fit_weight: Floats | None) -> tuple[Ints, Ints, Floats]:
    """Return the rows that the tree was grown on, their leaf nodes, and the weights that they had there."""
    draws = binned.tree.in_bag
    assert draws is not None
    rows = binned.in_bag_rows
    weights = draws.take(rows).astype(np.float64)
    return rows, binned.leaves.take(rows), weights if fit_weight is None else weights * fit_weight.take(rows)
