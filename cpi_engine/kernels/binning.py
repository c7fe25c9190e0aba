"""From feature values to the bins of one tree.

Bins are numbered through all columns. Column c owns bins `first[c]` to `first[c + 1] - 1`: one for missing
values, then one per interval, whose inclusive upper end is `edges[bin]`. The last edge is infinity.
"""

from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import expanded, in_place, kernel
from cpi_engine.kernels.routing import EVERY_BIN, NODE


def number_bins(features: Ints, cuts: Floats) -> tuple[Ints, Ints, Floats, Ints, Ints]:
    """Number the bins between cuts, given each cut's feature.

    Return the features that get a column, `first`, `edges`, and each cut's column and the bin that ends at it.
    """
    rising = cuts.argsort()
    narrow = features.astype(np.min_scalar_type(features.max(initial=0)))  # which NumPy sorts fastest
    order = rising[narrow[rising].argsort(kind="stable")]
    features, cuts = features[order], cuts[order]
    is_first = np.ones(len(cuts) + 1, bool)
    is_first[1:-1] = features[1:] != features[:-1]
    # `steps` is how far each cut's bin lies past that of the cut before it. One more entry ends the last column.
    steps = 2 * is_first  # a column opens with its bin for missing values
    steps[1:] += is_first[1:] & (cuts != np.inf)  # the column before it needs a last bin up to infinity
    steps[1:-1] += ~is_first[1:-1] & (cuts[1:] != cuts[:-1])  # within a column, equal cuts share a bin
    bins = steps.cumsum() - 1
    first = bins[is_first] - 1
    edges = np.full(first[-1], np.inf)
    edges[bins[:-1]] = cuts
    column, bin_ = np.empty((2, len(cuts)), np.int64)
    column[order] = is_first[:-1].cumsum() - 1
    bin_[order] = bins[:-1]
    return features[is_first[:-1]].astype(np.int64), first, edges, column, bin_


def lay_out(
    left: Ints, right: Ints, missing_left: Bools, first: Ints, column: Ints, bin_: Ints
) -> tuple[Records, Ints, Ints]:
    """Arrange a tree as the `nodes` of `kernels.routing`, as if no split were by a set.

    Return the nodes, each one's index in the arguments, and the depth at each such index. The last two arguments follow
    the splits.
    """
    nodes = np.empty(len(left), NODE)
    origin, depth = np.zeros((2, len(left)), np.uint32)
    _lay_out(left, right, missing_left, first, column, bin_, (left >= 0).cumsum() - 1, nodes, origin, depth)
    return nodes, origin, depth


@in_place
def _lay_out(
    left: Ints, right: Ints, missing_left: Bools, first: Ints, column: Ints, bin_: Ints,
    split_at: Ints, nodes: Records, origin: Ints, depth: Ints,
) -> None:  # fmt: skip
    n_placed = 1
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


@in_place
def bin_rows(
    starts: Ints, rows: Ints, ranks: Ints, values: Floats, absent: Floats,
    features: Ints, first: Ints, edges: Floats, passed: Ints, by_rank: Ints, bins: Ints,
) -> None:  # fmt: skip
    """Fill `bins`, columns by rows, with the bin of every row in each of `features`.

    The first five arguments are those of `data.columns.Columns`. `passed` has a 0 for each edge, and `by_rank` room for
    each row.
    """
    for column in range(len(features)):
        feature = features[column]
        start = np.uint64(starts[feature])
        size = np.uint64(starts[feature + 1]) - start
        missing = first[column]
        _bin_ranks(values, start, size, edges, np.uint64(missing), np.uint64(first[column + 1]), passed, by_rank)
        if size == bins.shape[1]:
            for row in range(size):
                bins[column, row] = by_rank[ranks[start + row]]
            continue
        absent_bin = missing + (absent[feature] == absent[feature])  # which is false for NaN
        while absent[feature] > edges[absent_bin]:
            absent_bin += 1
        for row_index in range(bins.shape[1]):
            bins[column, row_index] = absent_bin
        for entry in range(start, start + size):
            bins[column, rows[entry]] = by_rank[ranks[entry]]


@expanded
def _bin_ranks(
    values: Floats, start: Any, size: Any, edges: Floats, missing: Any, end: Any, passed: Ints, by_rank: Ints
) -> None:
    """Fill `by_rank` with the bins of `size` rising values from `start` on, among those from `missing` to `end - 1`.

    The binary searches for all edges run side by side.
    """
    one = np.uint64(1)
    width = size
    while width > one:
        half = width >> one
        for bin_ in range(missing + one, end):
            passed[bin_] += half * np.uint64(values[start + passed[bin_] + half] <= edges[bin_])
        width -= half
    rank = np.uint64(0)
    for bin_ in range(missing + one, end):
        stop = passed[bin_] + np.uint64(size > 0 and values[start + passed[bin_]] <= edges[bin_])
        for inside in range(rank, stop):
            by_rank[inside] = bin_
        rank = stop
    for rest in range(rank, size):
        by_rank[rest] = missing


@kernel
def take_rows(bins: Ints, rows: Ints, table: Ints) -> Ints:
    """Fill `table` with `bins[:, rows]`, several times faster than NumPy."""
    for column in range(len(bins)):
        for index in range(len(rows)):
            table[column, index] = bins[column, rows[index]]
    return table
