"""CatBoost's trees, from its JSON document. A row goes right where a split's condition holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import cpi_engine as cpi


class Split(NamedTuple):
    """A split on a label has that label's `code`, and a split on a number has none."""

    feature: int = 0
    border: float = 0.0
    missing_left: bool = True
    code: int | None = None


class TreeReader:
    """Reads the trees of one document. `scores` are the raw scores that are kept."""

    def __init__(self, document: dict[str, Any], scores: slice) -> None:
        self.document, self.scores = document, scores
        about = document["features_info"]
        self.numbers = {column["feature_index"]: column for column in about.get("float_features", ())}
        self.categories = {column["feature_index"]: column for column in about.get("categorical_features", ())}
        self.scale, bias = document["scale_and_bias"]
        self.n_scores = len(bias)
        self.base_score = np.array(bias, np.float64)[scores]

    def trees(self) -> Iterator[cpi.Tree]:
        yield from map(self._symmetric, self.document.get("oblivious_trees", ()))
        yield from map(self._nested, self.document.get("trees", ()))

    def _symmetric(self, stored: dict[str, Any]) -> cpi.Tree:
        """Each level has one split. The last split gives the highest bit of a leaf's number, so it is the root."""
        levels = [self._split(split) for split in reversed(stored["splits"] or ())]
        n_leaves = 2 ** len(levels)
        nodes = np.arange(2 * n_leaves - 1)
        is_split = nodes < n_leaves - 1
        splits = [split for depth, split in enumerate([*levels, Split()]) for _ in range(2**depth)]
        value = np.zeros((len(nodes), self.n_scores))
        value[~is_split] = np.reshape(stored["leaf_values"], (n_leaves, -1))
        left, right = np.where(is_split, 2 * nodes + 1, -1), np.where(is_split, 2 * nodes + 2, -1)
        return self._tree(splits, left, right, value, node_ids=nodes - (n_leaves - 1))

    def _nested(self, root: dict[str, Any]) -> cpi.Tree:
        nodes, left = [root], []
        for node in nodes:  # which grows as children are found
            left.append(len(nodes) if "split" in node else -1)
            nodes += [node["left"], node["right"]] if "split" in node else []
        splits = [self._split(node["split"]) if "split" in node else Split() for node in nodes]
        value = np.array([np.broadcast_to(node.get("value", 0.0), self.n_scores) for node in nodes])
        right = [child + 1 if child > 0 else -1 for child in left]
        return self._tree(splits, np.array(left), np.array(right), value, node_ids=None)

    def _split(self, stored: dict[str, Any]) -> Split:
        if stored["split_type"] == "OneHotFeature":
            column = self.categories[stored["cat_feature_index"]]
            return Split(column["flat_feature_index"], code=column["values"].index(stored["value"]))
        column = self.numbers[stored["float_feature_index"]]
        return Split(column["flat_feature_index"], stored["border"], column["nan_value_treatment"] != "AsTrue")

    def _tree(
        self, splits: list[Split], left: np.ndarray, right: np.ndarray, value: np.ndarray, node_ids: np.ndarray | None
    ) -> cpi.Tree:
        feature, border, missing_left, codes = zip(*splits, strict=True)
        on_labels = {node: [code] for node, code in enumerate(codes) if code is not None}
        swapped = list(on_labels)  # listed labels go left in a Tree
        left[swapped], right[swapped] = right[swapped], left[swapped]
        return cpi.Tree(
            left=left,
            right=right,
            feature=feature,
            threshold=cpi.float32_threshold(np.array(border, np.float32)),
            missing_left=missing_left,
            left_categories=on_labels,
            value=self.scale * value[:, self.scores],
            node_ids=node_ids,
        )
