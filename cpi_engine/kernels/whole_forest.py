"""A whole forest's sums for each row, and how they change when a unit takes the values of each of `LANES` donors.

A row goes down its own path in each tree once. At a split on a unit, the donors that would go the other way leave it,
as a side path. So a unit that is not on the path costs nothing, and donors that go together share their work.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import LANES, Listed, donors_sent_left, find_rising, goes_left, is_split

ALL_LANES = (1 << LANES) - 1
# A side path: its row and unit, the node that it is at, and the set of donors that take it.
ROW, UNIT, AT, DONORS = range(4)


class Trees(NamedTuple):
    """`nodes` and `listed` are as in `kernels.routing`, one tree after the other. Tree t starts at `roots[t]`, and
    adds the first `sums[t, 1]` columns of its nodes' `values` to the sums from `sums[t, 0]` on."""

    nodes: Records
    listed: Listed
    roots: Ints
    values: Floats
    sums: Ints


class StoredBins(NamedTuple):
    """Column c has the entries `starts[c]` to `ends[c] - 1` of `bins`. If these are fewer than `n_rows`, they are
    those of the rising `rows`, and its other rows have the bin `absent[c]`."""

    n_rows: int
    starts: Ints
    ends: Ints
    rows: Ints
    bins: Ints
    absent: Ints


@kernel
def gather_bins(stored: StoredBins, columns: Ints, tables: Ints, rows: Ints) -> Ints:
    """Positions by `columns` by lanes: the bins of the rows `rows[tables[c]]`, which are positions by lanes."""
    found = np.empty((rows.shape[1], len(columns), rows.shape[2]), np.uint32)
    for slot, column in enumerate(columns):
        start, end, wanted = stored.starts[column], stored.ends[column], rows[tables[slot]]
        own = stored.bins[start:end]
        for position in range(len(wanted)):
            for lane in range(wanted.shape[1]):
                row = wanted[position, lane]
                if len(own) == stored.n_rows:
                    found[position, slot, lane] = own[row]
                    continue
                entry = find_rising(stored.rows, start, end, row)
                found[position, slot, lane] = stored.absent[column] if entry < 0 else stored.bins[entry]
    return found


@kernel
def add_trees(
    trees: Trees, counted: Bools, bins: Ints, offered: Ints, slot: Ints, owner: Ints,
    step: int, own: Floats, changes: Floats,
) -> None:  # fmt: skip
    """Add to `own`, rows by sums, and to `changes`, rows by units by sums by lanes, `step` rows at a time.

    `counted` is trees by rows, and `bins` rows by columns. A column belongs to the unit `owner[column]`, if that is
    not -1, and its donors' bins are `offered[row, slot[column]]`.
    """
    n_rows, n_units = changes.shape[:2]
    # Each side path of a row and unit has donors of its own, which bounds their number.
    paths = np.empty((3, step * n_units * LANES + 2, 4), np.uint32)
    going, leaves = np.empty(step + 1, np.uint32), np.empty(n_rows, np.uint32)
    staying = np.zeros((n_rows, n_units), np.uint64)
    for start in range(0, n_rows, step):
        for tree in range(len(trees.roots)):
            n_going = 0
            for row in range(start, min(start + step, n_rows)):
                going[n_going], leaves[row] = row, trees.roots[tree]
                n_going += counted[tree, row] and is_split(trees.nodes, trees.roots[tree])
            n_paths = _own_paths(
                trees.nodes, trees.listed, bins, offered, slot, owner, going, n_going, leaves, staying, tree, paths[0]
            )
            n_ended = _side_paths(trees.nodes, trees.listed, bins, offered, slot, owner, paths, n_paths)
            for output in range(trees.sums[tree, 1]):
                total = np.uint64(trees.sums[tree, 0] + output)
                for row in range(start, min(start + step, n_rows)):
                    own[row, total] += trees.values[leaves[row], output] * counted[tree, row]
                _add_changes(trees.values, np.uint64(output), leaves, paths[2], n_ended, total, changes)


