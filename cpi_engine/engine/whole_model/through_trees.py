"""Predictions from a forest's own trees."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Columns, Unit
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.kernels.side_paths import Offered
from cpi_engine.kernels.vectors import LANES
from cpi_engine.kernels.whole_forest import Trees, gather_bins, sum_trees
from cpi_engine.schema import BinnedForest, Forest, from_sums, output_groups, trees_per_sum

# A tree takes a row for every few of its nodes in one go. With fewer rows the processor's cache loses the tree, and
# with more it loses the rows' sums.
NODES_PER_ROW, FEWEST_ROWS, MOST_ROWS = 4, 32, 512


class ThroughTrees:
    """Predicts with our own kernels. With `in_bag`, which is trees by rows, only by the trees that left a row out.

    `inputs` is the input column behind each of the forest's features, or -1.
    """

    def __init__(self, forest: Forest, columns: Columns, inputs: Ints, in_bag: Bools | None = None) -> None:
        binned = BinnedForest(forest, columns)
        self.forest, self.binned, self.in_bag = forest, binned, in_bag
        self.model: Callable[..., Any] = partial(_sums, binned.trees)
        self.inputs = inputs[binned.features]
        self.n_trees = trees_per_sum(forest)
        # Trees by sums: whether the tree adds to it.
        first, width = binned.trees.sums.T[:, :, None]
        sums = np.arange(len(self.n_trees))
        self.adds = ((first <= sums) & (sums < first + width)).astype(float)

    def reads(self, unit: Unit) -> bool:
        return bool(np.isin(unit.features, self.inputs).any())

    def width(self, units: Sequence[Unit]) -> int:
        return len(self.inputs) // 2

    def predict(self, rows: Ints) -> Floats:
        """Return rows by outputs, with NaN for a row that is in the bag of every tree for some output."""
        sums, _ = self._sums(rows, Donors(np.empty((0, len(rows), 0), np.uint32), []))
        return from_sums(self.forest, sums, self.n_trees)

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        parts = []
        for start in range(0, donors.rows.shape[2], LANES):
            draws = slice(start, start + LANES)
            values = {table: numbers[:, draws] for table, numbers in donors.values.items()}
            parts.append(self._sums(rows, Donors(donors.rows[:, :, draws], donors.tables, values))[1])
        for sums in parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2):
            yield from_sums(self.forest, sums.reshape(-1, sums.shape[2]), self.n_trees).reshape(*sums.shape[:2], -1)

    def _sums(self, rows: Ints, donors: Donors) -> tuple[Floats, Floats]:
        counted = np.ones((len(self.adds), len(rows)), bool)
        scale = np.ones((len(rows), len(self.n_trees)))
        if self.in_bag is not None:  # the sum over a row's out-of-bag trees stands for that over all
            counted = ~self.in_bag.take(rows, axis=1)
            counts = counted.T @ self.adds
            scale = self.n_trees / np.where(counts > 0, counts, np.nan)
        every = np.arange(len(self.inputs))
        bins = gather_bins(self.binned.stored, every, every * 0, rows.astype(np.uint32).reshape(1, -1, 1), 1)
        return self.model(counted, bins.reshape(len(rows), -1), self._offered(donors), scale)

    def _offered(self, donors: Donors) -> Offered:
        where = {column: (unit, table) for unit, tables in enumerate(donors.tables) for column, table in tables.items()}
        places = [where.get(column, (-1, -1)) for column in self.inputs.tolist()]
        owner, tables = np.reshape(places, (-1, 2)).astype(int).T
        moved = np.flatnonzero(owner >= 0)
        bins = gather_bins(self.binned.stored, moved, tables[moved], np.ascontiguousarray(donors.rows), LANES)
        # What a pipeline's steps would make of a new value is not known, so there the nearest observed one stays.
        for slot, (column, table) in enumerate(zip(moved.tolist(), tables[moved], strict=True)):
            feature = self.forest.features[self.binned.features[column]]
            if table in donors.values and self.forest.transform is None and not feature.is_categorical:
                is_new = ~np.isnan(donors.values[table])
                coded = feature.encode(donors.values[table][is_new])
                bins[:, slot, : is_new.shape[1]][is_new] = self.binned.bins_of(column, coded)
        starts = ((np.cumsum(owner >= 0) - 1).clip(min=0) * LANES).astype(np.uint64)
        width = np.uint64(len(moved) * LANES)
        return Offered(bins.ravel(), width, starts, owner.copy(), len(donors.tables), donors.rows.shape[2])


def out_of_bag_rows(forest: Forest) -> Ints:
    """List the rows that some tree of every output has left out."""
    assert forest.in_bag is not None
    groups = output_groups(forest)
    return np.flatnonzero(~np.any([forest.in_bag[groups == group].all(axis=0) for group in np.unique(groups)], axis=0))


def _sums(trees: Trees, counted: Bools, bins: Ints, offered: Offered, scale: Floats) -> tuple[Floats, Floats]:
    sizes = np.diff(trees.roots, append=len(trees.nodes))
    step = int(np.clip(sizes.mean() / NODES_PER_ROW, FEWEST_ROWS, MOST_ROWS))
    most_leaves = int(sizes.max()) // 2 + 1
    return sum_trees(trees, counted, bins, offered, scale, min(step, len(bins)) or 1, most_leaves)
