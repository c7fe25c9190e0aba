"""Predictions from a forest's own trees."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Columns, Unit
from cpi_engine.engine.whole_model.predictor import Donors
from cpi_engine.kernels.stored_bins import gather_bins
from cpi_engine.kernels.vectors import LANES, WORD_BITS
from cpi_engine.kernels.whole_forest import Offered, Trees, sum_trees
from cpi_engine.schema import BinnedForest, Forest, from_sums, output_groups, trees_per_sum

# A tree takes a row for every few of its nodes in one go. With fewer rows the processor's cache loses the tree, and
# with more it loses the rows' sums.
NODES_PER_ROW, MIN_ROWS, MAX_ROWS = 4, 64, 512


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
        first, width = binned.trees.places.T[:, :, None]
        sums = np.arange(len(self.n_trees))
        self.adds = ((first <= sums) & (sums < first + width)).astype(float)

    def reads(self, unit: Unit) -> bool:
        return bool(np.isin(unit.features, self.inputs).any())

    def width(self, units: Sequence[Unit]) -> int:
        return len(self.inputs) // 2

    def units_per_call(self, n_rows: int) -> int:
        """Return 1, since our sums are the same whichever units are together."""
        return 1

    def predict(self, rows: Ints) -> Floats:
        """Return rows by outputs, with NaN for a row that is in the bag of every tree for some output."""
        counted, scale = self._counted(rows)
        nothing = self._offered(Donors(np.empty((0, len(rows), 0), np.uint32), []))
        sums, _ = self.model(counted, self._own_bins(rows), nothing)
        return from_sums(self.forest, sums * scale, self.n_trees)

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        counted, scale = self._counted(rows)
        bins = self._own_bins(rows)
        parts = []
        for start in range(0, donors.rows.shape[2], WORD_BITS):
            draws = slice(start, start + WORD_BITS)
            values = {table: numbers[:, draws] for table, numbers in donors.values.items()}
            offered = self._offered(Donors(donors.rows[:, :, draws], donors.tables, values))
            sums, changes = self.model(counted, bins, offered)
            parts.append(changes)
        changes = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        for unit in range(len(donors.tables)):
            replaced = changes[:, unit] + sums[:, None]
            if self.in_bag is not None:
                replaced *= scale[:, None]
            by_draw = replaced.reshape(-1, sums.shape[1])
            yield from_sums(self.forest, by_draw, self.n_trees).reshape(*donors.rows.shape[1:], -1)

    def _counted(self, rows: Ints) -> tuple[Bools, Floats]:
        """Return the trees that count for each row, and the factor by which their sums stand for those over all."""
        if self.in_bag is None:
            return np.ones((len(self.adds), len(rows)), bool), np.ones(1)
        counted = ~self.in_bag.take(rows, axis=1)
        counts = counted.T @ self.adds
        return counted, self.n_trees / np.where(counts > 0, counts, np.nan)

    def _own_bins(self, rows: Ints) -> Ints:
        columns = np.arange(len(self.inputs))
        bins = np.empty((len(rows), len(columns), 1), np.uint32)
        gather_bins(*self.binned.stored, columns, columns * 0, rows.astype(np.uint32).reshape(1, -1, 1), bins)
        return bins.reshape(len(rows), -1)

    def _offered(self, donors: Donors) -> Offered:
        _, n_rows, n_draws = donors.rows.shape
        where = {column: (unit, table) for unit, tables in enumerate(donors.tables) for column, table in tables.items()}
        places = [where.get(column, (-1, -1)) for column in self.inputs.tolist()]
        owner, tables = np.reshape(places, (-1, 2)).astype(int).T
        moved = np.flatnonzero(owner >= 0)
        bins = np.empty((n_rows, len(moved), math.ceil(n_draws / LANES) * LANES), np.uint32)
        gather_bins(*self.binned.stored, moved, tables[moved], np.ascontiguousarray(donors.rows), bins)
        # What a pipeline's steps would make of a new value is not known, so there the nearest observed one stays.
        for slot, (column, table) in enumerate(zip(moved.tolist(), tables[moved], strict=True)):
            feature = self.forest.features[self.binned.features[column]]
            if table in donors.values and self.forest.transform is None and not feature.is_categorical:
                is_new = ~np.isnan(donors.values[table])
                coded = feature.encode(donors.values[table][is_new])
                bins[:, slot, :n_draws][is_new] = self.binned.bins_of(column, coded)
        slots = (np.cumsum(owner >= 0) - 1).clip(min=0).astype(np.uint64)
        return Offered(bins, slots, owner.copy(), len(donors.tables), n_draws)


def out_of_bag_rows(forest: Forest) -> Ints:
    """List the rows that some tree of every output has left out."""
    assert forest.in_bag is not None
    groups = output_groups(forest)
    return np.flatnonzero(~np.any([forest.in_bag[groups == group].all(axis=0) for group in np.unique(groups)], axis=0))


def _sums(trees: Trees, counted: Bools, bins: Ints, offered: Offered) -> tuple[Floats, Floats]:
    step = int(np.clip(len(trees.nodes) / len(trees.roots) / NODES_PER_ROW, MIN_ROWS, MAX_ROWS))
    return sum_trees(trees, counted, bins, offered, min(step, len(bins)) or 1)
