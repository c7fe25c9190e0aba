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
    """A row goes left with `left_share` at each split of the unit or, with `whole_subtree`, at all from the first.

    `resume` counts through units by rows.
    """
    nodes, listed, bins, leaves, owner, entry = tree
    waiting, their_probabilities, written = np.empty(len(nodes), np.uint32), np.empty(len(nodes)), 0
    for pair in range(resume, len(entry) * len(leaves)):
        if written + len(nodes) // 2 + 1 > len(probabilities):
            return written, pair
        unit, row = divmod(pair, len(leaves))
        waiting[0], their_probabilities[0] = entry[unit, leaves[row]], 1.0
        height = int(entry[unit, leaves[row]] >= 0)
        while height:
            height -= 1
            node, probability = waiting[height], their_probabilities[height]
            while is_split(nodes, node):
                if whole_subtree or owner[nodes[node].column] == unit:
                    waiting[height], their_probabilities[height] = (
                        nodes[node].left + 1,
                        probability * (1 - left_share[node]),
                    )
                    probability *= left_share[node]
                    node, height = nodes[node].left, height + 1
                else:
                    node = np.uint32(child_for(nodes, listed, bins, node, row))
            moves[UNIT, written], moves[ROW, written], moves[LEAF, written] = unit, row, node
            probabilities[written] = probability
            written += leaves[row] != node
    return written, len(entry) * len(leaves)
