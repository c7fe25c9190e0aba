"""The direct test: does y go with a unit, once both are cleared of the other features?

Both are cleared twice. The *plain* fit is linear, as in a regression table. The *flexible* fit adds curves of each
feature, and what the score models predict of either side. Both sides get the same predictors, so what one has learnt
also cleans the other. The statistic is the covariance of the residuals, as in Shah and Peters (2020). The model plays
no part in it, and so cannot fool it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, solve
from cpi_engine.data import Sample
from cpi_engine.inference.adjustment import Adjustment, adjustment_of, pull_on_fit
from cpi_engine.inference.covariance import MOST_LEVERAGE, Residuals, covariance_test
from cpi_engine.inference.covariates import Covariates, covariates_of
from cpi_engine.inference.directions import Directions, coded, directions_of, standardized
from cpi_engine.inference.level import p_of_direction
from cpi_engine.inference.outcomes import Response
from cpi_engine.score_models import CrossFitting, OtherFeatures, centred_either_way

# These constants are empirical. The score models are slow, so they are fitted only for a smaller p-value than this.
# Where they find y linear in the other features, they can change little, and the second bound holds.
PROMISING, PROMISING_IF_LINEAR = 0.3, 0.1
# The model takes from a direction if its own part has at least this share of y's covariance with it.
LEAST_TAKEN = 0.02
# A number of which a linear fit leaves less than this share is all but a sum of the others.
NEARLY_LINEAR = 0.05
MOST_CLIPPINGS = 5
# A unit that changes the weights by less than this share needs no fit without it. That moves a z-score by about 0.01.
LEAST_PULL = 0.02
# Below this p-value, no further direction could change a verdict.
DECISIVE = 1e-10


class DirectResult(NamedTuple):
    """`p_adds` tests that the unit adds to the others, and `p_value` that the model also takes this from it."""

    p_adds: float = 1.0
    p_value: float = 1.0


class Finding(NamedTuple):
    """Holds one block of directions' p-value, corrected for its share, and the `blend` that y goes up with most.

    A column's product with `contrast` is its covariance with that blend, as a share of y's.
    """

    p_value: float
    blend: Floats
    contrast: Floats


class Cleared(NamedTuple):
    """Holds y's working target above some directions, and their residuals from the two shared regressions."""

    targets: Floats
    plain: Floats
    flexible: Floats


@dataclass(frozen=True)
class DirectTest:
    """Holds what the tests of all units share."""

    sample: Sample
    score_models: CrossFitting
    covariates: Covariates
    adjustments: list[Adjustment]

    def run(self, others: OtherFeatures, own_parts: Sequence[Floats] | None) -> DirectResult:
        """Test a unit in each direction and on each response, with Bonferroni's correction.

        `own_parts` has, for each response and row, what the model takes from the unit alone, in the residual's units.
        """
        features = [coded(self.sample, self.score_models.design, member) for member in others.members]
        directions = directions_of(features)
        is_number = len(features) == 1 and len(features[0].ranks) > 0
        p_adds = p_value = 1.0
        for index, adjustment in enumerate(self.adjustments if directions else ()):
            own_part = own_parts[index].take(self.covariates.rows) if own_parts else None
            for finding in self._findings(adjustment, others, directions, is_number):
                corrected = p_of_direction(finding.p_value, 1, [1], len(self.adjustments))
                p_adds = min(p_adds, corrected)
                if own_part is not None and own_part @ finding.contrast > LEAST_TAKEN:
                    p_value = min(p_value, corrected)
                if (p_adds if own_part is None else p_value) < DECISIVE:
                    return DirectResult(p_adds, p_value)
        return DirectResult(p_adds, p_value)

    def _findings(
        self, adjustment: Adjustment, others: OtherFeatures, directions: Sequence[Directions], is_number: bool
    ) -> Iterator[Finding]:
        """Take a quick look with the shared regressions, and a full one in the directions that are promising."""
        covariates, members = self.covariates, others.members
        is_among_fixed_effects = bool(covariates.levels.keys() & members)
        if is_among_fixed_effects:  # the shared regressions would clear the unit of itself
            adjustment = adjustment_of(adjustment.response, covariates, members, adjustment.coefficients)
        blocks = [block._replace(columns=block.columns.take(covariates.used, axis=1)) for block in directions]
        cleared = _cleared(adjustment, members, blocks)
        curves = _curves_of_linear_fit(cleared) if is_number else []
        findings = _tested(covariates, adjustment, members, blocks, cleared, curves, range(len(blocks)))
        yield from (finding for finding in findings if not finding.p_value < PROMISING)
        promising = [index for index, finding in enumerate(findings) if finding.p_value < PROMISING]
        if not promising:
            return

        has_own_weights = np.ptp(adjustment.precision) or not adjustment.response.is_linear
        if has_own_weights and not is_among_fixed_effects and pull_on_fit(adjustment, covariates, members) > LEAST_PULL:
            # Weights that follow the unit itself would feed its chance effects back into the test.
            adjustment = adjustment_of(adjustment.response, covariates, members, adjustment.coefficients)
            cleared = _cleared(adjustment, members, blocks)
        predictors = curves + self._parts(adjustment, *self._predictions_of_y(adjustment.response, others))
        is_y_linear = not (has_own_weights or predictors)
        if is_y_linear:
            yield from (findings[index] for index in promising if findings[index].p_value >= PROMISING_IF_LINEAR)
            promising = [index for index in promising if findings[index].p_value < PROMISING_IF_LINEAR]
        for index in promising:
            predictors += self._parts_of_direction(adjustment, others, directions[index], findings[index])
            # Where both sides are linear in the other features, the full look has nothing to add.
            if is_y_linear and not predictors and findings[index].p_value < DECISIVE:
                yield findings[index]
        if has_own_weights or len(predictors) > len(curves):
            yield from _tested(covariates, adjustment, members, blocks, cleared, predictors, promising)
        else:
            yield from (findings[index] for index in promising)

    def _parts_of_direction(
        self, adjustment: Adjustment, others: OtherFeatures, directions: Directions, finding: Finding
    ) -> list[Floats]:
        columns = directions.columns
        blend = columns[0] if len(columns) == 1 else standardized((finding.blend @ columns)[None])[0]
        prediction = others.predict_once(blend)
        return self._parts(adjustment, prediction.linear, prediction.values)

    def _parts(self, adjustment: Adjustment, linear: Floats, whole: Floats) -> list[Floats]:
        """Return a prediction's nonlinear part, if any. Its linear part is noise, unless the plain fit is too wide."""
        parts = [whole - linear, linear] if adjustment.is_wide else [whole - linear]
        return [part.take(self.covariates.used) for part in parts if part.any()]

    def _predictions_of_y(self, response: Response, others: OtherFeatures) -> tuple[Floats, Floats]:
        """Return the linear score model's prediction and the whole one, on the link's scale."""
        y = response.without_outliers(response.learnable.take(self.score_models.design.rows))
        sign, centred = centred_either_way(y)
        prediction = others.predict_once(centred)
        return response.link(y.mean() + sign * prediction.linear), response.link(y.mean() + sign * prediction.values)


