"""Which row, and which column, differs from the training data, when nearly all leaves still fit."""

from collections import Counter

import numpy as np

from cpi_engine.data import Sample, default_names
from cpi_engine.schema import BinnedTree, Forest, Tree
from cpi_engine.verify.leaves import LeafContents, in_bag_rows
from cpi_engine.verify.record import leaves_fit

# Both limits are empirical.
MOST_TREES = 50
# With more leaves in a tree that do not fit, too many rows are under suspicion to name one.
MOST_MISFITS = 4


def changed_cell(forest: Forest, sample: Sample) -> str | None:
    """Say which row, and if possible which column, seems to differ from the training data.

    A row is named only if it lies in leaves that do not fit clearly more often than any other.
    """
    row_misfits = np.zeros(sample.n_rows)
    columns = Counter[int]()
    n_misfitting = 0
    for tree in forest.trees[:MOST_TREES]:
        rows, nodes, weights = in_bag_rows(binned := BinnedTree(tree, sample.columns), forest.record.fit_weight)
        bag = LeafContents(binned, sample, rows, nodes)
        misfits = np.flatnonzero(~leaves_fit(bag, weights, forest.record, sample))
        if len(misfits) > MOST_MISFITS:
            return None
        n_misfitting += bool(len(misfits))
        row_misfits[rows[np.isin(bag.leaves, misfits)]] += 1
        if len(misfits) == 2:  # one leaf has lost the row, and the other has gained it
            columns[int(tree.feature[_common_ancestor(tree, *bag.leaf_nodes[misfits])])] += 1
    first, second = np.argsort(-row_misfits, kind="stable")[:2]
    explains_all = row_misfits[first] == n_misfitting > row_misfits[second]
    if row_misfits[first] < 2 or not (explains_all or row_misfits[first] >= 1.5 * row_misfits[second]):
        return None
    if not columns:
        return f"y seems to differ in row {first + 1}"
    if len(columns) > 1:
        return f"Row {first + 1} seems to differ"
    names = sample.names if forest.transform is None else default_names(forest.features)
    return f"Column {names[next(iter(columns))]!r} seems to differ in row {first + 1}"


def _common_ancestor(tree: Tree, one: int, other: int) -> int:
    """Return the split at which the paths to two leaves part."""
    parent = np.full(len(tree.left), -1)
    splits = np.flatnonzero(~tree.is_leaf)
    parent[tree.left[splits]] = parent[tree.right[splits]] = splits
    above = set()
    while one >= 0:
        above.add(one := int(parent[one]))
    while other not in above:
        other = int(parent[other])
    return other
