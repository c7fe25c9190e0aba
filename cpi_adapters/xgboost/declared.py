"""What an XGBoost model was fitted to predict."""

import json
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import read_once
from cpi_adapters.lineage import descends_from
from cpi_adapters.xgboost.document import flattened, read_document
from cpi_adapters.xgboost.links import QUANTILE, RANKING, SQUARED, base_margin, link_of
from cpi_adapters.xgboost.source import booster_of

SCORES: dict[str, Any] = {"survival:cox": "risk", "survival:aft": "time", **dict.fromkeys(RANKING, "rank")}


def objective_of(model: Any) -> cpi.Objective:
    settings = _settings(model)
    name = settings["objective"]
    targets: tuple[cpi.Target, ...] = ()
    if name == QUANTILE:
        targets = tuple(cpi.Target(quantile=round(level, 6)) for level in _numbers(settings["quantile_alpha"]))
    elif name in SCORES:
        targets = (cpi.Target(score=SCORES[name]),)
    if len(targets) > 1:  # each has a start of its own, which one offset cannot replace
        return cpi.Objective(targets=targets)
    link = "exp" if name.startswith("survival:") else link_of(name)
    start = base_margin(name, np.array(_numbers(settings["base_score"])), (3, 2))[0] if "base_score" in settings else 0
    return cpi.Objective(
        targets=targets,
        link=None if link == "softmax" else link,
        start=float(start),
        has_offset=None,
        offset_keyword="base_margin",
        starts_at_offset=True,
        query_keywords=_query_keywords if descends_from(model, "xgboost", "XGBRanker") else None,
        survival_y=_signed_times,
        tweedie_power=round(float(settings.get("tweedie_variance_power", 1.5)), 6) if name == "reg:tweedie" else None,
    )


def _settings(model: Any) -> dict[str, Any]:
    if isinstance(model, Path):
        return read_once(model, _settings_of_file)
    if descends_from(model, "xgboost", "XGBModel") and not model.__sklearn_is_fitted__():
        settings = {
            key: value for key, value in model.get_params().items() if value is not None and key != "base_score"
        }
        return settings | {
            "objective": settings["objective"] if isinstance(settings.get("objective"), str) else SQUARED
        }
    return _settings_of_learner(json.loads(booster_of(model).save_config())["learner"])


def _settings_of_file(path: Path) -> dict[str, Any]:
    return _settings_of_learner(read_document(path.read_bytes())["learner"])


def _settings_of_learner(learner: dict[str, Any]) -> dict[str, Any]:
    known = {"objective": learner["objective"]["name"], "base_score": learner["learner_model_param"]["base_score"]}
    return flattened(learner["objective"]) | known


def _numbers(setting: Any) -> list[float]:
    """Read one number or several, which a fitted model stores as text."""
    parts = setting.strip("[]() ").split(",") if isinstance(setting, str) else np.ravel(setting)
    return [float(part) for part in parts if str(part).strip()]


def _query_keywords(queries: np.ndarray) -> dict[str, Any]:
    return {"qid": queries}


def _signed_times(time: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    return np.where(is_seen, time, -time)