@inlined
def _own_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Ints, slot: Ints, owner: Ints,
    going: Ints, n_going: int, at: Ints, staying: Ints, tree: int, paths: Ints,
) -> int:  # fmt: skip
    """Take the rows `going` down to their leaves, a step each in turn, and return how many side paths they started.

    `staying` holds the donors that are still with a row. Its upper half names the tree, so that it needs no clearing.
    """
    stamp, n_paths = np.uint64(tree + 1) << np.uint64(LANES), np.uint64(0)
    while n_going:
        n_left = np.uint64(0)
        for index in range(np.uint64(n_going)):
            row = going[n_left] = going[index]
            split = nodes[at[row]]
            is_left = goes_left(listed, split.low, split.span, bins[row, split.column])
            if owner[split.column] >= 0:
                unit, values = np.uint32(owner[split.column]), offered[row, np.uint32(slot[split.column])]
                donors = np.uint32(staying[row, unit] if staying[row, unit] >= stamp else np.uint64(ALL_LANES))
                left = donors_sent_left(listed, split.low, split.span, values, np.uint64(0), donors)
                leaving = np.uint32(donors ^ left if is_left else left)
                staying[row, unit] = stamp | np.uint64(donors ^ leaving)
                _put(paths, n_paths, row, unit, split.left + np.uint32(is_left), leaving)
                n_paths += np.uint64(leaving != 0)
            at[row] = split.left + np.uint32(not is_left)
            n_left += np.uint64(is_split(nodes, at[row]))
        n_going = np.int64(n_left)  # type: ignore[assignment]
    return np.int64(n_paths)  # type: ignore[return-value]


@inlined
def _side_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Ints, slot: Ints, owner: Ints, paths: Ints, n_paths: int
) -> int:
    """Take `paths[0]` down to leaves, a step each in turn. They end in `paths[2]`; return how many there are."""
    ended, n_ended, level = paths[2], np.uint64(0), 0
    while n_paths:
        now, later, n_later = paths[level], paths[1 - level], np.uint64(0)
        for index in range(np.uint64(n_paths)):
            row, unit, split, donors = now[index, ROW], now[index, UNIT], nodes[now[index, AT]], now[index, DONORS]
            if owner[split.column] == unit:
                values = offered[row, np.uint32(slot[split.column])]
                left = donors_sent_left(listed, split.low, split.span, values, np.uint64(0), donors)
                _put(later, n_later, row, unit, split.left + np.uint32(1), np.uint32(donors ^ left))
                n_later += np.uint64((left != 0) & (left != donors))
                is_left, donors = left != 0, left if left else donors
            else:
                is_left = goes_left(listed, split.low, split.span, bins[row, split.column])
            # Writing to both lists is cheaper than a branch that the processor cannot foresee.
            node = split.left + np.uint32(not is_left)
            _put(later, n_later, row, unit, node, donors)
            _put(ended, n_ended, row, unit, node, donors)
            n_later += np.uint64(is_split(nodes, node))
            n_ended += np.uint64(not is_split(nodes, node))
        n_paths, level = np.int64(n_later), 1 - level  # type: ignore[assignment]
    return np.int64(n_ended)  # type: ignore[return-value]


@inlined
def _put(paths: Ints, index: np.uint64, row: int, unit: Any, node: int, donors: Any) -> None:
    paths[index, ROW], paths[index, UNIT], paths[index, AT], paths[index, DONORS] = row, unit, node, donors


@inlined
def _add_changes(
    values: Floats, output: np.uint64, leaves: Ints, ended: Ints, n_ended: int, total: np.uint64, changes: Floats
) -> None:
    for index in range(np.uint64(n_ended)):
        row, donors = ended[index, ROW], np.uint64(ended[index, DONORS])
        change, lanes = (
            values[ended[index, AT], output] - values[leaves[row], output],
            changes[row, ended[index, UNIT], total],
        )
        for lane in range(np.uint64(LANES)):
            lanes[lane] += change if donors >> lane & np.uint64(1) else 0.0
