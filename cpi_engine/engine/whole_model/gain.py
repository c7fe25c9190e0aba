"""The gain test: does a unit improve on the best prediction that can be built without it?

No sampler is exact, and a model that leans on a noisy copy of the signal turns any small error into a significant
rise in loss. The gain is safe against that twice over: an error of the sampler counts only as far as the rival has
missed the same thing, and the margin must be overcome first.
"""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Unit
from cpi_engine.dependence import CrossFitting
from cpi_engine.sampling import ConditionalDonors

# The margin for a unit that the others do not predict, and what a linear dependence can add to it.
LEAST_MARGIN, LINEAR_MARGIN = 0.25, 0.25
# Per share that only the nonlinear models explain, since those leave larger errors.
NONLINEAR_MARGIN = 2.0


def margin(donors: ConditionalDonors) -> float:
    linear = LINEAR_MARGIN * np.nan_to_num(donors.r_squared)
    return float(min(LEAST_MARGIN + linear + NONLINEAR_MARGIN * donors.nonlinear_share, 1))


def gains(
    models: CrossFitting, unit: Unit, donors: ConditionalDonors, y: Floats, own: Floats, halves: Floats, weight: Floats
) -> Floats:
    """By row, for one output. `own` is the model's prediction, and `halves` its mean over each half of the donors.

    The unit's part uses one half and the rival the other, or their shared noise would pass for a gain.
    """
    rows, step = models.design.rows, margin(donors) * (own - halves[0])
    errors = np.empty(len(y))
    errors[rows] = _rivals_errors(models, unit, donors.is_linear, y[rows], halves[1][rows], weight[rows])
    return step * (2 * errors - step)


def _rivals_errors(
    models: CrossFitting, unit: Unit, is_linear: bool, y: Floats, donor_mean: Floats, weight: Floats
) -> Floats:
    """By position. The rival combines the donor mean, a model of what that misses, and a model of y itself.

    Where the sampler needed no more than a linear model, it errs only linearly, and the rival needs no more either.
    """
    scored, y = weight > 0, y - y.mean()
    donor_mean = (donor_mean - donor_mean[scored].mean()) * scored
    missed = models.linear((y - y[scored].mean() - donor_mean) * scored, unit.features)
    direct = models.linear(y, unit.features) if is_linear else models.predict(y, unit.features).values
    parts = np.array([np.ones(len(y)), donor_mean, missed, direct])
    # Drawn toward the donor mean and its correction, by about a row's worth, since the parts can be nearly the same.
    errors = y - donor_mean - missed
    weight, pull = weight / weight[scored].mean(), np.diag([1e-9, *[errors[scored].var() * 4 + 1e-300] * 3])
    found = np.empty(len(y))
    for fold in models.design.folds:
        known = parts[:, fold.train]
        weighted = known * weight[fold.train]
        coefficients = np.linalg.solve(weighted @ known.T + pull, weighted @ errors[fold.train])
        found[fold.test] = errors[fold.test] - coefficients @ parts[:, fold.test]
    return found
