"""The test of need, as a function of arrays: does what is left of y go with what is left of a direction?

With r and s these residuals and w the weights, the statistic is z = (Σ w·r·s − allowance) / standard error. Without
the allowance it is the generalized covariance measure of Shah and Peters (2020). That is off by the product of the two
fits' errors, which the allowance stands for.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import design_effect
from cpi_engine.inference.standard_errors import degrees_of_freedom, p_above_zero, variance_over_rows


class TestedRows(NamedTuple):
    """Holds what the variance needs. A row counts with the user's `weight` times the outcome's `curvature`.

    `leverage` is the row's own, and `set_leverage` that of its set in each of the `groupings`. The part
    `query_leverage` comes from centring a ranking's queries, which shrinks no sum over a query. A block of time has
    `block_size` rows, which is infinite for rows without an order. The `dispersion` is None if it must be estimated.
    """

    weight: Floats
    curvature: Floats
    leverage: Floats
    query_leverage: Floats
    set_leverage: list[Floats]
    groupings: list[Ints]
    block_size: float
    dispersion: float | None

    def product(self, one: Floats, other: Floats | float) -> float:
        """Return Σ w·one·other."""
        return float((self.weight * self.curvature) @ (one * other))

    def norm(self, values: Floats) -> float:
        return self.product(values, values) ** 0.5


class Residuals(NamedTuple):
    """Holds r above s: from the `final` fits, and from the `linear` ones. s is the best blend of `n_columns`."""

    rows: TestedRows
    final: Floats
    linear: Floats
    n_columns: int


class OwnPart(NamedTuple):
    """y rises with the model's number by this `slope`. The donors' `noise` in both r and s adds so much to r·s."""

    slope: float
    noise: Floats

    def covariance(self, residuals: Residuals) -> float:
        """Return Σ w·r·s without that noise."""
        return residuals.rows.product(*residuals.final) - residuals.rows.product(self.noise, 1.0)


def direct_test(residuals: Residuals) -> float:
    """Return the two-sided p-value. Since the blend was chosen, z² is held against χ² for all its columns."""
    error, freedom = _standard_error(residuals)
    if not error > 0:
        return 1.0
    rows, (r, s), (linear_r, linear_s) = residuals.rows, residuals.final, residuals.linear
    covariance = rows.product(r, s)
    learned_r, learned_s = linear_r - r, linear_s - s
    # What y owes to the direction's own effect is no error of its fit.
    slope = covariance / rows.product(linear_s, linear_s)
    learned_r = learned_r - slope * learned_s
    # Parts of what was learnt can cancel in the covariance, where their errors do not.
    found = max(rows.product(learned_r, learned_s), rows.norm(learned_r) * rows.norm(learned_s) / 2)
    allowance = _share_missed(rows) * found
    z = max(covariance - allowance, 0) / error
    return float(fdtrc(residuals.n_columns, freedom, z**2 / residuals.n_columns))


def gain_test(residuals: Residuals, own: OwnPart, nonlinear_share: float, held_out: bool) -> float:
    """Return the one-sided p-value, where s is the model's own part. Two z-scores must both pass.

    The first overcomes a margin too, since a model that leans on a noisy copy magnifies any error of the donors. The
    second is for rows that train one another's models, where fitted noise can seem to help.
    """
    error, freedom = _standard_error(residuals)
    if not error > 0:
        return 1.0
    rows, (r, s) = residuals.rows, residuals.final
    covariance = own.covariance(residuals)
    # The donors have cleared s, and their learner explained this share of what a linear model leaves of the unit.
    learned_s = rows.norm(s) * np.sqrt(nonlinear_share / max(1 - nonlinear_share, 1e-9))
    allowance = _share_missed(rows) * rows.norm(residuals.linear[0] - r) * learned_s / 2
    margin = tuning.MARGIN * own.slope * rows.product(s, s)
    least = min(covariance - allowance - margin, covariance / np.sqrt(1 if held_out else tuning.SHARED_TRAINING))
    return float(p_above_zero(least, error, freedom + 1))


def gain(residuals: Residuals, own: OwnPart) -> float:
    """Return the share of r's variance that the model's own part s explains, with the sign of their covariance."""
    rows, (r, s) = residuals.rows, residuals.final
    correlation = own.covariance(residuals) / (rows.norm(r) * rows.norm(s) or 1)
    return correlation * abs(correlation)


def is_taken(residuals: Residuals, taken: Floats) -> bool:
    """Tell whether what the model has `taken` from the unit goes with s too, by a share of what y does."""
    rows, (r, s) = residuals.rows, residuals.final
    return rows.product(taken, s) > tuning.MIN_TAKEN * abs(rows.product(r, s))


def _share_missed(rows: TestedRows) -> float:
    """Return what the learner is taken to have missed of a covariance, as a share of what it has found."""
    return min(tuning.ALLOWANCE / len(rows.weight) ** 0.5, tuning.MAX_ALLOWANCE)


def _standard_error(residuals: Residuals) -> tuple[float, float]:
    """Return that of Σ w·r·s, and its degrees of freedom. It is the larger of two.

    The model's is too small where y's spread follows s or rows depend on each other, and the sandwich where few rows
    carry the sum, as with rare events.
    """
    rows, (r, s) = residuals.rows, residuals.final
    weight = rows.weight * rows.curvature
    size = rows.product(s, s)
    if not size > 0:
        return 0.0, 1.0
    n_left = weight @ (1 - rows.leverage).clip(min=1e-9)
    dispersion = rows.dispersion or weight @ (rows.curvature * r**2) / n_left
    of_model = dispersion * (rows.weight * weight) @ s**2

    # The sandwich is built from what s leaves of r, with each row left out of that fit (HC3).
    left = weight * (r - s * rows.product(r, s) / size)
    leverage = _leverage_along(rows, s)
    products = (
        left * s / (1 - weight * s**2 / size).clip(min=0.05) / np.sqrt(1 - leverage.clip(max=tuning.MAX_LEVERAGE))
    )
    (of_mean,), n_independent = variance_over_rows([products / rows.weight], rows.weight, True, rows.groupings)
    ratio = max(of_mean * rows.weight.sum() ** 2 / (of_model or 1), 1)
    if np.isfinite(rows.block_size):
        ratio = _over_time(ratio, left, s, rows)
    return float(np.sqrt(ratio * of_model)), degrees_of_freedom(n_independent * (1 - leverage.mean()))


def _leverage_along(rows: TestedRows, s: Floats) -> Floats:
    """Return each row's leverage. That of its set counts as far as s varies between the sets."""
    weight = rows.weight * rows.curvature
    leverage = own = rows.leverage - rows.query_leverage
    for sets, of_sets in zip(rows.groupings, rows.set_leverage, strict=True):
        between = np.sum(np.bincount(sets, weight * s) ** 2 / np.bincount(sets, weight)) / rows.product(s, s)
        leverage = np.maximum(leverage, own + between * (of_sets - own))
    return leverage


def _over_time(ratio: float, r: Floats, s: Floats, rows: TestedRows) -> float:
    """Widen a variance, given as a multiple of the model's, since a sandwich over a few blocks is often too small.

    It is at least what the likeness of rows within a block predicts. Its excess over 1 is about the number of rows that
    the dependence reaches, and so tells how much the blocks miss across their borders.
    """
    of_r, of_s = (design_effect(side, rows.groupings[-1:]) - 1 for side in (r, s))
    ratio = max(ratio, 1 + of_r * of_s / max(rows.block_size - 1, 1))
    return ratio * (1 + min(tuning.BORDER_SHARE * (ratio - 1) / rows.block_size, 1))
