"""`select` as a scikit-learn selector."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from cpi_engine.arrays import Bools
from cpi_engine.data import as_table, columns_at, is_foreign_frame
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.keywords import (
    BY_ROW,
    KeywordParameters,
    Names,
    Options,
    keywords_of,
    takes,
    with_defaults,
)
from cpi_engine.models import weight_keyword
from cpi_engine.pickles import public
from cpi_engine.selection.select import selection_of

# `fit` takes these with a value for each row, and the clusters under scikit-learn's name.
FIT_KEYWORDS = [name for name in keywords_of("select") if name in BY_ROW and name != "clusters"]


@public
class Selector(KeywordParameters, SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer that keeps the columns which `select` finds. Frames stay frames.

    Parameters
    ----------
    estimator
        The model whose needs decide. Copies of it are fitted.
    tolerance, keep, **keywords
        As for `select`. These `groups` are of columns. A keyword such as `clusters` or `exposure` names a column, which
        is then not passed on. Values for each row, and `sample_weight`, go to `fit`.

    Attributes
    ----------
    selection_
        The whole `Selection`.
    support_
        Whether each column is kept.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.make_friedman1(300, 6, random_state=0)
    >>> selector = cpi.Selector(linear_model.LinearRegression())
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True, **dict.fromkeys(FIT_KEYWORDS)}

    @takes([name for name in keywords_of("select") if name != "sample_weight"], cv=5)
    def __init__(self, estimator: Any, *, tolerance: float = 0.01, keep: Names | None = None, **keywords: Any) -> None:
        self.estimator, self.tolerance, self.keep = estimator, tolerance, keep
        super().__init__(with_defaults(Selector.__init__, keywords))

    def fit(self, X: Any, y: Any, groups: Any = None, **parameters: Any) -> "Selector":
        """Choose the columns. `groups` labels each row's cluster, as for scikit-learn's splitters.

        It also takes `sample_weight`, `order`, `exposure` and `offset`, with a value for each row. Any other parameter
        goes to the `fit` of the estimator's copies.

        Examples
        --------
        >>> selector.fit(X[:, [0, 3, 5]], y).get_support().tolist()
        [True, True, False]
        """
        if y is None:
            raise CPIError("Selector requires y to be passed, but the target y is None.")
        if not _is_frame(X):
            X = _as_array(X)
        table = as_table(X)
        if table.shape[0] == 1:
            raise DataMismatchError("With 1 sample, no row can be held out. Fit on more rows.")
        keywords = self.get_params(deep=False)
        estimator, tolerance, keep = (keywords.pop(name) for name in ("estimator", "tolerance", "keep"))
        by_row = {name: parameters.pop(name, None) for name in FIT_KEYWORDS} | {"clusters": groups}
        if by_row["sample_weight"] is None and hasattr(estimator, "fit"):
            by_row["sample_weight"] = parameters.pop(weight_keyword(estimator) or "", None)
        keywords |= {name: values for name, values in by_row.items() if values is not None}
        options = Options(**keywords, fit_parameters=parameters)
        self.selection_ = selection_of(estimator, X, y, tolerance, keep, options)
        self.n_features_in_ = table.shape[1]
        self._columns = list(getattr(table, "columns", [f"x{position}" for position in range(table.shape[1])]))
        self.__dict__.pop("feature_names_in_", None)
        if _is_frame(X) and all(isinstance(label, str) for label in self._columns):
            self.feature_names_in_ = np.array(self._columns, object)
        self.support_ = np.array([label in self.selection_.kept for label in self._columns])
        return self

    def transform(self, X: Any) -> Any:
        """Return the kept columns.

        Examples
        --------
        >>> selector.transform(X[:, [0, 3, 5]]).shape
        (300, 2)
        """
        check_is_fitted(self)
        if _is_frame(X) and list(as_table(X).columns) == list(
            getattr(self, "feature_names_in_", getattr(self, "_columns", ()))
        ):
            return columns_at(X, self.get_support(indices=True))
        return super().transform(X)

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

        own = super().get_metadata_routing()
        if own.fit.requests["sample_weight"] is not None or not hasattr(self.estimator, "get_metadata_routing"):
            return own
        # The estimator's own request then decides on the weights, as it does in scikit-learn's selectors.
        own.fit.add_request(param="sample_weight", alias=False)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return (
            MetadataRouter(owner="Selector").add_self_request(own).add(estimator=self.estimator, method_mapping=mapping)
        )

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(AttributeError):  # the estimator need not have tags
            tags.input_tags = self.estimator.__sklearn_tags__().input_tags
        tags.target_tags.required = True
        return tags

    def _more_tags(self) -> dict[str, Any]:  # for scikit-learn before 1.6
        allows_nan = hasattr(self.estimator, "_get_tags") and self.estimator._get_tags()["allow_nan"]
        return {"allow_nan": allows_nan, "requires_y": True}


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") or is_foreign_frame(X)


def _as_array(X: Any) -> Any:
    """Check X as scikit-learn does, but leave text and missing values to the estimator."""
    finite = "ensure_all_finite" if hasattr(BaseEstimator, "__sklearn_tags__") else "force_all_finite"
    array = check_array(X, accept_sparse="csr", dtype=None, **{finite: False})
    with suppress(ValueError):
        return array.astype(float) if array.dtype == object else array
    return array
