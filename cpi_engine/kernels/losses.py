"""Losses of rows in leaves, and their expectation."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import in_place, kernel


def distances(y: Floats, predictions: Floats, squared: bool, rows: Ints, leaves: Ints) -> Floats:
    """Return the squared or absolute error of each row in the matching leaf."""
    losses = np.empty(len(rows))
    _distances(y, predictions, squared, rows, leaves, losses)
    return losses


@in_place
def _distances(y: Floats, predictions: Floats, squared: bool, rows: Ints, leaves: Ints, losses: Floats) -> None:
    for index in range(len(rows)):
        error = y[rows[index]] - predictions[leaves[index]]
        losses[index] = error * error if squared else abs(error)


def look_up(classes: Ints, table: Floats, rows: Ints, leaves: Ints) -> Floats:
    """Return the loss of each row in the matching leaf, from a table of leaves by true classes."""
    losses = np.empty(len(rows))
    _look_up(classes, table, rows, leaves, losses)
    return losses


@in_place
def _look_up(classes: Ints, table: Floats, rows: Ints, leaves: Ints, losses: Floats) -> None:
    for index in range(len(rows)):
        losses[index] = table[leaves[index], classes[rows[index]]]


@kernel
def add_expected(
    changes: Floats, before: Floats, units: Ints, rows: Ints, losses: Floats, probabilities: Floats
) -> None:
    """Add to `changes`, units by rows, the rise in loss from each transition times its probability."""
    for index, row in enumerate(rows):
        changes[units[index], row] += probabilities[index] * (losses[index] - before[row])


@kernel
def add_weighted(sums: Floats, values: Floats, weights: Floats, groups: Ints) -> None:
    """Add to `sums`, units by groups, the `values`, units by rows, times their row's weight.

    They are added in order, so that no thread count can change a digit.
    """
    for row, weight in enumerate(weights):
        for unit in range(len(values)):
            sums[unit, groups[row]] += weight * values[unit, row]


@kernel
def pairs_won(ranks: Ints, judged: Ints, classes: Ints, in_class: Floats, sets: Ints) -> Floats:
    """Return, sets by rows, the share of its pairs that a row has in the right order, summed over pairs of classes.

    `ranks[j]` ranks the predictions by their share for the class `judged[j]`, and `sets` holds each row's prediction.
    `in_class` is a row's part of the weight of its class.
    """
    won = np.zeros(sets.shape)
    for index, predictions in enumerate(sets):
        for slot, label in enumerate(judged):
            # By rank: the weight of the other classes and of the judged one, first at it and then below it.
            weights = np.zeros((ranks.shape[1], 2))
            rank = ranks[slot]
            for row, prediction in enumerate(predictions):
                weights[rank[prediction], np.uint64(classes[row] == label)] += in_class[row]
            for side in range(2):
                below = 0.0
                for level in range(len(weights)):
                    weights[level, side], below = below + weights[level, side] / 2, below + weights[level, side]
            for row, prediction in enumerate(predictions):
                row_rank = rank[prediction]
                won[index, row] += weights[row_rank, 0] if classes[row] == label else 1 - weights[row_rank, 1]
    return won


@kernel
def weight_below(levels: Ints, ranks: Ints, weights: Floats) -> Floats:
    """Sum, for each row, the weights of the rows of earlier `levels` that have a lower rank. A tie counts half.

    The rows are in the order of their levels. The sums by rank are kept in a Fenwick tree.
    """
    tree = np.zeros(len(ranks) + 1)
    below = np.zeros(len(ranks))
    n_added = 0
    for row in range(len(ranks)):
        while levels[n_added] != levels[row]:
            node = ranks[n_added] + 1
            while node < len(tree):
                tree[node] += weights[n_added]
                node += node & -node
            n_added += 1
        for end in (ranks[row], ranks[row] + 1):
            node = end
            while node > 0:
                below[row] += tree[node] / 2
                node -= node & -node
    return below
