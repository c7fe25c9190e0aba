"""A statsmodels fit as an estimator, so that copies of it can be fitted on other rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.statsmodels.declared import design_matrix, labels_of

BY_LIKELIHOOD = ("Logit", "Probit", "Poisson", "NegativeBinomial")
KINDS = ("GLM", "OLS", "WLS", "QuantReg", "PHReg", *BY_LIKELIHOOD)


def refitted(fit: Any) -> "Refitted | None":
    """Return None for a fit whose settings cannot be read back, as those of a penalty cannot."""
    model = fit.model
    is_penalized = type(fit).__name__.startswith(("L1", "Regularized"))
    is_stratified = getattr(getattr(model, "surv", None), "nstrat", 1) > 1
    if type(model).__name__ not in KINDS or is_penalized or is_stratified or model.exog is None:
        return None
    return Refitted(lambda: fit)


class Refitted(BaseEstimator):  # type: ignore[misc]
    """`original` returns the fit. It is a function, since a clone would copy all the fit's data."""

    def __init__(self, original: Callable[[], Any]) -> None:
        self.original = original

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> "Refitted":
        matrix = design_matrix(self.original(), X)
        # A fold may lack a level, or a column may say nothing. One constant stays, as the intercept.
        self.columns_ = np.ptp(matrix, axis=0) > 0
        if not descends_from(self.original().model, "statsmodels", "PHReg"):
            self.columns_[np.flatnonzero(~self.columns_ & matrix.any(axis=0))[:1]] = True
        if self._has_classes():
            self.classes_ = self._classes(y)
            y = np.asarray(y) == self.classes_[0 if labels_of(self.original().model) else 1]
        self.fit_ = _fit(self.original(), matrix[:, self.columns_], np.asarray(y), sample_weight, offset)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)] if self._has_classes() else self._numbers(X)

    @available_if(lambda self: self._has_classes())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> np.ndarray:
        shares = np.column_stack([1 - (share := self._numbers(X)), share])
        return shares[:, ::-1] if labels_of(self.original().model) else shares

    def _numbers(self, X: Any) -> np.ndarray:
        matrix = design_matrix(self.original(), X)[:, self.columns_]
        is_cox = descends_from(self.fit_.model, "statsmodels", "PHReg")
        return matrix @ self.fit_.params if is_cox else np.asarray(self.fit_.predict(matrix))

    def _has_classes(self) -> bool:
        model = self.original().model
        is_binomial = descends_from(getattr(model, "family", model), "statsmodels", "Binomial", "BinaryModel")
        return is_binomial and bool(np.isin(model.endog, (0, 1)).all())

    def _classes(self, y: Any) -> np.ndarray:
        """Order y's labels as the original fit does."""
        classes = np.unique(np.asarray(y))
        labels = labels_of(self.original().model)
        return classes if labels is None else classes[np.argsort(cpi.Target(classes=tuple(labels)).encode(classes))]


def _fit(original: Any, matrix: np.ndarray, y: np.ndarray, weight: Any, offset: Any) -> Any:
    from statsmodels.regression.linear_model import WLS

    model = original.model
    kind, name = type(model), type(model).__name__
    if name == "GLM":
        return kind(y.astype(float), matrix, family=model.family, offset=offset, var_weights=weight).fit()
    if name in ("OLS", "WLS"):
        return WLS(y.astype(float), matrix, weights=1.0 if weight is None else weight).fit()
    if weight is not None:
        raise TypeError(f"{name} takes no weights")
    if name == "QuantReg":
        return kind(y, matrix).fit(q=original.q)
    if name == "PHReg":
        return kind(y["time"], matrix, status=y["event"], ties=model.ties).fit()
    settings = {"loglike_method": model.loglike_method} if name == "NegativeBinomial" else {}
    return kind(y.astype(float), matrix, offset=offset, **settings).fit(disp=0, maxiter=200)
