"""From a row's predictions under each draw to the few numbers that are kept of them.

Each row has its `n_donors` conditional draws first, and then its free ones.
"""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering

ROUNDING = 1e-13  # of a sum in float64, relative to its size


@reordering
def summarize_draws(
    before: Floats, replaced: Floats, n_donors: int, n_classes: Ints, cutoffs: Floats, least_move: Floats
) -> tuple[Floats, Bools]:
    """Return each row's influence, and whether anything moved.

    `replaced` is rows by draws by outputs. `n_classes` is by target, and empty for numbers. `cutoffs` is by output, as
    in `Target`.
    """
    n_rows, n_draws, n_outputs = replaced.shape
    influence = np.zeros(n_rows)
    moved = np.zeros(n_rows, np.bool_)
    flat = replaced.reshape(-1)
    for row in range(n_rows):
        for output in range(n_outputs):
            first = row * n_draws * n_outputs + output
            unchanged = before[row, output]
            rounding = max(least_move[output], ROUNDING * abs(unchanged))
            n_moves = 0
            free_moves = 0.0
            for draw in range(n_draws):
                change = abs(flat[np.uint64(first + draw * n_outputs)] - unchanged)
                n_moves += change > rounding
                free_moves += change * (draw >= n_donors)
            if n_moves:
                moved[row] = True
                influence[row] += free_moves / ((n_draws - n_donors) * n_outputs)
        if len(n_classes) and moved[row]:
            influence[row] = _changed_decisions(before[row], replaced[row, n_donors:], n_classes, cutoffs)
    return influence, moved


@inlined
def _changed_decisions(before: Floats, replaced: Floats, n_classes: Ints, cutoffs: Floats) -> float:
    changed = start = 0
    for size in n_classes:
        decision = _decision(before, cutoffs, start, start + size)
        for draw in range(len(replaced)):
            changed += _decision(replaced[draw], cutoffs, start, start + size) != decision
        start += size
    return changed / (len(replaced) * len(n_classes))


@inlined
def _decision(shares: Floats, cutoffs: Floats, start: int, end: int) -> int:
    """Find the share that is the largest multiple of its cutoff. The first wins if they differ by rounding alone."""
    best = start
    for index in range(start + 1, end):
        if shares[index] * cutoffs[best] > shares[best] * cutoffs[index] + 1e-12:
            best = index
    return best


@reordering
def split_rises(after: Floats, before: Floats, moved: Bools, n_donors: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean rise over the conditional draws and over the free ones, and each conditional draw's excess over
    that mean. `after` holds the losses, rows by draws. A row that has not `moved` has no rise."""
    n_draws = after.shape[1]
    rise = np.zeros(len(after))
    marginal = np.zeros(len(after))
    excess = np.zeros((len(after), n_donors))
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
    return rise, marginal, excess


@kernel
def add_excess(by_row: Floats, by_draw: Floats, donors: Ints, excess: Floats, weight: Floats) -> None:
    """Add the weighted `excess`, rows by draws, by the row of its donor and by its draw."""
    for row in range(len(weight)):
        factor = weight[row]
        for draw in range(len(by_draw)):
            by_draw[draw] += factor * excess[row, draw]
    for row in range(len(weight)):
        share = weight[row] / len(by_draw)
        for draw in range(len(by_draw)):
            by_row[donors[row, draw]] += share * excess[row, draw]
