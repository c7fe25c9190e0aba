"""From a row's predictions under each draw to the few numbers that are kept of them.

Each row has its `n_donors` conditional draws first, and then its free ones.
"""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import in_place, inlined

ROUNDING = 1e-13  # of a sum in float64, relative to its size


def summarize_draws(
    before: Floats, replaced: Floats, n_donors: int, n_classes: Ints, cutoffs: Floats, least_move: Floats
) -> tuple[Floats, Bools]:
    """Return each row's influence, and whether anything moved.

    `replaced` is rows by draws by outputs. `n_classes` is by target, and empty for numbers. `cutoffs` is by output, as
    in `Target`.
    """
    influence = np.zeros(len(replaced))
    moved = np.zeros(len(replaced), bool)
    _measure_moves(before, replaced, n_donors, least_move, influence, moved)
    if len(n_classes):
        _count_changed_decisions(before, replaced, n_donors, n_classes, cutoffs, moved, influence)
    return influence, moved


@in_place
def _measure_moves(
    before: Floats, replaced: Floats, n_donors: int, least_move: Floats, influence: Floats, moved: Bools
) -> None:
    n_rows, n_draws, n_outputs = replaced.shape
    for row in range(n_rows):
        for output in range(n_outputs):
            unchanged = before[row, output]
            n_moves = 0
            free_moves = 0.0
            for draw in range(n_draws):
                change = abs(replaced[row, draw, output] - unchanged)
                n_moves += (change > least_move[output]) & (change > ROUNDING * abs(unchanged))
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


def split_rises(after: Floats, before: Floats, moved: Bools, n_donors: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean rise over the conditional draws and over the free ones, and each conditional draw's excess over
    that mean. `after` holds the losses, rows by draws. A row that has not `moved` has no rise."""
    rise, marginal = np.zeros((2, len(after)))
    excess = np.zeros((len(after), n_donors))
    _split_rises(after, before, moved, rise, marginal, excess)
    return rise, marginal, excess


@in_place
def _split_rises(after: Floats, before: Floats, moved: Bools, rise: Floats, marginal: Floats, excess: Floats) -> None:
    n_draws, n_donors = after.shape[1], excess.shape[1]
    for row in range(len(after)):
        if moved[row]:
            conditional = free = 0.0
            for draw in range(n_donors):
                conditional += after[row, draw] - before[row]
            for draw in range(n_donors, n_draws):
                free += after[row, draw] - before[row]
            rise[row] = conditional / n_donors
            marginal[row] = free / (n_draws - n_donors)
            for draw in range(n_donors):
                excess[row, draw] = after[row, draw] - before[row] - conditional / n_donors


@in_place
def add_excess(by_row: Floats, by_draw: Floats, donors: Ints, excess: Floats, weight: Floats) -> None:
    """Add the weighted `excess`, rows by draws, by the row of its donor and by its draw."""
    for row in range(len(weight)):
        share = weight[row] / len(by_draw)
        for draw in range(len(by_draw)):
            by_draw[draw] += weight[row] * excess[row, draw]
            by_row[donors[row, draw]] += share * excess[row, draw]
