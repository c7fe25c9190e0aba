"""Conditional importance as a scikit-learn meta-estimator."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cpi_engine.data import RowLabels, Unit, arrange_units, as_table, is_auto, unit_positions
from cpi_engine.errors import CPIError, InBagError
from cpi_engine.keywords import (
    BY_ROW,
    KeywordParameters,
    Options,
    keywords_of,
    takes,
    with_defaults,
)
from cpi_engine.losses import loss_for_decisions
from cpi_engine.measures.dependence import automatic_groups
from cpi_engine.measures.explain import explanation_of
from cpi_engine.measures.importance import importance
from cpi_engine.measures.problem import prepare
from cpi_engine.models import (
    Model,
    Source,
    declared_type,
    held_against_own_prediction,
    resolve,
    routes_metadata,
    unfitted_copy,
    weight_keyword,
)
from cpi_engine.notes import raise_warnings
from cpi_engine.parallel.workers import Workers
from cpi_engine.pickles import public
from cpi_engine.results import Explanation, Importance
from cpi_engine.sampling import Method, choose_method
from cpi_engine.schema import Forest

# A selector fits many times on the same rows, so these warnings are raised once. Each result still lists them.
ABOUT_ROWS = ("dependent_rows", "duplicate_rows", "few_rows")
PARAMETERS = [name for name in keywords_of("select") if name not in BY_ROW]
_told: set[str] = set()


def _is_news(code: str) -> bool:
    is_news = code not in _told
    _told.add(code)
    return is_news


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: "ImportanceEstimator", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X)

    method.__name__ = name
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))(method)


def _bagged_forest(model: Model) -> Forest | None:
    forest = model.forest
    if forest is None or forest.in_bag is None or forest.in_bag.all():
        return None
    return held_against_own_prediction(forest, model.source.model, model.X)


@public
class ImportanceEstimator(KeywordParameters, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose `feature_importances_` are conditional, for `SelectFromModel` and `RFECV`.

    Parameters
    ----------
    estimator
        Any estimator. A copy of it is fitted. A forest that leaves rows out of its trees' bags is scored on those by
        `importance`, and any other by `explain` with five folds.
    method, loss
        As for `importance`, except that classes are scored by Brier by default.
    groups
        ``{name: [columns]}`` or ``"auto"``. Each member gets its group's value, so that all are kept or dropped
        together.
    **keywords
        The others of `select` that have no value for each row. With one that `importance` lacks, such as `cv`, a forest
        goes through `explain` too.

    Attributes
    ----------
    estimator_
        The fitted copy, to which `predict`, `predict_proba`, `predict_log_proba`, `decision_function` and
        `score` are passed on.
    importance_
        The whole `Importance` or `Explanation`.
    feature_importances_
        Its values, clipped at 0: the selectors ignore signs, and would take a harmful feature for a useful one.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> wrapped = cpi.ImportanceEstimator(ensemble.RandomForestRegressor(30, max_depth=3, random_state=0))
    """

    @takes(PARAMETERS)
    def __init__(self, estimator: Any, method: str | Method = "matched", **keywords: Any) -> None:
        self.estimator, self.method = estimator, method
        super().__init__(with_defaults(ImportanceEstimator.__init__, keywords))

    def fit(self, X: Any, y: Any, **fit_params: Any) -> "ImportanceEstimator":
        """Fit the estimator with `fit_params`. The rows' weights among them weight the importance too.

        Examples
        --------
        >>> X.columns[wrapped.fit(X, y).feature_importances_.argmax()]
        'bmi'
        """
        method = choose_method(self.method)
        fit_params = self._routed("fit", fit_params)
        of_copies = dict(fit_params)
        weight = of_copies.pop(weight_keyword(self.estimator) or "sample_weight", None)
        fitted = unfitted_copy(self.estimator).fit(X, y, **fit_params)
        if as_table(X).shape[0] == 1:
            raise InBagError("With 1 sample, no row can be out of bag. Fit on more rows.")
        defaults = with_defaults(ImportanceEstimator.__init__, {})
        given = {name: value for name, default in defaults.items() if (value := getattr(self, name)) is not default}
        suits_trees = given.keys() <= set(keywords_of("importance"))
        model = resolve(Source(fitted, fit_weight=weight), X, y, "oob" if suits_trees else "cv")
        forest = _bagged_forest(model) if suits_trees else None
        names, groups = model.names, given.get("groups")
        if is_auto(groups):
            groups = automatic_groups(model.table, names, model.inputs, Workers(given.get("n_jobs")))
        keywords: dict[str, Any] = given | {"groups": groups, "sample_weight": weight}
        result: Importance | Explanation
        if forest is None:
            keywords.setdefault("cv", 5)
            model = resolve(Source(unfitted_copy(self.estimator)), X, y, "cv")
            result, notes, *_ = explanation_of(
                prepare(model, y, RowLabels(), Options(**keywords, fit_parameters=of_copies))
            )
            raise_warnings(note for note in notes if note.code not in ABOUT_ROWS or _is_news(note.code))
        else:
            result = importance(forest, X, y, method, **{"loss": loss_for_decisions(forest.targets)} | keywords)
        units = arrange_units([Unit(name, (at,)) for at, name in enumerate(names)], groups, None)[0]
        if list(result.values.index) != [unit.name for unit in units]:
            raise CPIError("The pipeline mixes columns, so they have no importance of their own. Pass cv=5.")
        self.estimator_, self.importance_ = fitted, result
        labels = list(getattr(as_table(X), "columns", ()))
        self._names = labels if all(isinstance(label, str) for label in labels) else []
        self.feature_importances_ = np.maximum(result.values.to_numpy(), 0)[unit_positions(units, len(names))]
        return self

    predict = _passed_on("predict")
    predict_proba = _passed_on("predict_proba")
    predict_log_proba = _passed_on("predict_log_proba")
    decision_function = _passed_on("decision_function")

    def score(self, X: Any, y: Any, **params: Any) -> float:
        check_is_fitted(self)
        return self.estimator_.score(X, y, **self._routed("score", params))

    def get_metadata_routing(self) -> Any:
        mapping = MethodMapping().add(caller="fit", callee="fit").add(caller="score", callee="score")
        return MetadataRouter(owner="ImportanceEstimator").add(estimator=self.estimator, method_mapping=mapping)

    def _routed(self, method: str, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(process_routing(self, method, **parameters).estimator[method]) if routes_metadata() else parameters

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_importances_)

    @property
    def feature_names_in_(self) -> Any:
        # As X spelt them. Some libraries rewrite theirs.
        if not self._names:
            raise AttributeError("X had no names.")
        return np.array(self._names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = declared_type(self.estimator)
        with suppress(AttributeError):  # the estimator need not have tags
            tags = copy.deepcopy(self.estimator.__sklearn_tags__())
        return tags

    # The next two serve scikit-learn before 1.6.
    def _more_tags(self) -> dict[str, Any]:
        return getattr(self.estimator, "_get_tags", dict)()

    @property
    def _estimator_type(self) -> str:
        return self.estimator._estimator_type
