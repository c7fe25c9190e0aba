"""One step of least-squares boosting on binned predictors."""

from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.kernels.jit import expanded, in_place, inlined
from cpi_engine.kernels.vectors import add_in_place

# The fields of a leaf: its span among the ordered rows, its sums, and its best split.
START, END, WEIGHT, SUM, GAIN, PREDICTOR, CUT = range(7)
BY_SIGNS = -2  # in place of a cut
# Predictors are compared at about this many thresholds, and only the best one is searched at every bin.
N_COARSE = 16
# Splitting k bins of noise by their signs explains this share of k times its variance.
SHARE_BY_SIGNS = 2 / np.pi


class TreeGrower:
    """Grows trees with up to `n_leaves` on a `table` of rows by predictors. Predictor j has `n_bins[j]` bins.

    A split is at a threshold, or between the bins above and below the leaf's mean, which suits categories and cycles.
    Every leaf is taken to hold `damping` further rows of residual 0. `gains` has the fall in squared error from each
    predictor's best split, in the last leaf that was searched.
    """

    def __init__(self, table: Ints, n_bins: Ints, weight: Floats, n_leaves: int, damping: float) -> None:
        self.table, self.weight, self.damping = table, weight, damping
        self.first_bins = np.append(0, np.cumsum(n_bins)).astype(np.uint32)
        self.gains = np.zeros(len(n_bins))
        self._rows = np.empty((2, len(table)), np.uint32)
        self._histograms = np.empty((n_leaves, 2 * self.first_bins[-1]))
        self._leaves = np.empty((n_leaves, 7))
        self._goes_right = np.empty(n_bins.max(), bool)

    def add_tree(self, n_train: int, residuals: Floats, rate: float) -> None:
        """Fit a tree to the first `n_train` rows, shrink it by the `rate`, and take it from all `residuals`."""
        _add_tree(
            self.table, self.first_bins, self.weight, n_train, residuals, self.damping, rate, self.gains,
            self._rows[0], self._rows[1], self._histograms, self._leaves, self._goes_right,
        )  # fmt: skip


@in_place
def _add_tree(
    table: Ints, first_bins: Ints, weight: Floats, n_train: int, residuals: Floats, damping: float,
    rate: float, gains: Floats, order: Ints, spare: Ints, histograms: Floats, leaves: Floats, goes_right: Bools,
) -> None:  # fmt: skip
    """Split the best leaf again and again. Each leaf's rows lie side by side in `order`, and rise."""
    size = histograms.shape[1]
    variance = 0.0
    for row in range(n_train):
        variance += weight[row] * residuals[row] * residuals[row] / n_train
    for row in range(len(table)):
        order[row] = row
    leaves[0, START], leaves[0, END] = 0, len(table)
    parent = new = 0
    while True:
        # Only the new leaf, which is the smaller one, is counted. Its parent keeps the rest.
        for cell in range(size):
            histograms[new, cell] = 0
        first = np.uint64(new * size)
        for slot in range(np.uint64(leaves[new, START]), np.uint64(leaves[new, END])):
            at = order[slot]
            if at >= n_train:
                break
            added = (weight[at], weight[at] * residuals[at])
            for predictor in range(table.shape[1]):
                add_in_place(histograms, first + np.uint64(2) * (first_bins[predictor] + table[at, predictor]), added)
        for cell in range(size if new else 0):
            histograms[parent, cell] -= histograms[new, cell]
        for side in range(2 if new else 1):
            _find_split(histograms, parent if side else new, first_bins, damping, variance, gains, leaves)
        for leaf in range(new + 1):
            parent = leaf if leaves[leaf, GAIN] > leaves[parent, GAIN] * (1 + 1e-9) else parent
        if new + 1 == len(leaves) or not leaves[parent, GAIN] > 0:
            break
        new += 1
        _split(table, first_bins, histograms, parent, new, leaves, goes_right, order, spare)
    for leaf in range(new + 1):
        step = rate * leaves[leaf, SUM] / (leaves[leaf, WEIGHT] + damping)
        for slot in range(np.uint64(leaves[leaf, START]), np.uint64(leaves[leaf, END])):
            residuals[order[slot]] -= step


