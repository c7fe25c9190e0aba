"""From a case's predictions under each donor to the few numbers that are kept of them."""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import inlined, kernel, reordering


@reordering
def summarize_lanes(
    own: Floats, replaced: Floats, tested: Ints, y: Floats, classes: Ints, least_move: Floats
) -> tuple[Floats, Floats, Bools, Floats]:
    """`replaced` is cases by lanes by outputs, conditional lanes first and then as many free ones. `y` is the `tested`
    outputs by cases, and `classes` the number of classes of each target, if they have any.

    Returns the rises in squared error, two by cases; the influence; whether anything moved; and the halves' means.
    """
    n_cases, n_lanes, n_outputs = replaced.shape
    n_donors = n_lanes // 2
    squared, influence = np.zeros((2, n_cases)), np.zeros(n_cases)
    moved, halves = np.zeros(n_cases, np.bool_), np.zeros((n_cases, 2, len(tested)))
    changes, flat = np.empty((n_outputs, n_lanes)), replaced.reshape(-1)
    for case in range(n_cases):
        for output in range(n_outputs):
            first, before, n_moves = case * n_lanes * n_outputs + output, own[case, output], 0
            for lane in range(n_lanes):
                changes[output, lane] = change = flat[np.uint64(first + lane * n_outputs)] - before
                n_moves += abs(change) > least_move[output]
            if n_moves:
                moved[case] = True
                influence[case] += _sums(changes, output, n_donors, n_lanes)[2] / (n_donors * n_outputs)
        for slot in range(len(tested)):
            output = tested[slot]
            before = halves[case, 0, slot] = halves[case, 1, slot] = own[case, output]
            if moved[case]:
                early, late = _sums(changes, output, 0, n_donors // 2), _sums(changes, output, n_donors // 2, n_donors)
                free, slope = _sums(changes, output, n_donors, n_lanes), 2 * (before - y[slot, case])
                squared[0, case] += (early[1] + late[1] + slope * (early[0] + late[0])) / n_donors
                squared[1, case] += (free[1] + slope * free[0]) / n_donors
                halves[case, 0, slot] += early[0] * 2 / n_donors
                halves[case, 1, slot] += late[0] * 2 / n_donors
        if len(classes) and moved[case]:
            influence[case] = _changed_decisions(own[case], replaced[case, n_donors:], classes)
    return squared, influence, moved, halves


@inlined
def _sums(changes: Floats, output: int, start: int, end: int) -> tuple[float, float, float]:
    """Of some lanes' changes, of their squares, and of their sizes."""
    total = squares = sizes = 0.0
    for lane in range(np.uint64(start), np.uint64(end)):
        change = changes[output, lane]
        total, squares, sizes = total + change, squares + change * change, sizes + abs(change)
    return total, squares, sizes


@inlined
def _changed_decisions(own: Floats, replaced: Floats, classes: Ints) -> float:
    changed = start = 0
    for size in classes:
        decision = _first_largest(own, start, start + size)
        for lane in range(len(replaced)):
            changed += _first_largest(replaced[lane], start, start + size) != decision
        start += size
    return changed / (len(replaced) * len(classes))


@inlined
def _first_largest(shares: Floats, start: int, end: int) -> int:
    """Shares that differ by rounding alone are a tie."""
    best = start
    for index in range(start + 1, end):
        if shares[index] > shares[best] + 1e-12:
            best = index
    return best


@reordering
def split_rises(after: Floats, before: Floats, moved: Bools) -> tuple[Floats, Floats, Floats]:
    """From the losses of cases by lanes: the mean rise over the conditional and over the free lanes, and how far each
    conditional lane lies above the first. A case that has not `moved` has none."""
    n_donors = after.shape[1] // 2
    rise, marginal, excess = np.zeros(len(after)), np.zeros(len(after)), np.zeros((len(after), n_donors))
    for case in range(len(after)):
        if moved[case]:
            conditional = free = 0.0
            for lane in range(n_donors):
                conditional += after[case, lane] - before[case]
                free += after[case, n_donors + lane] - before[case]
            rise[case], marginal[case] = conditional / n_donors, free / n_donors
            for lane in range(n_donors):
                excess[case, lane] = after[case, lane] - before[case] - conditional / n_donors
    return rise, marginal, excess


@kernel
def add_shares(by_row: Floats, by_lane: Floats, donors: Ints, excess: Floats, weight: Floats) -> None:
    """Add the weighted `excess`, cases by lanes, by the row of its donor and by its lane."""
    for case in range(len(weight)):
        factor = weight[case]
        for lane in range(len(by_lane)):
            by_lane[lane] += factor * excess[case, lane]
    for case in range(len(weight)):
        share = weight[case] / len(by_lane)
        for lane in range(len(by_lane)):
            by_row[donors[case, lane]] += share * excess[case, lane]
