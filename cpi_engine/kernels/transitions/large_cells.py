"""Exact transitions in cells of any size, in which many rows share the work."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import Routing, fan_outs, is_split, partition
from cpi_engine.kernels.transitions import LEAF, ROW, UNIT


@inlined
def _distinct_donors(rows: Ints, start: int, end: int, kinds: Ints, donors: Ints, copies: Ints, seen: Ints) -> int:
    """Keep one donor of each kind, and count in `copies` how many it stands for."""
    n_donors = 0
    for position in range(start, end):
        row = rows[position]
        if seen[kinds[row]] < 0:
            seen[kinds[row]] = donors[n_donors] = row
            copies[row] = 0
            n_donors += 1
        copies[seen[kinds[row]]] += 1
    for position in range(n_donors):
        seen[kinds[donors[position]]] = -1
    return n_donors


@inlined
def _descend(
    tree: Routing,
    unit: int,
    node: int,
    batch: Ints,
    donors: Ints,
    copies: Ints,
    cell_size: int,
    probability: float,
    stack: Ints,
    moves: Ints,
    probabilities: Floats,
    written: int,
) -> int:
    """Rows and donors go down the tree together. A split of the unit divides the donors and sends all rows both
    ways; any other split divides the rows and sends all donors both ways."""
    nodes, listed, bins, leaves, owner, _ = tree
    low, high, first, last, count, height = 0, len(batch), 0, len(donors), cell_size, 0
    while True:
        if not is_split(nodes, node):
            for member in range(low, high):
                moves[UNIT, written], moves[ROW, written], moves[LEAF, written] = unit, batch[member], node
                probabilities[written] = count * probability
                written += leaves[batch[member]] != node
            if height == 0:
                return written
            height -= 1
            node, low, high = stack[height, 0], stack[height, 1], stack[height, 2]
            first, last, count = stack[height, 3], stack[height, 4], stack[height, 5]
        elif owner[nodes[node].column] == unit:
            middle = partition(nodes, listed, bins, node, donors, first, last)
            if first < middle < last:
                on_left = 0
                for donor in range(first, middle):
                    on_left += copies[donors[donor]]
                stack[height, 0], stack[height, 1], stack[height, 2] = nodes[node].left + 1, low, high
                stack[height, 3], stack[height, 4], stack[height, 5] = middle, last, count - on_left
                height, last, count = height + 1, middle, on_left
            node = nodes[node].left + (middle == first)
        else:
            middle = partition(nodes, listed, bins, node, batch, low, high)
            if low < middle < high:
                stack[height, 0], stack[height, 1], stack[height, 2] = nodes[node].left + 1, middle, high
                stack[height, 3], stack[height, 4], stack[height, 5] = first, last, count
                height, high = height + 1, middle
            node = nodes[node].left + (middle == low)


@kernel
def large_transitions(
    tree: Routing,
    kinds: Ints,
    n_kinds: int,
    cells: Cells,
    above: int,
    own_donor: bool,
    position: int,
    moves: Ints,
    probabilities: Floats,
) -> tuple[int, int]:
    """For cells of more rows than `above`, from `cells.rows[position]` on.

    `kinds` is units by rows, and equal where rows have the same bins in the unit's columns.
    """
    (nodes, _, _, leaves, owner, entry), (rows, starts, first) = tree, cells
    donors, copies = np.empty(len(leaves), np.uint32), np.empty(len(leaves), np.int32)
    batch, seen = np.empty(len(leaves), np.uint32), np.full(n_kinds, -1, np.int32)
    stack, fanned, written = np.empty((len(nodes), 6), np.int64), -1, 0
    fan_out: Ints = np.empty(0, np.int32)
    for unit in range(len(first) - 1):
        for cell in range(first[unit], first[unit + 1]):
            start, end = starts[cell], starts[cell + 1]
            if end <= position or end - start <= above:
                continue
            if fanned != unit:
                fan_out, fanned = fan_outs(nodes, owner, unit), unit
            n_donors = _distinct_donors(rows, start, end, kinds[unit], donors, copies, seen)
            probability, position = 1 / (end - start - (not own_donor)), max(position, start)
            while position < end and n_donors > 1:
                # A batch is adjacent rows that first meet the unit at the same node.
                node = entry[unit, leaves[rows[position]]]
                if node < 0:
                    position += 1
                    continue
                size, room = 0, len(probabilities) - written
                while position < end and entry[unit, leaves[rows[position]]] == node and room >= fan_out[node]:
                    batch[size] = rows[position]
                    size, position, room = size + 1, position + 1, room - fan_out[node]
                if size == 0:
                    return written, position
                written = _descend(
                    tree, unit, node, batch[:size], donors[:n_donors], copies, end - start, probability,
                    stack, moves, probabilities, written,
                )  # fmt: skip
    return written, len(rows)
