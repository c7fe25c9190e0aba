"""A whole forest's sums for each row, and how they change when a unit takes the values of each of `LANES` donors."""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import Listed, find_rising, is_split
from cpi_engine.kernels.side_paths import (
    DONORS,
    NODE,
    ROW,
    UNIT,
    Offered,
    follow_own_paths,
    follow_side_paths,
    start_side_paths,
)
from cpi_engine.kernels.vectors import LANES, add_to_lanes


class Trees(NamedTuple):
    """A forest's `nodes` and `listed` are laid out as in `kernels.routing`, one tree after the other.

    Tree t starts at `roots[t]`, and adds the first `sums[t, 1]` columns of its nodes' `values` to the sums from
    `sums[t, 0]` on.
    """

    nodes: Records
    listed: Listed
    roots: Ints
    values: Floats
    sums: Ints


class StoredBins(NamedTuple):
    """The bins of all rows are stored column by column, densely or sparsely.

    Column c has the entries `starts[c]` to `ends[c] - 1` of `bins`. If these are fewer than `n_rows`, they are those of
    the rising `rows`, and its other rows have the bin `absent[c]`.
    """

    n_rows: int
    starts: Ints
    ends: Ints
    rows: Ints
    bins: Ints
    absent: Ints


class Workspace(NamedTuple):
    """A workspace holds the arrays for the rows that go through the trees together."""

    changes: Floats
    staying: Ints
    paths: Ints
    active: Ints
    leaves: Ints
    visits: Ints


@kernel
def gather_bins(stored: StoredBins, columns: Ints, tables: Ints, rows: Ints, width: int) -> Ints:
    """Look up the bins of given rows, into shape (n_rows, n_columns, width).

    Column `columns[c]` is read at `rows[tables[c]]`, which is rows by draws. Any `width` beyond the draws is not set.
    """
    gathered = np.empty((rows.shape[1], len(columns), width), np.uint32)
    for slot, column in enumerate(columns):
        start = stored.starts[column]
        end = stored.ends[column]
        wanted = rows[tables[slot]]
        column_bins = stored.bins[start:end]
        for index in range(len(wanted)):
            if len(column_bins) == stored.n_rows:
                for draw in range(wanted.shape[1]):
                    gathered[index, slot, draw] = column_bins[wanted[index, draw]]
                continue
            for draw in range(wanted.shape[1]):
                entry = find_rising(stored.rows, start, end, wanted[index, draw])
                gathered[index, slot, draw] = stored.absent[column] if entry < 0 else stored.bins[entry]
    return gathered


@kernel
def sum_trees(
    trees: Trees, counted: Bools, bins: Ints, offered: Offered, scale: Floats, step: int, most_leaves: int
) -> tuple[Floats, Floats]:
    """Return the rows' original sums over trees, and the sums after replacement, which are units by rows by draws.

    The last axis of both holds the sums, which are multiplied by `scale`.

    `counted` is trees by rows, and `bins` rows by columns. All trees take `step` rows before any takes the next.
    """
    n_rows, n_sums = scale.shape
    n_units = offered.n_units
    original = np.zeros((n_rows, n_sums))
    replaced = np.empty((n_units, n_rows, offered.n_draws, n_sums))
    workspace = Workspace(
        np.zeros((step, n_units, n_sums, LANES)),
        np.empty((step, n_units), np.uint64),
        # Each side path of a row ends in a leaf of its own.
        np.empty((2, step * min(most_leaves, n_units * LANES) + 2, 4), np.uint32),
        np.empty((step + 1, 4), np.uint32),
        np.empty(step, np.uint32),
        np.empty((step * most_leaves + 1, 4), np.uint32),
    )
    for start in range(0, n_rows, step):
        size = np.uint64(min(step, n_rows - start))
        donor_bins = offered.bins[start * np.int64(offered.width) :]
        _add_trees(
            trees, counted, np.uint64(start), size, bins[start:], offered, donor_bins, workspace, original[start:]
        )
        _write_out(workspace.changes, np.uint64(start), size, scale, original, replaced)
    return original, replaced


@inlined
def _add_trees(
    trees: Trees, counted: Bools, start: Any, size: Any, bins: Ints, offered: Offered, donor_bins: Ints,
    workspace: Workspace, original: Floats,
) -> None:  # fmt: skip
    """Add every tree to the sums of `size` rows. `bins`, `donor_bins` and `original` begin at the row `start`."""
    nodes = trees.nodes
    listed = trees.listed
    changes, staying, paths, active, leaves, visits = workspace
    for row in range(size):
        for unit in range(offered.n_units):
            staying[row, unit] = 0
    for tree in range(len(trees.roots)):
        n_active = np.uint64(0)
        root = trees.roots[tree]
        for row in range(size):
            active[n_active, ROW] = row
            active[n_active, NODE] = root
            leaves[row] = root
            n_active += np.uint64(counted[tree, start + row] & is_split(nodes, root))
        n_visits = follow_own_paths(nodes, listed, bins, offered.owner, active, n_active, leaves, visits)
        n_paths = start_side_paths(nodes, listed, bins, offered, donor_bins, visits, n_visits, staying, tree, paths[0])
        n_ended = follow_side_paths(nodes, listed, bins, offered, donor_bins, paths, n_paths)
        for output in range(np.uint64(trees.sums[tree, 1])):
            total = np.uint64(trees.sums[tree, 0]) + output
            for row in range(size):
                original[row, total] += trees.values[leaves[row], output] * counted[tree, start + row]
            _add_changes(trees.values, output, leaves, paths[1], n_ended, total, changes)


@inlined
def _write_out(changes: Floats, start: Any, size: Any, scale: Floats, original: Floats, replaced: Floats) -> None:
    """Write out the scaled sums, and leave the `changes` at 0 for the next rows."""
    for row in range(size):
        for total in range(original.shape[1]):
            before = original[start + row, total]
            factor = scale[start + row, total]
            original[start + row, total] = before * factor
            for unit in range(len(replaced)):
                for draw in range(replaced.shape[2]):
                    replaced[unit, start + row, draw, total] = (before + changes[row, unit, total, draw]) * factor
                    changes[row, unit, total, draw] = 0


@inlined
def _add_changes(
    values: Floats, output: Any, leaves: Ints, ended: Ints, n_ended: int, total: np.uint64, changes: Floats
) -> None:
    n_units, n_sums = np.uint64(changes.shape[1]), np.uint64(changes.shape[2])
    for index in range(np.uint64(n_ended)):
        row = ended[index, ROW]
        first = ((row * n_units + ended[index, UNIT]) * n_sums + total) * np.uint64(LANES)
        add_to_lanes(
            changes, first, ended[index, DONORS], values[ended[index, NODE], output] - values[leaves[row], output]
        )
