"""All of a forest's trees on one set of bins, for kernels that take a row through every tree."""

from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Columns
from cpi_engine.kernels.binning import number_bins
from cpi_engine.kernels.routing import BY_SET, NODE
from cpi_engine.kernels.stored_bins import StoredBins
from cpi_engine.kernels.whole_forest import Trees
from cpi_engine.schema.binned import cuts_of, laid_out
from cpi_engine.schema.forest import Forest
from cpi_engine.schema.tree import summands


class BinnedForest:
    """Only the `features` that some tree splits on get a column. `stored` holds their bins as sparsely as X is."""

    def __init__(self, forest: Forest, columns: Columns) -> None:
        by_tree = [cuts_of(tree, np.flatnonzero(~tree.is_leaf)) for tree in forest.trees]
        features, cuts = map(np.concatenate, zip(*by_tree, strict=True))
        self.features, first, edges, column, bin_ = number_bins(features, cuts)
        self._first, self._edges = first, edges
        self.stored = self._binned_entries(columns)

        ends = np.cumsum([len(own) for own, _ in by_tree])[:-1]
        added = [summands(tree) for tree in forest.trees]
        roots = np.append(0, np.cumsum([len(tree.left) for tree in forest.trees]))
        sums = np.array([(positions[0], len(positions)) for _, positions in added])
        nodes, values, listed = np.empty(roots[-1], NODE), np.zeros((roots[-1], sums[:, 1].max())), []
        n_listed = 0
        for index, numbered in enumerate(zip(np.split(column, ends), np.split(bin_, ends), strict=True)):
            own, origin, _, its_sets = laid_out(forest.trees[index], first, *numbered)
            own["left"] += np.uint32(roots[index])
            own["low"][own["low"] >= BY_SET] += np.uint32(n_listed)
            place = slice(roots[index], roots[index + 1])
            nodes[place], values[place, : sums[index, 1]] = own, added[index][0].take(origin, axis=0)
            listed.append(its_sets)
            n_listed += len(its_sets)
        by_sets = any(tree.left_categories for tree in forest.trees)
        self.trees = Trees(nodes, np.concatenate(listed) if by_sets else None, roots[:-1], values, sums)

    def bins_of(self, column: int, values: Floats) -> Ints:
        """Return the bins of coded values of the feature in this column."""
        first, end = self._first[column : column + 2]
        return first + np.where(np.isnan(values), 0, 1 + np.searchsorted(self._edges[first + 1 : end], values))

    def _binned_entries(self, columns: Columns) -> StoredBins:
        features = self.features
        kind: Any = np.uint16 if len(self._edges) <= 1 << 16 else np.uint32
        bins, absent = np.empty(len(columns.ranks), kind), np.empty(len(features), np.uint32)
        for column, feature in enumerate(features):
            stored = slice(columns.starts[feature], columns.starts[feature + 1])
            by_rank = self.bins_of(column, np.append(columns.values[stored], columns.absent[feature]))
            bins[stored], absent[column] = by_rank.take(columns.ranks[stored]), by_rank[-1]
        starts, ends = columns.starts[features], columns.starts[features + 1]
        is_dense = (ends - starts == columns.n_rows).all()
        return StoredBins(columns.n_rows, starts, ends, None if is_dense else columns.rows, bins, absent)
