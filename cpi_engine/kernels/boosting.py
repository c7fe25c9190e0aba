"""Least-squares boosting on binned predictors.

Splits are sought in whole numbers, as by Shi et al. (2022). A *tally* packs a sum of weighted residuals into the upper
half of a word, and the sum of their weights into the lower. So one addition counts a row, and equal sums tie exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints, Records
from cpi_engine.kernels.jit import expanded, in_place, inlined

# A leaf has a span of the ordered rows, of which those before `train_end` train; its tally; and its best split.
LEAF = np.dtype(
    [*((field, np.int64) for field in ("start", "train_end", "end", "tally", "predictor", "cut")), ("gain", np.float64)]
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
    """Split the best leaf again and again. `running` has each leaf's running tally over the bins of all predictors."""
    for tree in range(len(rows) * n_trees):
        fold = tree // n_trees
        for row in range(0 if tree % n_trees else last_bins.shape[1]):
            table[row, table.shape[1] - 1] = last_bins[fold, row]
        for slot in range(n_rows[fold]):
            order[slot] = rows[fold, slot]
        leaves[0].start, leaves[0].train_end, leaves[0].end = 0, n_train[fold], n_rows[fold]
        of_fold = residuals[fold]
        per_weight, per_gain, variance = _tally_rows(weight, of_fold, order, n_train[fold], tallies)
        parent = new = 0
        while new == 0 or new + 1 < len(leaves):
            # Only the new leaf, which is the smaller one, is counted. Its parent keeps the rest.
            _count(table, first_bins, tallies, order, leaves[new], histogram)
            total = 0
            for cell in range(len(histogram)):
                total += histogram[cell]  # an overflow leaves the differences as they are
                running[new, cell + 1], histogram[cell] = total, 0
            for cell in range(running.shape[1] if new else 0):
                running[parent, cell] -= running[new, cell]
            for side in range(2 if new else 1):
                leaf = parent if side else new
                _find_split(running[leaf], first_bins, damping * per_weight, variance, per_gain, gains, leaves[leaf])
            for leaf in range(new + 1):
                parent = leaf if leaves[leaf].gain > leaves[parent].gain else parent
            if len(leaves) == 1 or not leaves[parent].gain > 0:
                break
            new += 1
            _choose_sides(running[parent], first_bins, leaves[parent], goes_right)
            _split(table, goes_right, leaves[parent], leaves[new], order, spare)
        for leaf in range(new + 1):
            _take_step(leaves[leaf], order, weight, damping, rate, of_fold)


@inlined
def _weight_of(tally: Any) -> Any:
    return np.int32(tally)


@inlined
def _sum_of(tally: Any) -> Any:
    return np.int32(tally >> 32)


@inlined
def _is_above(tally: Any, total: Any) -> Any:
    """Tell whether the tally's mean lies above the total's."""
    return np.int64(_sum_of(tally)) * _weight_of(total) > np.int64(_sum_of(total)) * _weight_of(tally)


@inlined
def _explained(tally: Any, total: Any, damping: float) -> float:
    """Return the sum of squares that the means of a tally, and of the rest of the total, explain."""
    left, right = np.float64(_sum_of(tally)), np.float64(_sum_of(total - tally))
    return left * left / (_weight_of(tally) + damping) + right * right / (_weight_of(total - tally) + damping)


@expanded
def _tally_rows(
    weight: Floats, residuals: Floats, rows: Ints, n_train: int, tallies: Ints
) -> tuple[float, float, float]:
    """Return the factors by which the tallies scale a weight and a gain, and the variance."""
    total_weight = total_size = squares = 1e-100
    for slot in range(n_train):
        of_row, residual = weight[rows[slot]], residuals[rows[slot]]
        total_weight += of_row
        total_size += of_row * abs(residual)
        squares += of_row * residual * residual
    per_weight, per_sum = FULL_TALLY / total_weight, FULL_TALLY / total_size
    for slot in range(n_train):
        row = rows[slot]
        tallies[row] = (np.int64(per_sum * weight[row] * residuals[row]) << 32) + np.int64(per_weight * weight[row])
    return per_weight, per_sum * per_sum / per_weight, squares / n_train


@expanded
def _count(table: Ints, first_bins: Ints, tallies: Ints, order: Ints, leaf: Any, histogram: Ints) -> None:
    """Add the leaf's training rows to the histogram. Four go together, since a row's own loop would be too short."""
    end = np.uint64(leaf.train_end)
    for at_a in range(np.uint64(leaf.start), end, np.uint64(4)):
        # Past the end, the last row comes again and adds nothing.
        at_b = at_a + np.uint64(at_a + ONE < end)
        at_c = at_b + np.uint64(at_b + ONE < end)
        a, b, c, d = order[at_a], order[at_b], order[at_c], order[at_c + np.uint64(at_c + ONE < end)]
        of_a, of_b, of_c, of_d = tallies[a], tallies[b] * (b != a), tallies[c] * (c != b), tallies[d] * (d != c)
        for predictor in range(np.uint64(table.shape[1])):
            first = first_bins[predictor]
            histogram[first + table[a, predictor]] += of_a
            histogram[first + table[b, predictor]] += of_b
            histogram[first + table[c, predictor]] += of_c
            histogram[first + table[d, predictor]] += of_d


