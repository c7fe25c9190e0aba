"""LightGBM's own leaves and predictions."""

from typing import Any

import numpy as np

from cpi_adapters.gradient_trees.native import in_model_order, with_complements
from cpi_adapters.lightgbm.source import booster_of, has_two_classes
from cpi_adapters.lightgbm.text import TextModel


def own_leaves(model: Any, X: Any) -> np.ndarray:
    return _ask(booster_of(model), X, pred_leaf=True)


def own_prediction(model: Any, X: Any) -> np.ndarray:
    booster = booster_of(model)
    predicted = _ask(booster, X)
    if predicted.ndim == 2:
        return predicted
    # Only the text names the objective without its aliases. One round of it is quickly written.
    first = TextModel(booster.model_to_string(num_iteration=1))
    return with_complements(predicted) if has_two_classes(model, first.objective, first.is_forest) else predicted


def _ask(booster: Any, X: Any, **what: bool) -> np.ndarray:
    return booster.predict(in_model_order(X, booster.feature_name()), **what)
