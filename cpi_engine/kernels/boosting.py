"""Least-squares boosting on binned predictors."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel

# The settings are empirical.
DEPTH, SMALLEST_LEAF = 4, 5
LEARNING_RATE = 0.2
MOST_TREES = 300
PATIENCE = 8  # trees in a row that may fail to lower the validation error
DAMPING = 5.0  # rows of residual 0 that every leaf is imagined to hold
NO_CUT = 255  # no bin is larger, so all rows go left


@kernel
def best_cut(histogram: Floats) -> tuple[int, int]:
    """Return the predictor and the last left bin that lower the squared error most.

    `histogram` has shape (n_predictors, n_bins, 2), and holds a count and a sum.
    """
    count = total = 0.0
    for bin_ in range(histogram.shape[1]):
        count += histogram[0, bin_, 0]
        total += histogram[0, bin_, 1]
    best, best_gain = (0, NO_CUT), total**2 / (count + DAMPING)
    for predictor in range(len(histogram)):
        n_left = left_sum = 0.0
        for bin_ in range(histogram.shape[1]):
            if histogram[predictor, bin_, 0]:
                n_left += histogram[predictor, bin_, 0]
                left_sum += histogram[predictor, bin_, 1]
                gain = left_sum**2 / (n_left + DAMPING) + (total - left_sum) ** 2 / (count - n_left + DAMPING)
                if gain > best_gain and SMALLEST_LEAF <= n_left <= count - SMALLEST_LEAF:
                    best, best_gain = (predictor, bin_), gain
    return best


@kernel
def grow(table: Ints, n_bins: int, residuals: Floats, rows: Ints) -> Ints:
    """Grow a tree on `rows` of a table of rows by predictors, and return the leaf of every row in the table."""
    leaves = np.zeros(len(table), np.uint8)
    predictors, cuts = np.empty(2**DEPTH, np.uint32), np.empty(2**DEPTH, np.uint8)
    for depth in range(DEPTH):
        histograms = np.zeros((2**depth, table.shape[1], n_bins, 2))
        for row in rows:
            node = leaves[row]
            residual = residuals[row]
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
def boost(table: Ints, n_bins: int, target: Floats, n_fitted: int) -> Floats:
    """Predict the rows of the table that come after the target's.

    Trees are fitted to the first `n_fitted` rows, which are in random order. The target's other rows say how many trees
    to keep.
    """
    residuals = target.copy()
    n_known = len(target)
    predicted, best = np.zeros(len(table) - n_known), np.zeros(len(table) - n_known)
    best_error = 0.0
    n_since_best = 0
    for row in range(n_fitted, n_known):
        best_error += target[row] ** 2
    half = np.empty(n_fitted // 2, np.uint32)
    for tree in range(MOST_TREES if len(half) else 0):
        start = int(tree * 0.618034 * n_fitted)  # the golden ratio gives each tree another half
        for index in range(len(half)):
            half[index] = (start + index) % n_fitted
        leaves = grow(table, n_bins, residuals, half)
        counts = np.zeros(2**DEPTH)
        steps = np.zeros(2**DEPTH)
        for row in range(n_fitted):
            counts[leaves[row]] += 1
            steps[leaves[row]] += residuals[row]
        for leaf in range(2**DEPTH):
            steps[leaf] *= LEARNING_RATE / (counts[leaf] + DAMPING)
        error = 0.0
        for row in range(n_known):
            residuals[row] -= steps[leaves[row]]
            error += residuals[row] ** 2 * (row >= n_fitted)
        for row in range(len(predicted)):
            predicted[row] += steps[leaves[n_known + row]]
        n_since_best = 0 if error < best_error * (1 - 1e-3) else n_since_best + 1
        if n_since_best == 0:
            best = predicted.copy()
            best_error = error
        elif n_since_best == PATIENCE:
            break
    return best
