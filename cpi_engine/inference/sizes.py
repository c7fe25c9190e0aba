"""The standard errors of a unit's importance, and of the difference between two models' losses."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cpi_engine import tuning
from cpi_engine.arrays import Bools
from cpi_engine.errors import CPIError
from cpi_engine.inference.evidence import Baseline, Draws, Evidence
from cpi_engine.inference.standard_errors import degrees_of_freedom, p_above_zero, variance_over_rows

# The jackknife computes the metric once for each of these sets and draws.
N_JACKKNIFE_SETS, N_JACKKNIFE_DRAWS = 20, 4


def importance_error(baseline: Baseline, evidence: Evidence) -> float:
    if baseline.loss.has_row_values:
        # A row's value of the unit counts twice: as its own, and as what it gives to others.
        return baseline.standard_error(evidence.rise + evidence.rise_as_donor)
    assert evidence.draws is not None
    return jackknife_error(baseline, partial(_rise_without, baseline, evidence.draws))


def n_independent_in_error(baseline: Baseline) -> float:
    """Return how many independent rows or sets the standard error is estimated from."""
    return baseline.n_independent if baseline.loss.has_row_values else min(baseline.n_independent, N_JACKKNIFE_SETS)


def jackknife_error(baseline: Baseline, value_without: Callable[[Bools], float]) -> float:
    """Estimate a standard error by leaving out one set of rows at a time."""
    variances = []
    for sets in (baseline.structure.parts(N_JACKKNIFE_SETS), *baseline.structure.groupings[1:]):
        try:
            values = [value_without(sets == left_out) for left_out in np.unique(sets[baseline.rows])]
        except CPIError:  # the metric has no value without some set, such as the one with a rare class
            return np.nan
        variances.append(np.var(values) * (len(values) - 1))
    return float(np.sqrt(max(variances) * (1 if baseline.sample.held_out else tuning.SHARED_TRAINING)))


def _rise_without(baseline: Baseline, draws: Draws, left_out: Bools) -> float:
    """Compute one jackknife replicate, from about four draws. A draw whose donor is `left_out` gives way to another."""
    kept = np.flatnonzero(~left_out[baseline.rows])
    n_draws = draws.donors.shape[1]
    chosen = np.arange(0, n_draws, max(n_draws // N_JACKKNIFE_DRAWS, 1))
    chosen = np.where(left_out[draws.donors[kept][:, chosen]], (chosen + n_draws // 2 + 1) % n_draws, chosen)
    own = baseline.loss.kept(baseline.sample, baseline.predictions[kept, None])
    predictions = np.hstack([own, draws.predictions[kept[:, None], chosen]])
    losses = baseline.loss.of_kept(baseline.sample, baseline.rows[kept], predictions)[0]
    return losses[1:].mean() - losses[0]


class Difference(NamedTuple):
    """Holds an estimate, its standard error, and the number of independent rows or sets behind that."""

    estimate: float
    error: float
    n_independent: float

    def quantile(self, level: float) -> float:
        """Return the bound that the true value lies below with this confidence."""
        return float(self.estimate + stdtrit(degrees_of_freedom(self.n_independent), level) * self.error)

    @property
    def p_value(self) -> float:
        """Test against 0, on both sides."""
        return float(np.minimum(2 * p_above_zero(abs(self.estimate), self.error, self.n_independent), 1))


def loss_difference(baseline: Baseline, reference: Baseline) -> Difference:
    """Subtract the reference's loss, on the rows that both have scored. The standard error is paired."""
    in_both = (baseline.n_predictions > 0) & (reference.n_predictions > 0)
    if reference.loss.has_row_values:
        gaps = baseline.by_row(baseline.losses) - reference.by_row(reference.losses)
        weight, groupings = reference.row_weight * in_both, reference.structure.groupings
        variance, n_independent = variance_over_rows([gaps], weight, reference.sample.held_out, groupings)
        return Difference(float(np.average(gaps, weights=weight)), float(np.sqrt(variance[0])), n_independent)

    def gap_without(rows: Bools) -> float:
        return _loss_without(baseline, rows | ~in_both) - _loss_without(reference, rows | ~in_both)

    return Difference(gap_without(~in_both), jackknife_error(reference, gap_without), n_independent_in_error(reference))


def _loss_without(baseline: Baseline, left_out: Bools) -> float:
    kept = np.flatnonzero(~left_out[baseline.rows])
    return float(baseline.loss.of_rows(baseline.sample, baseline.rows[kept], baseline.predictions[kept, None])[0, 0])
