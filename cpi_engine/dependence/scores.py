"""A unit's balancing score: the mean and the spread that the other features predict for each of its columns."""

from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import mid_ranks
from cpi_engine.dependence.design import Design, stepped
from cpi_engine.dependence.linear import LinearModels
from cpi_engine.dependence.nonlinear import refined_prediction
from cpi_engine.dependence.screen import Screen
from cpi_engine.errors import CPIError

MOST_TARGETS = 16
SD_PER_MEAN_DEVIATION = np.sqrt(np.pi / 2)


class Score(NamedTuple):
    """`coordinates` is coordinates by the design's positions, all on the scale of the unit's own columns."""

    coordinates: Floats
    r_squared: float


class ScoreModels:
    """Every prediction is made out of fold, so that a row's score knows nothing of its own value.

    Leaving out single rows would not do: among rows with equal predictors, that ranks them by their own value.
    """

    def __init__(self, design: Design, regressor: Any = None) -> None:
        self.design, self.regressor = design, regressor
        self.linear = LinearModels(design) if regressor is None else None

    def score(self, members: tuple[int, ...]) -> Score:
        targets = self._targets(members)
        coordinates, errors = [], 0.0
        for target in targets:
            coordinates.append(self._predict(target, members))
            deviation = np.abs(target - coordinates[-1])
            errors += deviation @ deviation
            deviation -= deviation.mean()
            two_valued = not ((target > target.min()) & (target < target.max())).any()  # then the mean says it all
            if not two_valued and self._varies(deviation, coordinates[-1], members):
                coordinates.append(SD_PER_MEAN_DEVIATION * self._predict(deviation, members))
        total = (targets**2).sum()
        return Score(
            np.array(coordinates).reshape(-1, targets.shape[1]), max(1 - errors / total, 0) if total else np.nan
        )

    def _varies(self, deviation: Floats, mean: Floats, members: tuple[int, ...]) -> bool:
        """Whether the spread follows a predictor or the mean. A model of a constant spread would only add noise."""
        bins = np.vstack([self.design.bins, stepped(mid_ranks(mean))])
        usable = np.append(~np.isin(self.design.features, members), True)
        return Screen(bins, np.append(self.design.is_nominal, False), deviation).finds_any(usable)

    def _targets(self, members: tuple[int, ...]) -> Floats:
        """The members' columns. Past `MOST_TARGETS`, they are added up in turn."""
        targets, n_columns = np.zeros((MOST_TARGETS, len(self.design.rows))), 0
        for member in members:
            for column in self.design.coded(member):
                targets[n_columns % MOST_TARGETS] += column
                n_columns += 1
        return targets[:n_columns]

    def _predict(self, target: Floats, members: tuple[int, ...]) -> Floats:
        design = self.design
        own = np.isin(design.owner, members)
        if own.all() or len(design.folds) < 2:
            return np.zeros(len(target))
        if self.linear is None:
            return self._by_regressor(target, np.flatnonzero(~own))
        linear = self.linear.predict(target, np.flatnonzero(own))
        return refined_prediction(design, target, linear, ~np.isin(design.features, members))

    def _by_regressor(self, target: Floats, columns: Ints) -> Floats:
        from sklearn.base import clone

        table, prediction = self.design.matrix[columns].T, np.empty(len(target))
        for fold in self.design.folds:
            model, training = clone(self.regressor, safe=False), self.design.outside(fold)
            model.fit(table[training], target[training])
            prediction[fold] = np.ravel(model.predict(table[fold]))
        if not np.isfinite(prediction).all():
            raise CPIError("The score_model predicted NaN or infinity. Choose another, or leave it out.")
        return prediction
