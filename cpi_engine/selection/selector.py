"""`select` as a scikit-learn selector."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from cpi_engine.arrays import Bools
from cpi_engine.data import as_table, columns_at, has_names, is_foreign_frame, name_of_column
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.keywords import (
    BY_ROW,
    KeywordParameters,
    Names,
    keywords_of,
    takes,
    with_defaults,
)
from cpi_engine.models import unfitted_copy
from cpi_engine.pickles import public
from cpi_engine.selection.select import select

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

    def fit(self, X: Any, y: Any, groups: Any = None, **by_row: Any) -> "Selector":
        """Choose the columns. `groups` labels each row's cluster, as for scikit-learn's splitters.

        It also takes `sample_weight`, `order`, `exposure` and `offset`, with a value for each row.

        Examples
        --------
        >>> selector.fit(X[:, [0, 3, 5]], y).get_support().tolist()
        [True, True, False]
        """
        if unknown := sorted(by_row.keys() - set(FIT_KEYWORDS)):
            raise TypeError(f"fit got an unexpected keyword argument {unknown[0]!r}")
        if y is None:
            raise CPIError("Selector requires y to be passed, but the target y is None.")
        if not _is_frame(X):
            X = _as_array(X)
        table = as_table(X)
        if table.shape[0] == 1:
            raise DataMismatchError("With 1 sample, no row can be held out. Fit on more rows.")
        keywords = self.get_params(deep=False)
        keywords |= {name: values for name, values in (by_row | {"clusters": groups}).items() if values is not None}
        self.selection_ = select(unfitted_copy(keywords.pop("estimator")), X, y, **keywords)
        self.n_features_in_ = table.shape[1]
        names = [f"x{position}" for position in range(table.shape[1])]
        self.__dict__.pop("feature_names_in_", None)
        if has_names(table):
            names = [str(name_of_column(name)) for name in table.columns]
            self.feature_names_in_ = np.array(names, object)
        self.support_ = np.isin(names, self.selection_.kept)
        return self

    def transform(self, X: Any) -> Any:
        """Return the kept columns.

        Examples
        --------
        >>> selector.transform(X[:, [0, 3, 5]]).shape
        (300, 2)
        """
        check_is_fitted(self)
        if _is_frame(X) and list(as_table(X).columns) == list(getattr(self, "feature_names_in_", ())):
            return columns_at(X, self.get_support(indices=True))
        return super().transform(X)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self.estimator.__sklearn_tags__().input_tags
        tags.target_tags.required = True
        return tags

    def _more_tags(self) -> dict[str, Any]:  # for scikit-learn before 1.6
        return {"allow_nan": self.estimator._get_tags()["allow_nan"], "requires_y": True}


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") or is_foreign_frame(X)


def _as_array(X: Any) -> Any:
    """Check X as scikit-learn does, but leave text and missing values to the estimator."""
    finite = "ensure_all_finite" if hasattr(BaseEstimator, "__sklearn_tags__") else "force_all_finite"
    array = check_array(X, accept_sparse="csr", dtype=None, **{finite: False})
    with suppress(ValueError):
        return array.astype(float) if array.dtype == object else array
    return array