@expanded
def _find_split(
    histograms: Floats, leaf: int, first_bins: Ints, damping: float, variance: float, gains: Floats, leaves: Floats
) -> None:
    """Find the split that lowers the squared error most. One by signs pays twice its chance gain, as in Cp."""
    histogram = histograms[leaf]
    count = total = 0.0
    for cell in range(0, 2 * first_bins[1], 2):
        count += histograms[leaf, cell]
        total += histograms[leaf, cell + 1]
    leaves[leaf, WEIGHT], leaves[leaf, SUM], leaves[leaf, GAIN] = count, total, 0
    mean = total / (count + 1e-9)
    unsplit = total * total / (count + damping)
    for predictor in range(len(gains) if count > damping else 0):
        start, end = np.uint64(2 * first_bins[predictor]), np.uint64(2 * first_bins[predictor + 1])
        above = above_sum = n_filled = 0.0
        for bin_ in range((end - start) >> np.uint64(1)):
            of_bin, bin_sum = histogram[start + bin_ + bin_], histogram[start + bin_ + bin_ + np.uint64(1)]
            is_above = bin_sum - mean * of_bin > 1e-9
            above += of_bin if is_above else 0.0
            above_sum += bin_sum if is_above else 0.0
            n_filled += 1.0 if of_bin > 1e-9 else 0.0
        by_signs = above_sum**2 / (above + damping) + (total - above_sum) ** 2 / (count - above + damping)
        by_signs -= 2 * SHARE_BY_SIGNS * n_filled * variance
        by_cut, _ = _best_cut(histogram, start, end, (end - start) // np.uint64(2 * N_COARSE), count, total, damping)
        gains[predictor] = (by_cut if by_cut > by_signs else by_signs) - unsplit
        if gains[predictor] > leaves[leaf, GAIN] * (1 + 1e-9) + 1e-9 * variance:
            leaves[leaf, GAIN], leaves[leaf, PREDICTOR], leaves[leaf, CUT] = gains[predictor], predictor, BY_SIGNS
    if leaves[leaf, GAIN] > 0:
        best = np.int64(leaves[leaf, PREDICTOR])
        start, end = np.uint64(2 * first_bins[best]), np.uint64(2 * first_bins[best + 1])
        by_cut, cut = _best_cut(histogram, start, end, np.uint64(0), count, total, damping)
        if by_cut - unsplit >= leaves[leaf, GAIN] * (1 - 1e-9):
            leaves[leaf, GAIN], leaves[leaf, CUT] = by_cut - unsplit, cut


@inlined
def _best_cut(
    histogram: Floats, start: Any, end: Any, n_skipped: Any, count: float, total: float, damping: float
) -> tuple[float, Any]:
    """Return the largest explained sum of squares at a threshold, and its last left bin. Some bins are skipped."""
    most, cut = 0.0, start
    left = left_sum = 0.0
    step = np.uint64(2) * (n_skipped + np.uint64(1))
    for first in range(start, end - step, step):
        of_step = step_sum = 0.0
        for cell in range(first, first + step, np.uint64(2)):
            of_step += histogram[cell]
            step_sum += histogram[cell + np.uint64(1)]
        left += of_step
        left_sum += step_sum
        left_size, right_size = left + damping, count - left + damping
        # This is the explained sum of squares times both sizes, which spares a division.
        merit = left_sum * left_sum * right_size + (total - left_sum) * (total - left_sum) * left_size
        if merit > most * left_size * right_size * (1 + 1e-9):  # a later cut must win by more than rounding
            most, cut = merit / (left_size * right_size), first + step
    return most, np.int64(cut - start) // 2 - 1


@expanded
def _split(
    table: Ints, first_bins: Ints, histograms: Floats, parent: int, new: int, leaves: Floats,
    goes_right: Bools, order: Ints, spare: Ints,
) -> None:  # fmt: skip
    """Part the parent's rows, and give the smaller side to the new leaf."""
    predictor, cut = np.int64(leaves[parent, PREDICTOR]), leaves[parent, CUT]
    mean = leaves[parent, SUM] / (leaves[parent, WEIGHT] + 1e-9)
    first, n_bins = 2 * first_bins[predictor], np.int64(first_bins[predictor + 1] - first_bins[predictor])
    excess_above = 0.0
    for bin_ in range(n_bins):
        of_bin, bin_sum = histograms[parent, first + 2 * bin_], histograms[parent, first + 2 * bin_ + 1]
        goes_right[bin_] = bin_sum - mean * of_bin > 1e-9 if cut == BY_SIGNS else bin_ > cut
        excess_above += of_bin if goes_right[bin_] else -of_bin
    for bin_ in range(n_bins if cut == BY_SIGNS else 0):
        # A level without training rows joins the heavier side, whose mean lies nearer the parent's.
        if histograms[parent, first + 2 * bin_] <= 1e-9:
            goes_right[bin_] = excess_above > 1e-9
    start, end = np.int64(leaves[parent, START]), np.int64(leaves[parent, END])
    middle, n_right = start, 0
    for slot in range(np.uint64(start), np.uint64(end)):
        row = order[slot]
        is_right = goes_right[table[row, np.uint64(predictor)]]
        order[np.uint64(middle)] = spare[np.uint64(n_right)] = row
        middle += not is_right
        n_right += is_right
    for slot in range(n_right):
        order[np.uint64(middle + slot)] = spare[slot]
    left, right = (parent, new) if 2 * n_right < end - start else (new, parent)
    leaves[left, START], leaves[left, END] = start, middle
    leaves[right, START], leaves[right, END] = middle, end
