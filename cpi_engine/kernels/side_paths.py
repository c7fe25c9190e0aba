"""Rows on their way down one tree, with the donors that leave them.

A row goes down its own path once. At a split on a unit, the donors that would go the other way leave it, as a side
path. So a unit that is not on the path costs nothing, and donors that go together share their work.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Ints, Records
from cpi_engine.kernels.jit import inlined
from cpi_engine.kernels.routing import Listed, donors_sent_left, goes_left, is_split
from cpi_engine.kernels.vectors import LANES

# A side path: its row and unit, the node that it is at, and the set of donors that take it.
ROW, UNIT, NODE, DONORS = range(4)
# A row's own path has a flag in place of the donors.
KEPT = DONORS


class Offered(NamedTuple):
    """The donors offer each row one bin for each draw, in each column of a unit.

    Column c belongs to the unit `owner[c]`, if that is not -1. Its donors' `bins` for row r are then the first
    `n_draws` of the `LANES` that start at `r * width + starts[c]`.
    """

    bins: Ints
    width: np.uint64
    starts: Ints
    owner: Ints
    n_units: int
    n_draws: int


@inlined
def follow_own_paths(
    nodes: Records, listed: Listed, bins: Ints, owner: Ints, active: Ints, n_active: Any, leaves: Ints, visits: Ints
) -> int:
    """Take the paths `active` down to their rows' `leaves`, a step each in turn.

    `visits` gets each row and split on a unit that it passes, in order. Returns how many there are.
    """
    n_visits = np.uint64(0)
    while n_active:
        n_splits = n_owned = np.uint64(0)
        for index in range(n_active):
            row, node = active[index, ROW], active[index, NODE]
            column, low, span, child = nodes[node].column, nodes[node].low, nodes[node].span, nodes[node].left
            child += np.uint32(not goes_left(listed, low, span, bins[row, column]))
            is_owned = np.uint32(owner[column] >= 0)
            goes_on = np.uint32(is_split(nodes, child))
            _put(visits, n_visits + index, row, 0, node, is_owned)
            active[index, NODE] = child
            active[index, KEPT] = goes_on
            leaves[row] = child
            n_owned += is_owned
            n_splits += goes_on
        if 0 < n_owned < n_active:
            _compact(visits, n_visits, n_active)
        if 0 < n_splits < n_active:
            _compact(active, np.uint64(0), n_active)
        n_visits += n_owned
        n_active = n_splits
    return np.int64(n_visits)  # type: ignore[return-value]


@inlined
def _compact(paths: Ints, start: Any, count: Any) -> None:
    """Drop the paths that are not `KEPT`.

    This has a loop of its own, since many processors hold back every load until all earlier stores know their place.
    """
    end = start
    for index in range(start, start + count):
        row, node, is_kept = paths[index, ROW], paths[index, NODE], paths[index, KEPT]
        paths[end, ROW], paths[end, NODE] = row, node
        end += is_kept


@inlined
def start_side_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Offered, donor_bins: Ints,
    visits: Ints, n_visits: int, staying: Ints, tree: int, paths: Ints,
) -> int:  # fmt: skip
    """Start a side path in `paths` at each visit where donors leave their row, and return how many there are.

    `staying` holds the donors that are still with a row. Its upper half names the tree, so that it needs no clearing.
    """
    stamp = np.uint64(tree + 1) << np.uint64(LANES)
    n_paths = np.uint64(0)
    all_donors = (np.uint64(1) << np.uint64(offered.n_draws)) - np.uint64(1)
    for index in range(np.uint64(n_visits)):
        row = visits[index, ROW]
        split = nodes[visits[index, NODE]]
        column, low, span, child = split.column, split.low, split.span, split.left
        is_left = np.uint32(goes_left(listed, low, span, bins[row, column]))
        left = donors_sent_left(listed, low, span, donor_bins, row * offered.width + offered.starts[column], all_donors)
        # Masks in place of branches that the processor cannot foresee.
        _put(visits, index, row, offered.owner[column], child + is_left, left ^ (np.uint64(0) - is_left))
    for index in range(np.uint64(n_visits)):
        row, unit, node, leaving = visits[index, ROW], visits[index, UNIT], visits[index, NODE], visits[index, DONORS]
        donors = np.uint32(staying[row, unit] | (all_donors & (np.uint64(0) - np.uint64(staying[row, unit] < stamp))))
        staying[row, unit] = stamp | np.uint64(donors & ~leaving)
        _put(paths, n_paths, row, unit, node, donors & leaving)
        n_paths += np.uint64(donors & leaving != 0)
    return np.int64(n_paths)  # type: ignore[return-value]


@inlined
def follow_side_paths(
    nodes: Records, listed: Listed, bins: Ints, offered: Offered, donor_bins: Ints, paths: Ints, n_paths: Any
) -> int:
    """Take `paths[0]` down to leaves, a step each in turn. They end in `paths[1]`; return how many there are."""
    active = paths[0]
    ended = paths[1]
    n_ended = np.uint64(0)
    n_active = np.uint64(n_paths)
    while n_active:
        n_all = n_active
        for index in range(n_active):
            row = active[index, ROW]
            unit = active[index, UNIT]
            split = nodes[active[index, NODE]]
            column, low, span, child = split.column, split.low, split.span, split.left
            is_left = goes_left(listed, low, span, bins[row, column])
            if offered.owner[column] == unit:
                donors = active[index, DONORS]
                first = row * offered.width + offered.starts[column]
                left = donors_sent_left(listed, low, span, donor_bins, first, donors)
                is_left = left != 0
                active[index, DONORS] = left if left else donors
                _put(active, n_all, row, unit, child + np.uint32(1), donors ^ left)
                n_all += np.uint64((left != 0) & (left != donors))
            active[index, NODE] = child + np.uint32(not is_left)
        n_active = np.uint64(0)
        for index in range(n_all):
            row, unit, node, donors = (
                active[index, ROW],
                active[index, UNIT],
                active[index, NODE],
                active[index, DONORS],
            )
            goes_on = np.uint64(is_split(nodes, node))
            # Writing to both lists is cheaper than a branch that the processor cannot foresee.
            _put(active, n_active, row, unit, node, donors)
            _put(ended, n_ended, row, unit, node, donors)
            n_active += goes_on
            n_ended = n_ended + np.uint64(1) - goes_on
    return np.int64(n_ended)  # type: ignore[return-value]


@inlined
def _put(paths: Ints, index: Any, row: Any, unit: Any, node: Any, donors: Any) -> None:
    paths[index, ROW], paths[index, UNIT], paths[index, NODE], paths[index, DONORS] = row, unit, node, donors
