"""Estimators whose predictions are already made, since a scorer asks an estimator for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from cpi_engine.arrays import Floats
from cpi_engine.data import Label


class MadeNumbers(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, numbers: Floats) -> None:
        self.numbers = numbers

    def predict(self, X: Any) -> Floats:
        return self.numbers


class MadeClasses(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, labels: Any, shares: Floats, classes: Sequence[Label]) -> None:
        self.labels, self.shares, self.classes = labels, shares, classes
        self.classes_, self.gave_shares = np.sort(np.array(classes)), False

    def predict(self, X: Any) -> Any:
        return self.labels

    def predict_proba(self, X: Any) -> Floats:
        self.gave_shares = True
        return self.shares
