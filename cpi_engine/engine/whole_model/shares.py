"""What part of a model's accuracy rests on each group of columns: Shapley values of the fall in loss, as in SAGE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.predictor import Predictor, hosted
from cpi_engine.engine.whole_model.problem import Problem
from cpi_engine.engine.whole_model.walks import Walks, predictions_on, walks_per_block
from cpi_engine.errors import DataMismatchError
from cpi_engine.inference import Baseline, degrees_of_freedom, variance_over_rows
from cpi_engine.losses import Loss

# The walks ask for this share of the predictions that the importances do, within these bounds.
WORK_SHARE, MIN_WALKS, MAX_WALKS = 0.125, 400, 4000
MAX_CELLS = 1 << 27  # a very wide table gets fewer walks
# A loss of the rows' order compares about so many rows, which walk in step.
BATCH_ROWS = 50
TYPICAL_QUANTILES = (0.125, 0.375, 0.625, 0.875)
N_TRIED_DONORS = 2


class Plan(NamedTuple):
    """Lists the walks: the place of each in the baseline's predictions, its donor row, its weight and its batch."""

    predictions: Ints
    donors: Ints
    weight: Floats
    batches: Ints


def loss_of_shares(baseline: Baseline) -> Loss:
    """Return the user's loss if it scores each row alone, and otherwise the default one."""
    return baseline.loss if baseline.loss.is_mean else baseline.default_loss


