"""Sending binned rows down a tree.

`nodes` holds a tree level by level, in 16 bytes a node. A split sends the bins `low` to `low + span` of its `column` to
the node `left`, and the others to the node after that. A leaf sends every bin to itself, so rows can step on without a
test for the end.

A split by a set has BY_SET added to `low`, which then points into `listed`. That holds the set's first bin, and after
it `span` bits that mark the bins from there on which go left. One more bit is 0, and stands for all other bins.

Without categorical features `listed` is None, and the kernels are compiled without that case, at twice the speed.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints, Records
from cpi_engine.kernels.jit import in_place, inlined, kernel
from cpi_engine.kernels.vectors import LANES, WORD_BITS, lanes_in_range

NODE = np.dtype([(field, np.uint32) for field in ("column", "low", "span", "left")], align=True)
BY_SET, EVERY_BIN = 1 << 31, (1 << 32) - 1
BLOCK = 512  # rows that descend together; empirical
Listed = Ints | None


class Routing(NamedTuple):
    """A routing holds a tree with its scored rows. A unit is a set of columns that take their values from one donor.

    `bins` is columns by rows, and `leaves` holds each row's own leaf. `owner` is each column's unit, or -1.
    `entry` is units by nodes: the unit's first split on the way to the node, or -1.
    """

    nodes: Records
    listed: Listed
    bins: Ints
    leaves: Ints
    owner: Ints
    entry: Ints


@inlined
def is_split(nodes: Records, node: int) -> bool:
    return nodes[node].span != EVERY_BIN


@inlined
def is_in_set(listed: Ints, low: int, span: int, bin_: int) -> np.uint32:
    """Return 1 or 0. It takes no branch, since the processor could not foresee one."""
    start = np.uint64(low - BY_SET)
    past_first = np.uint32(np.uint32(bin_) - listed[start])
    place = np.uint64(past_first if past_first < span else span)
    word = listed[start + np.uint64(1) + place // np.uint64(WORD_BITS)]
    return np.uint32(word >> place % np.uint64(WORD_BITS) & np.uint64(1))


@inlined
def goes_left(listed: Listed, low: int, span: int, bin_: int) -> bool:
    if listed is not None:  # noqa: SIM102  numba drops the branch only in this form
        if low >= BY_SET:
            return is_in_set(listed, low, span, bin_) != 0
    return np.uint32(bin_ - low) <= span  # type: ignore[return-value]


@inlined
def sent_left(listed: Listed, low: int, span: int, bins: Ints, start: Any, n_lanes: Any) -> np.uint32:
    """Return the set of those b below `n_lanes` for which a split sends `bins.flat[start + b]` left.

    `n_lanes` is a multiple of `LANES`.
    """
    left = lanes_in_range(bins, start, low, span)
    lane = np.uint64(LANES)
    if listed is not None:  # noqa: SIM102  numba drops the branch only in this form
        if low >= BY_SET:
            left = np.uint32(0)
            lane = np.uint64(0)
            while lane < n_lanes:
                left = np.uint32(left | is_in_set(listed, low, span, bins.flat[start + lane]) << lane)
                lane += np.uint64(1)
    while lane < n_lanes:
        left = np.uint32(left | lanes_in_range(bins, start + lane, low, span) << lane)
        lane += np.uint64(LANES)
    return left


@inlined
def child_for(nodes: Records, listed: Listed, bins: Ints, node: int, row: int) -> np.uint64:
    split = nodes[node]
    return split.left + np.uint64(not goes_left(listed, split.low, split.span, bins[split.column, row]))


@inlined
def partition(nodes: Records, listed: Listed, bins: Ints, node: int, rows: Ints, start: int, end: int) -> int:
    """Move those of `rows[start:end]` that go left to the front, and return where they end."""
    column = nodes[node].column
    low = nodes[node].low
    span = nodes[node].span
    middle = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(end)):
        # Swapping every row is cheaper than a branch that the processor cannot foresee.
        row = rows[index]
        rows[index] = rows[middle]
        rows[middle] = row
        middle += np.uint64(goes_left(listed, low, span, bins[column, row]))
    return np.int64(middle)  # type: ignore[return-value]


@inlined
def descend(
    nodes: Records, listed: Listed, bins: Ints, path_rows: Ints, path_nodes: Ints, active: Ints, n_active: int
) -> None:
    """Take the paths `active[:n_active]` down to leaves. Path p is the row `path_rows[p]` at `path_nodes[p]`.

    All take a step in turn, so that their waits for memory overlap. Those that have arrived leave `active`.
    """
    while n_active:
        for _ in range(2):  # a step costs a path in a leaf less than a second test for it would
            for index in range(np.uint64(n_active)):
                path = active[index]
                path_nodes[path] = child_for(nodes, listed, bins, path_nodes[path], path_rows[path])
        n_left = np.uint64(0)
        for index in range(np.uint64(n_active)):
            path = active[n_left] = active[index]
            n_left += np.uint64(is_split(nodes, path_nodes[path]))
        n_active = np.int64(n_left)  # type: ignore[assignment]


def route(nodes: Records, listed: Listed, bins: Ints) -> Ints:
    """Return every row's leaf."""
    leaves = np.zeros(bins.shape[1], np.uint32)
    if len(nodes) > 1:
        _route(nodes, listed, bins, np.arange(len(leaves), dtype=np.uint32), leaves)
    return leaves


