"""Random routing in place of a permutation."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.conditioning.marginal import one_cell
from cpi_engine.conditioning.method import Fill, Method, Plan, ScoredTree, Task
from cpi_engine.data.leaves import in_bag_rows
from cpi_engine.errors import InBagError
from cpi_engine.kernels.landings.noised import noised_landings
from cpi_engine.text import unknown_choice


@dataclass(frozen=True)
class Noising(Method):
    """The method of `noising_importance`."""

    rule: Literal["splitwise", "subtree"] = "splitwise"
    name = "noising"
    _own_donor = False
    _conditions = False
    _permutes = False

    def __post_init__(self) -> None:
        if self.rule not in ("splitwise", "subtree"):
            raise unknown_choice("rule", self.rule, ("splitwise", "subtree"))

    def _prepare(self, task: Task) -> Plan:
        # A plan goes to every worker, so it must not hold the trees.
        return Plan(one_cell, landings=partial(self._landings, task.forest.record.fit_weight))

    def _landings(self, fit_weight: Floats | None, scored: ScoredTree) -> tuple[Fill, int]:
        tree, whole_subtree = scored.binned.tree, self.rule == "subtree"
        left_share = np.full(len(tree.left), 0.5)
        if not whole_subtree:
            weight = scored.binned.add_up(_leaf_weights(scored, fit_weight))
            np.divide(weight[tree.left], weight, out=left_share, where=weight > 0)
        fill = partial(noised_landings, scored.routing, left_share[scored.binned.origin], whole_subtree)
        return fill, len(scored.units) * len(scored.rows)


def _leaf_weights(scored: ScoredTree, fit_weight: Floats | None) -> Floats:
    """By node."""
    tree = scored.binned.tree
    if tree.weight is not None:
        return tree.weight
    if not scored.held_out:
        _, leaves, weights = in_bag_rows(scored.binned, fit_weight)
        return np.bincount(leaves, weights, len(tree.left)).astype(np.float64)
    if tree.row_count is None:
        raise InBagError(
            "The split-wise rule needs the weight of each node, which this model does not store. Score its training "
            'data out of bag, or use rule="subtree".'
        )
    return tree.row_count.astype(np.float64)
