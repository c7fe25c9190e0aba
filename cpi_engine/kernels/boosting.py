"""Least-squares boosting on binned predictors.

Splits are sought in whole numbers, as by Shi et al. (2022). A *tally* packs a sum of weighted residuals into the upper
half of a word, and the sum of their weights into the lower. So one addition counts a row, and equal sums tie exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import expanded, in_place, inlined

# A leaf has its training rows and its other rows, as spans of the ordered rows; its tally; and its best split.
LEAF = np.dtype(
    [(field, np.int64) for field in ("start", "end", "other_start", "other_end", "tally", "predictor", "cut")]
    + [("gain", np.float64)]
)
BY_SIGNS = -2  # in place of a cut
# Predictors are compared at about this many thresholds, and only the best one is searched at every bin.
N_COARSE = 16
# Splitting k bins of noise by their signs explains this share of k times its variance.
SHARE_BY_SIGNS = 2 / np.pi
# The weights of all rows add up to this, and so do the sizes of their weighted residuals.
FULL_TALLY = 2.0**30
ONE = np.uint64(1)


class Folds(NamedTuple):
    """Fold f has the first `n_rows[f]` of `rows[f]`, and trains on the first `n_train[f]` of these.

    Its own `last_bins[f]`, if there are any, take the place of the table's last predictor.
    """

    rows: Ints
    n_train: Ints
    n_rows: Ints
    last_bins: Ints


class TreeGrower:
    """Grows trees with up to `n_leaves` on a `table` of rows by predictors. Predictor j has `n_bins[j]` bins.

    A split is at a threshold, or between the bins above and below the leaf's mean, which suits categories and cycles.
    Every leaf is taken to hold `damping` further rows of residual 0. `gains` has the fall in squared error from each
    predictor's best split, in the last leaf that was searched.
    """

    def __init__(self, table: Ints, n_bins: Ints, weight: Floats, folds: Folds, n_leaves: int, damping: float) -> None:
        self.table, self.weight, self.folds, self.damping = table, weight, folds, damping
        self.first_bins = np.zeros(len(n_bins) + 1, np.uint64)
        self.first_bins[1:] = n_bins.cumsum()
        self.gains = np.zeros(len(n_bins))
        self._order = np.empty((2, folds.rows.shape[1]), np.uint32)
        self._tallies = np.empty(len(table), np.int64)
        self._histogram = np.zeros(self.first_bins[-1], np.int64)
        self._running = np.zeros((n_leaves, len(self._histogram) + 1), np.int64)
        self._leaves = np.empty(n_leaves, LEAF)
        self._goes_right = np.empty(n_bins.max(), bool)

    def add_trees(self, n_trees: int, residuals: Floats, rate: float) -> None:
        """Fit trees in each fold, shrink them by the `rate`, and take them from the `residuals`, folds by rows."""
        _add_trees(
            n_trees, self.table, self.first_bins, self.weight, *self.folds, residuals, self.damping, rate, self.gains,
            self._order[0], self._order[1], self._tallies, self._histogram, self._running, self._leaves,
            self._goes_right,
        )  # fmt: skip


@in_place
def _add_trees(
    n_trees: int, table: Ints, first_bins: Ints, weight: Floats, rows: Ints, n_train: Ints, n_rows: Ints,
    last_bins: Ints, residuals: Floats, damping: float, rate: float, gains: Floats,
    order: Ints, spare: Ints, tallies: Ints, histogram: Ints, running: Ints, leaves: Records, goes_right: Bools,
) -> None:  # fmt: skip
    for fold in range(len(rows)):
        for row in range(last_bins.shape[1]):
            table[row, table.shape[1] - 1] = last_bins[fold, row]
        for _ in range(n_trees):
            for slot in range(n_rows[fold]):
                order[slot] = rows[fold, slot]
            root = leaves[0]
            root.start, root.end, root.other_start, root.other_end = 0, n_train[fold], n_train[fold], n_rows[fold]
            per_weight, per_sum, variance = _tally_rows(weight, residuals[fold], order, n_train[fold], tallies)
            per_gain = per_sum * per_sum / per_weight  # gains are found in the tallies' own units
            n_leaves = _grow(
                table, first_bins, tallies, damping * per_weight, variance * per_gain, gains,
                order, spare, histogram, running, leaves, goes_right,
            )  # fmt: skip
            for leaf in range(n_leaves):
                _take_step(leaves[leaf], order, weight, damping, rate, residuals[fold])
            for predictor in range(len(gains)):
                gains[predictor] /= per_gain


@expanded
def _grow(
    table: Ints, first_bins: Ints, tallies: Ints, damping: float, variance: float, gains: Floats,
    order: Ints, spare: Ints, histogram: Ints, running: Ints, leaves: Records, goes_right: Bools,
) -> int:  # fmt: skip
    """Split the best leaf again and again. `running` has each leaf's running tally over the bins of all predictors."""
    parent = new = 0
    while new == 0 or new + 1 < len(leaves):
        # Only the new leaf, which is the smaller one, is counted. Its parent keeps the rest.
        _count(table, first_bins, tallies, order, leaves[new].start, leaves[new].end, histogram)
        _accumulate(histogram, running[new])
        for cell in range(running.shape[1] if new else 0):
            running[parent, cell] -= running[new, cell]
        for side in range(2 if new else 1):
            leaf = parent if side else new
            _find_split(running[leaf], first_bins, damping, variance, gains, leaves[leaf])
        for leaf in range(new + 1):
            parent = leaf if leaves[leaf].gain > leaves[parent].gain else parent
        if len(leaves) == 1 or not leaves[parent].gain > 0:
            break
        new += 1
        _choose_sides(running[parent], first_bins, leaves[parent], goes_right)
        _split(table, goes_right, leaves[parent], leaves[new], order, spare)
    return new + 1


