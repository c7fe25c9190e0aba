"""Copies of a boosted model that stops early. Its own `fit` would need rows to validate on."""

from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils.metaestimators import available_if

VALIDATION_SHARE = 0.2


class EarlyStopped(BaseEstimator):  # type: ignore[misc]
    """Fits a booster on most of the rows, and validates it on the rest."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **by_row: Any) -> "EarlyStopped":
        strata = y if is_classifier(self.estimator) else None
        parts = train_test_split(X, y, *by_row.values(), test_size=VALIDATION_SHARE, random_state=0, stratify=strata)
        training, validation = parts[::2], parts[1::2]
        keywords = dict(zip(by_row, training[2:], strict=True))
        for name, values in zip(by_row, validation[2:], strict=True):
            keywords[self._for_validation(name)] = [values]
        if type(self.estimator).__module__.startswith("xgboost"):
            keywords["verbose"] = False
        self.estimator_ = self.estimator.fit(*training[:2], eval_set=[tuple(validation[:2])], **keywords)
        return self

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def _for_validation(self, keyword: str) -> str:
        return f"{keyword}_eval_set" if type(self.estimator).__module__.startswith("xgboost") else f"eval_{keyword}"
