"""A whole forest's sums for each row, and how they change when a unit takes the values of each of `LANES` donors."""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import Listed, find_rising, is_split
from cpi_engine.kernels.side_paths import (
    AT,
    DONORS,
    ROW,
    UNIT,
    Offered,
    follow_own_paths,
    follow_side_paths,
    start_side_paths,
)
from cpi_engine.kernels.vectors import LANES, add_to_lanes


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
        n_visits = follow_own_paths(nodes, listed, bins, offered.owner, going, n_going, leaves, visits)
        n_paths = start_side_paths(nodes, listed, bins, offered, donor_bins, visits, n_visits, staying, tree, paths[0])
        n_ended = follow_side_paths(nodes, listed, bins, offered, donor_bins, paths, n_paths)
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