@in_place
def _route(nodes: Records, listed: Listed, bins: Ints, rows: Ints, leaves: Ints) -> None:
    """Take a block of rows down together, as `descend` does. Those that have arrived leave the block."""
    for first in range(0, len(rows), BLOCK):
        start = np.uint64(first)
        end = np.uint64(first + BLOCK if first + BLOCK < len(rows) else len(rows))
        while end > start:
            for _ in range(2):
                for index in range(start, end):
                    row = rows[index]
                    split = nodes[leaves[row]]
                    is_left = goes_left(listed, split.low, split.span, bins[split.column, row])
                    leaves[row] = split.left + np.uint32(not is_left)
            kept = start
            for index in range(start, end):
                row = rows[kept] = rows[index]
                kept += np.uint64(is_split(nodes, leaves[row]))
            end = kept


@kernel
def sort_by_leaf(nodes: Records, leaves: Ints, rows: Ints) -> Ints:
    """Order the rows so that those of every subtree are adjacent."""
    size, cursor = np.zeros(len(nodes), np.uint32), np.zeros(len(nodes), np.uint32)
    for row in rows:
        size[leaves[row]] += 1
    for node in range(len(nodes) - 1, -1, -1):
        if is_split(nodes, node):
            size[node] = size[nodes[node].left] + size[nodes[node].left + 1]
    for node in range(len(nodes)):
        if is_split(nodes, node):
            left = nodes[node].left
            cursor[left], cursor[left + 1] = cursor[node], cursor[node] + size[left]
    ordered = np.empty(len(rows), np.uint32)
    for row in rows:
        ordered[cursor[leaves[row]]] = row
        cursor[leaves[row]] += 1
    return ordered


@kernel
def first_splits(nodes: Records, owner: Ints, n_units: int) -> Ints:
    """Return each unit's first split on the way to each node, or -1: the `entry` of a `Routing`."""
    entry = np.empty((n_units, len(nodes)), np.int32)
    for unit in range(n_units):
        entry[unit, 0] = -1
    for node in range(np.uint64(len(nodes))):
        if not is_split(nodes, node):
            continue
        left = nodes[node].left
        split_unit = owner[nodes[node].column]
        if split_unit >= 0 and entry[split_unit, node] < 0:
            entry[split_unit, node] = node
        for unit in range(n_units):
            entry[unit, left] = entry[unit, left + np.uint32(1)] = entry[unit, node]
    return entry


@kernel
def fan_outs(nodes: Records, owner: Ints, unit: int) -> Ints:
    """Count, per node, the most leaves below it that one row can reach by changing the unit's columns."""
    fan_out = np.empty(len(nodes), np.int32)
    for node in range(len(nodes) - 1, -1, -1):
        if is_split(nodes, node):
            left, right = fan_out[nodes[node].left], fan_out[nodes[node].left + 1]
            fan_out[node] = left + right if owner[nodes[node].column] == unit else max(left, right)
        else:
            fan_out[node] = 1
    return fan_out


@kernel
def add_up(nodes: Records, origin: Ints, values: Floats) -> Floats:
    """Set each split's value to the sum of the leaves' below it, in place. A node's is `values[origin[node]]`."""
    for node in range(len(nodes) - 1, -1, -1):
        if is_split(nodes, node):
            values[origin[node]] = values[origin[nodes[node].left]] + values[origin[nodes[node].left + 1]]
    return values
