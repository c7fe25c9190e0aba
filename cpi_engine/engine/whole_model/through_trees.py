"""Predictions from a forest's own trees."""

from collections.abc import Sequence

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Columns, Unit
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.kernels.routing import LANES
from cpi_engine.kernels.whole_forest import add_trees, gather_bins
from cpi_engine.schema import BinnedForest, Forest, from_sums, trees_per_sum

# The sums of this many rows and units stay in the processor's cache while all trees add to them.
CACHED_SUMS = 256


class ThroughTrees:
    """`inputs` is the input column behind each of the forest's features, or -1. With `in_bag`, which is trees by rows,
    a row is predicted by the trees that left it out."""

    def __init__(self, forest: Forest, columns: Columns, inputs: Ints, in_bag: Bools | None = None) -> None:
        self.forest, self.binned, self.in_bag = forest, BinnedForest(forest, columns), in_bag
        self.inputs, self.n_trees = inputs[self.binned.features], trees_per_sum(forest)
        # Trees by sums: whether the tree adds to it.
        first, width = self.binned.trees.sums.T[:, :, None]
        self.adds = ((first <= np.arange(len(self.n_trees))) & (np.arange(len(self.n_trees)) < first + width)).astype(
            float
        )

    def reads(self, unit: Unit) -> bool:
        return bool(np.isin(unit.features, self.inputs).any())

    def width(self, units: Sequence[Unit]) -> int:
        return len(self.inputs) // 2

    def predict(self, rows: Ints) -> Floats:
        """NaN for a row that is in the bag of every tree for some output."""
        own, _ = self._sums(rows, Donors(np.empty((0, len(rows), LANES), np.uint32), []))
        return from_sums(self.forest, own * self._scale(rows))

    def predict_replaced(self, rows: Ints, donors: Donors) -> Floats:
        n_lanes, scale, parts = donors.rows.shape[2], self._scale(rows), []
        for start in range(0, n_lanes, LANES):
            lanes = np.arange(start, start + LANES) % n_lanes
            own, changes = self._sums(rows, donors._replace(rows=donors.rows.take(lanes, axis=2)))
            changes += own[:, None, :, None]
            parts.append(changes[..., : n_lanes - start].transpose(1, 0, 3, 2))
        sums = np.concatenate(parts, axis=2)
        if self.in_bag is not None:
            sums *= scale[:, None]
        return from_sums(self.forest, sums.reshape(-1, sums.shape[3])).reshape(*sums.shape[:3], -1)

    def _counted(self, rows: Ints) -> Bools:
        return np.ones((len(self.adds), len(rows)), bool) if self.in_bag is None else ~self.in_bag.take(rows, axis=1)

    def _scale(self, rows: Ints) -> Floats:
        """Rows by sums: what makes the sum over a row's out-of-bag trees stand for that over all."""
        if self.in_bag is None:
            return np.ones((len(rows), 1))
        counts = self._counted(rows).T @ self.adds
        return self.n_trees / np.where(counts > 0, counts, np.nan)

    def _sums(self, rows: Ints, donors: Donors) -> tuple[Floats, Floats]:
        n_units, n_sums, stored = len(donors.tables), len(self.n_trees), self.binned.stored
        where = {column: (unit, table) for unit, tables in enumerate(donors.tables) for column, table in tables.items()}
        owner, tables = (
            np.array([where.get(column, (-1, -1)) for column in self.inputs.tolist()], np.int64).reshape(-1, 2).T
        )
        moved, every = np.flatnonzero(owner >= 0), np.arange(len(owner))
        bins = gather_bins(stored, every, every * 0, rows.astype(np.uint32).reshape(1, -1, 1)).reshape(len(rows), -1)
        offered, slot = gather_bins(stored, moved, tables[moved], donors.rows), np.cumsum(owner >= 0) - 1
        own, changes = np.zeros((len(rows), n_sums)), np.zeros((len(rows), n_units, n_sums, LANES))
        step = max(CACHED_SUMS // max(n_units * n_sums, 4), 8)
        add_trees(self.binned.trees, self._counted(rows), bins, offered, slot, owner.copy(), step, own, changes)
        return own, changes
