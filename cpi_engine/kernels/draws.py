"""How far a row's predictions move under its draws.

Each row has its `n_donors` conditional draws first, and then its free ones.
"""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import in_place, inlined

ROUNDING = 1e-13  # of a sum in float64, relative to its size


def summarize_draws(
    before: Floats, replaced: Floats, n_donors: int, n_classes: Ints, cutoffs: Floats, min_move: Floats
) -> tuple[Floats, Bools]:
    """Return each row's influence, and whether anything moved.

    `replaced` is rows by draws by outputs. `n_classes` is by target, and empty for numbers. `cutoffs` is by output, as
    in `Target`.
    """
    influence = np.zeros(len(replaced))
    moved = np.zeros(len(replaced), bool)
    _measure_moves(before, replaced, n_donors, min_move, influence, moved)
    if len(n_classes):
        _count_changed_decisions(before, replaced, n_donors, n_classes, cutoffs, moved, influence)
    return influence, moved


@in_place
def _measure_moves(
    before: Floats, replaced: Floats, n_donors: int, min_move: Floats, influence: Floats, moved: Bools
) -> None:
    n_rows, n_draws, n_outputs = replaced.shape
    for row in range(n_rows):
        for output in range(n_outputs):
            unchanged = before[row, output]
            n_moves = 0
            free_moves = 0.0
            for draw in range(n_draws):
                change = abs(replaced[row, draw, output] - unchanged)
                n_moves += (change > min_move[output]) & (change > ROUNDING * abs(unchanged))
                free_moves += change * (draw >= n_donors)
            if n_moves:
                moved[row] = True
                influence[row] += free_moves / ((n_draws - n_donors) * n_outputs)


@in_place
def _count_changed_decisions(
    before: Floats, replaced: Floats, n_donors: int, n_classes: Ints, cutoffs: Floats, moved: Bools, influence: Floats
) -> None:
    n_rows, n_draws, _ = replaced.shape
    for row in range(n_rows):
        changed = start = 0
        for target in range(len(n_classes) if moved[row] else 0):
            end = start + n_classes[target]
            decision = _decision(before[row], cutoffs, start, end)
            for draw in range(n_donors, n_draws):
                changed += _decision(replaced[row, draw], cutoffs, start, end) != decision
            start = end
        influence[row] = changed / ((n_draws - n_donors) * len(n_classes))


@inlined
def _decision(shares: Floats, cutoffs: Floats, start: int, end: int) -> int:
    """Find the share that is the largest multiple of its cutoff. The first wins if they differ by rounding alone."""
    best = start
    for index in range(start + 1, end):
        if shares[index] * cutoffs[best] > shares[best] * cutoffs[index] + 1e-12:
            best = index
    return best
