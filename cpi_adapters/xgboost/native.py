"""XGBoost's own leaves and predictions."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import in_model_order, with_complements
from cpi_adapters.lineage import import_backend
from cpi_adapters.xgboost.document import JsonModel, flattened, read_document
from cpi_adapters.xgboost.features import stored_labels
from cpi_adapters.xgboost.links import RAW_LOGIT, has_two_classes
from cpi_adapters.xgboost.source import booster_of, missing_value, rounds_used, wrapper_kind


def recorded_features(model: Any) -> list[cpi.Feature]:
    """Return the columns that the model records. One that is not fitted has none."""
    try:
        booster = booster_of(model)
    except cpi.UnsupportedModelError:
        return []
    if not booster.feature_names:
        return [cpi.Feature()] * booster.num_features()
    labels = _labels_of(booster) if "c" in (booster.feature_types or ()) else {}
    return [cpi.Feature(name=name, categories=labels.get(index)) for index, name in enumerate(booster.feature_names)]


def _labels_of(booster: Any) -> dict[int, tuple[Any, ...]]:
    return stored_labels(JsonModel(read_document(bytes(booster.save_raw("ubj")))))


class Native:
    def __init__(self, model: Any, missing: float | None, rounds: str | None) -> None:
        self.booster = booster_of(model)
        attributes, learner = self.booster.attributes(), json.loads(self.booster.save_config())["learner"]
        self.objective, self.missing = learner["objective"]["name"], missing_value(model, attributes, missing)
        n_rounds = self.booster.num_boosted_rounds()
        is_linear = learner["gradient_booster"]["name"] == "gblinear"  # it keeps only its last round
        self.n_rounds = 0 if is_linear else rounds_used(model, attributes, n_rounds, rounds)
        # A random forest's targets follow from its objective alone.
        is_forest = n_rounds == 1 and int(flattened(learner).get("num_parallel_tree", 1)) > 1
        self.two_classes = has_two_classes(self.objective, None if is_forest else wrapper_kind(model, attributes))

    def leaves(self, X: Any) -> np.ndarray:
        return self._ask(X, pred_leaf=True)

    def predict(self, X: Any) -> np.ndarray:
        from scipy.special import expit, softmax

        if self.objective == "multi:softmax":  # it would name only the winner
            return softmax(self._ask(X, output_margin=True), axis=1)
        predicted = self._ask(X)
        if not self.two_classes:
            return predicted
        return with_complements(expit(predicted) if self.objective == RAW_LOGIT else predicted)

    def _ask(self, X: Any, **what: bool) -> np.ndarray:
        xgboost, names = import_backend("xgboost", "Asking XGBoost"), self.booster.feature_names
        X, settings = in_model_order(X, names), {"missing": self.missing, "enable_categorical": True}
        if (codes := self._codes_with_new_labels(X)) is not None:
            X, settings = codes, {**settings, "feature_types": self.booster.feature_types}
        matrix = xgboost.DMatrix(X, **settings)
        named = bool(names and matrix.feature_names)
        answer = self.booster.predict(matrix, iteration_range=(0, self.n_rounds), validate_features=named, **what)
        return np.asarray(answer, np.float64).reshape(matrix.num_row(), -1)

    def _codes_with_new_labels(self, X: Any) -> np.ndarray | None:
        """None if X has none. Since 3.1 XGBoost refuses a new label, but it still routes a new code."""
        if not isinstance(X, pd.DataFrame) or "category" not in X.dtypes.astype(str).tolist():
            return None
        codes, has_new = X.copy(), False
        for index, known in self._labels.items():
            column = pd.Categorical(X.iloc[:, index])
            new = column.categories.difference(known, sort=False)
            has_new |= len(new) > 0
            numbers = column.set_categories([*known, *new]).codes
            codes.isetitem(index, np.where(numbers < 0, np.nan, numbers))
        return codes.to_numpy(np.float64, na_value=np.nan) if has_new else None

    @cached_property
    def _labels(self) -> dict[int, tuple[Any, ...]]:
        return _labels_of(self.booster)
