"""Least-squares boosting on binned predictors."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import expanded, in_place
from cpi_engine.kernels.vectors import add_in_place

# The settings are empirical.
DEPTH, SMALLEST_LEAF = 4, 5
LEARNING_RATE = 0.2
MOST_TREES = 300
PATIENCE = 8  # trees in a row that may fail to lower the validation error
DAMPING = 5.0  # rows of residual 0 that every leaf is imagined to hold
NO_CUT = 255  # no bin is larger, so all rows go left
N_LEAVES = 2**DEPTH


def boost(table: Ints, n_bins: int, target: Floats, n_fitted: int) -> Floats:
    """Predict the rows that come after the target's, in a table of rows by predictors.

    Trees are fitted to the first `n_fitted` rows, which are in random order. The target's other rows say how many trees
    to keep.
    """
    residuals = np.append(target, np.zeros(len(table) - len(target)))
    best: Floats = np.zeros(len(table) - len(target))
    best_error = target[n_fitted:] @ target[n_fitted:]
    n_since_best = 0
    twice_round = np.tile(np.arange(n_fitted, dtype=np.uint32), 2)
    workspace = workspace_for(table, n_bins)
    for tree in range(MOST_TREES if n_fitted > 1 else 0):
        start = int(tree * 0.618034 * n_fitted) % n_fitted  # the golden ratio gives each tree another half
        add_tree(table, residuals, twice_round[start : start + n_fitted // 2], n_fitted, workspace)
        held_back = residuals[n_fitted : len(target)]
        error = held_back @ held_back
        n_since_best = 0 if error < best_error * (1 - 1e-3) else n_since_best + 1
        if n_since_best == 0:
            best = -residuals[len(target) :]
            best_error = error
        elif n_since_best == PATIENCE:
            break
    return best


class Workspace(NamedTuple):
    """The root is node 1, and node k has the children 2k and 2k + 1.

    `reached` is by row, and `counted` has room for the rows. All others are by node. `histograms` holds a count and a
    sum for each bin of each predictor, and `totals` for the node as a whole.
    """

    reached: Ints
    counted: Ints
    histograms: Floats
    predictors: Ints
    cuts: Ints
    is_smaller: Ints
    totals: Floats


def workspace_for(table: Ints, n_bins: int) -> Workspace:
    reached, counted = np.empty((2, len(table)), np.uint32)
    predictors, cuts, is_smaller = np.ones((3, 2 * N_LEAVES), np.uint32)
    histograms = np.empty((N_LEAVES, table.shape[1] * n_bins * 2))
    return Workspace(reached, counted, histograms, predictors, cuts, is_smaller, np.empty((2 * N_LEAVES, 2)))


def add_tree(table: Ints, residuals: Floats, rows: Ints, n_fitted: int, workspace: Workspace) -> None:
    """Grow a tree on some `rows`, fit its leaves to the first `n_fitted`, and take it from all `residuals`."""
    workspace.reached.fill(1)
    workspace.histograms.fill(0)
    workspace.totals.fill(0)
    _add_tree(table, residuals, rows, n_fitted, *workspace)


@in_place
def _add_tree(
    table: Ints, residuals: Floats, rows: Ints, n_fitted: int,
    reached: Ints, counted: Ints, histograms: Floats, predictors: Ints, cuts: Ints, is_smaller: Ints, totals: Floats,
) -> None:  # fmt: skip
    n_rows, n_predictors = table.shape
    size = histograms.shape[1]
    width = size // n_predictors
    for depth in range(DEPTH):
        # Only the smaller of two children is counted. The other has the rest of their parent's rows.
        n_counted = 0
        for index in range(len(rows)):
            counted[np.uint64(n_counted)] = rows[index]
            n_counted += is_smaller[reached[rows[index]]]
        for index in range(n_counted):
            counted_row = counted[index]
            added = (1.0, residuals[counted_row])
            first = reached[counted_row] * size
            for predictor in range(n_predictors):
                add_in_place(histograms, first + predictor * width + 2 * table[counted_row, predictor], added)
        for node in range(1 << depth, 2 << depth):
            if not is_smaller[node]:
                for cell in range(size):
                    histograms[node, cell] = histograms[node // 2, cell] - histograms[node ^ 1, cell]
            _choose_cut(histograms, node, n_predictors, width, predictors, cuts, is_smaller)
        for row in range(n_rows):
            above = reached[row]
            reached[row] = 2 * above + (table[row, predictors[above]] > cuts[above])
    for row in range(n_fitted):
        add_in_place(totals, 2 * reached[row], (1.0, residuals[row]))
    for leaf in range(len(totals)):
        totals[leaf, 1] *= LEARNING_RATE / (totals[leaf, 0] + DAMPING)
    for row in range(n_rows):
        residuals[row] -= totals[reached[row], 1]


@expanded
def _choose_cut(
    histograms: Floats, node: int, n_predictors: int, width: int, predictors: Ints, cuts: Ints, is_smaller: Ints
) -> None:
    """Choose the predictor and the last left bin that lower the squared error most."""
    count = total = 0.0
    for cell in range(0, width, 2):
        count += histograms[node, cell]
        total += histograms[node, cell + 1]
    best_gain = total * total / (count + DAMPING)
    best_n_left = count
    predictors[node] = 0
    cuts[node] = NO_CUT
    for predictor in range(n_predictors if count >= 2 * SMALLEST_LEAF else 0):
        n_left = left_sum = 0.0
        for bin_ in range(width // 2):
            n_left += histograms[node, np.uint64(predictor * width + 2 * bin_)]
            left_sum += histograms[node, np.uint64(predictor * width + 2 * bin_ + 1)]
            left_size = n_left + DAMPING
            right_size = count - n_left + DAMPING
            # This is the gain times both sizes, which spares a division.
            merit = left_sum * left_sum * right_size + (total - left_sum) * (total - left_sum) * left_size
            if merit > best_gain * left_size * right_size and SMALLEST_LEAF <= n_left <= count - SMALLEST_LEAF:
                best_gain = merit / (left_size * right_size) * (1 + 1e-9)  # a later cut must win by more than rounding
                best_n_left = n_left
                predictors[node] = predictor
                cuts[node] = bin_
    is_smaller[2 * node] = 2 * best_n_left <= count
    is_smaller[2 * node + 1] = 2 * best_n_left > count
