"""Random routing in place of a permutation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample, Unit
from cpi_engine.errors import CPIError, InBagError
from cpi_engine.kernels.transitions.noised import noised_transitions
from cpi_engine.parallel.workers import Workers
from cpi_engine.sampling.method import Method, Perturbation, Sampler, ScoredTree
from cpi_engine.sampling.permutation import in_batches
from cpi_engine.schema import Forest
from cpi_engine.text import unknown_choice
from cpi_engine.verify import in_bag_rows


@dataclass(frozen=True)
class Noising(Method):
    """This method routes rows at random at a unit's splits, for `noising_importance`."""

    rule: Literal["splitwise", "subtree"] = "splitwise"
    name = "noising"

    def __post_init__(self) -> None:
        if self.rule not in ("splitwise", "subtree"):
            raise unknown_choice("rule", self.rule, ("splitwise", "subtree"))

    def _prepare(self, forest: Forest, sample: Sample, units: Sequence[Unit], workers: Workers) -> Sampler:
        return Sampler(partial(self._route_at_random, forest.record.fit_weight, sample.held_out))

    def _route_at_random(self, fit_weight: Floats | None, held_out: bool, scored: ScoredTree) -> Perturbation:
        if scored.draws is not None:
            raise CPIError("Noising is always exact, so it takes neither a number of repeats nor the AUC loss.")
        tree = scored.binned.tree
        whole_subtree = self.rule == "subtree"
        left_share = np.full(len(tree.left), 0.5)
        ones = np.ones(len(scored.units))
        if not whole_subtree:
            weight = scored.binned.add_up(_leaf_weights(scored, fit_weight, held_out))
            np.divide(weight[tree.left], weight, out=left_share, where=weight > 0)
        fill = partial(noised_transitions, scored.routing, left_share[scored.binned.origin], whole_subtree)
        return Perturbation(in_batches(fill, len(scored.units) * len(scored.rows), scored), ones, ones)


def _leaf_weights(scored: ScoredTree, fit_weight: Floats | None, held_out: bool) -> Floats:
    """Return the training weight in each leaf, indexed by node."""
    tree = scored.binned.tree
    if tree.weight is not None:
        return tree.weight
    if not held_out:
        _, leaves, weights = in_bag_rows(scored.binned, fit_weight)
        return np.bincount(leaves, weights, len(tree.left)).astype(np.float64)
    if tree.row_count is None:
        raise InBagError(
            "The split-wise rule needs the weight of each node, which this model does not store. Score its training "
            'data out of bag, or use rule="subtree".'
        )
    return tree.row_count.astype(np.float64)
