"""XGBoost's JSON format."""

import json
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import unsupported
from cpi_adapters.xgboost.ubjson import Ubjson

LEAF = -1
UBJSON_START = b"{L\0\0\0\0\0\0\0"


def read_document(content: bytes) -> dict[str, Any]:
    return Ubjson(content).value() if content.startswith(UBJSON_START) else json.loads(content)


def wrapper_settings(attributes: dict[str, str]) -> dict[str, Any]:
    """A wrapper saves which kind it is, and in 1.7 all of its settings."""
    return json.loads(attributes.get("scikit_learn", "{}"))


def _float32(values: Any) -> np.ndarray:
    return np.array(values, np.float32).astype(np.float64)


class JsonTree:
    """Only the nodes that can be reached: pruning leaves others in the arrays. `ids` are their own numbers."""

    def __init__(self, fields: dict[str, Any]) -> None:
        left, right = fields["left_children"], fields["right_children"]
        ids, depth = [0], [0]
        for position, node in enumerate(ids):
            if left[node] != LEAF:
                ids += [left[node], right[node]]
                depth += [depth[position] + 1] * 2
            if len(ids) > len(left):
                raise cpi.InvalidModelError("A tree of the XGBoost model has a cycle. Save the model again.")
        if min(ids) < 0 or len(set(ids)) < len(ids):
            raise cpi.InvalidModelError("A tree of the XGBoost model has an invalid child. Save the model again.")
        self.fields, self.ids, self.depth = fields, np.array(ids), np.array(depth)
        self.is_leaf = np.array(left)[ids] == LEAF
        self.first_child = np.where(self.is_leaf, LEAF, 2 * np.cumsum(~self.is_leaf) - 1)
        self.width = max(int(fields["tree_param"]["size_leaf_vector"]), 1)
        # Trees with several values per leaf store these only from XGBoost 3.2.
        self.cover = self.by_node("sum_hessian") if fields.get("sum_hessian") else None
        if self.width == 1:
            self.weight = self.by_node("split_conditions")[:, None]
        elif "leaf_weights" in fields:
            self.weight = _float32(fields["leaf_weights"]).reshape(-1, self.width)[np.array(right)[ids] * self.is_leaf]
        else:
            self.weight = _float32(fields["base_weights"]).reshape(-1, self.width)[ids]
        self.weight[~self.is_leaf] = 0

    def by_node(self, key: str) -> np.ndarray:
        return _float32(self.fields[key])[self.ids]

    def structure(self) -> dict[str, Any]:
        """All of a `Tree` but its values. Listed categories go right, so there the children change places."""
        position, sets = {node: index for index, node in enumerate(self.ids.tolist())}, {}
        listed = zip(*(self.fields.get(f"categories_{key}", []) for key in ("nodes", "segments", "sizes")), strict=True)
        for node, start, size in listed:
            if node in position and not self.is_leaf[position[node]]:
                sets[position[node]] = self.fields["categories"][start : start + size]
        swapped = np.zeros(len(self.ids), bool)
        swapped[list(sets)] = True
        return {
            "left": self.first_child + swapped,
            "right": np.where(self.is_leaf, LEAF, self.first_child + ~swapped),
            "feature": np.array(self.fields["split_indices"])[self.ids],
            "threshold": cpi.float32_threshold(self.by_node("split_conditions"), strict=True),
            "missing_left": (self.by_node("default_left") != 0) != swapped,
            "left_categories": sets,
            "node_ids": self.ids,
        }


class JsonModel:
    """A random forest is a single round of parallel trees. All else is boosted."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.learner, self.version = content["learner"], tuple(content["version"])
        booster = self.learner["gradient_booster"]
        if booster["name"] == "gblinear":
            raise unsupported("This XGBoost model is linear (gblinear) and has no trees to score.")
        self.body = booster.get("gbtree", booster)["model"]
        self.output_groups: list[int] = self.body["tree_info"]
        self.n_parallel_trees = int(self.body["gbtree_model_param"].get("num_parallel_tree", 1))
        self.is_forest = self.output_groups.count(0) == self.n_parallel_trees > 1
        self.trees = [JsonTree(fields) for fields in self.body["trees"]]
        if not self.trees and not self.output_groups:
            raise unsupported("This XGBoost model was trained for no rounds, and so has no trees.")
        self.attributes: dict[str, str] = self.learner.get("attributes", {})
        self.wrapper_settings = wrapper_settings(self.attributes)
        self.parameters = self.learner["learner_model_param"]
        self.n_scores = max(int(self.parameters["num_class"]), int(self.parameters.get("num_target", 1)))
        n_trees = len(self.trees)
        # What dart multiplies each tree by.
        self.tree_weights = _float32(booster.get("weight_drop") or self.body.get("weight_drop") or [1] * n_trees)
        n_covered = len(set(self.output_groups)) * self.trees[0].width
        if self.n_scores != n_covered or not len(self.output_groups) == len(self.tree_weights) == n_trees:
            raise cpi.InvalidModelError("The XGBoost model's trees do not match its outputs. Save the model again.")
        self.base_score = _float32(self.parameters["base_score"].strip("[]").split(",")) * np.ones(self.n_scores)

    def scores_of(self, index: int) -> list[int]:
        """Which of the model's raw scores the tree adds to."""
        return [self.output_groups[index]] if self.trees[index].width == 1 else list(range(self.n_scores))

    def summands(self, index: int) -> np.ndarray:
        """What it adds to them, by node."""
        return self.trees[index].weight * self.tree_weights[index]

    def round_ends(self) -> list[int]:
        """How many trees there are after each round. The list is stored from 2.0."""
        per_round = self.n_parallel_trees * self.n_scores // self.trees[0].width
        ends = self.body.get("iteration_indptr") or list(range(0, len(self.trees) + 1, per_round))
        if ends[0] != 0 or ends[-1] != len(self.trees) or (np.diff(ends) <= 0).any():
            raise cpi.InvalidModelError("The XGBoost model's trees do not match its rounds. Save the model again.")
        return ends[1:]


def flattened(settings: Any) -> dict[str, str]:
    """The entries of a nested configuration, which releases nest differently."""
    if not isinstance(settings, dict):
        return {}
    found = {key: value for key, value in settings.items() if isinstance(value, str)}
    for value in settings.values():
        found = flattened(value) | found
    return found
