"""Clearing y and a unit's directions of the other features, quickly or closely."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.data import Sample
from cpi_engine.inference import OwnPart, Residuals
from cpi_engine.nuisances.directions import Direction, coded, directions_of
from cpi_engine.nuisances.regression import Covariates, Regression, covariates_of
from cpi_engine.outcomes import Response
from cpi_engine.score_models import Learner, OtherFeatures, Predictors, ScoreModels, screen

# A column of which a regression leaves less than this share of the variance is determined, to within rounding.
ROUNDING = 1e-8


class Nuisances:
    """Holds the fits that all units share. Their standard errors are over the sets that the score models keep apart."""

    def __init__(self, sample: Sample, models: ScoreModels, responses: Sequence[Response], row_weight: Floats) -> None:
        self.sample, self.models = sample, models
        self.covariates = covariates_of(sample, models.design, row_weight, responses[0].queries)
        self.regressions = [Regression(response, self.covariates) for response in responses]

    def directions(self, members: Sequence[int]) -> list[Direction]:
        design, used = self.models.design, self.covariates.used
        return directions_of([coded(self.sample, design, member, used) for member in members])

    def look(self, others: OtherFeatures, response: int, *, is_close: bool) -> "Look":
        """Prepare the fits without a unit. Its own levels must not clear it, nor may it set a close look's weights."""
        regression = self.regressions[response]
        has_own_weights = is_close and not regression.response.is_linear
        if has_own_weights or not self.covariates.levels.keys().isdisjoint(others.members):
            regression = Regression(regression.response, self.covariates, others.members, regression.coefficients)
        return Look(self.covariates, regression, others, is_close)


class Cleared(NamedTuple):
    """Holds the `residuals` of the regression, and what was `learned` of them, if anything, cleared by it too.

    `linear` is what a linear fit leaves, which is less than the residuals only in a wide table.
    """

    residuals: Floats
    learned: list[Floats]
    linear: Floats


