"""The gain test: does a unit improve on the best prediction that can be built without it, its *rival*?

No sampler is exact, and a model that leans on a noisy copy of the signal turns any small error into a significant
rise in loss. The gain is safe against that twice over: an error of the sampler counts only as far as the rival has
missed the same thing, and a margin must be overcome first.

Rows that train one another's models are a danger of another kind: noise that the model has fitted seems to help. The
gain without its margin is therefore tested too, with the wider standard error of such rows, and both tests must pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cpi_engine.arrays import Bools, Floats
from cpi_engine.inference.evidence import Baseline, Evidence
from cpi_engine.inference.outcomes import LeastSquares
from cpi_engine.inference.standard_errors import p_above_zero
from cpi_engine.score_models import CrossFitting, OtherFeatures, centred_either_way

# The margins are empirical. The first is for a unit that the others do not predict. The second is added per share of
# its variance that they do, and the third per share that only the nonlinear models explain, which leave larger errors.
LEAST_MARGIN, LINEAR_MARGIN, NONLINEAR_MARGIN = 0.25, 0.1, 1.5
# Both are empirical too. A category's levels are small below this many rows each, and a feature follows them below
# this p-value.
FEWEST_ROWS_PER_LEVEL, FOLLOWS = 30, 0.01


class GainTest(NamedTuple):
    gain: float
    p_value: float


def least_squares_of(baseline: Baseline, evidence: Evidence) -> list[LeastSquares]:
    by_response = zip(baseline.responses, baseline.predicted_by_row, evidence.half_means, strict=True)
    return [response.as_least_squares(own, halves, baseline.row_weight) for response, own, halves in by_response]


def gain_test(
    baseline: Baseline, others: OtherFeatures, evidence: Evidence, problems: Sequence[LeastSquares]
) -> GainTest:
    linear = LINEAR_MARGIN * np.nan_to_num(evidence.r_squared)
    margin = min(LEAST_MARGIN + linear + NONLINEAR_MARGIN * evidence.nonlinear_share, 1)
    gains = np.zeros((2, baseline.sample.n_rows))
    for response, problem in zip(baseline.responses, problems, strict=True):
        gains += response.scale * _gains(others, margin, problem, baseline.row_weight)
    with_margin, bare = gains
    estimates = np.array([baseline.mean(with_margin), baseline.mean(bare)])
    if _follows_small_levels(baseline, evidence.unit.features):
        return GainTest(estimates[0], 1.0)
    errors = np.array([baseline.standard_error(with_margin, widened=False), baseline.standard_error(bare)])
    return GainTest(estimates[0], p_above_zero(estimates, errors, baseline.n_independent).max())


def _follows_small_levels(baseline: Baseline, members: Sequence[int]) -> bool:
    """Test whether the unit differs between the levels of a category that has few rows for each.

    No rival can learn such levels well, so a feature that only sums them up would gain.
    """
    design = baseline.score_models.design
    for feature, levels in design.levels.items():
        counts = np.bincount(levels)
        if feature in members or not design.is_nominal(feature) or counts.mean() >= FEWEST_ROWS_PER_LEVEL:
            continue
        n_between, n_within = len(counts) - 1, len(levels) - len(counts)
        for member in members:
            scores = np.nan_to_num(design.normal_scores(member))
            means = (np.bincount(levels, scores) / counts)[levels]
            ratio = means.var() / n_between / ((scores - means).var() / n_within + 1e-12)
            if fdtrc(n_between, n_within, ratio) < FOLLOWS:
                return True
    return False


def _gains(others: OtherFeatures, margin: float, problem: LeastSquares, weight: Floats) -> Floats:
    """Return each row's gain, with shape (2, n_rows): with the margin, then without."""
    models = others.models
    rows = models.design.rows
    _, curvature, predicted, half_means = problem
    given_y = problem.y.take(rows)
    sign, y = centred_either_way(given_y)
    half_means = sign * half_means.take(rows, axis=1)
    weight = weight.take(rows)
    scored = weight > 0
    curvature = curvature.take(rows)
    curvature = np.where(scored, curvature / _mean_of(curvature, scored), 1)

    donor_mean = (half_means[0] + half_means[1]) / 2
    own_part = sign * predicted.take(rows) - donor_mean
    # The unit's own part and the rival share the noise of the donor mean, which would pass for a gain.
    donor_noise = ((half_means[0] - half_means[1]) / 2) ** 2
    # The score models take no weights. So for them, a row that says little has its y moved toward the donor mean.
    moves = (curvature - 1) * (sign * given_y - donor_mean)
    learnable = y + (moves - moves.mean())
    donor_mean = (donor_mean - _mean_of(donor_mean, scored)) * scored
    missed = others.linear((learnable - _mean_of(learnable, scored) - donor_mean) * scored).values

    def against(y_model: Floats) -> Floats:
        residuals, of_donor_mean = _rival(models, y, (donor_mean, missed, y_model), weight, curvature)
        bare = 2 * margin * (own_part * residuals - of_donor_mean * donor_noise)
        return curvature * np.array([bare - (margin * own_part) ** 2, bare])

    linear_fit = others.linear(learnable)
    gains = against(linear_fit.values)
    if gains[0] @ weight > 0:  # a unit that cannot beat the linear rival needs no better one
        better = others.predict_once(learnable, linear_fit).values
        if not np.array_equal(better, linear_fit.values):
            gains = against(better)
    return gains.take(models.design.index_of_row, axis=1)


def _mean_of(values: Floats, marked: Bools) -> float:
    return float(values[marked].sum() / np.count_nonzero(marked))


def _rival(
    models: CrossFitting, y: Floats, parts: Sequence[Floats], weight: Floats, curvature: Floats
) -> tuple[Floats, Floats]:
    """Predict y without the unit. Return the out-of-fold residuals, and the coefficient of the donor mean.

    The prediction combines three `parts`: the donor mean, a model of what that misses, and a model of y.
    """
    residuals = y - parts[0] - parts[1]
    scored = weight > 0
    shares = curvature * scored
    shares /= shares.sum()
    variance = shares @ (residuals - shares @ residuals) ** 2
    blocks = models.linear_models.blocks
    known = np.array([np.ones(len(blocks.rows)), *(part.take(blocks.rows) for part in (*parts, residuals))])
    known_weight = curvature.take(blocks.rows) * weight.take(blocks.rows) / _mean_of(weight, scored)
    sums = blocks.cross_products(known[:-1] * known_weight, known)
    # The parts can be nearly the same, so their coefficients are drawn toward 1, 1 and 0, as if their SD were a half.
    penalty = np.diag([1e-9, *[4 * variance + 1e-300] * 3])
    by_fold = np.linalg.solve(sums[..., :-1] + penalty, sums[..., -1:])[..., 0]
    constant, *slopes = by_fold.T.take(models.design.fold_of, axis=1)
    residuals -= constant
    for slope, part in zip(slopes, parts, strict=True):
        residuals -= slope * part
    return residuals, 1 + slopes[0]
