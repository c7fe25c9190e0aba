"""A whole forest's sums for each row, and how they change when a unit takes the values of each of its donors.

A row goes down its own path once. At a split on a unit, the donors that would go the other way leave it, as a side
path. So a unit that is not on the path costs nothing, and donors that go together share their work.

Many paths take one step each in turn, so that their waits for memory overlap. Each step writes what it may
need and then counts it or not, which is cheaper than a branch that the processor cannot foresee.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import expanded, in_place
from cpi_engine.kernels.routing import Listed, goes_left, is_split, sent_left
from cpi_engine.kernels.vectors import LANES, WORD_BITS, add_to_lanes

# A path has its row and unit, the node that it is at, and the set of donors that take it.
PATH = np.dtype([(field, np.uint32) for field in ("row", "unit", "node", "donors")], align=True)
# From this many values in a leaf, as in a survival forest, vectors run along the values and not the draws.
MANY_VALUES = 16
ZERO, ONE = np.uint64(0), np.uint64(1)


class Trees(NamedTuple):
    """A forest's `nodes` and `listed` are laid out as in `kernels.routing`, one tree after the other.

    Tree t starts at `roots[t]`, and adds the first `places[t, 1]` columns of its nodes' `values` to the sums from
    `places[t, 0]` on.
    """

    nodes: Records
    listed: Listed
    roots: Ints
    values: Floats
    places: Ints


class Offered(NamedTuple):
    """The donors offer each row one bin for each draw, in each column of a unit.

    Column c belongs to the unit `owner[c]`, if that is not -1. Its donors' bins for row r are then the first `n_draws`
    of `bins[r, slots[c]]`, whose length is a multiple of `LANES`.
    """

    bins: Ints
    slots: Ints
    owner: Ints
    n_units: int
    n_draws: int


def sum_trees(trees: Trees, counted: Bools, bins: Ints, offered: Offered, step: int) -> tuple[Floats, Floats]:
    """Return the sums over trees as rows by sums, and their changes as rows by units by draws by sums.

    `counted` is trees by rows, and `bins` rows by columns. All trees take `step` rows before any takes the next.
    """
    n_rows, n_sums = len(bins), trees.places.sum(axis=1).max()
    sums = np.zeros((n_rows, n_sums))
    by_draw = True if trees.values.shape[1] >= MANY_VALUES else None  # with None, numba compiles only the other case
    shape = (offered.n_draws, n_sums) if by_draw else (n_sums, offered.bins.shape[2])
    changes = np.zeros((n_rows, offered.n_units, *shape))
    # Each side path of a row has a leaf and a donor of its own. A step may write past the last path that counts.
    max_leaves = np.diff(trees.roots, append=len(trees.nodes)).max() // 2 + 1
    max_paths = step * int(min(max_leaves, offered.n_units * offered.n_draws)) + 2
    side, ended = np.empty((2, max_paths), PATH)
    own = np.empty(step, PATH)
    leaves = np.empty(step, np.uint32)
    staying = np.zeros((step, offered.n_units), np.uint64)
    all_donors = np.uint32((1 << offered.n_draws) - 1)
    borders = np.append(np.arange(0, n_rows, step), n_rows).astype(np.uint64)
    _sum_trees(
        *trees, counted, bins, offered.bins, offered.slots, offered.owner, all_donors, borders,
        own, side, ended, leaves, staying, sums, changes, by_draw,
    )  # fmt: skip
    return sums, changes if by_draw else changes[..., : offered.n_draws].swapaxes(2, 3)


@in_place
def _sum_trees(
    nodes: Records, listed: Listed, roots: Ints, values: Floats, places: Ints, counted: Bools, bins: Ints,
    donor_bins: Ints, slots: Ints, owner: Ints, all_donors: Any, borders: Ints,
    own: Records, side: Records, ended: Records, leaves: Ints, staying: Ints, sums: Floats, changes: Floats,
    by_draw: bool | None,
) -> None:  # fmt: skip
    stamp = ZERO
    for part in range(len(borders) - 1):
        start, end = borders[part], borders[part + 1]
        for tree in range(len(roots)):
            n_own = ZERO
            for row in range(start, end):
                own[n_own].row = row
                own[n_own].node = roots[tree]
                leaves[row - start] = roots[tree]
                n_own += np.uint64(counted[tree, row] & is_split(nodes, roots[tree]))
            stamp += ONE << np.uint64(WORD_BITS)
            n_side = _follow_own_paths(
                nodes,
                listed,
                bins,
                donor_bins,
                slots,
                owner,
                all_donors,
                own,
                n_own,
                side,
                leaves,
                staying,
                start,
                stamp,
            )
            n_ended = _follow_side_paths(nodes, listed, bins, donor_bins, slots, owner, side, n_side, ended)
            if by_draw is None:
                _add_by_sum(values, places, tree, counted, leaves, start, end, ended, n_ended, sums, changes)
            else:
                _add_by_draw(values, places, tree, counted, leaves, start, end, ended, n_ended, sums, changes)


@expanded
def _add_by_sum(
    values: Floats, places: Ints, tree: int, counted: Bools, leaves: Ints, start: Any, end: Any,
    ended: Records, n_ended: Any, sums: Floats, changes: Floats,
) -> None:  # fmt: skip
    """Add one tree's leaves to the `sums`, and its `ended` paths to `changes`, whose last axes are sums by lanes."""
    _, n_units, n_sums, n_lanes = changes.shape
    for output in range(np.uint64(places[tree, 1])):
        total = np.uint64(places[tree, 0]) + output
        for row in range(start, end):
            sums[row, total] += values[leaves[row - start], output] * counted[tree, row]
        for index in range(n_ended):
            path = ended[index]
            change = values[path.node, output] - values[leaves[path.row - start], output]
            first = ((path.row * n_units + path.unit) * n_sums + np.int64(total)) * n_lanes
            donors = path.donors
            for lane in range(0, n_lanes, LANES):
                add_to_lanes(changes, first + lane, donors >> lane, change)


