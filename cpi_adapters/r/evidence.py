"""What a ranger forest's leaves and recorded predictions say about its bags."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.jsonlite import numbers

# Of y's largest size. y may have been through a text file.
ROUNDING = 2e-7


class TreeFacts(NamedTuple):
    """By training row: that it cannot be in the bag, its leaf among the tree's leaves, and y minus a leaf's mean.
    Over the bag, these residuals add up to 0."""

    ruled_out: np.ndarray
    leaf: np.ndarray
    residual: np.ndarray
    tolerance: float


class Evidence:
    def __init__(self, forest: cpi.Forest, fit: Mapping[str, Any], training: cpi.Training) -> None:
        self.forest, self.fit, self.rule = forest, fit, forest.record.leaf_rule
        self.nodes = forest.apply(training.X).T
        self.outcome = cpi.Outcome(forest.targets, training.y)

    def may_be_training_data(self) -> bool:
        """No bag can fill a leaf that no row reaches, or give it a mean that lies beyond its rows."""
        if not self.nodes.shape[1] == self.outcome.values.shape[1] == self.fit["num.samples"]:
            return False
        for index, tree in enumerate(self.forest.trees):
            facts = self.facts(index)
            if len(np.unique(facts.leaf[~facts.ruled_out])) < tree.is_leaf.sum():
                return False
        return True

    def facts(self, index: int, leaves_are_pure: bool = False) -> TreeFacts:
        tree, nodes = self.forest.trees[index], self.nodes[index]
        leaf = (np.cumsum(tree.is_leaf) - 1)[nodes]
        ruled_out, nothing = np.zeros(len(leaf), bool), np.zeros(len(leaf))
        if self.rule == "nelson_aalen":  # an event in the bag makes its leaf's hazard step
            time, event = self.outcome.values
            slot = np.searchsorted(np.array(self.forest.targets[0].times), time).clip(max=tree.value.shape[1] - 1)
            before = np.where(slot > 0, tree.value[nodes, slot - 1], 1)
            return TreeFacts((event == 1) & (tree.value[nodes, slot] == before), leaf, nothing, 0.0)
        residuals = self.outcome.by_output - tree.value[nodes].T
        if self.rule != "mean":
            return TreeFacts(residuals.any(axis=0) if leaves_are_pure else ruled_out, leaf, nothing, 0.0)
        slack = ROUNDING * np.abs(self.outcome.by_output).max()
        for signed in (*residuals, *-residuals):  # where no row lies below the mean, none of the bag lies above it
            is_one_sided = np.bincount(leaf, signed < -slack) == 0
            ruled_out |= is_one_sided[leaf] & (signed > 10 * slack * np.bincount(leaf)[leaf])
        return TreeFacts(ruled_out, leaf, residuals[0], slack * len(leaf))

    def n_contradictions(self, bags: np.ndarray) -> int:
        """How many leaves and recorded predictions do not follow from these draws, which are trees by rows."""
        return sum(self._in_tree(index, bag) for index, bag in enumerate(bags)) + self._in_predictions(bags == 0)

    def _in_tree(self, index: int, bag: np.ndarray) -> int:
        facts = self.facts(index)
        sizes = np.bincount(facts.leaf, bag)
        is_off = np.abs(np.bincount(facts.leaf, bag * facts.residual)) > sizes * facts.tolerance / len(bag)
        return int(((sizes == 0) | is_off | (np.bincount(facts.leaf, bag * facts.ruled_out) > 0)).sum())

    def _in_predictions(self, is_out: np.ndarray) -> int:
        recorded = self._recorded
        if recorded is None:
            return 0
        sums, counts = np.zeros(recorded.shape), is_out.sum(axis=0)
        for tree, nodes, out in zip(self.forest.trees, self.nodes, is_out, strict=True):
            sums[out] += (tree.value if tree.raw_value is None else -len(is_out) * tree.raw_value)[nodes[out]]
        scored = counts > 0
        means, known = sums[scored] / counts[scored, None], recorded[scored]
        if self.rule == "vote":  # a tie may have gone either way
            return int((~np.isclose((means * known).sum(axis=1), means.max(axis=1))).sum())
        return int((~np.isclose(means, known, rtol=1e-9, atol=1e-9 * np.abs(means).max(initial=0))).any(axis=1).sum())

    @cached_property
    def _recorded(self) -> np.ndarray | None:
        """ranger's out-of-bag predictions, rows by outputs."""
        if self.rule not in ("mean", "nelson_aalen"):
            return self.forest.record.oob_prediction
        recorded = numbers(self.fit.get("chf" if self.rule == "nelson_aalen" else "predictions"))
        if recorded.size != self.nodes.shape[1] * self.forest.n_outputs:
            return None
        recorded = recorded.reshape(self.nodes.shape[1], -1)
        if self.forest.classes and "levels" not in self.fit["forest"]:  # then in the order of first appearance
            return recorded[:, np.argsort(numbers(self.fit["forest"]["class.values"]))]
        return recorded
