"""What exchanging some units does to one block of predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.baseline import Block
from cpi_engine.engine.whole_model.predictor import Donors, Predictor
from cpi_engine.engine.whole_model.problem import DrawCounts
from cpi_engine.inference import Baseline
from cpi_engine.kernels.draws import summarize_draws
from cpi_engine.losses import Loss
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods


class Rises(NamedTuple):
    """Holds each row's mean rise over its `conditional` draws and over its `free` ones.

    `excess` is conditional draws by rows: how far the rise under each lies above their mean.
    """

    conditional: Floats
    free: Floats
    excess: Floats


def split_rises(after: Floats, before: Floats, moved: Bools, n_donors: int) -> Rises:
    """Sum up the losses `after`, which are rows by draws. A row that has not `moved` has no rise."""
    by_draw = np.zeros(after.shape[::-1])
    np.subtract(after.T, before, out=by_draw, where=True if moved.all() else moved)
    conditional = by_draw[:n_donors].sum(axis=0) / n_donors
    free = by_draw[n_donors:].sum(axis=0) / (len(by_draw) - n_donors)
    return Rises(conditional, free, by_draw[:n_donors] - conditional)


class Changes(NamedTuple):
    """Holds what is kept of one unit for each prediction. The fields are those of `Evidence`.

    `replaced` has all predictions by draws, as `Loss.kept` keeps them. It and `donors` are empty if the loss is a mean
    over rows.
    """

    rise: Floats
    default_rise: Floats
    default_marginal_rise: Floats
    half_means: Floats
    replaced: Floats
    donors: Ints


class Summands(NamedTuple):
    """Holds what is needed only as a sum over predictions.

    `donors` is rows by conditional draws, and `excess` is as in `Rises`.
    """

    marginal: Floats
    influence: Floats
    moved: Bools
    donors: Ints
    excess: Floats


@dataclass(frozen=True)
class Exchange:
    """Gives each row its `conditional` draws, and then its `free` ones. Less than `min_move` is rounding.

    `predictors` and `deciders` are by fold, as in `ScoredRows`. Where a unit has `leaders`, each row takes the draws of
    its leader.
    """

    baseline: Baseline
    predictors: Sequence[Predictor]
    deciders: Sequence[Predictor | None]
    units: Sequence[Unit]
    leaders: Sequence[Ints | None]
    conditional: Sequence[ConditionalDonors]
    free: Neighbourhoods
    free_for_leaders: Neighbourhoods
    counts: DrawCounts
    min_move: Floats

    def changes_of_some(self, task: tuple[Block, slice]) -> list[tuple[Changes, Summands]]:
        """Exchange a slice of the units in a block of rows."""
        block, some = task
        part = replace(self, units=self.units[some], leaders=self.leaders[some], conditional=self.conditional[some])
        return part._changes_in(block)

    def _changes_in(self, block: Block) -> list[tuple[Changes, Summands]]:
        rows = self.baseline.rows[block.span]
        donors, unshifted = self._donors(rows)
        replaced = self.predictors[block.fold].predict_replaced(rows, donors)
        unchanged = _Unchanged(self.baseline, block.span, self.counts.n_donors, self.min_move)
        by_unit = [unchanged.changes(*pair) for pair in zip(replaced, unshifted, strict=True)]
        if (decider := self.deciders[block.fold]) is not None:
            free = Donors(donors.rows[:, :, self.counts.n_donors :], donors.tables)
            for (_, summands), changed in zip(by_unit, _changed_decisions(decider, rows, free), strict=True):
                summands.influence[:] = changed
        return by_unit

    def _donors(self, rows: Ints) -> tuple[Donors, list[Ints]]:
        """Return all draws, and by unit the conditional donors before any shift."""
        asked = [rows if leaders is None else leaders[rows] for leaders in self.leaders]
        conditional, unshifted = conditional_donors(self.units, self.conditional, asked)
        n_donors, n_free = self.counts
        draws = np.empty((len(conditional.rows), len(rows), n_donors + n_free), np.uint32)
        draws[:, :, :n_donors] = conditional.rows
        draws[:, :, n_donors:] = self.free.donors(rows, n_free)
        for tables, own_rows in zip(conditional.tables, asked, strict=True):
            if own_rows is not rows:
                draws[list(tables.values()), :, n_donors:] = self.free_for_leaders.donors(own_rows, n_free)
        values = {table: np.hstack([moved, moved[:, :n_free] * np.nan]) for table, moved in conditional.values.items()}
        return Donors(draws, conditional.tables, values), unshifted


class _Unchanged:
    """Holds one block's own predictions and their losses, against which those under every unit's draws are held."""

    def __init__(self, baseline: Baseline, span: slice, n_donors: int, min_move: Floats) -> None:
        sample = baseline.sample
        self.baseline, self.n_donors, self.min_move = baseline, n_donors, min_move
        self.rows, self.before = baseline.rows[span], baseline.predictions[span]
        self.n_classes = np.array([target.n_outputs for target in sample.targets if target.classes], np.int64)
        self.cutoffs = np.concatenate([target.cutoffs or np.ones(target.n_outputs) for target in sample.targets])
        self.losses, self.default_losses = (
            loss.of_rows(sample, self.rows, self.before[:, None])[:, 0] if loss.is_mean else None
            for loss in (baseline.loss, baseline.default_loss)
        )
        self.predicted = [response.predicted(baseline.without_offset[span]) for response in baseline.responses]

    def changes(self, without_offset: Floats, donors: Ints) -> tuple[Changes, Summands]:
        sample, loss, default_loss = self.baseline.sample, self.baseline.loss, self.baseline.default_loss
        replaced = np.ascontiguousarray(sample.with_offset(self.rows, without_offset))
        influence, moved = summarize_draws(
            self.before, replaced, self.n_donors, self.n_classes, self.cutoffs, self.min_move
        )
        default = self._rises(default_loss, self.default_losses, replaced, moved)
        rise, marginal, excess = default if loss is default_loss else self._rises(loss, self.losses, replaced, moved)
        half_means = self._half_means(without_offset[:, : self.n_donors], moved)
        kept = slice(0 if loss.is_mean else None)
        changes = Changes(
            rise,
            default.conditional,
            default.free,
            half_means,
            loss.kept(sample, replaced[:, kept]).copy(),
            donors[:, kept],
        )
        return changes, Summands(marginal, influence, moved, donors, excess)

    def _rises(self, loss: Loss, losses_before: Floats | None, replaced: Floats, moved: Bools) -> Rises:
        if losses_before is None:  # the loss must wait for all rows
            return Rises(np.zeros(len(moved)), np.zeros(len(moved)), np.zeros((self.n_donors, len(moved))))
        return split_rises(loss.of_rows(self.baseline.sample, self.rows, replaced), losses_before, moved, self.n_donors)

    def _half_means(self, conditional: Floats, moved: Bools) -> Floats:
        """Return rows by responses by two. A row that has not `moved` keeps its prediction to the last digit."""
        if self.baseline.sample.targets[0].score:  # scores that only give an order may lie on any scale
            moved = moved | ~np.isclose(conditional, self.before[:, None], rtol=1e-6, atol=0).all(axis=(1, 2))
        means = np.empty((len(self.predicted), 2, len(moved)))
        for of_response, response, own in zip(means, self.baseline.responses, self.predicted, strict=True):
            changes = np.subtract(response.predicted(conditional).T, own, order="C")
            of_response[:] = own + changes.reshape(2, -1, len(moved)).sum(axis=1) * (moved * 2 / self.n_donors)
        return means.transpose(2, 0, 1)


def _changed_decisions(decider: Predictor, rows: Ints, free: Donors) -> Iterator[Floats]:
    """Yield, for each unit, the share of each row's free draws under which the model decides otherwise."""
    before = decider.predict(rows)[:, None]
    for decided in decider.predict_replaced(rows, free):
        yield 1 - (decided * before).sum(axis=2).mean(axis=1)


def conditional_donors(
    units: Sequence[Unit], conditional: Sequence[ConditionalDonors], rows: Sequence[Ints]
) -> tuple[Donors, list[Ints]]:
    """Return the rows that hold each draw's values, and the donors before any shift. All arguments are by unit."""
    tables: list[Ints] = []
    table_of_feature, unshifted, values = [], [], {}
    for unit, of_unit, own_rows in zip(units, conditional, rows, strict=True):
        donors, shifted = of_unit.donors(own_rows)
        unshifted.append(donors)
        table_of_feature.append(dict.fromkeys(unit.features, len(tables)))
        if len(shifted) < len(unit.features):
            tables.append(donors)
        for feature, (holders, moved) in shifted.items():
            table_of_feature[-1][feature] = len(tables)
            if moved is not None:
                values[len(tables)] = moved
            tables.append(holders)
    return Donors(np.array(tables, np.uint32), table_of_feature, values), unshifted