@inlined
def _weight_of(tally: Any) -> Any:
    return np.int32(tally)


@inlined
def _sum_of(tally: Any) -> Any:
    return np.int32(tally >> 32)


@inlined
def _excess(tally: Any, of_leaf: Any) -> Any:
    """Return a number that has the sign of the tally's mean less the leaf's."""
    return np.int64(_sum_of(tally)) * _weight_of(of_leaf) - np.int64(_sum_of(of_leaf)) * _weight_of(tally)


@expanded
def _tally_rows(
    weight: Floats, residuals: Floats, rows: Ints, n_train: int, tallies: Ints
) -> tuple[float, float, float]:
    """Return the factors on weights and on weighted residuals, and the variance."""
    total_weight = total_size = squares = 1e-100
    for slot in range(n_train):
        row = rows[slot]
        total_weight += weight[row]
        total_size += abs(weight[row] * residuals[row])
        squares += weight[row] * residuals[row] * residuals[row]
    per_weight, per_sum = FULL_TALLY / total_weight, FULL_TALLY / total_size
    for slot in range(n_train):
        row = rows[slot]
        tallies[row] = (np.int64(per_sum * weight[row] * residuals[row]) << 32) + np.int64(per_weight * weight[row])
    return per_weight, per_sum, squares / n_train


@expanded
def _count(table: Ints, first_bins: Ints, tallies: Ints, order: Ints, start: int, end: int, histogram: Ints) -> None:
    """Add some rows to the histogram. Four go together, since a row has too few predictors to be worth a loop."""
    last = np.uint64(end - 1)
    for slot in range(np.uint64(start), np.uint64(end), np.uint64(4)):
        a, b = order[slot], order[min(slot + ONE, last)]
        c, d = order[min(slot + np.uint64(2), last)], order[min(slot + np.uint64(3), last)]
        of_a, of_b, of_c, of_d = tallies[a], tallies[b] * (b != a), tallies[c] * (c != b), tallies[d] * (d != c)
        for predictor in range(table.shape[1]):
            first = first_bins[predictor]
            histogram[first + table[a, predictor]] += of_a
            histogram[first + table[b, predictor]] += of_b
            histogram[first + table[c, predictor]] += of_c
            histogram[first + table[d, predictor]] += of_d


@expanded
def _accumulate(histogram: Ints, running: Ints) -> None:
    """Empty the histogram into a running tally. That may overflow, which leaves its differences as they are."""
    total = 0
    for cell in range(len(histogram)):
        total += histogram[cell]
        running[cell + 1] = total
    for cell in range(len(histogram)):
        histogram[cell] = 0


