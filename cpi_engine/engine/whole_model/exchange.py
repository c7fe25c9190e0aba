"""What exchanging some units does to one block of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.baseline import Block
from cpi_engine.engine.whole_model.predictor import Donors, Predictor
from cpi_engine.inference import Baseline
from cpi_engine.kernels.draws import split_rises, summarize_draws
from cpi_engine.losses import Loss
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods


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

    `donors` and `excess` have a column for each conditional draw: its donor, and how far its rise lies above the mean.
    """

    marginal: Floats
    influence: Floats
    moved: Bools
    donors: Ints
    excess: Floats


@dataclass(frozen=True)
class Exchange:
    """Gives each row its `conditional` draws, and then as many `free` ones. Less than `least_move` is rounding."""

    baseline: Baseline
    default_loss: Loss
    predictors: Sequence[Predictor]
    units: Sequence[Unit]
    conditional: Sequence[ConditionalDonors]
    free: Neighbourhoods
    least_move: Floats

    def changes(self, block: Block) -> list[tuple[Changes, Summands]]:
        rows = self.baseline.rows[block.span]
        donors, conditional_donors = self._donors(rows)
        replaced = self.predictors[block.fold].predict_replaced(rows, donors)
        return [self._changes(block.span, *pair) for pair in zip(replaced, conditional_donors, strict=True)]

    def _donors(self, rows: Ints) -> tuple[Donors, list[Ints]]:
        """Return the rows that hold each draw's values, and by unit the conditional donors before any shift."""
        free = self.free.donors(rows, self.conditional[0].n_donors)
        tables: list[Ints] = []
        table_of_feature, unshifted, values = [], [], {}
        for unit, conditional in zip(self.units, self.conditional, strict=True):
            donors, shifted = conditional.donors(rows)
            unshifted.append(donors)
            table_of_feature.append(dict.fromkeys(unit.features, len(tables)))
            if len(shifted) < len(unit.features):
                tables.append(donors)
            for feature, (holders, moved) in shifted.items():
                table_of_feature[-1][feature] = len(tables)
                if moved is not None:
                    values[len(tables)] = np.hstack([moved, np.full(free.shape, np.nan)])
                tables.append(holders)
        draws = np.empty((len(tables), len(rows), 2, free.shape[1]), np.uint32)
        np.stack(tables, out=draws[:, :, 0])
        draws[:, :, 1] = free
        return Donors(draws.reshape(len(tables), len(rows), -1), table_of_feature, values), unshifted

    def _changes(self, span: slice, replaced: Floats, donors: Ints) -> tuple[Changes, Summands]:
        baseline, loss = self.baseline, self.baseline.loss
        rows, before = baseline.rows[span], baseline.predictions[span]
        tested = np.array([response.output for response in baseline.responses], np.int64)
        n_classes = np.array([target.n_outputs for target in baseline.sample.targets if target.classes], np.int64)
        cutoffs = np.concatenate([target.cutoffs or np.ones(target.n_outputs) for target in baseline.sample.targets])
        influence, moved, half_means = summarize_draws(
            before, np.ascontiguousarray(replaced), tested, n_classes, cutoffs, self.least_move
        )

        def rises(loss: Loss) -> tuple[Floats, Floats, Floats]:
            losses_before = loss.of_rows(baseline.sample, rows, before[:, None])[:, 0]
            return split_rises(loss.of_rows(baseline.sample, rows, replaced), losses_before, moved)

        rise, marginal, excess = default = rises(self.default_loss)
        if loss.is_mean and loss is not self.default_loss:
            rise, marginal, excess = rises(loss)
        kept = slice(0 if loss.is_mean else None)
        changes = Changes(
            rise,
            default[0],
            default[1],
            half_means,
            loss.kept(baseline.sample, replaced[:, kept]).copy(),
            donors[:, kept],
        )
        return changes, Summands(marginal, influence, moved, donors, excess)
