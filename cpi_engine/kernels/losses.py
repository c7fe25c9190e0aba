"""Losses of rows in leaves, and their expectation."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.jit import kernel


@kernel
def distances(y: Floats, predictions: Floats, squared: bool, rows: Ints, leaves: Ints) -> Floats:
    """The squared or absolute error of each row in the matching leaf."""
    losses = np.empty(len(rows))
    for position, row in enumerate(rows):
        error = y[row] - predictions[leaves[position]]
        losses[position] = error * error if squared else abs(error)
    return losses


@kernel
def look_up(classes: Ints, table: Floats, rows: Ints, leaves: Ints) -> Floats:
    """The loss of each row in the matching leaf, from a table of leaves by true classes."""
    losses = np.empty(len(rows))
    for position, row in enumerate(rows):
        losses[position] = table[leaves[position], classes[row]]
    return losses


@kernel
def add_expected(
    changes: Floats, before: Floats, units: Ints, rows: Ints, losses: Floats, probabilities: Floats
) -> None:
    """Add to `changes`, units by rows, the rise in loss from each transition times its probability."""
    for position, row in enumerate(rows):
        changes[units[position], row] += probabilities[position] * (losses[position] - before[row])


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
    """Sets by rows: the share of its pairs that a row has in the right order, summed over all pairs of classes.

    `ranks[j]` ranks the predictions by their share for the class `judged[j]`, and `sets` holds each row's prediction.
    `in_class` is a row's part of the weight of its class.
    """
    won = np.zeros(sets.shape)
    for index, chosen in enumerate(sets):
        for slot, label in enumerate(judged):
            # By rank: the weight of the other classes and of the judged one, first at it and then below it.
            weights, rank = np.zeros((ranks.shape[1], 2)), ranks[slot]
            for row, prediction in enumerate(chosen):
                weights[rank[prediction], np.uint64(classes[row] == label)] += in_class[row]
            for side in range(2):
                below = 0.0
                for level in range(len(weights)):
                    weights[level, side], below = below + weights[level, side] / 2, below + weights[level, side]
            for row, prediction in enumerate(chosen):
                at = rank[prediction]
                won[index, row] += weights[at, 0] if classes[row] == label else 1 - weights[at, 1]
    return won