def direct_test(
    sample: Sample, score_models: CrossFitting, responses: Sequence[Response], row_weight: Floats
) -> DirectTest:
    """Prepare the test. Its standard errors are over the clusters or times that the score models keep apart."""
    covariates = covariates_of(sample, score_models.design, row_weight, responses[0])
    return DirectTest(sample, score_models, covariates, [adjustment_of(response, covariates) for response in responses])


def _cleared(adjustment: Adjustment, members: Sequence[int], blocks: Sequence[Directions]) -> Cleared:
    """Clear y and the directions of the other features.

    y's far residuals are pulled in. A wild y also spoils the fit, so that is repeated.
    """
    targets = np.concatenate([adjustment.working[None], *(block.columns for block in blocks)])
    plain = adjustment.plain.residuals(targets, members)
    for _ in range(MOST_CLIPPINGS):
        near = adjustment.response.without_outliers(plain[0])
        if np.array_equal(near, plain[0]):
            break
        targets[0] += near - plain[0]
        plain[0] = adjustment.plain.residuals(targets[:1], members)[0]
    return Cleared(targets, plain, adjustment.flexible.residuals(targets, members))


def _curves_of_linear_fit(cleared: Cleared) -> list[Floats]:
    """Return a number's rank and bend at its linear prediction, if that is so close that these are nearly known too.

    Its first three directions are the value, the rank and the bend, with one column each.
    """
    value, residuals = cleared.targets[1], cleared.plain[1]
    if residuals.var() >= NEARLY_LINEAR:
        return []
    order = np.argsort(value)
    return [np.interp(value - residuals, value[order], direction[order]) for direction in cleared.targets[2:4]]


def _tested(
    covariates: Covariates,
    adjustment: Adjustment,
    members: Sequence[int],
    blocks: Sequence[Directions],
    cleared: Cleared,
    predictors: Sequence[Floats],
    chosen: Sequence[int],
) -> list[Finding]:
    """Clear y and the directions of these further `predictors` too, and test the `chosen` blocks."""
    weight = adjustment.plain.weight
    targets, plain, flexible = cleared
    extra_leverage: Floats | float = 0.0
    if predictors and len(extra := standardized(np.array(predictors))):
        extra = adjustment.flexible.residuals(extra, members)
        solved = solve((extra * weight) @ extra.T + 1e-9 * weight.sum() * np.eye(len(extra)), extra)
        flexible = flexible - ((flexible * weight) @ solved.T) @ extra
        extra_leverage = weight * np.einsum("ij,ij->j", solved, extra)

    curvature = adjustment.curvature
    leverage = adjustment.leverage + extra_leverage
    left_out = 1 - leverage.clip(max=MOST_LEVERAGE)
    # A row that the fit follows all the way, such as the only one of its level, says nothing about the noise.
    counts = curvature * (1 - leverage).clip(min=1e-9) / left_out
    squares = adjustment.precision * (curvature * flexible[0]) ** 2 / left_out
    # A y that the others determine leaves only rounding, which must not pass for a signal.
    rounding = 1e-10 * np.var(curvature * targets[0]) + 1e-300
    dispersion = adjustment.response.dispersion or max(
        covariates.weight @ squares / (covariates.weight @ counts), rounding
    )
    y = Residuals(
        plain=plain[0],
        flexible=flexible[0],
        weight=covariates.weight,
        fit_weight=weight,
        variance=dispersion * covariates.weight * weight,
        leverage=leverage - adjustment.query_leverage,
        set_leverage=[of_sets + extra_leverage for of_sets in adjustment.set_leverage],
        groupings=covariates.groupings,
        block_size=covariates.block_size,
        is_known=adjustment.response.dispersion is not None,
    )

    starts = np.cumsum([1, *(len(block.columns) for block in blocks)])
    findings, shares = [], [block.share for block in blocks]
    for index in chosen:
        span = slice(starts[index], starts[index + 1])
        p_value, blend = covariance_test(y, plain[span], flexible[span])
        left = blend.dot(flexible[span])
        contrast = left * covariates.weight * adjustment.precision / (left @ y.weighted_flexible or 1)
        findings.append(Finding(p_of_direction(p_value, shares[index], shares, 1), blend, contrast))
    return findings
