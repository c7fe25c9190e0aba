"""What a CatBoost model was fitted to predict."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

LOGARITHMIC = ("Poisson", "Tweedie", "LogLinQuantile")
TWO_CLASSES = ("Logloss", "CrossEntropy", "Focal")
SEVERAL_LABELS = ("MultiLogloss", "MultiCrossEntropy")
AS_IT_IS = ("RMSE", "MAE", "MAPE", "Huber", "Quantile", "MultiQuantile", "Expectile", "Lq", "LogCosh")
RANKING = ("YetiRank", "PairLogit", "Query", "GroupQuantile", "LambdaMart", "Stochastic")
WITH_VARIANCE = "RMSEWithUncertainty"


@dataclass(frozen=True)
class DeclaredLoss:
    """A loss such as "Quantile:alpha=0.9", as its name and its settings."""

    name: str
    settings: dict[str, str]
    has_classes: bool

    @classmethod
    def of(cls, model: Any) -> "DeclaredLoss":
        is_classifier = descends_from(model, "catboost", "CatBoostClassifier")
        if stored := stored_params(model).get("loss_function") or _metadata(model, "loss_function"):
            name, settings = stored["type"], dict(stored.get("params", {}))
        else:
            is_ranker = descends_from(model, "catboost", "CatBoostRanker")
            default = "Logloss" if is_classifier else "YetiRank" if is_ranker else "RMSE"
            given = model.get_params()
            name, _, text = str(given.get("objective") or given.get("loss_function") or default).partition(":")
            settings = dict(setting.partition("=")[::2] for setting in text.split(";"))
        knows_classes = model.is_fitted() and not name.startswith(RANKING) and len(model.classes_) > 0
        has_classes = is_classifier or knows_classes or name.startswith((*TWO_CLASSES, *SEVERAL_LABELS, "MultiClass"))
        return cls(name, settings, has_classes)

    @property
    def estimator(self) -> str:
        """Name the class of CatBoost that this loss belongs to."""
        return "CatBoostClassifier" if self.has_classes else "CatBoostRanker" if self.ranks else "CatBoostRegressor"

    @property
    def ranks(self) -> bool:
        return self.name.startswith(RANKING)


def stored_params(model: Any) -> dict[str, Any]:
    return _metadata(model, "params")


def _metadata(model: Any, key: str) -> dict[str, Any]:
    """A sum of models has no "params", and keeps its loss under a key of its own."""
    return json.loads(dict(model.get_metadata()).get(key) or "{}") if model.is_fitted() else {}


def objective_of(model: Any) -> cpi.Objective:
    loss = DeclaredLoss.of(model)
    link: Any = "exp" if loss.name in LOGARITHMIC else "logistic" if loss.name in TWO_CLASSES else None
    # The base class, which load_model often gives, returns raw scores.
    is_raw = type(model).__name__ == "CatBoost" and (loss.has_classes or link is not None)
    needs_help = model.is_fitted() and (is_raw or loss.name in (WITH_VARIANCE, "LogLinQuantile"))
    return cpi.Objective(
        targets=_targets_of(loss),
        predict=partial(_labelled_prediction, model, loss) if needs_help else None,
        link="identity" if loss.name in AS_IT_IS else link,
        has_offset=None,
        offset_keyword="baseline",
        starts_at_offset=True,
        query_keywords=_query_keywords if loss.ranks else None,
        survival_y=_signed_times if loss.name == "Cox" else _bounds,
        tweedie_power=float(loss.settings["variance_power"]) if "variance_power" in loss.settings else None,
    )


def own_prediction(model: Any, loss: DeclaredLoss, X: Any) -> np.ndarray:
    """Ask CatBoost for the mean, or for the probabilities, whichever of its classes holds the model."""
    if loss.has_classes:
        return model.predict(X, prediction_type="Probability")
    if loss.name in LOGARITHMIC:
        return model.predict(X, prediction_type="Exponent")
    return model.predict(X)[:, 0] if loss.name == WITH_VARIANCE else model.predict(X)


def _labelled_prediction(model: Any, loss: DeclaredLoss, X: Any) -> Any:
    prediction = own_prediction(model, loss, X)
    has_labels = loss.has_classes and loss.name not in SEVERAL_LABELS and len(model.classes_) == prediction.shape[1]
    return pd.DataFrame(prediction, columns=model.classes_) if has_labels else prediction


def _targets_of(loss: DeclaredLoss) -> tuple[cpi.Target, ...]:
    if loss.name in ("Quantile", "MultiQuantile", "LogLinQuantile"):
        return tuple(cpi.Target(quantile=float(level)) for level in loss.settings.get("alpha", "0.5").split(","))
    if loss.ranks:
        return (cpi.Target(score="rank"),)
    return {"Cox": (cpi.Target(score="risk"),), "SurvivalAft": (cpi.Target(score="time"),)}.get(loss.name, ())


def _query_keywords(queries: np.ndarray) -> dict[str, Any]:
    return {"group_id": queries}


def _signed_times(time: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    return np.where(is_seen, time, -time)


def _bounds(time: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    return np.column_stack([time, np.where(is_seen, time, -1)])
