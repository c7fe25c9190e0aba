"""Copies of a boosted model that stops early. Its own `fit` would need rows to validate on."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.utils import _safe_indexing  # which scikit-learn documents as public
from sklearn.utils.metaestimators import available_if

from cpi_adapters.lineage import descends_from

VALIDATION_SHARE = 0.2
BY_ROW = {"sample_weight", "base_margin", "init_score", "qid"}


class EarlyStopped(BaseEstimator):  # type: ignore[misc]
    """Fits a booster on most of the rows, and validates it on the rest."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **keywords: Any) -> "EarlyStopped":
        if "eval_set" not in keywords:
            X, y, keywords = self._parted(X, y, keywords)
        if self._is_xgboost:
            keywords.setdefault("verbose", False)
        self.estimator_ = self.estimator.fit(X, y, **keywords)
        return self

    def _parted(self, X: Any, y: Any, keywords: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        """Hold some rows back. Those of a ranker are whole queries, and stay in their order."""
        rows, sizes = np.arange(len(y)), keywords.get("group")
        queries: Any = keywords.get("qid") if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
        if queries is None:
            strata = y if is_classifier(self.estimator) else None
            parts = train_test_split(rows, test_size=VALIDATION_SHARE, random_state=0, stratify=strata)
        else:
            parts = next(GroupShuffleSplit(test_size=VALIDATION_SHARE, random_state=0).split(rows, groups=queries))
        (X_fit, X_held), (y_fit, y_held) = ([_safe_indexing(each, part) for part in parts] for each in (X, y))
        keywords = keywords | {"eval_set": [(X_held, y_held)]}
        for name in BY_ROW & keywords.keys():
            keywords[name], held = [_safe_indexing(keywords[name], part) for part in parts]
            keywords[f"{name}_eval_set" if self._is_xgboost and name != "qid" else f"eval_{name}"] = [held]
        if sizes is not None:
            keywords["group"], held = (np.unique(queries[part], return_counts=True)[1] for part in parts)
            keywords["eval_group"] = [held]
        return X_fit, y_fit, keywords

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

    @property
    def _is_xgboost(self) -> bool:
        return descends_from(self.estimator, "xgboost", "XGBModel")