@in_place
def _add_by_draw(
    values: Floats, places: Ints, tree: int, counted: Bools, leaves: Ints, start: Any, end: Any,
    ended: Records, n_ended: Any, sums: Floats, changes: Floats,
) -> None:  # fmt: skip
    """Do the same for `changes` whose last axes are draws by sums."""
    first, n_values = np.uint64(places[tree, 0]), np.uint64(places[tree, 1])
    for row in range(start, end):
        leaf = leaves[row - start]
        if counted[tree, row]:
            for output in range(n_values):
                sums[row, first + output] += values[leaf, output]
    for index in range(n_ended):
        path = ended[index]
        path_row, unit, node, donors = path.row, path.unit, path.node, path.donors
        leaf = leaves[path_row - start]
        for draw in range(changes.shape[2]):
            if donors >> draw & 1:
                for output in range(n_values):
                    changes[path_row, unit, draw, first + output] += values[node, output] - values[leaf, output]


@expanded
def _follow_own_paths(
    nodes: Records, listed: Listed, bins: Ints, donor_bins: Ints, slots: Ints, owner: Ints, all_donors: Any,
    own: Records, n_own: Any, side: Records, leaves: Ints, staying: Ints, start: Any, stamp: Any,
) -> np.uint64:  # fmt: skip
    """Take the `own` paths down to their `leaves`. Start `side` paths where donors leave, and return how many.

    `staying` holds the donors that are still with a row. Its upper half is a `stamp`, so that it needs no clearing.
    """
    n_slots, n_lanes = np.uint64(donor_bins.shape[1]), np.uint64(donor_bins.shape[2])
    n_side = ZERO
    while n_own:
        n_at_splits = ZERO
        for index in range(n_own):
            row = own[index].row
            split = nodes[own[index].node]
            column, low, span, left_child = split.column, split.low, split.span, split.left
            is_left = np.uint64(goes_left(listed, low, span, bins[row, column]))
            child = left_child + ONE - is_left
            own[index].node = child
            n_at_splits += np.uint64(is_split(nodes, child))
            if owner[column] >= 0:
                unit = np.uint32(owner[column])
                left = sent_left(listed, low, span, donor_bins, (row * n_slots + slots[column]) * n_lanes, n_lanes)
                before = staying[row - start, unit]
                donors = np.uint32(before | (ZERO - np.uint64(before < stamp))) & all_donors
                leaving = donors & (left ^ (ZERO - is_left))
                staying[row - start, unit] = stamp | (donors ^ leaving)
                path = side[n_side]
                path.row, path.unit, path.node, path.donors = row, unit, left_child + is_left, leaving
                n_side += np.uint64(leaving != ZERO)
        if n_at_splits < 0.75 * n_own:  # until then, the idle steps of paths in leaves cost less than dropping them
            n_kept = ZERO
            for index in range(n_own):
                row, node = own[index].row, own[index].node
                leaves[row - start] = node
                own[n_kept] = own[index]
                n_kept += np.uint64(is_split(nodes, node))
            n_own = n_kept
    return n_side


@expanded
def _follow_side_paths(
    nodes: Records, listed: Listed, bins: Ints, donor_bins: Ints, slots: Ints, owner: Ints,
    side: Records, n_side: Any, ended: Records,
) -> np.uint64:  # fmt: skip
    """Take the `side` paths down to leaves, put them in `ended`, and return how many there are."""
    n_slots, n_lanes = np.uint64(donor_bins.shape[1]), np.uint64(donor_bins.shape[2])
    n_ended = ZERO
    while n_side:
        n_all = n_side
        for index in range(n_side):
            path = side[index]
            row = path.row
            split = nodes[path.node]
            column, low, span, left_child = split.column, split.low, split.span, split.left
            is_left = goes_left(listed, low, span, bins[row, column])
            if owner[column] == path.unit:
                donors = path.donors
                first = (row * n_slots + slots[column]) * n_lanes
                left = donors & sent_left(listed, low, span, donor_bins, first, n_lanes)
                is_left = left != 0
                path.donors = left if is_left else donors
                fork = side[n_all]
                fork.row, fork.unit, fork.node, fork.donors = row, path.unit, left_child + 1, donors ^ left
                n_all += np.uint64(is_left & (left != donors))
            path.node = left_child + np.uint32(not is_left)
        # This has a loop of its own, since many processors hold back every load until earlier stores know their place.
        n_side = ZERO
        for index in range(n_all):
            goes_on = np.uint64(is_split(nodes, side[index].node))
            ended[n_ended] = side[index]
            side[n_side] = side[index]
            n_side += goes_on
            n_ended += ONE - goes_on
    return n_ended
