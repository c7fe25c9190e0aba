"""Exact transitions in cells of any size, in which many rows share the work."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import inlined, kernel
from cpi_engine.kernels.routing import Routing, fan_outs, is_split, partition
from cpi_engine.kernels.transitions import LEAF, ROW, UNIT


@inlined
def _distinct_donors(rows: Ints, start: int, end: int, patterns: Ints, donors: Ints, copies: Ints, seen: Ints) -> int:
    """Keep one donor of each pattern, and count in `copies` how many it stands for."""
    n_donors = 0
    for index in range(start, end):
        row = rows[index]
        if seen[patterns[row]] < 0:
            seen[patterns[row]] = donors[n_donors] = row
            copies[row] = 0
            n_donors += 1
        copies[seen[patterns[row]]] += 1
    for index in range(n_donors):
        seen[patterns[donors[index]]] = -1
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
    """Take rows and donors down the tree together, and return the new count of transitions `written`.

    A split of the unit divides the donors and sends all rows both ways; any other split divides the rows and sends all
    donors both ways.
    """
    nodes, listed, bins, leaves, owner, _ = tree
    low = 0
    high = len(batch)
    first = 0
    last = len(donors)
    count = cell_size
    height = 0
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
                height += 1
                last = middle
                count = on_left
            node = nodes[node].left + (middle == first)
        else:
            middle = partition(nodes, listed, bins, node, batch, low, high)
            if low < middle < high:
                stack[height, 0], stack[height, 1], stack[height, 2] = nodes[node].left + 1, middle, high
                stack[height, 3], stack[height, 4], stack[height, 5] = first, last, count
                height += 1
                high = middle
            node = nodes[node].left + (middle == low)


@kernel
def large_transitions(
    tree: Routing,
    patterns: Ints,
    n_patterns: int,
    cells: Cells,
    above: int,
    own_donor: bool,
    resume: int,
    moves: Ints,
    probabilities: Floats,
) -> tuple[int, int]:
    """Write the transitions in cells of more rows than `above`, from `cells.rows[resume]` on.

    `patterns` is units by rows, and equal where rows have the same bins in the unit's columns.
    """
    nodes, _, _, leaves, owner, entry = tree
    rows, starts, first = cells
    donors, copies = np.empty(len(leaves), np.uint32), np.empty(len(leaves), np.int32)
    batch = np.empty(len(leaves), np.uint32)
    seen = np.full(n_patterns, -1, np.int32)
    stack = np.empty((len(nodes), 6), np.int64)
    fan_out_unit = -1
    written = 0
    fan_out: Ints = np.empty(0, np.int32)
    for unit in range(len(first) - 1):
        for cell in range(first[unit], first[unit + 1]):
            start, end = starts[cell], starts[cell + 1]
            if end <= resume or end - start <= above:
                continue
            if fan_out_unit != unit:
                fan_out = fan_outs(nodes, owner, unit)
                fan_out_unit = unit
            n_donors = _distinct_donors(rows, start, end, patterns[unit], donors, copies, seen)
            probability = 1 / (end - start - (not own_donor))
            resume = max(resume, start)
            while resume < end and n_donors > 1:
                # A batch is adjacent rows that first meet the unit at the same node.
                node = entry[unit, leaves[rows[resume]]]
                if node < 0:
                    resume += 1
                    continue
                size = 0
                room = len(probabilities) - written
                while resume < end and entry[unit, leaves[rows[resume]]] == node and room >= fan_out[node]:
                    batch[size] = rows[resume]
                    size += 1
                    resume += 1
                    room -= fan_out[node]
                if size == 0:
                    return written, resume
                written = _descend(
                    tree, unit, node, batch[:size], donors[:n_donors], copies, end - start, probability,
                    stack, moves, probabilities, written,
                )  # fmt: skip
    return written, len(rows)
