"""One tree's part of the importance."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.conditioning.method import Method, Plan, ScoredTree, Unit
from cpi_engine.data.agreement import Evidence, examine
from cpi_engine.data.sample import Sample
from cpi_engine.errors import CPIError
from cpi_engine.kernels.cells import Cells, variance_left
from cpi_engine.kernels.losses import add_weighted
from cpi_engine.kernels.routing import Routing, first_splits
from cpi_engine.measures.exchange import Draws, exact_landings, in_batches, loss_changes, sampled_landings
from cpi_engine.measures.losses.choice import Loss
from cpi_engine.measures.losses.constant import constant_loss
from cpi_engine.measures.losses.scorers import Scorer, scorers
from cpi_engine.measures.options import Options
from cpi_engine.measures.units import unit_positions
from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.record import Record
from cpi_engine.schema.tree import Tree, outputs_of


@dataclass(frozen=True)
class Job:
    """What is the same for all trees, and so holds none of them. `units` are those asked for, among `all_units`."""

    sample: Sample
    record: Record
    all_units: list[Unit]
    units: list[Unit]
    loss: Loss
    options: Options
    seed: int

    @cached_property
    def unit_of_feature(self) -> Ints:
        """Positions in `units`, or -1."""
        return unit_positions(self.units, len(self.sample.columns.absent))

    @cached_property
    def salts(self) -> Ints:
        """A number per unit that does not depend on which others were asked for."""
        return np.array([min(unit.features, default=0) for unit in self.units], np.int64)

    @property
    def by_class(self) -> bool:
        """Whether results are broken down by class, rather than by target."""
        return len(self.sample.targets) == 1 and self.sample.targets[0].classes is not None

    @property
    def n_parts(self) -> int:
        return self.sample.targets[0].n_outputs if self.by_class else len(self.sample.targets)

    def scored_rows(self, tree: Tree) -> Ints:
        """There are none if the loss or its scale needs outcomes that differ, and these rows' do not."""
        sample, options = self.sample, self.options
        rows = np.arange(sample.n_rows) if options.held_out or tree.in_bag is None else np.flatnonzero(tree.in_bag == 0)
        if options.scale or self.loss == "auc":
            counted = rows[sample.weight[rows] > 0]
            if not len(counted) or not np.ptp(sample.y[:, counted], axis=1).any():
                return rows[:0]
            if sample.is_survival and not constant_loss(self.loss, sample, rows):
                return rows[:0]
        return rows


class MethodScore(NamedTuple):
    """Arrays by mover. `parts` holds the weighted sum of rises in loss for each class or target. `by_row`
    follows the tree's rows, and is empty unless the job keeps them. `given` follows its features."""

    parts: Floats
    by_row: Floats
    movable: Floats
    variance_left: Floats
    given: Bools | None


@dataclass(frozen=True)
class TreeScore:
    """`part_weights` is the weight of the scored rows in each part, and `weight` that of them all. `methods` is
    empty if the tree splits on none of the units, or has nothing to score.

    The `evidence` that these are the training rows is gathered here, while the rows are binned anyway.
    """

    index: int
    evidence: Evidence | None
    rows: Ints
    weight: float
    part_weights: Floats
    features: Ints
    units: Ints
    methods: list[MethodScore] = field(default_factory=list)


class _Baseline:
    """A tree's losses before anything moves, and how changes in them add up."""

    def __init__(self, job: Job, scored: ScoredTree) -> None:
        tree, origin, rows, leaves = scored.binned.tree, scored.binned.origin, scored.rows, scored.routing.leaves
        value, is_leaf = tree.value.take(origin, axis=0), tree.is_leaf.take(origin)
        self.n_parts, self.weights = job.n_parts, job.sample.weight.take(rows)
        self.scorers: list[Scorer] = scorers(job.loss, job.sample, rows, outputs_of(tree), value, is_leaf)
        self.losses = np.array([each.losses(np.arange(len(rows), dtype=np.uint32), leaves) for each in self.scorers])
        self.parts = np.array(
            [job.sample.y[0].take(rows) if job.by_class else np.full(len(rows), each.target) for each in self.scorers],
            np.uint32,
        )

    def sums(self, changes: Floats) -> Floats:
        """From targets by movers by rows to movers by parts."""
        sums = np.zeros((changes.shape[1], self.n_parts))
        for of_target, parts in zip(changes, self.parts, strict=True):
            add_weighted(sums, of_target, self.weights, parts)
        return sums


def score_tree(job: Job, plans: list[tuple[Method, Plan]], numbered: tuple[int, Tree]) -> TreeScore:
    (index, tree), options = numbered, job.options
    binned = BinnedTree(tree, job.sample.columns)
    evidence = None if options.held_out else examine(job.record, job.sample, binned)
    scored = scored_tree(binned, job.scored_rows(tree), job.unit_of_feature, options.held_out)
    baseline = _Baseline(job, scored)
    part_weights = baseline.sums(np.ones_like(baseline.losses)[:, None])[0]
    kept = scored.rows if options.per_row else scored.rows[:0]
    score = TreeScore(index, evidence, kept, baseline.weights.sum(), part_weights, binned.features, scored.units)
    if not score.weight or not len(scored.units):
        return score
    scale = _scale(job, scored.rows)
    for method, plan in plans:
        cells, given = plan.partition(scored)
        if plan.landings:
            landings = in_batches(*plan.landings(scored), scored)
        elif options.n_repeats is None:
            landings = exact_landings(scored, cells, method._own_donor)
        else:
            draws = Draws(options.n_repeats, (job.seed, index), job.salts[scored.units])
            landings = sampled_landings(scored, cells, method._own_donor, draws)
        changes = loss_changes(landings, baseline.scorers, baseline.losses, scored)
        by_row = changes[:, :, : len(kept)].sum(axis=0) / scale / len(job.sample.targets)
        score.methods.append(
            MethodScore(baseline.sums(changes) / scale, by_row, *_freedom(scored, cells, method), given)
        )
    return score


def scored_tree(binned: BinnedTree, rows: Ints, unit_of_feature: Ints, held_out: bool) -> ScoredTree:
    rows = binned.by_leaf(rows)
    unit_of_column = unit_of_feature[binned.features]
    units = np.flatnonzero(np.bincount(unit_of_column + 1, minlength=1)[1:])
    owner = (np.searchsorted(units, unit_of_column, side="right") - 1).astype(np.int32)
    entry = first_splits(binned.nodes, owner, len(units))
    routing = Routing(binned.nodes, binned.listed, binned.bins_of(rows), binned.reached.take(rows), owner, entry)
    return ScoredTree(binned, rows, units, routing, held_out)


def _scale(job: Job, rows: Ints) -> float:
    scale = constant_loss(job.loss, job.sample, rows) if job.options.scale else 1.0
    if scale <= 0:
        raise CPIError("scale=True needs a loss that is above 0 for every constant. Change the loss, or leave it out.")
    return scale


def _freedom(tree: ScoredTree, cells: Cells, method: Method) -> tuple[Floats, Floats]:
    """The chance that a row gets another's value, and how much the unit still varies within cells."""
    ends, n_cells = cells.starts[cells.first], cells.first[1:] - cells.first[:-1]
    movable = (ends[1:] - ends[:-1] - n_cells * method._own_donor) / len(tree.rows)
    if not method._conditions:
        return movable, np.ones(len(movable))
    return movable, variance_left(tree.routing.bins, tree.binned.first, tree.routing.owner, cells)
