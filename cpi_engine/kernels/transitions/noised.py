"""Exact transitions when rows take a random way at a unit's splits."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel
from cpi_engine.kernels.routing import Routing, child_for, is_split
from cpi_engine.kernels.transitions import LEAF, ROW, UNIT


@kernel
def noised_transitions(
    tree: Routing, left_share: Floats, whole_subtree: bool, resume: int, moves: Ints, probabilities: Floats
) -> tuple[int, int]:
    """Write the transitions of rows that go left with the probability `left_share` at each split of the unit.

    With `whole_subtree` they do so at all splits from the unit's first. `resume` counts through units by rows.
    """
    nodes, listed, bins, leaves, owner, entry = tree
    node_stack = np.empty(len(nodes), np.uint32)
    probability_stack = np.empty(len(nodes))
    written = 0
    for pair in range(resume, len(entry) * len(leaves)):
        if written + len(nodes) // 2 + 1 > len(probabilities):
            return written, pair
        unit, row = divmod(pair, len(leaves))
        node_stack[0] = entry[unit, leaves[row]]
        probability_stack[0] = 1.0
        height = int(entry[unit, leaves[row]] >= 0)
        while height:
            height -= 1
            node = node_stack[height]
            probability = probability_stack[height]
            while is_split(nodes, node):
                if whole_subtree or owner[nodes[node].column] == unit:
                    node_stack[height] = nodes[node].left + 1
                    probability_stack[height] = probability * (1 - left_share[node])
                    probability *= left_share[node]
                    node = nodes[node].left
                    height += 1
                else:
                    node = np.uint32(child_for(nodes, listed, bins, node, row))
            moves[UNIT, written], moves[ROW, written], moves[LEAF, written] = unit, row, node
            probabilities[written] = probability
            written += leaves[row] != node
    return written, len(entry) * len(leaves)
