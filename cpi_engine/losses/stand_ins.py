"""Estimators whose predictions are already made, since a scorer asks an estimator for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from cpi_engine.arrays import Floats
from cpi_engine.data import Label, as_table


class _Made(BaseEstimator):  # type: ignore[misc]
    """Answers only for its own `table`, and notes which methods were `asked`."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.asked = set[str]()

    def _answer(self, method: str, X: Any, answer: Any) -> Any:
        self.asked.add(method)
        if X is not self.table and not np.array_equal(
            *(pd.DataFrame(as_table(rows)).astype(str).to_numpy(str) for rows in (X, self.table))
        ):
            raise ValueError("a scorer must predict for X as it is given, and may take some of the rows afterwards")
        return answer


class MadeNumbers(RegressorMixin, _Made):  # type: ignore[misc]
    def __init__(self, table: Any, numbers: Floats) -> None:
        super().__init__(table)
        self.numbers = numbers

    def predict(self, X: Any) -> Floats:
        return self._answer("predict", X, self.numbers)


class MadeClasses(ClassifierMixin, _Made):  # type: ignore[misc]
    def __init__(self, table: Any, labels: Any, shares: Floats, classes: Sequence[Label]) -> None:
        super().__init__(table)
        self.labels, self.shares, self.classes = labels, shares, classes
        self.classes_ = np.sort(np.array(classes))

    def predict(self, X: Any) -> Any:
        return self._answer("predict", X, self.labels)

    def predict_proba(self, X: Any) -> Floats:
        return self._answer("predict_proba", X, self.shares)

    @available_if(lambda self: len(self.classes) == 2)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Return scores in the order of the model's own."""
        return self._answer("decision_function", X, self.shares[:, 1])
