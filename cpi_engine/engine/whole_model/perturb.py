"""The step `perturb` of `explain`: predictions under replaced values, a batch of units at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit, without_far_values
from cpi_engine.engine.whole_model.baseline import Block, blocks_of
from cpi_engine.engine.whole_model.exchange import Changes, Exchange, Rises, Summands, split_rises
from cpi_engine.engine.whole_model.predictor import hosted
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.inference import Baseline, Draws, Evidence
from cpi_engine.losses import Loss
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods
from cpi_engine.score_models import ColumnDependence, ScoreModels

# How many numbers are held at once: for all rows of a batch of units, and while one block is predicted.
BATCH_NUMBERS, BLOCK_NUMBERS = 1 << 25, 1 << 21
# A block should have rows enough to be worth a call of the model.
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 256, 2048
# A change of less than this share of the predictions' spread is rounding.
MIN_MOVE = 1e-7


@dataclass(frozen=True)
class Exchanged(Evidence):
    """Adds a single column's stand-ins to its evidence. They come from the score models of its donors."""

    dependence: ColumnDependence | None


def perturb(
    problem: Problem, baseline: Baseline, models: ScoreModels, units: Sequence[Unit]
) -> Iterator[list[Exchanged]]:
    """Yield the evidence on the units that some model reads, in batches that fit the memory."""
    read = [unit for unit in units if problem.reads(unit)]
    n_predictions, n_outputs = baseline.predictions.shape
    n_draws = sum(problem.draws)
    n_kept = 6 + 2 * len(baseline.responses) + (0 if baseline.loss.is_mean else n_draws * n_outputs)
    max_in_block = 2 * BLOCK_NUMBERS // (MIN_BLOCK_ROWS * n_draws * n_outputs)
    size = max(min(BATCH_NUMBERS // (n_predictions * n_kept), max_in_block), 1)
    for start in range(0, len(read), size):
        yield _exchange(problem, baseline, models, read[start : start + size])


def _exchange(problem: Problem, baseline: Baseline, models: ScoreModels, units: list[Unit]) -> list[Exchanged]:
    conditional = conditional_donors_of(problem, baseline, models, units, problem.draws.n_donors)
    queries, shuffled = baseline.responses[0].queries, problem.structure.shuffled
    leaders = [_leaders(baseline, unit) for unit in units]
    anywhere = Neighbourhoods(shuffled)
    in_query = anywhere if queries is None else Neighbourhoods(shuffled, queries[shuffled])
    predictions = baseline.predictions
    min_move = MIN_MOVE * np.array([without_far_values(output).std() for output in predictions.T])

    width = len(units) * predictions.shape[1] + problem.folds[0].predictor.width(units)
    n_rows = BLOCK_NUMBERS // (sum(problem.draws) * width)
    blocks = blocks_of(problem.folds, min(max(n_rows, 1), MAX_BLOCK_ROWS))
    together = [_units_per_call(problem, block) for block in blocks]
    totals = [_Total(baseline, problem.draws.n_donors) for _ in units]
    with hosted(problem.folds, problem.workers) as (predictors, workers):
        deciders = [fold.decider for fold in problem.folds]
        tasks = workers.share_out(blocks, len(units), together)
        exchange = Exchange(
            baseline, predictors, deciders, units, leaders, conditional, in_query, anywhere, problem.draws, min_move
        )
        for (block, some), by_unit in zip(tasks, workers.map(exchange.changes_of_some, tasks, "rows"), strict=True):
            for total, of_unit in zip(totals[some], by_unit, strict=True):
                total.add(block.span, *of_unit)
    del exchange
    # Each unit's total and donors are dropped as soon as its evidence is made.
    return [totals.pop(0).evidence(unit, conditional.pop(0)) for unit in units]


def conditional_donors_of(
    problem: Problem, baseline: Baseline, models: ScoreModels, units: Sequence[Unit], n_donors: int
) -> list[ConditionalDonors]:
    return problem.workers.all_of(partial(_donors_of, baseline, models, n_donors), units, "score models")


def _donors_of(baseline: Baseline, models: ScoreModels, n_donors: int, unit: Unit) -> ConditionalDonors:
    """Give a ranking's unit its values from the row's own query, unless it belongs to the query."""
    queries = baseline.responses[0].queries if _leaders(baseline, unit) is None else None
    return ConditionalDonors(models, unit, n_donors, queries)


def _units_per_call(problem: Problem, block: Block) -> int:
    predictor, _, decider = problem.folds[block.fold]
    n_rows = block.span.stop - block.span.start
    of_decider = decider.units_per_call(n_rows * problem.draws.n_free) if decider else 1
    return max(predictor.units_per_call(n_rows * sum(problem.draws)), of_decider)


def _leaders(baseline: Baseline, unit: Unit) -> Ints | None:
    """Return one row of each row's query, if the unit belongs to the query. All its rows must then get one value."""
    queries, rows = baseline.responses[0].queries, baseline.structure.shuffled
    if queries is None:
        return None
    leaders = rows[np.unique(queries[rows], return_index=True)[1]][queries]
    kinds = (baseline.sample.columns.distinct(feature)[0] for feature in unit.features)
    return leaders if all(np.array_equal(kind, kind[leaders]) for kind in kinds) else None


class _Total:
    """Gathers one unit's blocks."""

    def __init__(self, baseline: Baseline, n_donors: int) -> None:
        self.baseline = baseline
        self.changes: Changes | None = None
        self.excess_by_donor = np.zeros(baseline.sample.n_rows)
        self.excess_by_draw = np.zeros(n_donors)
        self.marginal = self.influence = 0.0
        self.moves = False

    def add(self, span: slice, changes: Changes, summands: Summands) -> None:
        weight = self.baseline.weight
        if self.changes is None:
            self.changes = Changes._make(np.empty_like(part, shape=(len(weight), *part.shape[1:])) for part in changes)
            if changes.default_rise is changes.rise:
                self.changes = self.changes._replace(default_rise=self.changes.rise)
        for whole, part in zip(self.changes, changes, strict=True):
            whole[span] = part
        self.influence += float(weight[span] @ summands.influence)
        self.moves |= bool(summands.moved.any())
        if self.baseline.loss.is_mean:
            self.marginal += float(weight[span] @ summands.marginal)
            self._add_excess(summands.donors, summands.excess, weight[span])

    def _add_excess(self, donors: Ints, excess: Floats, weight: Floats) -> None:
        weighted = excess * weight
        self.excess_by_draw += weighted.sum(axis=1)
        np.add.at(self.excess_by_donor, donors.T.astype(np.intp, order="C").ravel(), weighted.ravel())

    def evidence(self, unit: Unit, donors: ConditionalDonors) -> Exchanged:
        baseline, changes = self.baseline, self.changes
        assert changes is not None
        rise, default_rises = changes.rise, (changes.default_rise, changes.default_marginal_rise)
        if self.moves and not baseline.loss.is_mean:  # such a loss needs all rows at once
            rise, marginal, excess = self._rises(baseline.loss, changes.replaced)
            self.marginal = float(baseline.weight @ marginal)
            self._add_excess(changes.donors, excess, baseline.weight)
            if baseline.default_loss is baseline.loss:
                default_rises = rise, marginal
            elif not baseline.default_loss.is_mean:
                default_rises = self._rises(baseline.default_loss, changes.replaced)[:2]
        total_weight = baseline.weight.sum()
        n_donors = len(self.excess_by_draw)
        self.excess_by_donor /= n_donors * np.where(baseline.row_weight > 0, baseline.row_weight, np.inf)
        half_means = np.array([list(map(baseline.by_row, halves)) for halves in changes.half_means.transpose(1, 2, 0)])
        if donors.own_share is not None:
            # In a small cell, the mean of the other rows would give a row's own value away. That of the whole cell does
            # not, and owes nothing to the choice of donors.
            of_others = half_means.mean(axis=1, keepdims=True)
            half_means[:] = of_others + donors.own_share * (np.array(baseline.predicted_by_row)[:, None] - of_others)
        return Exchanged(
            unit=unit,
            rise=baseline.by_row(rise),
            rise_as_donor=self.excess_by_donor,
            rise_by_draw=self.excess_by_draw / total_weight,
            marginal=self.marginal / total_weight,
            influence=self.influence / total_weight,
            moves=self.moves,
            default_rise=baseline.by_row(default_rises[0]),
            default_marginal_rise=baseline.by_row(default_rises[1]),
            half_means=half_means,
            r_squared=donors.r_squared,
            nonlinear_share=donors.nonlinear_share,
            dependence=donors.dependence,
            draws=None if baseline.loss.is_mean else Draws(changes.replaced, changes.donors),
        )

    def _rises(self, loss: Loss, kept: Floats) -> Rises:
        sample, rows = self.baseline.sample, self.baseline.rows
        before = loss.of_rows(sample, rows, self.baseline.predictions[:, None])[:, 0]
        return split_rises(loss.of_kept(sample, rows, kept), before, np.ones(len(rows), bool), len(self.excess_by_draw))
