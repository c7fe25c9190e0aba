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

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample
from cpi_engine.inference.adjustment import Adjustment, Covariates, adjustment_of, covariates_of
from cpi_engine.inference.covariance import MOST_LEVERAGE, Residuals, covariance_test
from cpi_engine.inference.directions import Directions, coded, directions_of, standardized
from cpi_engine.inference.outcomes import Response
from cpi_engine.score_models import CrossFitting

# These constants are empirical. The score models are slow, so they are fitted only for a smaller p-value than this.
PROMISING = 0.3
# The model takes from a direction if its own part has at least this share of y's covariance with it.
LEAST_TAKEN = 0.02
# A number of which a linear fit leaves less than this share is all but a sum of the others.
NEARLY_LINEAR = 0.05
MOST_CLIPPINGS = 5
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


@dataclass(frozen=True)
class DirectTest:
    """Holds what the tests of all units share."""

    sample: Sample
    score_models: CrossFitting
    covariates: Covariates
    adjustments: list[Adjustment]

    def run(self, members: Sequence[int], own_parts: Sequence[Floats] | None) -> DirectResult:
        """Test a unit in each direction and on each response, with Bonferroni's correction.

        `own_parts` has, for each response and row, what the model takes from the unit alone, in the residual's units.
        """
        features = [coded(self.sample, self.score_models.design, member) for member in members]
        directions = directions_of(features)
        is_number = len(features) == 1 and len(features[0].ranks) > 0
        p_adds = p_value = 1.0
        for index, adjustment in enumerate(self.adjustments if directions else ()):
            own_part = own_parts[index][self.covariates.rows] if own_parts else None
            for finding in self._findings(adjustment, members, directions, is_number):
                corrected = finding.p_value * len(self.adjustments)
                p_adds = min(p_adds, corrected)
                if own_part is not None and own_part @ finding.contrast > LEAST_TAKEN:
                    p_value = min(p_value, corrected)
                if (p_adds if own_part is None else p_value) < DECISIVE:
                    return DirectResult(p_adds, p_value)
        return DirectResult(p_adds, p_value)

    def _findings(
        self, adjustment: Adjustment, members: Sequence[int], directions: Sequence[Directions], is_number: bool
    ) -> Iterator[Finding]:
        """Take a quick look with the shared regressions, and a full one in the directions that are promising."""
        covariates = self.covariates
        is_among_fixed_effects = bool(covariates.levels.keys() & members)
        if is_among_fixed_effects:  # the shared regressions would clear the unit of itself
            adjustment = adjustment_of(adjustment.response, covariates, without=members)
        blocks = [block._replace(columns=block.columns[:, covariates.used]) for block in directions]
        predictors = _curves_of_linear_fit(adjustment, members, blocks) if is_number else []
        findings = _clear_and_test(covariates, adjustment, members, blocks, predictors)
        promising = [index for index, finding in enumerate(findings) if finding.p_value < PROMISING]
        yield from (finding for index, finding in enumerate(findings) if index not in promising)
        if not promising:
            return

        has_own_weights = np.ptp(adjustment.precision) or not adjustment.response.is_linear
        if has_own_weights and not is_among_fixed_effects:
            # Weights that follow the unit itself would feed its chance effects back into the test.
            adjustment = adjustment_of(adjustment.response, covariates, without=members)
        predictors += self._parts(adjustment, *self._predictions_of_y(adjustment.response, members))
        for index in promising:
            columns = directions[index].columns
            blend = columns[0] if len(columns) == 1 else standardized((findings[index].blend @ columns)[None])[0]
            prediction = self.score_models.predict(blend, members)
            predictors += self._parts(adjustment, prediction.linear, prediction.values)
            # Where both sides are linear in the other features, the full look has nothing to add.
            if not has_own_weights and not np.any(predictors) and findings[index].p_value < DECISIVE:
                yield findings[index]
        yield from _clear_and_test(covariates, adjustment, members, [blocks[index] for index in promising], predictors)

    def _parts(self, adjustment: Adjustment, linear: Floats, whole: Floats) -> list[Floats]:
        """Return a prediction's nonlinear part. Its linear part is only noise, unless the plain fit is too wide."""
        parts = [whole - linear, linear] if adjustment.is_wide else [whole - linear]
        return [part[self.covariates.used] for part in parts]

    def _predictions_of_y(self, response: Response, members: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the linear score model's prediction and the whole one, on the link's scale."""
        y = response.without_outliers(response.learnable[self.score_models.design.rows])
        # With this sign, not even the rounding depends on which of two classes comes first.
        sign = 1 if y[0] > y.mean() else -1
        shifted = sign * (y - y[0])
        prediction = self.score_models.predict(shifted - shifted.mean(), members)
        return response.link(y.mean() + sign * prediction.linear), response.link(y.mean() + sign * prediction.values)


def direct_test(
    sample: Sample, score_models: CrossFitting, responses: Sequence[Response], row_weight: Floats
) -> DirectTest:
    """Prepare the test. Its standard errors are over the clusters or times that the score models keep apart."""
    covariates = covariates_of(sample, score_models.design, row_weight, responses[0])
    return DirectTest(sample, score_models, covariates, [adjustment_of(response, covariates) for response in responses])


def _curves_of_linear_fit(adjustment: Adjustment, members: Sequence[int], blocks: Sequence[Directions]) -> list[Floats]:
    """Return a number's rank and bend at its linear prediction, if that is so close that these are nearly known too."""
    value = blocks[0].columns[0]
    residuals = adjustment.plain.residuals(value[None], members)[0]
    if residuals.var() >= NEARLY_LINEAR:
        return []
    order = np.argsort(value)
    return [np.interp(value - residuals, value[order], block.columns[0, order]) for block in blocks[1:3]]


def _clear_and_test(
    covariates: Covariates,
    adjustment: Adjustment,
    members: Sequence[int],
    blocks: Sequence[Directions],
    predictors: Sequence[Floats],
) -> list[Finding]:
    """Clear y and the directions of the other features and of these further `predictors`, and test each block."""
    weight = adjustment.plain.weight
    targets, plain = _without_outliers(adjustment, members, np.vstack([block.columns for block in blocks]))
    extra = standardized(np.reshape(predictors, (-1, len(weight))))
    residuals = adjustment.flexible.residuals(np.vstack([targets, extra]), members)
    flexible, extra = residuals[: len(targets)], residuals[len(targets) :]
    solved = np.linalg.solve((extra * weight) @ extra.T + 1e-9 * weight.sum() * np.eye(len(extra)), extra)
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

    findings, start = [], 1
    for block in blocks:
        span = slice(start, start + len(block.columns))
        p_value, blend = covariance_test(y, plain[span], flexible[span])
        cleared = blend @ flexible[span]
        contrast = cleared * covariates.weight * adjustment.precision / (cleared @ (weight * y.flexible) or 1)
        findings.append(Finding(p_value / block.share, blend, contrast))
        start = span.stop
    return findings


def _without_outliers(adjustment: Adjustment, members: Sequence[int], directions: Floats) -> tuple[Floats, Floats]:
    """Return y's working target above the directions, and their plain residuals, with y's far ones pulled in.

    A wild y also spoils the fit, so that is repeated.
    """
    targets = np.vstack([adjustment.working, directions])
    residuals = adjustment.plain.residuals(targets, members)
    for _ in range(MOST_CLIPPINGS):
        near = adjustment.response.without_outliers(residuals[0])
        if np.array_equal(near, residuals[0]):
            break
        targets[0] += near - residuals[0]
        residuals[0] = adjustment.plain.residuals(targets[:1], members)[0]
    return targets, residuals
