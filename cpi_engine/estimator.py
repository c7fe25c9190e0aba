"""Conditional importance as a scikit-learn meta-estimator."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cpi_engine.data import align, as_table
from cpi_engine.errors import CPIError, InBagError
from cpi_engine.losses import LossChoice, loss_for_decisions
from cpi_engine.measures.importance import importance
from cpi_engine.models import load_forest
from cpi_engine.pickles import public
from cpi_engine.sampling import Method, choose_method


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: "ImportanceEstimator", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X)

    method.__name__ = name
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(method)


@public
class ImportanceEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A forest whose `feature_importances_` are conditional, for `SelectFromModel` and `RFECV`.

    Parameters
    ----------
    estimator
        Any supported forest that leaves rows out of its trees' bags. A copy of it is fitted.
    method, loss, n_jobs
        As for `importance`, except that classes are scored by Brier by default.

    Attributes
    ----------
    estimator_
        The fitted forest, to which `predict`, `predict_proba`, `predict_log_proba` and `score` are passed on.
    importance_
        The whole `Importance`, on the out-of-bag rows.
    feature_importances_
        Its values, clipped at 0: the selectors ignore signs, and would take a harmful feature for a useful one.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> wrapped = cpi.ImportanceEstimator(ensemble.RandomForestRegressor(30, max_depth=3, random_state=0))
    """

    def __init__(
        self,
        estimator: Any,
        method: str | Method = "matched",
        *,
        loss: LossChoice | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.method, self.loss, self.n_jobs = estimator, method, loss, n_jobs

    def fit(self, X: Any, y: Any, **fit_params: Any) -> "ImportanceEstimator":
        """Fit the forest with `fit_params`. A `sample_weight` among them weights the importance too.

        Examples
        --------
        >>> X.columns[wrapped.fit(X, y).feature_importances_.argmax()]
        'bmi'
        """
        method, weight = choose_method(self.method), fit_params.get("sample_weight")
        fitted = clone(self.estimator).fit(X, y, **fit_params)
        if as_table(X).shape[0] == 1:
            raise InBagError("With 1 sample, no row can be out of bag. Fit on more rows.")
        forest = load_forest(fitted, X, y, fit_weight=weight)
        loss = self.loss or loss_for_decisions(forest.targets)
        result = importance(forest, X, y, method, loss=loss, sample_weight=weight, n_jobs=self.n_jobs)
        if list(result.values.index) != align(X, forest.inputs)[1]:
            raise CPIError("The pipeline mixes columns, so they have no importance of their own. Wrap only its forest.")
        self.estimator_, self.importance_ = fitted, result
        self._names = [name for name in getattr(X, "columns", ()) if isinstance(name, str)]
        self.feature_importances_ = np.maximum(result.values.to_numpy(), 0)
        return self

    predict = _passed_on("predict")
    predict_proba = _passed_on("predict_proba")
    predict_log_proba = _passed_on("predict_log_proba")

    def score(self, X: Any, y: Any, **params: Any) -> float:
        check_is_fitted(self)
        return self.estimator_.score(X, y, **params)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        # As X spelt them. Some libraries rewrite theirs.
        if not self._names:
            raise AttributeError("X had no names.")
        return np.array(self._names, object)

    def __sklearn_tags__(self) -> Any:
        return copy.deepcopy(self.estimator.__sklearn_tags__())

    # The next two serve scikit-learn before 1.6.
    def _more_tags(self) -> dict[str, Any]:
        return self.estimator._get_tags()

    @property
    def _estimator_type(self) -> str:
        return self.estimator._estimator_type
