"""The gain test: does a unit improve on the best prediction that can be built without it?

No sampler is exact, and a model that leans on a noisy copy of the signal turns any small error into a significant
rise in loss. The gain is safe against that twice over: an error of the sampler counts only as far as the rival has
missed the same thing, and the margin must be overcome first.

Rows that train one another's models are a danger of another kind: noise that the model has fitted seems to help. The
gain without its margin is therefore tested too, with the wider standard error of such rows, and both tests must pass.
"""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Unit
from cpi_engine.sampling import ConditionalDonors
from cpi_engine.score_models import CrossFitting, Design

# The margin for a unit that the others do not predict, and what a linear dependence can add to it.
LEAST_MARGIN, LINEAR_MARGIN = 0.25, 0.1
# Per share that only the nonlinear models explain, since those leave larger errors.
NONLINEAR_MARGIN = 1.5


def margin(donors: ConditionalDonors) -> float:
    linear = LINEAR_MARGIN * np.nan_to_num(donors.r_squared)
    return float(min(LEAST_MARGIN + linear + NONLINEAR_MARGIN * donors.nonlinear_share, 1))


def gains(
    models: CrossFitting, unit: Unit, donors: ConditionalDonors, y: Floats, own: Floats, halves: Floats, weight: Floats
) -> Floats:
    """Two by rows, for one output: with the margin and without.

    `own` is the model's prediction, and `halves` its mean over each half of the donors.
    """
    rows, size, scored = models.design.rows, margin(donors), weight[models.design.rows] > 0
    # Then not even the rounding depends on which of two classes comes first.
    sign = 1 if y[rows[0]] > y.mean() else -1
    y = sign * (y - y[rows[0]])
    y, own, halves, weight = y[rows] - y.mean(), sign * own[rows], sign * halves[:, rows], weight[rows]
    donor_mean = halves.mean(axis=0)
    # The unit's part and the rival share the noise of the donor mean, which would pass for a gain.
    part, noise = own - donor_mean, ((halves[0] - halves[1]) / 2) ** 2
    donor_mean = (donor_mean - donor_mean[scored].mean()) * scored
    missed = models.linear((y - y[scored].mean() - donor_mean) * scored, unit.features)

    def against(direct: Floats) -> Floats:
        errors, share = _rival(models.design, y, np.array([donor_mean, missed, direct]), weight)
        bare = 2 * size * (part * errors - share * noise)
        return np.array([bare - (size * part) ** 2, bare])

    found = against(models.linear(y, unit.features))
    if found[0] @ weight > 0:  # a unit that cannot beat the linear rival needs no better one
        found = against(models.predict(y, unit.features).values)
    by_row = np.empty_like(found)
    by_row[:, rows] = found
    return by_row


def _rival(design: Design, y: Floats, parts: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """By position: its errors, and the weight that the donor mean has in it.

    It combines three `parts`: the donor mean, a model of what that misses, and one of y.
    """
    errors, scored = y - parts[0] - parts[1], weight > 0
    parts, weight = np.vstack([np.ones(len(y)), parts]), weight / weight[scored].mean()
    # The parts can be nearly the same, so their weights are drawn toward 1, 1 and 0, as if their SD were a half.
    pull = np.diag([1e-9, *[4 * errors[scored].var() + 1e-300] * 3])
    coefficients = np.empty((len(design.folds), len(parts)))
    for own, fold in zip(coefficients, design.folds, strict=True):
        known = parts.take(fold.train, axis=1)
        weighted = known * weight[fold.train]
        own[:] = np.linalg.solve(weighted @ known.T + pull, weighted @ errors[fold.train])
    by_position = coefficients.T.take(design.fold_of, axis=1)
    return errors - np.einsum("ij,ij->j", by_position, parts), 1 + by_position[1]
