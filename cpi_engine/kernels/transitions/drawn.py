"""Transitions under one drawn permutation."""

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.kernels.cells import Cells
from cpi_engine.kernels.jit import kernel
from cpi_engine.kernels.mixing import mix
from cpi_engine.kernels.routing import BLOCK, Routing, descend
from cpi_engine.kernels.transitions import LEAF, ROW, UNIT


@kernel
def shuffle_cells(cells: Cells, own_donor: bool, seed: tuple[int, ...], salts: Ints) -> Ints:
    """Draw a donor for each of `cells.rows`.

    Each cell gets a uniform permutation or, without `own_donor`, a uniform cycle through it. A unit's draws depend on
    `seed` and its own salt, and not on the other units.
    """
    rows, starts, first = cells
    common = np.uint64(0)
    donors = np.empty(len(rows), np.uint32)
    for part in seed:
        common = mix(common ^ np.uint64(part))
    for unit, salt in enumerate(salts):
        stream = mix(common ^ np.uint64(salt))
        for cell in range(first[unit], first[unit + 1]):
            start, size = np.uint64(starts[cell]), np.uint64(starts[cell + 1] - starts[cell])
            for member in range(np.uint64(1), size):  # apart from the swaps, so that it vectorizes
                uniform = np.int64(mix(stream + member) >> np.uint64(11)) * 2.0**-53
                donors[start + member] = int(uniform * (np.int64(member) + own_donor))
            stream += size - np.uint64(1)
            donors[start] = rows[start]
            for index in range(start + np.uint64(1), start + size):
                other = start + donors[index]
                donors[index] = donors[other]
                donors[other] = rows[index]
    return donors


@kernel
def drawn_transitions(tree: Routing, cells: Cells, donors: Ints, permuted: Ints, moves: Ints) -> int:
    """Write the transitions under the given `donors` to `moves`, and return how many there are.

    `permuted` is a copy of the tree's bins to work in. It is left as it was found.
    """
    nodes, listed, bins, leaves, owner, entry = tree
    rows, starts, first = cells
    work = np.empty((4, BLOCK), np.uint32)
    written = np.uint64(0)
    path_rows, path_donors, path_nodes, active = work[0], work[1], work[2], work[3]
    for unit in range(len(first) - 1):
        end = starts[first[unit + 1]]
        for start in range(starts[first[unit]], end, BLOCK):
            n_paths = np.uint64(0)
            for index in range(np.uint64(start), np.uint64(min(start + BLOCK, end))):
                node = entry[unit, leaves[rows[index]]]
                path_rows[n_paths], path_donors[n_paths], path_nodes[n_paths] = rows[index], donors[index], node
                n_paths += np.uint64(node >= 0)
            for path in range(n_paths):
                active[path] = path
            for column in range(len(owner)):
                for path in range(n_paths if owner[column] == unit else np.uint64(0)):
                    permuted[column, path_rows[path]] = bins[column, path_donors[path]]
            descend(nodes, listed, permuted, path_rows, path_nodes, active, np.int64(n_paths))  # type: ignore[arg-type]
            for path in range(n_paths):
                moves[UNIT, written], moves[ROW, written], moves[LEAF, written] = (
                    unit,
                    path_rows[path],
                    path_nodes[path],
                )
                written += np.uint64(leaves[path_rows[path]] != path_nodes[path])
        for column in range(len(owner)):
            for row in range(len(leaves) if owner[column] == unit else 0):
                permuted[column, row] = bins[column, row]
    return written  # type: ignore[return-value]
