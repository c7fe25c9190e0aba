"""LightGBM's text format."""

import json
import re
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import unsupported

# LightGBM reads any number this close to 0 as 0.
ZERO = float(np.float32(1e-35))
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2
NAN_IS_ZERO, ZERO_IS_MISSING = 0, 1


class TextTree:
    """Splits come first among the nodes, then leaves."""

    def __init__(self, block: str, is_early: bool) -> None:
        self.fields = _fields(block)
        self.n_splits = int(self.fields["num_leaves"]) - 1
        self.feature, self.decision = self.numbers("split_feature", int), self.numbers("decision_type", int)
        self.score = self._by_node(self.numbers("leaf_value"))
        # A tree of one leaf stores no true counts.
        self.count = self._by_node(self.numbers("leaf_count", int)) if self.n_splits else None
        self.hessian = self._by_node(self.numbers("leaf_weight")) if self.n_splits and not is_early else None
        self.by_category = (self.decision & IS_CATEGORICAL) > 0
        self.missing_kind = self.decision >> 2 & 3
        children = np.array([self.numbers("left_child", int), self.numbers("right_child", int)])
        self.children = np.where(children < 0, self.n_splits + ~children, children)

    def numbers(self, key: str, kind: type = float) -> np.ndarray:
        return np.array(self.fields.get(key, "").split(), dtype=kind)

    def structure(self) -> dict[str, Any]:
        """All of a `Tree` but its values."""
        stored = self.numbers("threshold")
        threshold = np.where(
            (stored >= -ZERO) & (stored < ZERO), np.where(stored < 0, np.nextafter(-ZERO, -1), ZERO), stored
        )
        missing_left = np.where(self.missing_kind == NAN_IS_ZERO, stored >= 0, (self.decision & DEFAULT_LEFT) > 0)
        bounds, words = self.numbers("cat_boundaries", int), self.numbers("cat_threshold", np.uint32)
        sets = {}
        for node in np.flatnonzero(self.by_category).tolist():
            bitset = words[bounds[int(stored[node])] : bounds[int(stored[node]) + 1]].astype("<u4")
            sets[node] = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little")).tolist()
        at_leaves = np.full(len(self.score) - self.n_splits, -1)
        return {
            "left": np.append(self.children[0], at_leaves),
            "right": np.append(self.children[1], at_leaves),
            "feature": np.append(self.feature, at_leaves),
            "threshold": np.append(threshold, at_leaves),
            "missing_left": np.append(missing_left & ~self.by_category, at_leaves > 0),
            "left_categories": sets,
            "row_count": self.count,
            "node_ids": np.arange(len(self.score)) - self.n_splits,
        }

    def _by_node(self, by_leaf: np.ndarray) -> np.ndarray:
        if len(by_leaf) != self.n_splits + 1:
            raise cpi.InvalidModelError(f"A tree claims {self.n_splits + 1} leaves, but lists {len(by_leaf)}.")
        return np.append(np.zeros(self.n_splits, by_leaf.dtype), by_leaf)


class TextModel:
    def __init__(self, text: str) -> None:
        body, complete, tail = text.partition("\nend of trees")
        # LightGBM 2 stores no hessians, and at first stored neither its parameters nor an end of the trees.
        self.is_early = "\nleaf_weight=" not in body and "\nversion=v2" in body[:20]
        if self.is_early and not complete:
            body, complete, tail = text.partition("\nfeature importances:")
        if not complete or ("\nend of parameters" not in tail and (not self.is_early or "\nparameters:" in tail)):
            raise cpi.InvalidModelError("The LightGBM model is cut short. Save it again with save_model.")
        header, *blocks = re.split(r"\nTree=\d+\n", body)
        self.header, self.trees = _fields(header), [TextTree(block, self.is_early) for block in blocks]
        self.parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
        self.objective, *words = self.header.get("objective", "custom").split()
        options = dict(word.partition(":")[::2] for word in words)
        self.slope, self.on_roots = float(options.get("sigmoid", 1)), "sqrt" in options
        self.is_forest = "average_output" in self.header
        self.trees_per_round = int(self.header["num_tree_per_iteration"])
        claimed = len(self.header.get("tree_sizes", "").split() or blocks)
        if not claimed:
            raise unsupported("This LightGBM model was trained for no rounds, and so has no trees.")
        if not 0 < self.trees_per_round <= len(self.trees) == claimed:
            raise cpi.InvalidModelError("The LightGBM model does not hold the trees that it claims. Save it again.")
        self.names, self.ranges = self.header["feature_names"].split(" "), self.header["feature_infos"].split(" ")
        listed = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
        self.category_lists: list[list[Any]] = (listed and json.loads(listed[1])) or []

    def number(self, parameter: str) -> float:
        return float(self.parameters.get(parameter, 0))

    def is_categorical(self, feature: int) -> bool:
        """A categorical feature lists its codes where a numeric one has [min:max]."""
        return self.ranges[feature][0] not in "[n"


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}
