"""The nodes of a tree ensemble, from the two old operators or the new one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpi_adapters.onnx.graph import attributes

OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")
# In the order in which the new operator numbers them.
MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF")
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))


@dataclass(frozen=True)
class Ensemble:
    """The nodes of all trees as parallel arrays, leaves included.

    `if_true` and `if_false` are positions in them. `members` holds the values that make a test of equality or
    membership true. `weights` is a sparse matrix of nodes by scores.
    """

    roots: np.ndarray
    mode: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray
    missing_is_true: np.ndarray
    members: dict[int, list[float]]
    weights: Any
    base: np.ndarray | None
    aggregate: str
    transform: str


def read_ensemble(node: Any) -> Ensemble:
    # An attribute in double precision has this ending.
    stored = {name.removesuffix("_as_tensor"): value for name, value in attributes(node).items() if np.size(value)}
    return _from_new_operator(stored) if node.op_type == "TreeEnsemble" else _from_old_operator(stored)


def _from_old_operator(stored: dict[str, Any]) -> Ensemble:
    """Here nodes and weights go by the ids of a tree and of a node within it. A tree's root is its first node."""
    trees, prefix = stored["nodes_treeids"], "class" if "class_ids" in stored else "target"
    position = pd.MultiIndex.from_arrays([trees, stored["nodes_nodeids"]])

    def find(tree_ids: np.ndarray, node_ids: np.ndarray) -> np.ndarray:
        return position.get_indexer(pd.MultiIndex.from_arrays([tree_ids, node_ids]))

    mode = pd.Index(MODES).get_indexer(stored["nodes_modes"])
    threshold, scores = stored["nodes_values"], stored[f"{prefix}_ids"]
    leaves = find(stored[f"{prefix}_treeids"], stored[f"{prefix}_nodeids"])
    labels = stored.get("classlabels_int64s", stored.get("classlabels_strings", ()))
    n_scores = stored.get("n_targets", len(labels))
    if len(labels) == 2 and len(set(scores)) == 1:  # one score then stands for the second class, whatever its id
        scores, n_scores = np.zeros_like(scores), 1
    return Ensemble(
        roots=np.sort(np.unique(trees, return_index=True)[1]),
        mode=mode,
        feature=stored["nodes_featureids"],
        threshold=threshold,
        if_true=find(trees, stored["nodes_truenodeids"]),
        if_false=find(trees, stored["nodes_falsenodeids"]),
        missing_is_true=stored.get("nodes_missing_value_tracks_true", np.zeros(len(mode))) > 0,
        members=_single_members(mode, threshold),
        weights=_sparse(stored[f"{prefix}_weights"], leaves, scores, (len(mode), n_scores)),
        base=stored["base_values"][-n_scores:] if "base_values" in stored else None,
        aggregate=stored.get("aggregate_function", "SUM"),
        transform=stored.get("post_transform", "NONE"),
    )


def _from_new_operator(stored: dict[str, Any]) -> Ensemble:
    """Here the leaves have arrays of their own, and are put after the splits."""
    n_splits, n_leaves = len(stored["nodes_modes"]), len(stored["leaf_weights"])

    def with_leaves(of_splits: np.ndarray, of_leaf: int = 0) -> np.ndarray:
        return np.append(of_splits, np.full(n_leaves, of_leaf))

    mode, threshold = with_leaves(stored["nodes_modes"], LEAF), with_leaves(stored["nodes_splits"])
    listed = stored.get("membership_values", np.array([]))
    sets = (part[~np.isnan(part)].tolist() for part in np.split(listed, np.flatnonzero(np.isnan(listed))))
    scores, leaves = stored["leaf_targetids"], n_splits + np.arange(n_leaves)
    return Ensemble(
        roots=stored["tree_roots"],
        mode=mode,
        feature=with_leaves(stored["nodes_featureids"]),
        threshold=threshold,
        if_true=with_leaves(stored["nodes_truenodeids"] + n_splits * stored["nodes_trueleafs"]),
        if_false=with_leaves(stored["nodes_falsenodeids"] + n_splits * stored["nodes_falseleafs"]),
        missing_is_true=with_leaves(stored.get("nodes_missing_value_tracks_true", np.zeros(n_splits))) > 0,
        members=_single_members(mode, threshold)
        | dict(zip(np.flatnonzero(mode == MEMBER).tolist(), sets, strict=False)),
        weights=_sparse(stored["leaf_weights"], leaves, scores, (len(mode), stored.get("n_targets", scores.max() + 1))),
        base=None,
        aggregate=AGGREGATES[stored.get("aggregate_function", 1)],
        transform=TRANSFORMS[stored.get("post_transform", 0)],
    )


def _single_members(mode: np.ndarray, threshold: np.ndarray) -> dict[int, list[float]]:
    return {node: [threshold[node]] for node in np.flatnonzero((mode == EQ) | (mode == NEQ)).tolist()}


def _sparse(weights: np.ndarray, nodes: np.ndarray, scores: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix((weights.astype(np.float64), (nodes, scores)), shape)
