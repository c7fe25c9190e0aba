"""From the nodes of an ensemble to trees, whose leaves hold its weights."""

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import unsupported
from cpi_adapters.onnx.ensemble import EQ, GT, GTE, LEAF, LT, NEQ, Ensemble
from cpi_adapters.onnx.surroundings import TensorColumns

# Branches may meet again in a graph. In a Tree each gets its own copy, up to this many nodes for each stored one.
MAX_COPIES = 4
MAX_CODE = 2**24


class EnsembleReader:
    def __init__(self, ensemble: Ensemble, columns: TensorColumns) -> None:
        self.ensemble = ensemble
        self.members, if_false = _merged_chains(ensemble)
        if not all(0 <= value < MAX_CODE and value % 1 == 0 for each in self.members.values() for value in each):
            raise unsupported("This ONNX ensemble tests for equality with numbers that are no category codes.")
        mode, used = ensemble.mode, np.where(ensemble.mode == LEAF, 0, ensemble.feature)
        true_goes_right = np.isin(mode, (GTE, GT, NEQ))
        self.left = np.where(true_goes_right, if_false, ensemble.if_true)
        self.right = np.where(true_goes_right, ensemble.if_true, if_false)
        self.missing_left = (ensemble.missing_is_true | (mode == NEQ)) != true_goes_right
        self.feature = columns.positions[used]
        self.threshold = _thresholds(ensemble.threshold, np.isin(mode, (LT, GTE)), columns.are_rounded[used])
        self.room = MAX_COPIES * len(mode)

    def trees(self) -> list[cpi.Tree]:
        """Return trees for one score each, or else trees for all scores."""
        by_tree = [self._nodes_below(root) for root in self.ensemble.roots]
        scores = [np.unique(self.ensemble.weights[nodes].indices).tolist() for nodes in by_tree]
        has_single_scores = all(len(each) == 1 for each in scores)
        return [
            self._tree(nodes, own if has_single_scores else None) for nodes, own in zip(by_tree, scores, strict=True)
        ]

    def _nodes_below(self, root: int) -> np.ndarray:
        """List a tree's nodes level by level, with the two children of a split side by side."""
        levels = [np.array([root])]
        while len(splits := levels[-1][self.ensemble.mode[levels[-1]] != LEAF]):
            levels.append(np.column_stack([self.left[splits], self.right[splits]]).ravel())
            self.room -= len(levels[-1])
            if self.room < 0:
                raise unsupported("The branches of this ONNX ensemble meet again too often to be read as trees.")
        return np.concatenate(levels)

    def _tree(self, nodes: np.ndarray, scores: list[int] | None) -> cpi.Tree:
        is_split = self.ensemble.mode[nodes] != LEAF
        first_child = 2 * is_split.cumsum() - 1
        value = self.ensemble.weights[nodes].toarray()
        on_codes = np.flatnonzero(is_split & (self.ensemble.mode[nodes] >= EQ)).tolist()
        return cpi.Tree(
            left=np.where(is_split, first_child, -1),
            right=np.where(is_split, first_child + 1, -1),
            feature=self.feature[nodes],
            threshold=self.threshold[nodes],
            missing_left=self.missing_left[nodes],
            left_categories={at: map(int, self.members[nodes[at]]) for at in on_codes},
            value=value if scores is None else value[:, scores],
            outputs=scores,
        )


def _thresholds(stored: np.ndarray, is_strict: np.ndarray, is_rounded: np.ndarray) -> np.ndarray:
    stored = stored.astype(np.float64)
    exact = np.where(is_strict, np.nextafter(stored, -np.inf), stored)
    rounded = np.where(is_strict, cpi.float32_threshold(stored, strict=True), cpi.float32_threshold(stored))
    return np.where(is_rounded, rounded, exact)


def _merged_chains(ensemble: Ensemble) -> tuple[dict[int, list[float]], np.ndarray]:
    """Return the members and the false branches, with each chain such as "x is 1, or else 4" as one split."""
    members, if_false = dict(ensemble.members), ensemble.if_false.copy()

    def continues(node: int, following: int) -> bool:
        alike = (ensemble.mode, ensemble.feature, ensemble.if_true, ensemble.missing_is_true)
        return all(array[node] == array[following] for array in alike)

    for node in np.flatnonzero(ensemble.mode == EQ)[::-1].tolist():
        if continues(node, following := if_false[node]):
            members[node] = members[node] + members[following]
            if_false[node] = if_false[following]
    return members, if_false
