"""From feature values to the bins of one tree.

Bins are numbered through all columns. Column c owns bins `first[c]` to `first[c + 1] - 1`: one for missing
values, then one per interval, whose inclusive upper end is `edges[bin]`. The last edge is infinity.
"""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import EVERY_BIN, NODE


@kernel
def number_bins(features: Ints, cuts: Floats, rising: Ints, n_features: int) -> tuple[Ints, Ints, Floats, Ints, Ints]:
    """Number the bins between cuts, given each cut's feature and the cuts' `rising` order.

    Return the features that get a column, `first`, `edges`, and each cut's column and the bin that ends at it.
    """
    n_cuts, last = np.zeros(n_features, np.int64), np.empty(n_features)
    column_of = np.zeros(n_features, np.int64)
    column = np.empty(len(cuts), np.int64)
    bin_ = np.empty(len(cuts), np.int64)
    for cut in rising:
        feature = features[cut]
        n_cuts[feature] += n_cuts[feature] == 0 or cuts[cut] != last[feature]
        last[feature] = cuts[cut]
        bin_[cut] = n_cuts[feature]
    used = np.empty(len(cuts), np.int64)
    first = np.zeros(len(cuts) + 1, np.int64)
    n_columns = 0
    for feature in range(n_features):
        if n_cuts[feature]:
            used[n_columns] = feature
            column_of[feature] = n_columns
            first[n_columns + 1] = first[n_columns] + 1 + n_cuts[feature] + (last[feature] != np.inf)
            n_columns += 1
    edges = np.empty(first[n_columns])
    for index in range(len(edges)):
        edges[index] = np.inf
    for cut in range(len(cuts)):
        column[cut] = column_of[features[cut]]
        bin_[cut] += first[column[cut]]
        edges[bin_[cut]] = cuts[cut]
    return used[:n_columns], first[: n_columns + 1], edges, column, bin_


@kernel
def lay_out(
    left: Ints, right: Ints, missing_left: Bools, first: Ints, column: Ints, bin_: Ints
) -> tuple[Records, Ints, Ints]:
    """Arrange a tree as the `nodes` of `kernels.routing`, as if no split were by a set.

    Return the nodes, each one's index in the arguments, and the depth at each such index. The last two arguments follow
    the splits.
    """
    nodes, origin = np.empty(len(left), NODE), np.zeros(len(left), np.uint32)
    depth = np.zeros(len(left), np.uint32)
    split_at = np.empty(len(left), np.uint32)
    n_splits = 0
    n_placed = 1
    for source in range(len(left)):
        split_at[source] = n_splits
        n_splits += left[source] >= 0
    for index in range(len(left)):
        node = nodes[index]
        source = origin[index]
        node.column, node.low, node.span, node.left = 0, 0, EVERY_BIN, index
        if left[source] >= 0:
            node.column, node.left = column[split_at[source]], n_placed
            node.low = first[node.column] + (not missing_left[source])
            node.span = bin_[split_at[source]] - node.low
            origin[n_placed] = left[source]
            origin[n_placed + 1] = right[source]
            n_placed += 2
            depth[left[source]] = depth[right[source]] = depth[source] + 1
    return nodes, origin, depth


@inlined
def _bin_ranks(rising: Floats, edges: Floats, missing: np.uint64, end: np.uint64, passed: Ints, by_rank: Ints) -> None:
    """Fill `by_rank` with the bin of each rising value, among those from `missing` to before `end`.

    The binary searches for all edges run side by side.
    """
    one = np.uint64(1)
    for bin_ in range(missing + one, end):
        passed[bin_] = 0
    size = np.uint64(len(rising))
    rank = np.uint64(0)
    while size > one:
        half = size >> one
        for bin_ in range(missing + one, end):
            passed[bin_] += half * np.uint64(rising[passed[bin_] + half] <= edges[bin_])
        size -= half
    for bin_ in range(missing + one, end):
        stop = passed[bin_] + np.uint64(len(rising) > 0 and rising[passed[bin_]] <= edges[bin_])
        for inside in range(rank, stop):
            by_rank[inside] = bin_
        rank = stop
    for rest in range(rank, np.uint64(len(rising))):
        by_rank[rest] = missing


@kernel
def bin_rows(
    starts: Ints, rows: Ints, ranks: Ints, values: Floats, absent: Floats,
    features: Ints, first: Ints, edges: Floats, bins: Ints,
) -> None:  # fmt: skip
    """Fill `bins`, columns by rows, with the bin of every row in each of `features`.

    The first five arguments are those of `data.columns.Columns`.
    """
    by_rank = np.empty(bins.shape[1], np.uint32)
    passed = np.empty(len(edges), np.uint64)
    for column, feature in enumerate(features):
        start = np.uint64(starts[feature])
        end = np.uint64(starts[feature + 1])
        missing = first[column]
        _bin_ranks(values[start:end], edges, np.uint64(missing), np.uint64(first[column + 1]), passed, by_rank)
        if end - start == bins.shape[1]:
            for row in range(end - start):
                bins[column, row] = by_rank[ranks[start + row]]
            continue
        absent_bin = missing + (not np.isnan(absent[feature]))
        while absent[feature] > edges[absent_bin]:
            absent_bin += 1
        for row_index in range(bins.shape[1]):
            bins[column, row_index] = absent_bin
        for entry in range(start, end):
            bins[column, rows[entry]] = by_rank[ranks[entry]]


@kernel
def take_rows(bins: Ints, rows: Ints, table: Ints) -> Ints:
    """Fill `table` with `bins[:, rows]`, several times faster than NumPy."""
    for column in range(len(bins)):
        for index in range(len(rows)):
            table[column, index] = bins[column, rows[index]]
    return table
