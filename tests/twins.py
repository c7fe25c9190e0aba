"""The definitions, written out slowly and obviously. They share no code with the engine."""

from functools import cache
from itertools import permutations

import numpy as np
from scipy.stats import chi2_contingency


def goes_left(tree, node, value):
    if np.isnan(value):
        return bool(tree.missing_left[node])
    if node in tree.left_categories:
        return value in tree.left_categories[node]
    return bool(value <= tree.threshold[node])


def leaf(tree, row):
    node = 0
    while tree.left[node] >= 0:
        node = tree.left[node] if goes_left(tree, node, row[tree.feature[node]]) else tree.right[node]
    return int(node)


def depths(tree):
    depth, waiting = {0: 0}, [0]
    for node in waiting:
        if tree.left[node] >= 0:
            for child in (tree.left[node], tree.right[node]):
                depth[child] = depth[node] + 1
                waiting.append(child)
    return depth


def splits_on(tree, feature):
    return [node for node in range(len(tree.left)) if tree.left[node] >= 0 and tree.feature[node] == feature]


def sides(tree, splits, column):
    """Each row's bin: the side that it takes at each of the splits."""
    return [tuple(goes_left(tree, node, value) for node in splits) for value in column]


def pearson(first, second):
    """The statistic and its p-value, or None where there is nothing to test."""
    table = [[sum(pair == (a, b) for pair in zip(first, second, strict=True)) for b in set(second)] for a in set(first)]
    if min(np.shape(table)) < 2:
        return None
    test = chi2_contingency(table, correction=False)
    return test.statistic, test.pvalue


def grid_cells(tree, X, members, tested, scored, threshold, max_depth=None):
    """A label for each scored row's cell, and the features conditioned on."""
    depth = depths(tree)
    shallow = [
        [node for node in splits_on(tree, feature) if max_depth is None or depth[node] < max_depth]
        for feature in range(X.shape[1])
    ]
    given = set()
    for member in members:
        every = splits_on(tree, member)
        own = shallow[member] or [node for node in every if depth[node] == min(depth[other] for other in every)]
        for other in set(range(X.shape[1])) - set(members):
            test = pearson(sides(tree, own, X[tested, member]), sides(tree, shallow[other], X[tested, other]))
            if test and 1 - test[1] > threshold:
                given.add(other)
    bins = [sides(tree, shallow[other], X[scored, other]) for other in sorted(given)]
    return [tuple(column[row] for column in bins) for row in range(len(scored))], given


def loss_changes(tree, X, y, members, cells, loss, own_donor=True):
    """Each row's mean loss over all donors in its cell, less its own loss."""
    changes = []
    for row in range(len(X)):
        losses = []
        for donor in range(len(X)):
            if cells[donor] == cells[row] and (own_donor or donor != row):
                mixed = X[row].copy()
                mixed[members] = X[donor, members]
                losses.append(loss(y[row], tree.value[leaf(tree, mixed)]))
        changes.append(np.mean(losses) - loss(y[row], tree.value[leaf(tree, X[row])]) if losses else 0.0)
    return np.array(changes)


LOSSES = {
    "squared_error": lambda y, value: (y - value[0]) ** 2,
    "absolute_error": lambda y, value: abs(y - value[0]),
    "error_rate": lambda y, shares: float(np.argmax(shares) != y),
    "brier": lambda y, shares: sum((shares - np.eye(len(shares))[y]) ** 2) / (2 if len(shares) == 2 else 1),
    "log_loss": lambda y, shares: -np.log(shares[y]),
}


def shapley_values(worth, players):
    """Each player's mean gain in `worth`, which takes a sorted tuple of players, over all their orders."""
    worth, orders = cache(worth), list(permutations(players))
    return np.array(
        [
            np.mean(
                [
                    worth(tuple(sorted(order[: order.index(player) + 1])))
                    - worth(tuple(sorted(order[: order.index(player)])))
                    for order in orders
                ]
            )
            for player in players
        ]
    )
