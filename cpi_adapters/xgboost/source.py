"""An XGBoost model as the user gave it: a wrapper, a Booster or a file. Each predicts in its own way."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import read_once
from cpi_adapters.lineage import descends_from, import_backend, unfitted
from cpi_adapters.xgboost.document import JsonModel, read_document, wrapper_settings

BEST, ALL = "best", "all"


def booster_of(model: Any) -> Any:
    if isinstance(model, Path):
        return read_once(model, _read_booster)
    if not descends_from(model, "xgboost", "XGBModel"):
        return model
    if not model.__sklearn_is_fitted__():
        raise unfitted(model)
    return model.get_booster()


def missing_value(model: Any, attributes: dict[str, str], given: float | None) -> float:
    if not isinstance(given, Real | None):
        raise cpi.CPIError(f"missing must be a number, not {given!r}.")
    stated = (given, getattr(model, "missing", None), wrapper_settings(attributes).get("missing"), np.nan)
    return float(next(each for each in stated if each is not None))


def rounds_used(model: Any, attributes: dict[str, str], n_rounds: int, wanted: str | None) -> int:
    """A wrapper stops at the best iteration, and so does a file. A Booster's predict goes through all rounds."""
    if wanted not in (None, BEST, ALL):
        raise cpi.CPIError(f"Unknown rounds {wanted!r}. Choose from {BEST!r}, {ALL!r}.")
    if wanted == ALL or (wanted is None and descends_from(model, "xgboost", "Booster")):
        return n_rounds
    best = int(attributes.get("best_iteration", n_rounds))
    if best < 0:
        raise cpi.InvalidModelError(f"The XGBoost model claims {best} as its best iteration. Save the model again.")
    return min(best + 1, n_rounds)


def wrapper_kind(model: Any, attributes: dict[str, str]) -> str | None:
    for name, kind in (("XGBClassifier", "classifier"), ("XGBRegressor", "regressor")):
        if descends_from(model, "xgboost", name):
            return kind
    return wrapper_settings(attributes).get("_estimator_type")


def _read_booster(path: Path) -> Any:
    xgboost, content = import_backend("xgboost", f"Predicting from {path}"), path.read_bytes()
    document = read_document(content)
    if document["learner"]["gradient_booster"]["name"] != "gblinear":
        JsonModel(document)  # XGBoost's own reader trusts the counts and children in a file
    return xgboost.Booster(model_file=bytearray(content))
