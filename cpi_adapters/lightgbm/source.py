"""A LightGBM model as the user gave it, a wrapper, a Booster or a file, with its own leaves and predictions."""

from pathlib import Path
from typing import Any

import numpy as np

from cpi_adapters.gradient_trees.native import in_model_order, read_once, with_complements
from cpi_adapters.lightgbm.text import TextModel
from cpi_adapters.lineage import descends_from, import_backend, unfitted


def text_of(model: Any) -> str:
    """A Booster writes its rounds up to the best iteration, which are those that it predicts with."""
    return model.read_text(encoding="utf-8-sig") if isinstance(model, Path) else booster_of(model).model_to_string()


def booster_of(model: Any) -> Any:
    if isinstance(model, Path):
        return read_once(model, _read_booster)
    if not descends_from(model, "lightgbm", "LGBMModel"):
        return model
    if not model.__sklearn_is_fitted__():
        raise unfitted(model)
    return model.booster_


def has_two_classes(model: Any, objective: str, is_forest: bool) -> bool:
    """Whether a model's single raw score stands for two classes. In a random forest, binary always does."""
    is_classifier = descends_from(model, "lightgbm", "LGBMClassifier")
    if is_forest:
        return objective == "binary" or (is_classifier and objective == "cross_entropy")
    return is_classifier or (objective == "binary" and not descends_from(model, "lightgbm", "LGBMRegressor"))


def _read_booster(path: Path) -> Any:
    lightgbm, text = import_backend("lightgbm", f"Predicting from {path}"), text_of(path)
    TextModel(text)  # LightGBM's own reader can end the process on a file that is cut short
    return lightgbm.Booster(model_str=text)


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