@expanded
def _find_split(
    running: Ints, first_bins: Ints, damping: float, variance: float, per_gain: float, gains: Floats, leaf: Any
) -> None:
    """Find the split that lowers the squared error most. One by signs pays twice its chance gain, as in Cp."""
    total = running[first_bins[1]]
    unsplit = _explained(total, total, damping)
    leaf.tally, leaf.gain, leaf.cut = total, 0.0, BY_SIGNS
    for predictor in range(len(gains) if _weight_of(total) > damping else 0):
        start, end = first_bins[predictor], first_bins[predictor + 1]
        above = n_filled = 0
        for cell in range(start, end):
            of_bin = running[cell + ONE] - running[cell]
            above += of_bin * _is_above(of_bin, total)
            n_filled += of_bin != 0
        by_signs = _explained(above, total, damping) - 2 * SHARE_BY_SIGNS * n_filled * variance * per_gain
        by_cut, _ = _best_cut(running, start, end, (end - start) // np.uint64(N_COARSE) + ONE, total, damping)
        gains[predictor] = ((by_cut if by_cut > by_signs else by_signs) - unsplit) / per_gain
        if gains[predictor] > leaf.gain + 1e-9 * variance:
            leaf.gain, leaf.predictor = gains[predictor], predictor
    if leaf.gain > 0:
        by_cut, cut = _best_cut(
            running, first_bins[leaf.predictor], first_bins[leaf.predictor + 1], ONE, total, damping
        )
        if (by_cut - unsplit) / per_gain >= leaf.gain * (1 - 1e-9):
            leaf.gain, leaf.cut = (by_cut - unsplit) / per_gain, cut


@inlined
def _best_cut(running: Ints, start: Any, end: Any, step: Any, total: Any, damping: float) -> tuple[float, Any]:
    """Return the largest explained sum of squares at every so many thresholds, and its last left bin."""
    most, cut = 0.0, start
    cell = start + step
    while cell < end:
        explained = _explained(running[cell] - running[start], total, damping)
        if explained > most:
            most, cut = explained, cell
        cell += step
    return most, np.int64(cut - start) - 1


@expanded
def _choose_sides(running: Ints, first_bins: Ints, leaf: Any, goes_right: Bools) -> None:
    start, end = first_bins[leaf.predictor], first_bins[leaf.predictor + 1]
    above = 0
    for cell in range(start, end):
        of_bin = running[cell + ONE] - running[cell]
        above += of_bin * _is_above(of_bin, leaf.tally)
    # A level without training rows joins the heavier side, whose mean lies nearer the parent's.
    is_above_heavier = _weight_of(above) > _weight_of(leaf.tally - above)
    for cell in range(start, end):
        of_bin = running[cell + ONE] - running[cell]
        by_sign = _is_above(of_bin, leaf.tally) if of_bin else is_above_heavier
        goes_right[cell - start] = by_sign if leaf.cut == BY_SIGNS else np.int64(cell - start) > leaf.cut


@expanded
def _split(table: Ints, goes_right: Bools, parent: Any, new: Any, order: Ints, spare: Ints) -> None:
    """Part the parent's rows in their order, and give the side with fewer training rows to the new leaf."""
    start, train_end, end, predictor = parent.start, parent.train_end, parent.end, np.uint64(parent.predictor)
    middle, n_right, n_right_train = start, 0, 0
    for slot in range(start, end):
        row = order[np.uint64(slot)]
        is_right = goes_right[table[row, predictor]]
        order[np.uint64(middle)] = spare[np.uint64(n_right)] = row
        middle += not is_right
        n_right += is_right
        n_right_train = n_right if slot < train_end else n_right_train
    for slot in range(n_right):
        order[np.uint64(middle + slot)] = spare[slot]
    left, right = (parent, new) if 2 * n_right_train < train_end - start else (new, parent)
    left.start, left.train_end, left.end = start, train_end - n_right_train, middle
    right.start, right.train_end, right.end = middle, middle + n_right_train, end


@expanded
def _take_step(leaf: Any, order: Ints, weight: Floats, damping: float, rate: float, residuals: Floats) -> None:
    """Take the leaf's mean from its rows. That is not rounded, as the tallies are."""
    total, total_weight = 0.0, damping
    for slot in range(np.uint64(leaf.start), np.uint64(leaf.train_end)):
        total += weight[order[slot]] * residuals[order[slot]]
        total_weight += weight[order[slot]]
    step = rate * total / total_weight
    for slot in range(np.uint64(leaf.start), np.uint64(leaf.end)):
        residuals[order[slot]] -= step
