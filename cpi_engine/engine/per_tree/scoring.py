"""One tree's part of the importance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.engine.study import Study
from cpi_engine.errors import CPIError
from cpi_engine.kernels.losses import add_expected, add_weighted
from cpi_engine.kernels.routing import Routing, first_splits
from cpi_engine.sampling import Permutations, Sampler, ScoredTree, Transitions
from cpi_engine.schema import BinnedTree, Record, Tree, outputs_of
from cpi_engine.verify import TreeFit, examine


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


class MethodScore(NamedTuple):
    """A method's score for one tree holds arrays that follow the tree's units.

    `parts` holds the weighted sum of rises in loss for each class or target. `by_row` follows the tree's rows, and is
    empty unless they are kept. `given` follows its features.
    """

    parts: Floats
    by_row: Floats
    movable: Floats
    variance_left: Floats
    given: Bools | None


@dataclass(frozen=True)
class TreeScore:
    """A tree's score holds what it adds to the importance under each method.

    `part_weights` is the weight of the scored rows in each part, and `weight` that of them all. `methods` is empty if
    the tree splits on none of the units, or has nothing to score.

    The `evidence` that these are the training rows is gathered here, while the rows are binned anyway.
    """

    index: int
    evidence: TreeFit | None
    rows: Ints
    weight: float
    part_weights: Floats
    features: Ints
    units: Ints
    methods: list[MethodScore] = field(default_factory=list)


@dataclass(frozen=True)
class TreeScorer:
    """The scorer holds what all trees share. Its last four fields are the keywords of `importance`."""

    study: Study
    record: Record
    scale: bool
    per_row: bool
    n_repeats: int | None
    seed: int

    @property
    def parts(self) -> Sequence[Any]:
        """Return what results are broken down by: the classes of a single target, or the targets."""
        targets = self.study.sample.targets
        return targets[0].classes if len(targets) == 1 and targets[0].classes else [target.name for target in targets]

    def scored_rows(self, tree: Tree) -> Ints:
        """Return the rows to score: none if the loss or its scale needs outcomes that differ, and theirs do not."""
        sample = self.study.sample
        loss = self.study.loss
        rows = np.arange(sample.n_rows) if sample.held_out or tree.in_bag is None else np.flatnonzero(tree.in_bag == 0)
        if self.scale or not loss.is_mean:
            counted = rows[sample.weight[rows] > 0]
            if not len(counted) or not np.ptp(sample.y[:, counted], axis=1).any():
                return rows[:0]
            if sample.is_survival and not loss.of_best_constant(sample, rows):
                return rows[:0]
        return rows

    def score(self, samplers: Sequence[Sampler], numbered: tuple[int, Tree]) -> TreeScore:
        index, tree = numbered
        study = self.study
        sample = self.study.sample
        binned = BinnedTree(tree, sample.columns)
        evidence = None if sample.held_out else examine(self.record, sample, binned)
        scored = scored_tree(binned, self.scored_rows(tree), study.unit_of_feature)
        if self.n_repeats is not None:
            scored = replace(scored, draws=Permutations(self.n_repeats, (self.seed, index), study.salts[scored.units]))
        losses = TreeLosses(study, scored, len(self.parts))
        kept = scored.rows if self.per_row else scored.rows[:0]
        score = TreeScore(
            index, evidence, kept, losses.weights.sum(), losses.part_weights(), binned.features, scored.units
        )
        if not score.weight or not len(scored.units):
            return score
        scale = study.loss.of_best_constant(sample, scored.rows) if self.scale else 1.0
        if scale <= 0:
            raise CPIError(
                "scale=True needs a loss that is above 0 for every constant. Change the loss, or leave it out."
            )
        for sampler in samplers:
            transitions, movable, variance_left, given = sampler.perturb(scored)
            changes = losses.changes(transitions)
            by_row = changes[:, :, : len(kept)].sum(axis=0) / scale / len(sample.targets)
            score.methods.append(MethodScore(losses.sums(changes) / scale, by_row, movable, variance_left, given))
        return score


def scored_tree(binned: BinnedTree, rows: Ints, unit_of_feature: Ints) -> ScoredTree:
    rows = binned.by_leaf(rows)
    unit_of_column = unit_of_feature[binned.features]
    units = np.flatnonzero(np.bincount(unit_of_column + 1, minlength=1)[1:])
    owner = (np.searchsorted(units, unit_of_column, side="right") - 1).astype(np.int32)
    entry = first_splits(binned.nodes, owner, len(units))
    routing = Routing(binned.nodes, binned.listed, binned.bins_of(rows), binned.reached.take(rows), owner, entry)
    return ScoredTree(binned, rows, units, routing)
