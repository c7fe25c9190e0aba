"""Exact transitions in cells so small that a set of donors fits the bits of one word.

Such rows share little work, and one row's way down a tree is a chain of waits for memory and of branches that
cannot be foreseen. So many paths, each a row with some of its donors, take one step at a time without branching.
"""

import numpy as np

from cpi_engine.arrays import Floats, Ints, Records
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import EVERY_BIN, Listed, Routing, descend, is_split, sent_left
from cpi_engine.kernels.transitions import LEAF, ROW, UNIT
from cpi_engine.kernels.vectors import WORD_BITS

MAX_SMALL_CELL = WORD_BITS
MAX_PATHS = 1 << 12  # in one batch; empirical
# A path's row, its node, where its cell starts among the batch's rows, and the set of donors that go its way.
PATH_ROW, NODE, START, DONORS = range(4)


@kernel
def small_transitions(
    tree: Routing, cells: Cells, largest: int, own_donor: bool, cell: int, moves: Ints, probabilities: Floats
) -> tuple[int, int]:
    """Write the transitions in cells of at most `largest` rows, from `cell` on.

    `probabilities` must have room for `MAX_PATHS`.
    """
    nodes, listed, bins, leaves, owner, entry = tree
    rows, starts, first = cells
    paths, work = np.empty((4, MAX_PATHS + 1), np.uint32), np.empty((4, MAX_PATHS + 1), np.uint32)
    path_rows, path_nodes, start, donors = paths[PATH_ROW], paths[NODE], paths[START], paths[DONORS]
    active, forks, batch, n_donors = work[0], work[1], work[2], work[3]
    offered = np.empty((len(owner), MAX_PATHS + MAX_SMALL_CELL), np.uint32)
    stops = np.empty(len(nodes), nodes.dtype)
    written = 0
    for unit in range(len(first) - 1):
        if cell < first[unit + 1]:
            _end_at_unit(stops, nodes, owner, unit)
        while cell < first[unit + 1]:
            if written + MAX_PATHS > len(probabilities):
                return written, cell
            n_paths = 0
            n_rows = 0
            room = MAX_PATHS
            while cell < first[unit + 1] and min(room, MAX_PATHS - n_rows) >= largest**2:
                size = starts[cell + 1] - starts[cell]
                size *= size <= largest
                n_donors[n_rows] = size - (not own_donor)
                for member in range(size):
                    row = batch[np.uint64(n_rows + member)] = rows[np.uint64(starts[cell] + member)]
                    node = entry[unit, leaves[row]]
                    new = np.uint64(n_paths)
                    path_rows[new] = row
                    path_nodes[new] = node
                    start[new] = n_rows
                    forks[new] = new
                    donors[new] = (1 << size) - 1 - (1 << member)  # its own value leaves it in place
                    n_paths += node >= 0
                    room -= size * (node >= 0)
                cell += 1
                n_rows += size
            for column in range(len(owner)):
                for batch_index in range(n_rows if owner[column] == unit else 0):
                    offered[column, batch_index] = bins[column, batch[batch_index]]
            n_forks = n_paths
            while n_forks:
                n_new = _fork(nodes, listed, offered, paths, n_paths, forks, n_forks)
                n_active = n_forks + n_new
                n_paths += n_new
                n_forks = 0
                for index in range(n_active):
                    active[index] = forks[index]
                descend(stops, listed, bins, path_rows, path_nodes, active, n_active)
                for index in range(n_active):
                    waiting = forks[np.uint64(n_forks)] = forks[index]
                    n_forks += is_split(nodes, path_nodes[waiting])
            for path in range(n_paths):
                slot = np.uint64(written)
                moves[UNIT, slot], moves[ROW, slot], moves[LEAF, slot] = unit, path_rows[path], path_nodes[path]
                probabilities[slot] = _n_bits(donors[path]) / n_donors[start[path]]
                written += leaves[path_rows[path]] != path_nodes[path]
    return written, cell


@inlined
def _end_at_unit(stops: Records, nodes: Records, owner: Ints, unit: int) -> None:
    """Copy the nodes, with the unit's splits as leaves."""
    for node in range(len(nodes)):
        stops[node] = nodes[node]
        if owner[nodes[node].column] == unit:
            stops[node].low, stops[node].span, stops[node].left = 0, EVERY_BIN, node


@inlined
def _fork(nodes: Records, listed: Listed, offered: Ints, paths: Ints, n_paths: int, forks: Ints, n_forks: int) -> int:
    """Take paths over a split of the unit. Where the donors part, a new path goes right and joins `forks`.

    `offered` holds the bins of the batch's rows in the unit's columns. Returns how many paths are new.
    """
    path_rows = paths[PATH_ROW]
    path_nodes = paths[NODE]
    start = paths[START]
    donors = paths[DONORS]
    n_new = 0
    for index in range(n_forks):
        path = forks[index]
        new = np.uint64(n_paths + n_new)
        split = nodes[path_nodes[path]]
        bins = offered[split.column]
        left = sent_left(listed, split.low, split.span, bins, start[path], MAX_SMALL_CELL) & donors[path]
        right = np.uint32(donors[path] ^ left)
        path_nodes[path] = split.left + (left == 0)
        donors[path] = left if left else right
        path_rows[new] = path_rows[path]
        path_nodes[new] = split.left + 1
        start[new] = start[path]
        donors[new] = right
        forks[np.uint64(n_forks + n_new)] = new
        n_new += (left != 0) & (right != 0)
    return n_new


@inlined
def _n_bits(word: np.uint32) -> int:
    count = 0
    while word:
        word = np.uint32(word & (word - 1))
        count += 1
    return count
