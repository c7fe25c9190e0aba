"""From one unit's changes to its estimates and their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats
from cpi_engine.data import RowStructure, Unit
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.baseline import Baseline
from cpi_engine.engine.whole_model.exchange import Changes, Sums, tested_outputs
from cpi_engine.engine.whole_model.gain import gains
from cpi_engine.errors import CPIError
from cpi_engine.kernels.lanes import add_shares, split_rises
from cpi_engine.results import SHARED_TRAINING, variance_over_rows
from cpi_engine.sampling import ConditionalDonors
from cpi_engine.score_models import CrossFitting

N_RESAMPLED_SETS, N_RESAMPLED_LANES = 20, 4


class Estimates(NamedTuple):
    """The bare gain has no margin, and reliance is the marginal rise in squared error. The defaults are those of a unit
    that moves nothing."""

    importance: float = 0.0
    importance_error: float = 0.0
    marginal: float = 0.0
    gain: float = 0.0
    gain_error: float = 0.0
    bare_gain: float = 0.0
    bare_gain_error: float = 0.0
    reliance: float = 0.0
    reliance_error: float = 0.0
    squared_rise: float = 0.0
    influence: float = 0.0
    moves: bool = False


class Exchanged(NamedTuple):
    unit: Unit
    donors: ConditionalDonors
    changes: Changes
    sums: Sums


@dataclass(frozen=True)
class Estimator:
    study: Study
    baseline: Baseline
    structure: RowStructure
    models: CrossFitting

    def estimate(self, exchanged: Exchanged) -> tuple[Estimates, Floats, Floats]:
        """Also the rise in each row's loss, and that in the mean loss under each lane of donors."""
        baseline, changes, sums, total = self.baseline, exchanged.changes, exchanged.sums, self.baseline.weight.sum()
        if not sums.moved:
            return Estimates(), np.zeros(len(baseline.n_cases)), sums.by_lane
        if not self.study.loss.is_mean:
            after = self.study.loss.of_rows(self.study.sample, baseline.rows, changes.lanes)
            rise, marginal, excess = split_rises(after, baseline.losses, np.ones(len(after), bool))
            changes = changes._replace(rise=rise)
            sums.marginal = float(baseline.weight @ marginal)
            add_shares(sums.by_row, sums.by_lane, changes.donors, excess, baseline.weight)
        per_row, (gain, bare_gain) = baseline.by_row(changes.rise), self._gains(exchanged)
        # A row's value of the unit counts twice: as its own, and as what it gives to others.
        influence = per_row + sums.by_row / np.where(baseline.row_weight > 0, baseline.row_weight, np.inf)
        errors = np.sqrt(self.variances([influence, gain, baseline.by_row(changes.squared_marginal), bare_gain])[0])
        estimates = Estimates(
            importance=baseline.mean(changes.rise),
            importance_error=errors[0] if self.study.loss.has_row_values else self._jackknife(changes),
            marginal=sums.marginal / total,
            gain=baseline.mean(gain[baseline.rows]),
            gain_error=errors[1] / (1 if self.study.sample.held_out else SHARED_TRAINING**0.5),
            bare_gain=baseline.mean(bare_gain[baseline.rows]),
            bare_gain_error=errors[3],
            reliance=baseline.mean(changes.squared_marginal),
            reliance_error=errors[2],
            squared_rise=sums.squared_rise / total,
            influence=sums.influence / total,
            moves=True,
        )
        return estimates, per_row, estimates.importance + sums.by_lane / total

    def variances(self, by_row: Sequence[Floats]) -> tuple[Floats, float]:
        held_out = self.study.sample.held_out
        return variance_over_rows(by_row, self.baseline.row_weight, held_out, self.structure.groupings)

    def _gains(self, exchanged: Exchanged) -> Floats:
        sample, baseline, (unit, donors, changes, _) = self.study.sample, self.baseline, exchanged
        total = np.full((2, sample.n_rows), np.nan if sample.is_survival else 0.0)
        # Several numbers count alike, whatever their units.
        variances = np.ones(1) if sample.targets[0].task != "regression" else sample.y.var(axis=1) + 1e-300
        for slot, output in enumerate(tested_outputs(sample.targets)):
            own = baseline.by_row(baseline.predictions[:, output])
            halves = np.array([baseline.by_row(half) for half in changes.halves[:, :, slot].T])
            total += (
                variances.mean()
                / variances[slot % len(variances)]
                * gains(self.models, unit, donors, sample.outcome.by_output[output], own, halves, baseline.row_weight)
            )
        return total / len(sample.targets)

    def _jackknife(self, changes: Changes) -> float:
        """For a metric: the standard error from leaving out one set of rows at a time."""
        variances = []
        for sets in (self.structure.parts(N_RESAMPLED_SETS), *self.structure.groupings[1:]):
            try:
                rises = [self._rise_without(changes, sets == each) for each in np.unique(sets[self.baseline.rows])]
            except CPIError:  # the metric has no value without some set, such as the one with a rare class
                return np.nan
            variances.append(np.var(rises) * (len(rises) - 1))
        return float(np.sqrt(max(variances) * (1 if self.study.sample.held_out else SHARED_TRAINING)))

    def _rise_without(self, changes: Changes, left_out: Bools) -> float:
        """On a few of the lanes. Where the donor is among the rows `left_out`, the case takes another lane."""
        cases, n_donors = np.flatnonzero(~left_out[self.baseline.rows]), changes.donors.shape[1]
        lanes = np.arange(0, n_donors, max(n_donors // N_RESAMPLED_LANES, 1))
        lanes = np.where(left_out[changes.donors[cases][:, lanes]], (lanes + n_donors // 2 + 1) % n_donors, lanes)
        both = np.hstack([self.baseline.predictions[cases, None], changes.lanes[cases[:, None], lanes]])
        losses = self.study.loss.of_rows(self.study.sample, self.baseline.rows[cases], both)[0]
        return losses[1:].mean() - losses[0]
