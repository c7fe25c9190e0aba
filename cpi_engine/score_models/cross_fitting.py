"""Predicting any target from the features, out of fold."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.kernels.products import combine_columns
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.learner import Learner
from cpi_engine.score_models.ridge import Dropped, LinearModels
from cpi_engine.score_models.screen import Predictors, screen
from cpi_engine.score_models.user_regressor import predicted_by
from cpi_engine.score_models.values import Scale, scales_of


class OutOfFold(NamedTuple):
    """Holds predicted `values`, and those of the `linear` model alone, for the rows in the design's order.

    The first fold's linear `coefficients` and the learner's `predictors` show what matters.
    """

    values: Floats
    linear: Floats
    coefficients: Floats
    predictors: Predictors


class ScoreModels:
    """Holds what all fits on one design share. `regressor` is the user's, to take the place of the built-in models."""

    def __init__(self, design: Design, regressor: Any = None) -> None:
        self.design = design
        self.regressor = regressor

    @cached_property
    def linear(self) -> LinearModels:
        return LinearModels(self.design, self.design.matrix[:, : self.design.n_fitted].astype(np.float64))

    @cached_property
    def scales(self) -> list[Scale]:
        """Prepare the linear models of values. A user's regressor takes their place too."""
        return scales_of(self.design) if self.regressor is None else []


class OtherFeatures:
    """These are the `models` without one unit's `members`. Every `target` is centred and in the design's order."""

    def __init__(self, models: ScoreModels, members: Sequence[int]) -> None:
        self.models = models
        self.members = members

    @cached_property
    def _dropped(self) -> Dropped:
        return self.models.linear.without(self.models.design.owner, self.members)

    @cached_property
    def scales(self) -> list[tuple[Scale, Dropped]]:
        return [(scale, scale.models.without(self.models.design.owner, self.members)) for scale in self.models.scales]

    def linear(self, target: Floats) -> tuple[Floats, Floats]:
        """Return each fold's coefficients, and its fit for all the target's rows."""
        coefficients = self.models.linear.coefficients(target, self._dropped)
        return coefficients, combine_columns(self.models.design.matrix, coefficients, 0, len(target))

    def predict(self, target: Floats) -> OutOfFold:
        design, regressor = self.models.design, self.models.regressor
        coefficients, fits = self.linear(target)
        linear = design.out_of_fold(fits)
        predictors = screen(design, target, target - linear, self.members, design.counts)
        if regressor is None:
            values = Learner(design, target, fits, predictors, design.counts).predicted(tuning.FIRST_ROUNDS)
        else:
            values = predicted_by(regressor, design, target, self.members)
        return OutOfFold(values, linear, coefficients[0], predictors)