def shares_of_groups(
    problem: Problem, baseline: Baseline, groups: Sequence[Unit], alpha: float, seed: int
) -> Floats | None:
    """Return groups by two: each share, and half the width of its interval. It is None if there is no clear fall."""
    is_read = np.array([problem.reads(group) for group in groups])
    if baseline.mean_loss >= baseline.constant_loss or not is_read.any():
        return None
    read = [group for group, reads in zip(groups, is_read, strict=True) if reads]
    rng, loss = np.random.default_rng(seed), loss_of_shares(baseline)
    n_walks = int(np.clip(WORK_SHARE * len(baseline.rows) * sum(problem.draws) / 2, MIN_WALKS, MAX_WALKS))
    cells_per_walk = 2 * len(read) * sum(len(group.features) for group in read)
    n_walks = min(n_walks, max(MAX_CELLS // cells_per_walk, MIN_WALKS // 2))
    typical = _typical_rows(baseline)
    folds = problem.fold_of
    plan = (
        _by_size(baseline, loss, typical, n_walks, rng) if loss.is_mean else _in_batches(baseline, folds, n_walks, rng)
    )
    walks = Walks.drawn(plan.batches.max() + 1, len(read), rng).part(plan.batches)
    # A batch is scored as a whole. Walks that are scored alone go in blocks of any size.
    size = walks_per_block(walks.n_steps, read, baseline.predictions.shape[1])
    keys = plan.batches // (size if loss.is_mean else 1) * len(problem.folds) + folds[plan.predictions]
    blocks = [(int(key) % len(problem.folds), np.flatnonzero(keys == key)) for key in np.unique(keys)]
    falls = np.empty(walks.places.shape)
    with hosted(problem.folds, problem.workers) as (predictors, workers):
        walker = _Walker(baseline, predictors, read, plan, walks, typical)
        for (_, some), of_block in zip(blocks, workers.map(walker.falls, blocks, "shares"), strict=True):
            falls[some] = of_block

    rows = baseline.rows[plan.predictions]
    groupings = [sets[rows] for sets in baseline.structure.groupings] or [rows]
    estimates = _ratios(
        falls, plan.weight, groupings if loss.is_mean else [plan.batches], baseline.sample.held_out, alpha
    )
    if estimates is None:
        return None
    by_group = np.zeros((len(groups), 2))
    by_group[is_read] = estimates
    return by_group


def _typical_rows(baseline: Baseline) -> Ints:
    rows = baseline.structure.shuffled[baseline.row_weight[baseline.structure.shuffled] > 0]
    rising = rows[np.argsort(baseline.sample.y[0, rows], kind="stable")]
    return rising[(np.array(TYPICAL_QUANTILES) * len(rising)).astype(int)]


def _net_losses(baseline: Baseline, loss: Loss, typical: Ints, rows: Ints, predictions: Floats) -> Floats:
    """Return rows by steps: each row's loss, less what `typical` rows would lose with the same prediction.

    For new rows that changes no share, and takes noise out. A donor that the model was fitted on gets too bold a
    prediction, which costs every y alike. Without this, any column would be credited with undoing that.
    """
    sample = baseline.sample
    own, *others = (
        loss.of_rows(sample, scored, sample.with_offset(scored, predictions))
        for scored in (rows, *(np.full(len(rows), row) for row in typical))
    )
    return own - np.mean(others, axis=0)


def _by_size(baseline: Baseline, loss: Loss, typical: Ints, n_walks: int, rng: np.random.Generator) -> Plan:
    """Give more walks to the rows whose loss can fall most, such as those with a rare event, and weigh these less."""
    weight, predictions = baseline.weight, baseline.without_offset
    tried = rng.integers(len(weight), size=(len(weight), N_TRIED_DONORS + 1))
    tried[:, 0] = np.arange(len(weight))
    sizes = np.ptp(_net_losses(baseline, loss, typical, baseline.rows, predictions[tried]), axis=1)
    sizes += sizes.mean() / 2 or 1
    chosen = _evenly_drawn(weight * sizes, n_walks, rng)
    donors = baseline.rows[rng.permutation(_evenly_drawn(weight, n_walks, rng))]
    return Plan(chosen, donors, 1 / sizes[chosen], np.arange(n_walks))


def _evenly_drawn(chances: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Draw positions by systematic sampling, so that each comes as often as its chance says, give or take one."""
    order = rng.permutation(len(chances))
    ends = chances[order].cumsum()
    return order[np.searchsorted(ends, (np.arange(n_draws) + rng.random()) * ends[-1] / n_draws)]


def _in_batches(baseline: Baseline, folds: Ints, n_walks: int, rng: np.random.Generator) -> Plan:
    """Batch the rows of each fold. A query stays whole, and takes all its donors from one other query."""
    rows, queries = baseline.rows, baseline.responses[0].queries
    queries = np.arange(baseline.sample.n_rows) if queries is None else queries
    sets = np.unique(queries[rows] * (folds.max() + 1) + folds, return_inverse=True)[1]
    sets = rng.permutation(sets.max() + 1)[sets]
    counts = np.bincount(sets)
    members, starts = np.argsort(sets, kind="stable"), counts.cumsum() - counts
    chosen = np.flatnonzero(starts[sets] < n_walks)
    chosen = chosen[np.lexsort((sets[chosen], folds[chosen]))]
    giving = rng.permutation(len(counts))[sets[chosen]]
    donors = rows[members[starts[giving] + rng.integers(counts[giving])]]
    is_first = np.diff(sets[chosen], prepend=-1) != 0
    batch_rows = min(BATCH_ROWS, max(len(chosen) // 20, 10))  # a small table still needs many batches for its intervals
    of_set = np.flatnonzero(is_first)[is_first.cumsum() - 1] // batch_rows
    batches = np.unique(of_set + folds[chosen] * len(chosen), return_inverse=True)[1]
    return Plan(chosen, donors, baseline.weight[chosen], batches)


@dataclass(frozen=True)
class _Walker:
    baseline: Baseline
    predictors: Sequence[Predictor]
    groups: Sequence[Unit]
    plan: Plan
    walks: Walks
    typical: Ints

    def falls(self, block: tuple[int, Ints]) -> Floats:
        """Return these walks of one fold by groups: the fall in loss that each is credited with."""
        fold, some = block
        walks, rows = self.walks.part(some), self.baseline.rows[self.plan.predictions[some]]
        predictions = predictions_on(walks, self.predictors[fold], self.groups, rows, self.plan.donors[some])
        loss = loss_of_shares(self.baseline)
        if loss.is_mean:
            return -walks.credit(_net_losses(self.baseline, loss, self.typical, rows, predictions))
        sample, queries = self.baseline.sample, self.baseline.responses[0].queries
        sets = np.zeros(len(rows), int) if queries is None else np.unique(queries[rows], return_inverse=True)[1]
        try:
            losses = loss.within(sets).of_kept(sample, rows, loss.kept(sample, sample.with_offset(rows, predictions)))
        except DataMismatchError:  # no two of these rows have a known order
            return np.zeros(walks.places.shape)
        return -walks.credit(losses)


def _ratios(falls: Floats, weight: Floats, groupings: Sequence[Ints], held_out: bool, alpha: float) -> Floats | None:
    """Return each column's share of the mean total, and its margin by the delta method."""
    totals = falls.sum(axis=1)
    whole = np.average(totals, weights=weight)
    shares = np.average(falls, axis=0, weights=weight) / (whole or 1)
    variances, n_independent = variance_over_rows(
        [totals, *(falls.T - np.outer(shares, totals))], weight, held_out, groupings
    )
    of_whole, *margins = stdtrit(degrees_of_freedom(n_independent), 1 - alpha / 2) * np.sqrt(variances)
    return np.column_stack([shares, np.divide(margins, whole)]) if whole > of_whole else None