@expanded
def _find_split(running: Ints, first_bins: Ints, damping: float, variance: float, gains: Floats, leaf: Any) -> None:
    """Find the split that lowers the squared error most. One by signs pays twice its chance gain, as in Cp."""
    leaf.tally, leaf.gain = running[first_bins[1]], 0
    total = leaf.tally
    unsplit = _explained(total, damping)
    for predictor in range(len(gains) if _weight_of(total) > damping else 0):
        start, end = first_bins[predictor], first_bins[predictor + 1]
        above = n_filled = 0
        for cell in range(start, end):
            of_bin = running[cell + ONE] - running[cell]
            above += of_bin if _excess(of_bin, total) > 0 else 0
            n_filled += of_bin != 0
        by_signs = _explained(above, damping) + _explained(total - above, damping)
        by_signs -= 2 * SHARE_BY_SIGNS * n_filled * variance
        by_cut, _ = _best_cut(running, start, end, (end - start) // np.uint64(N_COARSE) + ONE, total, damping)
        gains[predictor] = max(by_cut, by_signs) - unsplit
        if gains[predictor] > leaf.gain + 1e-9 * variance:
            leaf.gain, leaf.predictor, leaf.cut = gains[predictor], predictor, BY_SIGNS
    if leaf.gain > 0:
        start, end = first_bins[leaf.predictor], first_bins[leaf.predictor + 1]
        by_cut, cut = _best_cut(running, start, end, ONE, total, damping)
        if by_cut - unsplit >= leaf.gain * (1 - 1e-9):
            leaf.gain, leaf.cut = by_cut - unsplit, cut


@inlined
def _explained(tally: Any, damping: float) -> float:
    return np.float64(_sum_of(tally)) ** 2 / (_weight_of(tally) + damping)


@inlined
def _best_cut(running: Ints, start: Any, end: Any, step: Any, total: Any, damping: float) -> tuple[float, Any]:
    """Return the largest explained sum of squares at every so many thresholds, and its last left bin."""
    most, cut = 0.0, start
    cell = start + step
    while cell < end:
        left = running[cell] - running[start]
        explained = _explained(left, damping) + _explained(total - left, damping)
        cut = cell if explained > most else cut
        most = explained if explained > most else most
        cell += step
    return most, np.int64(cut - start) - 1


@expanded
def _choose_sides(running: Ints, first_bins: Ints, leaf: Any, goes_right: Bools) -> None:
    first = np.int64(first_bins[leaf.predictor])
    n_bins = np.int64(first_bins[leaf.predictor + 1]) - first
    above = 0
    for bin_ in range(n_bins):
        of_bin = running[first + bin_ + 1] - running[first + bin_]
        goes_right[bin_] = _excess(of_bin, leaf.tally) > 0 if leaf.cut == BY_SIGNS else bin_ > leaf.cut
        above += of_bin * goes_right[bin_]
    for bin_ in range(n_bins if leaf.cut == BY_SIGNS else 0):
        # A level without training rows joins the heavier side, whose mean lies nearer the parent's.
        if running[first + bin_ + 1] == running[first + bin_]:
            goes_right[bin_] = _weight_of(above) > _weight_of(leaf.tally - above)


@expanded
def _split(table: Ints, goes_right: Bools, parent: Any, new: Any, order: Ints, spare: Ints) -> None:
    """Part the parent's rows, and give the smaller side to the new leaf."""
    middle = _part(table, parent.predictor, goes_right, parent.start, parent.end, order, spare)
    other_middle = _part(table, parent.predictor, goes_right, parent.other_start, parent.other_end, order, spare)
    new.start, new.end, new.other_start, new.other_end = parent.start, parent.end, parent.other_start, parent.other_end
    if parent.end - middle < middle - parent.start:
        parent.end = new.start = middle
        parent.other_end = new.other_start = other_middle
    else:
        new.end = parent.start = middle
        new.other_end = parent.other_start = other_middle


@inlined
def _part(table: Ints, predictor: int, goes_right: Bools, start: int, end: int, order: Ints, spare: Ints) -> int:
    """Put a span's left rows before its right ones, each in their order, and return where the right ones start."""
    middle, n_right = start, 0
    for slot in range(np.uint64(start), np.uint64(end)):
        row = order[slot]
        is_right = goes_right[table[row, np.uint64(predictor)]]
        order[np.uint64(middle)] = spare[np.uint64(n_right)] = row
        middle += not is_right
        n_right += is_right
    for slot in range(n_right):
        order[np.uint64(middle + slot)] = spare[slot]
    return middle


@expanded
def _take_step(leaf: Any, order: Ints, weight: Floats, damping: float, rate: float, residuals: Floats) -> None:
    """Take the leaf's mean from its rows. That is not rounded, as the tallies are."""
    total, total_weight = 0.0, damping
    for slot in range(np.uint64(leaf.start), np.uint64(leaf.end)):
        total += weight[order[slot]] * residuals[order[slot]]
        total_weight += weight[order[slot]]
    step = rate * total / total_weight
    for slot in range(np.uint64(leaf.start), np.uint64(leaf.end)):
        residuals[order[slot]] -= step
    for slot in range(np.uint64(leaf.other_start), np.uint64(leaf.other_end)):
        residuals[order[slot]] -= step
