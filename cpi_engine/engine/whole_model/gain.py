"""The gain test: does a unit improve on the best prediction that can be built without it?

No sampler is exact, and a model that leans on a noisy copy of the signal turns any small error into a significant
rise in loss. The gain is safe against that twice over: an error of the sampler counts only as far as the rival has
missed the same thing, and the margin must be overcome first.
"""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Unit
from cpi_engine.dependence import CrossFitting, Design
from cpi_engine.sampling import ConditionalDonors

# The margin for a unit that the others do not predict, and what a linear dependence can add to it.
LEAST_MARGIN, LINEAR_MARGIN = 0.25, 0.1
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
    y, donor_mean, weight, found = y[rows] - y.mean(), halves[1][rows], weight[rows], np.empty(len(y))
    scored = weight > 0
    donor_mean = (donor_mean - donor_mean[scored].mean()) * scored
    missed = models.linear((y - y[scored].mean() - donor_mean) * scored, unit.features)

    def against(direct: Floats) -> Floats:
        found[rows] = _rivals_errors(models.design, y, np.array([donor_mean, missed, direct]), weight)
        return step * (2 * found - step)

    by_row = against(models.linear(y, unit.features))
    # A unit that cannot beat the linear rival needs no better one.
    return by_row if by_row[rows] @ weight <= 0 else against(models.predict(y, unit.features).values)


def _rivals_errors(design: Design, y: Floats, parts: Floats, weight: Floats) -> Floats:
    """By position. The rival combines three `parts`: the donor mean, a model of what that misses, and one of y."""
    errors, scored = y - parts[0] - parts[1], weight > 0
    parts, weight = np.vstack([np.ones(len(y)), parts]), weight / weight[scored].mean()
    # The parts can be nearly the same, so their weights are drawn toward 1, 1 and 0, as if their SD were a half.
    pull = np.diag([1e-9, *[4 * errors[scored].var() + 1e-300] * 3])
    found = np.empty(len(y))
    for fold in design.folds:
        known = parts[:, fold.train]
        weighted = known * weight[fold.train]
        coefficients = np.linalg.solve(weighted @ known.T + pull, weighted @ errors[fold.train])
        found[fold.test] = errors[fold.test] - coefficients @ parts[:, fold.test]
    return found
