"""A whole forest's sums for each row, and how they change when a unit takes the values of each of `LANES` donors.

A row goes down its own path in each tree once. At a split on a unit, the donors that would go the other way leave it,
as a side path. So a unit that is not on the path costs nothing, and donors that go together share their work.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import Listed, donors_sent_left, find_rising, goes_left, is_split
from cpi_engine.kernels.vectors import LANES, add_to_lanes

# A side path: its row and unit, the node that it is at, and the set of donors that take it.
ROW, UNIT, AT, DONORS = range(4)
# A row's own path has a flag in place of the donors.
KEPT = DONORS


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


class Offered(NamedTuple):
    """Column c belongs to the unit `owner[c]`, if that is not -1. Its donors' `bins` for row r are then the first
    `n_lanes` of the `LANES` that start at `r * width + starts[c]`."""

    bins: Ints
    width: np.uint64
    starts: Ints
    owner: Ints
    n_units: int
    n_lanes: int


class Room(NamedTuple):
    """The working arrays for the rows that go through the trees together."""

    changes: Floats
    staying: Ints
    paths: Ints
    going: Ints
    leaves: Ints
    visits: Ints


@kernel
def gather_bins(stored: StoredBins, columns: Ints, tables: Ints, rows: Ints, width: int) -> Ints:
    """Positions by `columns` by `width`: first the bins of the rows `rows[tables[c]]`, which are positions by lanes."""
    found = np.empty((rows.shape[1], len(columns), width), np.uint32)
    for slot, column in enumerate(columns):
        start, end, wanted = stored.starts[column], stored.ends[column], rows[tables[slot]]
        own = stored.bins[start:end]
        for position in range(len(wanted)):
            if len(own) == stored.n_rows:
                for lane in range(wanted.shape[1]):
                    found[position, slot, lane] = own[wanted[position, lane]]
                continue
            for lane in range(wanted.shape[1]):
                entry = find_rising(stored.rows, start, end, wanted[position, lane])
                found[position, slot, lane] = stored.absent[column] if entry < 0 else stored.bins[entry]
    return found


@kernel
def sum_trees(
    trees: Trees, counted: Bools, bins: Ints, offered: Offered, scale: Floats, step: int, most_leaves: int
) -> tuple[Floats, Floats]:
    """The rows' own sums, and those by units by rows by lanes. The sums come last, and are times `scale`.

    `counted` is trees by rows, and `bins` rows by columns. All trees take `step` rows before any takes the next.
    """
    (n_rows, n_sums), n_units = scale.shape, offered.n_units
    own, replaced = np.zeros((n_rows, n_sums)), np.empty((n_units, n_rows, offered.n_lanes, n_sums))
    room = Room(
        np.zeros((step, n_units, n_sums, LANES)),
        np.empty((step, n_units), np.uint64),
        # Each side path of a row ends in a leaf of its own.
        np.empty((2, step * min(most_leaves, n_units * LANES) + 2, 4), np.uint32),
        np.empty((step + 1, 4), np.uint32),
        np.empty(step, np.uint32),
        np.empty((step * most_leaves + 1, 4), np.uint32),
    )
    for start in range(0, n_rows, step):
        size, donor_bins = np.uint64(min(step, n_rows - start)), offered.bins[start * np.int64(offered.width) :]
        _add_trees(trees, counted, np.uint64(start), size, bins[start:], offered, donor_bins, room, own[start:])
        _write_out(room.changes, np.uint64(start), size, scale, own, replaced)
    return own, replaced


@inlined
def _add_trees(
    trees: Trees, counted: Bools, start: Any, size: Any, bins: Ints, offered: Offered, donor_bins: Ints,
    room: Room, own: Floats,
) -> None:  # fmt: skip
    """`bins`, `donor_bins` and `own` begin at the row `start`."""
    nodes, listed, (changes, staying, paths, going, leaves, visits) = trees.nodes, trees.listed, room
    for row in range(size):
        for unit in range(offered.n_units):
            staying[row, unit] = 0
    for tree in range(len(trees.roots)):
        n_going, root = np.uint64(0), trees.roots[tree]
        for row in range(size):
            going[n_going, ROW], going[n_going, AT], leaves[row] = row, root, root
            n_going += np.uint64(counted[tree, start + row] & is_split(nodes, root))
        n_visits = _own_paths(nodes, listed, bins, offered.owner, going, n_going, leaves, visits)
        n_paths = _start_side_paths(nodes, listed, bins, offered, donor_bins, visits, n_visits, staying, tree, paths[0])
        n_ended = _side_paths(nodes, listed, bins, offered, donor_bins, paths, n_paths)
        for output in range(np.uint64(trees.sums[tree, 1])):
            total = np.uint64(trees.sums[tree, 0]) + output
            for row in range(size):
                own[row, total] += trees.values[leaves[row], output] * counted[tree, start + row]
            _add_changes(trees.values, output, leaves, paths[1], n_ended, total, changes)


@inlined
def _write_out(changes: Floats, start: Any, size: Any, scale: Floats, own: Floats, replaced: Floats) -> None:
    """This leaves the `changes` at 0 for the next rows."""
    for row in range(size):
        for total in range(own.shape[1]):
            before, factor = own[start + row, total], scale[start + row, total]
            own[start + row, total] = before * factor
            for unit in range(len(replaced)):
                for lane in range(replaced.shape[2]):
                    replaced[unit, start + row, lane, total] = (before + changes[row, unit, total, lane]) * factor
                    changes[row, unit, total, lane] = 0


@inlined
def _own_paths(
    nodes: Records, listed: Listed, bins: Ints, owner: Ints, going: Ints, n_going: Any, leaves: Ints, visits: Ints
) -> int:
    """Take the paths `going` down to their rows' `leaves`, a step each in turn.

    `visits` gets each row and split on a unit that it passes, in order. Returns how many there are.
    """
    n_visits = np.uint64(0)
    while n_going:
        n_splits = n_owned = np.uint64(0)
        for index in range(n_going):
            row, node = going[index, ROW], going[index, AT]
            column, low, span, child = nodes[node].column, nodes[node].low, nodes[node].span, nodes[node].left
            child += np.uint32(not goes_left(listed, low, span, bins[row, column]))
            is_owned, goes_on = np.uint32(owner[column] >= 0), np.uint32(is_split(nodes, child))
            _put(visits, n_visits + index, row, 0, node, is_owned)
            going[index, AT], going[index, KEPT], leaves[row] = child, goes_on, child
            n_owned, n_splits = n_owned + is_owned, n_splits + goes_on
        if 0 < n_owned < n_going:
            _close_up(visits, n_visits, n_going)
        if 0 < n_splits < n_going:
            _close_up(going, np.uint64(0), n_going)
        n_visits, n_going = n_visits + n_owned, n_splits
    return np.int64(n_visits)  # type: ignore[return-value]


@inlined
def _close_up(paths: Ints, start: Any, count: Any) -> None:
    """Drop those that are not `KEPT`.

    This has a loop of its own, since many processors hold back every load until all earlier stores know their place.
    """
    end = start
    for index in range(start, start + count):
        row, node, is_kept = paths[index, ROW], paths[index, AT], paths[index, KEPT]
        paths[end, ROW], paths[end, AT] = row, node
        end += is_kept


@inlined
def _start_side_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Offered, donor_bins: Ints,
    visits: Ints, n_visits: int, staying: Ints, tree: int, paths: Ints,
) -> int:  # fmt: skip
    """Return how many there are.

    `staying` holds the donors that are still with a row. Its upper half names the tree, so that it needs no clearing.
    """
    stamp, n_paths = np.uint64(tree + 1) << np.uint64(LANES), np.uint64(0)
    every = (np.uint64(1) << np.uint64(offered.n_lanes)) - np.uint64(1)
    for index in range(np.uint64(n_visits)):
        row, split = visits[index, ROW], nodes[visits[index, AT]]
        column, low, span, child = split.column, split.low, split.span, split.left
        is_left = np.uint32(goes_left(listed, low, span, bins[row, column]))
        left = donors_sent_left(listed, low, span, donor_bins, row * offered.width + offered.starts[column], every)
        # Masks in place of branches that the processor cannot foresee.
        _put(visits, index, row, offered.owner[column], child + is_left, left ^ (np.uint64(0) - is_left))
    for index in range(np.uint64(n_visits)):
        row, unit, node, leaving = visits[index, ROW], visits[index, UNIT], visits[index, AT], visits[index, DONORS]
        donors = np.uint32(staying[row, unit] | (every & (np.uint64(0) - np.uint64(staying[row, unit] < stamp))))
        staying[row, unit] = stamp | np.uint64(donors & ~leaving)
        _put(paths, n_paths, row, unit, node, donors & leaving)
        n_paths += np.uint64(donors & leaving != 0)
    return np.int64(n_paths)  # type: ignore[return-value]


@inlined
def _side_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Offered, donor_bins: Ints, paths: Ints, n_paths: Any
) -> int:
    """Take `paths[0]` down to leaves, a step each in turn. They end in `paths[1]`; return how many there are."""
    going, ended, n_ended, n_going = paths[0], paths[1], np.uint64(0), np.uint64(n_paths)
    while n_going:
        n_all = n_going
        for index in range(n_going):
            row, unit, split = going[index, ROW], going[index, UNIT], nodes[going[index, AT]]
            column, low, span, child = split.column, split.low, split.span, split.left
            is_left = goes_left(listed, low, span, bins[row, column])
            if offered.owner[column] == unit:
                donors, first = going[index, DONORS], row * offered.width + offered.starts[column]
                left = donors_sent_left(listed, low, span, donor_bins, first, donors)
                is_left, going[index, DONORS] = left != 0, left if left else donors
                _put(going, n_all, row, unit, child + np.uint32(1), donors ^ left)
                n_all += np.uint64((left != 0) & (left != donors))
            going[index, AT] = child + np.uint32(not is_left)
        n_going = np.uint64(0)
        for index in range(n_all):
            row, unit, node, donors = going[index, ROW], going[index, UNIT], going[index, AT], going[index, DONORS]
            goes_on = np.uint64(is_split(nodes, node))
            # Writing to both lists is cheaper than a branch that the processor cannot foresee.
            _put(going, n_going, row, unit, node, donors)
            _put(ended, n_ended, row, unit, node, donors)
            n_going, n_ended = n_going + goes_on, n_ended + np.uint64(1) - goes_on
    return np.int64(n_ended)  # type: ignore[return-value]


@inlined
def _put(paths: Ints, index: Any, row: Any, unit: Any, node: Any, donors: Any) -> None:
    paths[index, ROW], paths[index, UNIT], paths[index, AT], paths[index, DONORS] = row, unit, node, donors


@inlined
def _add_changes(
    values: Floats, output: Any, leaves: Ints, ended: Ints, n_ended: int, total: np.uint64, changes: Floats
) -> None:
    n_units, n_sums = np.uint64(changes.shape[1]), np.uint64(changes.shape[2])
    for index in range(np.uint64(n_ended)):
        row = ended[index, ROW]
        first = ((row * n_units + ended[index, UNIT]) * n_sums + total) * np.uint64(LANES)
        add_to_lanes(
            changes, first, ended[index, DONORS], values[ended[index, AT], output] - values[leaves[row], output]
        )
