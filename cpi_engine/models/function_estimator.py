"""Any way of fitting a model, as a scikit-learn estimator."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cpi_engine.arrays import Floats
from cpi_engine.data import own_columns, own_table, tried_rows
from cpi_engine.errors import CPIError
from cpi_engine.models.conventions import FittedByFunction
from cpi_engine.models.number_targets import Asked
from cpi_engine.models.opening import open_model
from cpi_engine.models.prediction import Prediction, prediction_of
from cpi_engine.models.resolve import resolve
from cpi_engine.pickles import public


@public
class FunctionEstimator(FittedByFunction, BaseEstimator):  # type: ignore[misc]
    """An estimator from a function that fits any model, for `cv`, `select` and `compare`.

    Parameters
    ----------
    fit
        ``fit(X, y)`` returns a fitted model of any kind that `explain` takes, or a function of the rows. Return a
        function if the model needs other columns than X's, or predicts a transform of y. It gets some of the rows, and
        under `select` some of the columns. If it has a parameter `sample_weight` or `groups`, it also gets these rows'
        weights or `clusters`.

    Attributes
    ----------
    model_
        What `fit` returned.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> import numpy as np
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> def fit(X, y):
    ...     of_logarithm = linear_model.LinearRegression().fit(X, np.log(y))
    ...     return lambda rows: np.exp(of_logarithm.predict(rows))
    >>> estimator = cpi.FunctionEstimator(fit)
    >>> cpi.explain(estimator, X, y, cv=5).to_frame().loc["bmi", "verdict"]
    'needed'
    """

    def __init__(self, fit: Callable[..., Any]) -> None:
        self._function = fit

    # The parameter has the name of a method, so it cannot be an attribute.
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"fit": self._function}

    def set_params(self, **parameters: Any) -> "FunctionEstimator":
        self._function = parameters.pop("fit", self._function)
        return super().set_params(**parameters)

    def fit(self, X: Any, y: Any, **keywords: Any) -> "FunctionEstimator":
        """Call the function, and keep what it returns.

        Examples
        --------
        >>> estimator.fit(X, y).predict(X).shape
        (442,)
        """
        model = self._function(X, y, **keywords)
        if model is None:
            raise CPIError("The function of a FunctionEstimator returned None. End it with: return model")
        self.model_ = model
        self._example = tried_rows(own_table(X)), y
        self.__dict__.pop("_prediction", None)
        return self

    def predict(self, X: Any) -> Any:
        numbers = self._numbers(X)
        if hasattr(self, "classes_"):
            return self.classes_[numbers.argmax(axis=1)]
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers

    @available_if(lambda self: hasattr(self, "classes_"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._numbers(X)

    @property
    def classes_(self) -> np.ndarray:
        if not hasattr(self, "model_") or self._prediction.targets[0].classes is None:
            raise AttributeError("It is not fitted, or its model has no classes.")
        return np.array(self._prediction.targets[0].classes)

    @cached_property
    def _prediction(self) -> Prediction:
        rows, y = self._example
        return prediction_of(resolve(open_model(self.model_), rows, None, "held_out"), y, Asked())

    def _numbers(self, X: Any) -> Floats:
        check_is_fitted(self)
        own, model = self._prediction.own, self._prediction.model
        if own is not None:
            return own(own_columns(X, model.inputs))
        assert model.forest is not None
        return model.forest.predict(X)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_prediction"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        tags.estimator_type = self._estimator_type
        return tags

    @property
    def _estimator_type(self) -> str | None:
        """Only a fit shows it."""
        return None if not hasattr(self, "model_") else "classifier" if hasattr(self, "classes_") else "regressor"
