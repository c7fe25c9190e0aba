"""Exact landings when rows take a random way at a mover's splits."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel
from cpi_engine.kernels.landings import LEAF, MOVER, ROW
from cpi_engine.kernels.routing import Routing, child_for, is_split


@kernel
def noised_landings(
    tree: Routing, left_share: Floats, whole_subtree: bool, resume: int, landed: Ints, chances: Floats
) -> tuple[int, int]:
    """A row goes left with `left_share` at each split of the mover or, with `whole_subtree`, at all from the first.

    `resume` counts through movers by rows.
    """
    nodes, listed, bins, leaves, owner, entry = tree
    waiting, their_chances, written = np.empty(len(nodes), np.uint32), np.empty(len(nodes)), 0
    for pair in range(resume, len(entry) * len(leaves)):
        if written + len(nodes) // 2 + 1 > len(chances):
            return written, pair
        mover, row = divmod(pair, len(leaves))
        waiting[0], their_chances[0] = entry[mover, leaves[row]], 1.0
        height = int(entry[mover, leaves[row]] >= 0)
        while height:
            height -= 1
            node, chance = waiting[height], their_chances[height]
            while is_split(nodes, node):
                if whole_subtree or owner[nodes[node].column] == mover:
                    waiting[height], their_chances[height] = nodes[node].left + 1, chance * (1 - left_share[node])
                    chance *= left_share[node]
                    node, height = nodes[node].left, height + 1
                else:
                    node = np.uint32(child_for(nodes, listed, bins, node, row))
            landed[MOVER, written], landed[ROW, written], landed[LEAF, written] = mover, row, node
            chances[written] = chance
            written += leaves[row] != node
    return written, len(entry) * len(leaves)
