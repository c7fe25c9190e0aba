"""A tree's loss on each row, and how it changes when rows reach other leaves."""

from collections.abc import Iterator

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.engine.study import Study
from cpi_engine.kernels.losses import add_expected, add_weighted
from cpi_engine.sampling import ScoredTree, Transitions
from cpi_engine.schema import outputs_of


class TreeLosses:
    def __init__(self, study: Study, scored: ScoredTree, n_parts: int) -> None:
        sample = study.sample
        tree = scored.binned.tree
        origin = scored.binned.origin
        rows = scored.rows
        self.scored = scored
        self.is_mean = study.loss.is_mean
        self.n_parts = n_parts
        self.weights = sample.weight.take(rows)
        predictions = np.where(tree.is_leaf[:, None], tree.value, np.nan).take(origin, axis=0)
        self.losses = study.loss.by_target(sample, rows, predictions, outputs_of(tree))
        all_rows = np.arange(len(rows), dtype=np.uint32)
        self.before: Floats = np.array([losses(all_rows, scored.routing.leaves) for losses in self.losses.values()])
        by_class = n_parts > len(sample.targets)
        self.parts: Ints = np.array(
            [sample.y[0].take(rows) if by_class else np.full(len(rows), target) for target in self.losses], np.uint32
        )

    def changes(self, transitions: Iterator[Transitions]) -> Floats:
        """Return the expected rise in loss, with shape (n_targets, n_units, n_rows)."""
        changes = np.zeros((len(self.before), len(self.scored.units), len(self.weights)))
        for units, rows, leaves, probabilities in transitions:
            for change, before, losses in zip(changes, self.before, self.losses.values(), strict=True):
                if self.is_mean:
                    add_expected(change, before, units, rows, losses(rows, leaves), probabilities)
                elif len(rows):  # a batch is one whole permutation
                    after = np.tile(self.scored.routing.leaves, (len(change), 1))
                    after[units, rows] = leaves
                    change += (losses(rows, after) - before) * probabilities[0]
        return changes

    def sums(self, changes: Floats) -> Floats:
        """Sum the weighted `changes` within each class or target, into shape (n_units, n_parts)."""
        sums = np.zeros((changes.shape[1], self.n_parts))
        for target_changes, parts in zip(changes, self.parts, strict=True):
            add_weighted(sums, target_changes, self.weights, parts)
        return sums

    def part_weights(self) -> Floats:
        return self.sums(np.ones_like(self.before)[:, None])[0]