class Look:
    """A look clears one response of the other features: by the regression, and if it `is_close` by the learner too.

    Each side's learner sees only its own target and the other features. Both predictions then join the regression of
    both sides, so what one has learnt also cleans the other.
    """

    def __init__(self, covariates: Covariates, regression: Regression, others: OtherFeatures, is_close: bool) -> None:
        self.covariates, self.regression, self.others, self.is_close = covariates, regression, others, is_close
        self.dropped = regression.without(others.members)
        self.working, residuals = regression.without_outliers(self.dropped)
        self._of_y = self._clearing(self.working, residuals) if is_close or covariates.is_wide else None
        self.y = self._of_y(tuning.FIRST_ROUNDS) if self._of_y else Cleared(residuals, [], residuals)

    def stages(self) -> Iterator[int]:
        """Yield a close look's rounds of boosting, the fewer first, once y's learner has had them."""
        assert self._of_y is not None
        for n_rounds in (tuning.FIRST_ROUNDS, tuning.MAX_ROUNDS):
            self.y = self._of_y(n_rounds)
            yield n_rounds

    def along(self, directions: Sequence[Direction]) -> Iterator[Residuals]:
        """Clear y and each direction, without the learner."""
        if not directions:
            return
        blocks = [direction.columns for direction in directions]
        left = self.regression.residuals(np.vstack(blocks), self.dropped)
        for of_block in np.split(left, np.cumsum([len(block) for block in blocks[:-1]], dtype=int)):
            blend, n_columns = self._blend(of_block)
            final = self._without(self.y.learned, self.y.residuals, blend @ of_block)
            yield Residuals(self.regression.rows, final, final, n_columns)

    def closely_along(self, direction: Direction) -> Iterator[Residuals]:
        """Clear y and one direction, at each of the stages."""
        left = self.regression.residuals(direction.columns, self.dropped)
        blend, n_columns = self._blend(left)
        of_direction = self._clearing(blend @ direction.columns, blend @ left)
        for n_rounds in self.stages():
            y, own = self.y, of_direction(n_rounds)
            final = self._without(y.learned + own.learned, y.residuals, own.residuals)
            yield Residuals(self.regression.rows, final, np.array([y.linear, own.linear]), n_columns)

    def _blend(self, left: Floats) -> tuple[Floats, int]:
        """Return the blend of some cleared columns that y goes with most, and how many it was chosen from."""
        y, weight = self.y, self.regression.weight
        spreads, vectors = np.linalg.eigh((left * weight) @ left.T)
        varies = spreads > ROUNDING * weight.sum()
        covariances = left @ (weight * self._without(y.learned, y.residuals)[0])
        blend = vectors[:, varies] @ (covariances @ vectors[:, varies] / spreads[varies])
        return blend / (np.linalg.norm(blend) or 1), int(varies.sum())

    def against(self, predicted: Floats, half_means: Floats) -> tuple[Residuals, OwnPart]:
        """Clear y and the model's own part. The mean over the donors joins the predictors of y."""
        weight, rows = self.regression.weight, self.covariates.rows
        first, second = half_means[:, rows]
        donor_mean = (first + second) / 2
        left = self.regression.residuals(np.array([predicted[rows] - donor_mean, donor_mean]), self.dropped)
        y, own, rival = self._without(self.y.learned, self.y.residuals, *left)
        of_rival = _slope(y, rival, weight) if weight @ rival**2 > ROUNDING**2 * (weight @ donor_mean**2) else 0.0
        final, linear = (np.array([side - of_rival * rival, own]) for side in (y, self.y.linear))
        shared_noise = of_rival * ((first - second) / 2) ** 2
        return Residuals(self.regression.rows, final, linear, 1), OwnPart(self.slope_on(predicted), shared_noise)

    def slope_on(self, predicted: Floats) -> float:
        """Return how far y's working target rises with the model's number, whose own scale may mean nothing."""
        weight, predicted = self.regression.weight, predicted[self.covariates.rows]
        return max(_slope(self.working, predicted - weight @ predicted / weight.sum(), weight), 0)

    def _clearing(self, target: Floats, residuals: Floats) -> Callable[[int], Cleared]:
        """Return a function that learns what the regression leaves, for up to so many rounds.

        In a wide table, a linear score model first does the regression's job.
        """
        design, used = self.others.models.design, self.covariates.used
        weight, whole, fitted = np.zeros((3, design.n_fitted))
        weight[used] = self.regression.weight / self.regression.weight.mean()
        whole[used] = target
        fitted[used] = target - residuals
        fits = np.broadcast_to(fitted, design.trains.shape)
        if self.covariates.is_wide:
            fits = fits + self.others.linear(weight * (whole - fitted))[1]
        left = whole - design.out_of_fold(fits)
        predictors = screen(design, whole, left, self.others.members, weight) if self.is_close else Predictors([], [])
        learner = Learner(design, whole, fits, predictors, weight)
        regression, dropped = self.regression, self.dropped  # a reference to the look would keep it in a cycle

        def cleared_after(n_rounds: int) -> Cleared:
            added = (learner.predicted(n_rounds) - fitted)[None, used]
            return Cleared(residuals, list(regression.residuals(added, dropped)) if added.any() else [], left[used])

        return cleared_after

    def _without(self, predictors: list[Floats], *targets: Floats) -> Floats:
        """Regress the targets on a few predictors, all of which the regression has cleared, and return the rest."""
        left, weight = np.array([*targets, *predictors]), self.regression.weight
        for index, given in enumerate(predictors, len(targets)):
            predictor = left[index]
            if (size := weight @ predictor**2) > ROUNDING * (weight @ given**2):
                left = left - np.outer(left @ (weight * predictor) / size, predictor)
        return left[: len(targets)]


def _slope(y: Floats, x: Floats, weight: Floats) -> float:
    return float(weight @ (x * y) / (weight @ x**2 or 1))
