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
    """From cuts in features, and their `rising` order: the features that get a column, `first`, `edges`, and each
    cut's column and the bin that ends at it."""
    n_cuts, last = np.zeros(n_features, np.int64), np.empty(n_features)
    column_of, column, bin_ = (
        np.zeros(n_features, np.int64),
        np.empty(len(cuts), np.int64),
        np.empty(len(cuts), np.int64),
    )
    for cut in rising:
        feature = features[cut]
        n_cuts[feature] += n_cuts[feature] == 0 or cuts[cut] != last[feature]
        last[feature], bin_[cut] = cuts[cut], n_cuts[feature]
    used, first, n_columns = np.empty(len(cuts), np.int64), np.zeros(len(cuts) + 1, np.int64), 0
    for feature in range(n_features):
        if n_cuts[feature]:
            used[n_columns], column_of[feature] = feature, n_columns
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
    """The `nodes` of `kernels.routing`, as if no split were by a set; each one's position in the arguments; and the
    depth at each such position. The last two arguments follow the splits."""
    nodes, origin = np.empty(len(left), NODE), np.zeros(len(left), np.uint32)
    depth, split_at, n_splits, found = np.zeros(len(left), np.uint32), np.empty(len(left), np.uint32), 0, 1
    for given in range(len(left)):
        split_at[given], n_splits = n_splits, n_splits + (left[given] >= 0)
    for position in range(len(left)):
        node, given = nodes[position], origin[position]
        node.column, node.low, node.span, node.left = 0, 0, EVERY_BIN, position
        if left[given] >= 0:
            node.column, node.left = column[split_at[given]], found
            node.low = first[node.column] + (not missing_left[given])
            node.span = bin_[split_at[given]] - node.low
            origin[found], origin[found + 1], found = left[given], right[given], found + 2
            depth[left[given]] = depth[right[given]] = depth[given] + 1
    return nodes, origin, depth


@inlined
def _bin_ranks(rising: Floats, edges: Floats, missing: np.uint64, end: np.uint64, passed: Ints, by_rank: Ints) -> None:
    """The bin of each rising value, among those from `missing` to before `end`. All edges are sought side by side."""
    one = np.uint64(1)
    for bin_ in range(missing + one, end):
        passed[bin_] = 0
    size, rank = np.uint64(len(rising)), np.uint64(0)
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
    by_rank, passed = np.empty(bins.shape[1], np.uint32), np.empty(len(edges), np.uint64)
    for column, feature in enumerate(features):
        start, end, missing = np.uint64(starts[feature]), np.uint64(starts[feature + 1]), first[column]
        _bin_ranks(values[start:end], edges, np.uint64(missing), np.uint64(first[column + 1]), passed, by_rank)
        if end - start == bins.shape[1]:
            for row in range(end - start):
                bins[column, row] = by_rank[ranks[start + row]]
            continue
        usual = missing + (not np.isnan(absent[feature]))
        while absent[feature] > edges[usual]:
            usual += 1
        for other in range(bins.shape[1]):
            bins[column, other] = usual
        for entry in range(start, end):
            bins[column, rows[entry]] = by_rank[ranks[entry]]


@kernel
def take_rows(bins: Ints, rows: Ints, table: Ints) -> Ints:
    """Fill `table` with `bins[:, rows]`, several times faster than NumPy."""
    for column in range(len(bins)):
        for position in range(len(rows)):
            table[column, position] = bins[column, rows[position]]
    return table
