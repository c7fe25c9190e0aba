"""The test of one covariance: between what is left of y, and what is left of some directions.

No fit is exact. What the flexible fit took from the plain covariance is a sign of what it has missed, as in Oster
(2019), so an *allowance* is taken off the statistic. It costs nothing where the dependence is linear.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cpi_engine.arrays import Floats, Ints, solve
from cpi_engine.data import design_effect
from cpi_engine.inference.standard_errors import degrees_of_freedom, variance_over_rows

# These constants are empirical. The allowance is this many times the fall in slope that chance does not explain, but at
# most this share of the fall in covariance.
SLOPE_ALLOWANCE, COVARIANCE_ALLOWANCE = 2.0, 0.25
# A direction that the others nearly determine keeps its slope, whatever the fit has missed. So it gets the whole of
# that share, which sets in as the part of the direction that is left falls between these two.
SHARES_LEFT = (0.2, 0.4)
MOST_LEVERAGE = 0.8
BORDER_SHARE = 2.0


@dataclass(frozen=True)
class Residuals:
    """Holds y's residuals from both fits, and what their variance needs.

    `weight` is the user's, and `fit_weight` that of the regressions. `variance` is what the outcome's model expects of
    a residual times that weight. `leverage` is the row's own, and `set_leverage` that of its set in each of the
    `groupings`. A block of time has `block_size` rows, which is infinite for rows without an order. If the variance
    `is_known`, and not estimated, independent rows need no correction for their leverage.
    """

    plain: Floats
    flexible: Floats
    weight: Floats
    fit_weight: Floats
    variance: Floats
    leverage: Floats
    set_leverage: list[Floats]
    groupings: list[Ints]
    block_size: float
    is_known: bool = False

    @cached_property
    def weighted_plain(self) -> Floats:
        return self.fit_weight * self.plain

    @cached_property
    def weighted_flexible(self) -> Floats:
        return self.fit_weight * self.flexible


class Covariance(NamedTuple):
    """Holds the two-sided `p_value`, and the `blend` of the directions that y goes up with most."""

    p_value: float
    blend: Floats


def covariance_test(y: Residuals, plain: Floats, flexible: Floats) -> Covariance:
    """Test the directions together, given their residuals from both fits as directions by rows."""
    leverage = _leverage_along(y, flexible)
    to_z, n_independent = _to_z_scores(y, flexible, leverage)
    z = to_z @ (flexible @ y.weighted_flexible)
    size = float(np.linalg.norm(z))
    if not size > 0:
        return Covariance(1.0, np.zeros(len(plain)))
    blend = z @ to_z / size
    plain_size = blend @ (plain @ y.weighted_plain)
    share_left = np.minimum(y.fit_weight @ blend.dot(flexible) ** 2 / (y.fit_weight @ blend.dot(plain) ** 2), 1)
    # If y goes with the direction itself, the covariance falls only in step with the direction's variance.
    fall_in_slope = plain_size * share_left - size - np.sqrt(1 - share_left)
    fall = plain_size - size
    least = np.interp(share_left, SHARES_LEFT, (COVARIANCE_ALLOWANCE, 0)) * fall
    allowance = max(min(SLOPE_ALLOWANCE * fall_in_slope, COVARIANCE_ALLOWANCE * fall), least, 0)
    statistic = max(size - allowance, 0)
    freedom = degrees_of_freedom(n_independent * (1 - leverage.mean()))
    return Covariance(float(fdtrc(len(z), freedom, statistic**2 / len(z))), blend)


def _leverage_along(y: Residuals, directions: Floats) -> Floats:
    """Return each row's leverage. That of its set counts as far as the directions vary between the sets."""
    leverage = y.leverage
    for sets, of_sets in zip(y.groupings, y.set_leverage, strict=True):
        total = np.sum(directions**2 @ y.fit_weight) + 1e-300
        sums = np.array([np.bincount(sets, y.fit_weight * direction) for direction in directions])
        between = np.sum(sums**2 / np.bincount(sets, y.fit_weight)) / total
        leverage = np.maximum(leverage, y.leverage + between * (of_sets - y.leverage))
    return leverage


def _to_z_scores(y: Residuals, directions: Floats, leverage: Floats) -> tuple[Floats, float]:
    """Return the matrix that turns covariances into uncorrelated z-scores, and the number of independent rows.

    Each gets the larger of two variances. The model's is too small where y's spread follows the direction or rows
    depend on each other, and the sandwich where few rows carry the sum, as with rare events.
    """
    spreads, vectors = _eigen((directions * y.variance) @ directions.T)
    varies = spreads > 1e-8 * y.variance.sum()  # the others determine the rest, to within rounding
    if not varies.any():
        return np.empty((0, len(directions))), 1.0
    by_model = (vectors[:, varies] / np.sqrt(spreads[varies])).T
    scaled = by_model.dot(directions)

    # The sandwich is built from what the directions leave of y, with each row left out of that fit (HC3).
    weighted = scaled * y.fit_weight
    solved = solve(weighted @ scaled.T, scaled)
    left = y.flexible - (solved @ y.weighted_flexible).dot(scaled)
    products = weighted * left
    if y.groupings or not y.is_known:
        own_leverage = np.einsum("ij,ij->j", solved, weighted)
        products /= np.maximum(1 - own_leverage, 0.05) * np.sqrt(1 - np.minimum(leverage, MOST_LEVERAGE))
    sums = np.array([np.bincount(y.groupings[0], row) for row in products]) if y.groupings else products
    rotation = _eigen(sums @ sums.T)[1].T
    of_means, n_independent = variance_over_rows(rotation.dot(products) / y.weight, y.weight, True, y.groupings)
    variances = (of_means * y.weight.sum() ** 2).clip(min=1)
    if np.isfinite(y.block_size):
        variances = _over_time(variances, rotation @ scaled, y.fit_weight * left, y.groupings[-1], y.block_size)
    return rotation / np.sqrt(variances)[:, None] @ by_model, n_independent


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Decompose a symmetric matrix. Most have a single entry."""
    return (matrix[0], np.ones((1, 1))) if len(matrix) == 1 else np.linalg.eigh(matrix)


def _over_time(variances: Floats, directions: Floats, residuals: Floats, blocks: Ints, block_size: float) -> Floats:
    """Widen the variances, given as multiples of the model's, since a sandwich over a few blocks is often too small.

    Each is at least what the likeness of rows within a block predicts. Its excess over 1 is about the
    number of rows that the dependence reaches, and so tells how much the blocks miss across their borders.
    """
    of_y = design_effect(residuals, [blocks]) - 1
    of_directions = np.array([design_effect(direction, [blocks]) - 1 for direction in directions])
    variances = np.maximum(variances, 1 + of_y * of_directions / max(block_size - 1, 1))
    missed = BORDER_SHARE * (variances - 1) / block_size
    return variances * (1 + missed.clip(max=1))
