"""How much more one model loses than another on the same rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cpi_engine.arrays import Bools
from cpi_engine.inference.evidence import Baseline
from cpi_engine.inference.sizes import jackknife_error, n_behind_error
from cpi_engine.inference.standard_errors import degrees_of_freedom


class Difference(NamedTuple):
    """Holds an estimate, its standard error, and the number of independent rows or sets behind that."""

    estimate: float
    error: float
    n_independent: float

    def quantile(self, level: float) -> float:
        """Return the bound that the true value lies below with this confidence."""
        return float(self.estimate + stdtrit(degrees_of_freedom(self.n_independent), level) * self.error)


def loss_difference(baseline: Baseline, reference: Baseline) -> Difference:
    """Subtract the reference's loss. The standard error is paired, and over the reference's clusters or times."""
    if reference.loss.has_row_values:
        error = reference.standard_error(baseline.by_row(baseline.losses) - reference.by_row(reference.losses))
    else:
        error = jackknife_error(reference, lambda rows: _loss_without(baseline, rows) - _loss_without(reference, rows))
    return Difference(baseline.mean_loss - reference.mean_loss, error, n_behind_error(reference))


def _loss_without(baseline: Baseline, left_out: Bools) -> float:
    kept = np.flatnonzero(~left_out[baseline.rows])
    return float(baseline.loss.of_rows(baseline.sample, baseline.rows[kept], baseline.predictions[kept, None])[0, 0])
