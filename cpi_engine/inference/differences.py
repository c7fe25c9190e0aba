"""How much more one model loses than another on the same rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cpi_engine.arrays import Bools
from cpi_engine.inference.evidence import Baseline
from cpi_engine.inference.sizes import jackknife_error, n_behind_error
from cpi_engine.inference.standard_errors import degrees_of_freedom, p_above_zero, variance_over_rows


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

    return Difference(gap_without(~in_both), jackknife_error(reference, gap_without), n_behind_error(reference))


def _loss_without(baseline: Baseline, left_out: Bools) -> float:
    kept = np.flatnonzero(~left_out[baseline.rows])
    return float(baseline.loss.of_rows(baseline.sample, baseline.rows[kept], baseline.predictions[kept, None])[0, 0])
