"""A statsmodels fit as an estimator, so that copies of it can be fitted on other rows."""

import re
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.statsmodels.declared import design_matrix, labels_of, offsets_of

BY_LIKELIHOOD = ("Logit", "Probit", "Poisson", "NegativeBinomial")
KINDS = ("GLM", "OLS", "WLS", "QuantReg", "PHReg", *BY_LIKELIHOOD)
TOLERANCE = 0.01  # of the spread of the linear predictor. Optimizers differ by less


def refitted(fit: Any) -> "Refitted":
    """Prove that a copy is the same model: on the fit's own rows it must find the fit's own coefficients."""
    model = fit.model
    kind = type(model).__name__
    if kind not in KINDS or model.exog is None:
        raise cpi.UnsupportedModelError(f"A fit of statsmodels' {kind} cannot be repeated on other rows.")
    y = {"time": model.endog, "event": model.status} if kind == "PHReg" else model.endog
    offsets = list(offsets_of(model).values())
    with warnings.catch_warnings(action="ignore"):
        again = _fit(fit, model.exog, y, _weights_of(model), sum(offsets) if offsets else None)
    own, repeated = (model.exog @ np.asarray(each.params)[: model.exog.shape[1]] for each in (fit, again))
    if not np.sqrt(np.mean((own - repeated) ** 2)) <= TOLERANCE * (own.std() or 1):
        raise cpi.UnsupportedModelError(
            f"A plain {kind} does not give this fit's coefficients, so it had more: a penalty, constraints, strata, or "
            "numbers of trials."
        )
    return Refitted(lambda: fit)


def _weights_of(model: Any) -> np.ndarray | None:
    names = ("var_weights", "freq_weights") if hasattr(model, "family") else ("weights",)
    weights = np.prod([np.broadcast_to(getattr(model, name, 1.0), len(model.endog)) for name in names], axis=0)
    return weights if np.ptp(weights) else None


def _require_the_fits_data(model: Any, y: Any, weight: Any) -> None:
    if weight is None and _weights_of(model) is not None:
        raise cpi.UnsupportedModelError("This fit had weights. Pass each row's as sample_weight= (--weight).")
    left = str(getattr(model, "formula", None) or "").partition("~")[0].strip()
    is_transformed = left and not re.fullmatch(r"\w+|`.*`|[CQ]\([^()]*\)", left)
    if is_transformed and not (np.asarray(y).dtype.names or np.isin(y, model.endog).all()):
        raise cpi.UnsupportedModelError(f"This fit predicts {left}, and y does not hold its values. Pass these as y.")


class Refitted(BaseEstimator):  # type: ignore[misc]
    """`original` returns the fit. It is a function, since a clone would copy all the fit's data."""

    def __init__(self, original: Callable[[], Any]) -> None:
        self.original = original

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> "Refitted":
        _require_the_fits_data(self.original().model, y, sample_weight)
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


def _fit(original: Any, matrix: np.ndarray, y: Any, weight: Any, offset: Any) -> Any:
    from statsmodels.regression.linear_model import WLS

    model = original.model
    kind, name = type(model), type(model).__name__
    if name == "GLM":
        family = deepcopy(model.family)
        if descends_from(family, "statsmodels", "Binomial"):  # it holds the trials of the fit's own rows
            family.n = 1
        return kind(y.astype(float), matrix, family=family, offset=offset, var_weights=weight).fit()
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
