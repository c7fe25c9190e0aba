"""The user's `score_model`: a scikit-learn regressor in place of the built-in models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.errors import CPIError
from cpi_engine.score_models.design import is_among
from cpi_engine.score_models.levels import predictor_table
from cpi_engine.score_models.protocol import FoldInputs


class UserRegressor:
    """This `ScoreModel` fits a clone of the regressor on all allowed columns, and on the level means that matter."""

    def __init__(self, regressor: Any) -> None:
        from sklearn.base import clone

        self._regressor = clone(regressor, safe=False)

    def fit(self, inputs: FoldInputs, target: Floats) -> None:
        columns = np.flatnonzero(~is_among(inputs.design.owner, inputs.excluded))
        level_features = inputs.candidates.level_features if inputs.candidates else []
        table = predictor_table(inputs.design, inputs.fold, columns, level_features, target).T.astype(np.float64)
        train_table, self._test_table = table[: len(target)], table[len(target) :]
        self._has_data = train_table.size > 0
        if self._has_data:
            with _reporting_failure():
                self._regressor.fit(train_table, target)

    def predict(self) -> Floats:
        if not self._has_data:
            return np.zeros(len(self._test_table))
        with _reporting_failure():
            predicted = np.ravel(self._regressor.predict(self._test_table))
        if not np.isfinite(predicted).all():
            raise CPIError("The score_model predicted NaN or infinity. Choose another, or leave it out.")
        return predicted


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CPIError(f"The score_model failed: {error}. Choose another, or leave it out.") from error


def require_regressor(model: Any) -> None:
    usable = hasattr(model, "fit") and hasattr(model, "predict") and not isinstance(model, type)
    if model is not None and (not usable or hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise CPIError(
            f"score_model must be a regressor with fit and predict, such as Ridge(), not {model!r}. "
            "It predicts categories too, through their indicators."
        )


def describe_regressor(model: Any) -> str | None:
    return None if model is None else " ".join(repr(model).split())
