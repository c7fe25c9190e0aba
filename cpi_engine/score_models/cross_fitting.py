"""Predicting any target from the features, out of fold."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.score_models.design import Design, is_among
from cpi_engine.score_models.linear import Barred, LinearModels
from cpi_engine.score_models.nonlinear import NonlinearRefinement
from cpi_engine.score_models.protocol import FoldInputs, ScoreModel
from cpi_engine.score_models.screen import CandidatePredictors, Screen
from cpi_engine.score_models.user_regressor import UserRegressor
from cpi_engine.score_models.values import Scale, ValueModels, scales_of


class FirstFold(NamedTuple):
    """The first fold's linear `coefficients` and screened `candidates` show which predictors matter."""

    coefficients: Floats
    candidates: CandidatePredictors | None


class LinearFit(NamedTuple):
    """A linear fit holds out-of-fold `values`, and each fold's `coefficients` and `fits` to the first rows."""

    values: Floats
    coefficients: Floats
    fits: Floats


class Prediction(NamedTuple):
    """A prediction holds out-of-fold `values`, for the rows in the design's order.

    `linear` holds those of the linear model alone. `is_linear` is true if the screen found nothing more in most folds.
    """

    values: Floats
    linear: Floats
    is_linear: bool
    first_fold: FirstFold


class CrossFitting:
    """No fit, and no choice between fits, sees the target of a row that it predicts.

    Leaving out single rows would not do: among rows with equal predictors, that ranks them by their own value.
    `regressor` is the user's, to take the place of the built-in models.
    """

    def __init__(self, design: Design, regressor: Any = None) -> None:
        self.design = design
        self.regressor = regressor
        self.linear_models = LinearModels(design)
        self.screen = Screen(design)
        self.new_model: Callable[[], ScoreModel] = (
            NonlinearRefinement if regressor is None else partial(UserRegressor, regressor)
        )

    @cached_property
    def scales(self) -> list[Scale]:
        """Prepare the linear models of values. A user's regressor takes their place too."""
        return scales_of(self.design) if self.regressor is None else []


class OtherFeatures:
    """These are the `models` without one unit's `members`. Every `target` is centred and in the design's order."""

    def __init__(self, models: CrossFitting, members: Sequence[int]) -> None:
        self.models = models
        self.members = members
        self._known: list[tuple[Floats, Prediction]] = []

    @cached_property
    def value_models(self) -> list[ValueModels]:
        return [ValueModels(scale, self.members) for scale in self.models.scales]

    @cached_property
    def _barred(self) -> Barred:
        columns = np.flatnonzero(is_among(self.models.design.owner, self.members))
        return self.models.linear_models.regressions.barring(columns)

    def linear(self, target: Floats) -> LinearFit:
        """Predict the target out of fold with the linear models alone."""
        linear_models = self.models.linear_models
        coefficients = linear_models.coefficients(target, self._barred)
        fits = linear_models.fits(coefficients)
        return LinearFit(linear_models.out_of_fold(coefficients, fits), coefficients, fits)

    def predict(self, target: Floats, linear_fit: LinearFit | None = None) -> Prediction:
        """Predict the target out of fold with the score model. Its `linear_fit` saves work, if it is at hand."""
        design = self.models.design
        linear, coefficients, fits = linear_fit or self.linear(target)
        candidates = self.models.screen.by_fold(target, fits, self.members)
        values = linear.copy()
        for fold, fit, screened in zip(design.folds, fits, candidates, strict=True):
            inputs = FoldInputs(design, fold, self.members, fit[fold.train], linear[fold.test], screened)
            model = self.models.new_model()
            model.fit(inputs, target[fold.train])
            values[fold.test] = model.predict()
        is_linear = 2 * candidates.count(None) > len(candidates)
        return Prediction(values, linear, is_linear, FirstFold(coefficients[0], candidates[0]))

    def predict_once(self, target: Floats, linear_fit: LinearFit | None = None) -> Prediction:
        """Predict, and remember it. Both tests of need ask for y, and each class asks for the unit's directions."""
        for known_target, prediction in self._known:
            if np.array_equal(known_target, target):
                return prediction
        self._known.append((target, self.predict(target, linear_fit)))
        return self._known[-1][1]

    def first_fold(self, target: Floats) -> FirstFold:
        """Return what `predict` would give as its `first_fold`, without fitting a score model."""
        linear_models = self.models.linear_models
        coefficients = linear_models.coefficients(target, self._barred)[:1]
        fit = linear_models.fits(coefficients)[0]
        return FirstFold(coefficients[0], self.models.screen.candidates(0, target, fit, self.members))


def centred_either_way(y: Floats) -> tuple[int, Floats]:
    """Return a sign, and y times that less its mean. Not even the rounding depends on which of two classes is first."""
    sign = 1 if y[0] > y.mean() else -1
    shifted = sign * (y - y[0])
    return sign, shifted - shifted.mean()
