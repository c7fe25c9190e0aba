"""Predicting any target from the features, out of fold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.errors import CPIError
from cpi_engine.score_models.design import Design, Fold, is_among
from cpi_engine.score_models.linear import LinearModels
from cpi_engine.score_models.nonlinear import predictors, refined_prediction
from cpi_engine.score_models.screen import Leads, Screen


class Clues(NamedTuple):
    """From the first fold: the linear model's `coefficients`, and the screen's `leads`."""

    coefficients: Floats
    leads: Leads | None


class Prediction(NamedTuple):
    """By position. `linear` is the linear model's alone. It `is_linear` if most folds found nothing more."""

    values: Floats
    linear: Floats
    is_linear: bool
    clues: Clues


class CrossFitting:
    """No fit, and no choice between fits, sees the target of a row that it predicts.

    Leaving out single rows would not do: among rows with equal predictors, that ranks them by their own value.
    `regressor` is the user's, to take the place of the built-in models.
    """

    def __init__(self, design: Design, regressor: Any = None) -> None:
        self.design, self.regressor = design, regressor
        self.linear_models, self.screen = LinearModels(design), Screen(design)

    def linear(self, target: Floats, members: Sequence[int]) -> Floats:
        """The target is centred and by position. The features `members` are not used."""
        return self.linear_models.out_of_fold(self.coefficients(target, members))

    def predict(self, target: Floats, members: Sequence[int]) -> Prediction:
        design, coefficients = self.design, self.coefficients(target, members)
        fits = self.linear_models.fits(coefficients)
        linear = self.linear_models.out_of_fold(coefficients, fits)
        values, by_fold = linear.copy(), []
        for index, (fold, fit) in enumerate(zip(design.folds, fits, strict=True)):
            leads = self.screen.leads(index, target, fit, members)
            by_fold.append(leads)
            if self.regressor is not None:
                values[fold.test] = self._by_regressor(fold, target[fold.train], members, leads)
            elif leads is not None:
                both = np.concatenate([fit[fold.train], linear[fold.test]])
                values[fold.test] = refined_prediction(design, fold, target[fold.train], both, leads)
        n_linear = sum(leads is None for leads in by_fold)
        return Prediction(values, linear, 2 * n_linear > len(by_fold), Clues(coefficients[0], by_fold[0]))

    def clues(self, target: Floats, members: Sequence[int]) -> Clues:
        first = self.coefficients(target, members)[:1]
        return Clues(first[0], self.screen.leads(0, target, self.linear_models.fits(first)[0], members))

    def coefficients(self, target: Floats, members: Sequence[int]) -> Floats:
        """Of the linear models, folds by columns."""
        return self.linear_models.coefficients(target, np.flatnonzero(is_among(self.design.owner, members)))

    def _by_regressor(self, fold: Fold, target: Floats, members: Sequence[int], leads: Leads | None) -> Floats:
        from sklearn.base import clone

        columns = np.flatnonzero(~is_among(self.design.owner, members))
        table = predictors(self.design, fold, columns, leads.levels if leads else [], target).T.astype(np.float64)
        if not table.shape[1] or not len(target):
            return np.zeros(len(fold.test))
        model = clone(self.regressor, safe=False)
        try:
            model.fit(table[: len(target)], target)
            predicted = np.ravel(model.predict(table[len(target) :]))
        except ValueError as error:
            raise CPIError(f"The score_model failed: {error}. Choose another, or leave it out.") from error
        if not np.isfinite(predicted).all():
            raise CPIError("The score_model predicted NaN or infinity. Choose another, or leave it out.")
        return predicted


def require_regressor(model: Any) -> None:
    usable = hasattr(model, "fit") and hasattr(model, "predict") and not isinstance(model, type)
    if model is not None and (not usable or hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise CPIError(
            f"score_model must be a regressor with fit and predict, such as Ridge(), not {model!r}. "
            "It predicts categories too, through their indicators."
        )


def describe_regressor(model: Any) -> str | None:
    return None if model is None else " ".join(repr(model).split())
