"""Least-squares boosting on binned predictors."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel

DEPTH, SMALLEST_LEAF, RATE, MOST_TREES, PATIENCE = 4, 5, 0.2, 300, 8
DAMPING = 5.0  # rows of residual 0 that every leaf is imagined to hold
NO_CUT = 255


@kernel
def best_cut(histogram: Floats) -> tuple[int, int]:
    """The predictor and the last left bin that lower the squared error most, from predictors by bins by
    count and sum."""
    count = total = 0.0
    for bin_ in range(histogram.shape[1]):
        count, total = count + histogram[0, bin_, 0], total + histogram[0, bin_, 1]
    best, most = (0, NO_CUT), total**2 / (count + DAMPING)
    for predictor in range(len(histogram)):
        n_left = left = 0.0
        for bin_ in range(histogram.shape[1]):
            if histogram[predictor, bin_, 0]:
                n_left, left = n_left + histogram[predictor, bin_, 0], left + histogram[predictor, bin_, 1]
                gain = left**2 / (n_left + DAMPING) + (total - left) ** 2 / (count - n_left + DAMPING)
                if gain > most and SMALLEST_LEAF <= n_left <= count - SMALLEST_LEAF:
                    best, most = (predictor, bin_), gain
    return best


@kernel
def grow(table: Ints, n_bins: int, residuals: Floats, rows: Ints) -> Ints:
    """Grow a tree on `rows` of a table of rows by predictors, and return the leaf of every row in the table."""
    leaves = np.zeros(len(table), np.uint8)
    predictors, cuts = np.empty(2**DEPTH, np.uint32), np.empty(2**DEPTH, np.uint8)
    for depth in range(DEPTH):
        histograms = np.zeros((2**depth, table.shape[1], n_bins, 2))
        for row in rows:
            node, residual = leaves[row], residuals[row]
            for predictor in range(table.shape[1]):
                histograms[node, predictor, table[row, predictor], 0] += 1
                histograms[node, predictor, table[row, predictor], 1] += residual
        for node in range(2**depth):
            predictors[node], cuts[node] = best_cut(histograms[node])
        for row in range(len(table)):
            node = leaves[row]
            leaves[row] = 2 * node + (table[row, predictors[node]] > cuts[node])
    return leaves


@kernel
def boost(table: Ints, target: Floats, n_fitted: int) -> Floats:
    """Predict the rows of the table that come after the target's. Trees are fitted to the first `n_fitted` rows, which
    are in random order. The target's other rows say how many trees to keep."""
    residuals, n_bins, n_known = target.copy(), int(table.max()) + 1, len(target)
    predicted, best = np.zeros(len(table) - n_known), np.zeros(len(table) - n_known)
    least, since = 0.0, 0
    for row in range(n_fitted, n_known):
        least += target[row] ** 2
    half = np.empty(n_fitted // 2, np.uint32)
    for tree in range(MOST_TREES if len(half) else 0):
        start = int(tree * 0.618034 * n_fitted)  # each tree is grown on another half
        for position in range(len(half)):
            half[position] = (start + position) % n_fitted
        leaves = grow(table, n_bins, residuals, half)
        counts, steps = np.full(2**DEPTH, DAMPING), np.zeros(2**DEPTH)
        for row in range(n_fitted):
            counts[leaves[row]] += 1
            steps[leaves[row]] += residuals[row]
        for leaf in range(2**DEPTH):
            steps[leaf] *= RATE / counts[leaf]
        error = 0.0
        for row in range(n_known):
            residuals[row] -= steps[leaves[row]]
            error += residuals[row] ** 2 * (row >= n_fitted)
        for row in range(len(predicted)):
            predicted[row] += steps[leaves[n_known + row]]
        since = 0 if error < least * (1 - 1e-3) else since + 1
        if since == 0:
            best, least = predicted.copy(), error
        elif since == PATIENCE:
            break
    return best
