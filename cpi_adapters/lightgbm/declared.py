"""What a LightGBM model was fitted to predict."""

from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import read_once
from cpi_adapters.lightgbm.links import RANKING, link_of
from cpi_adapters.lightgbm.source import booster_of, text_of
from cpi_adapters.lightgbm.text import TextModel
from cpi_adapters.lineage import descends_from

DEFAULT_ALPHA, DEFAULT_POWER = 0.9, 1.5
OTHER_WORDS_FOR_OBJECTIVE = ("objective_type", "app", "application", "loss")


def objective_of(model: Any) -> cpi.Objective:
    name, settings = _settings(model)
    targets: tuple[cpi.Target, ...] = ()
    if name == "quantile":
        targets = (cpi.Target(quantile=float(settings.get("alpha", DEFAULT_ALPHA))),)
    is_ranker = descends_from(model, "lightgbm", "LGBMRanker")
    if is_ranker or name in RANKING:
        targets = (cpi.Target(score="rank"),)
    link = link_of(name)
    return cpi.Objective(
        targets=targets,
        link=None if link == "softmax" else link,
        has_offset=None,
        offset_keyword="init_score",
        starts_at_offset=True,
        query_keywords=_query_keywords if is_ranker else None,
        tweedie_power=float(settings.get("tweedie_variance_power", DEFAULT_POWER)) if name == "tweedie" else None,
    )


def _settings(model: Any) -> tuple[str, dict[str, Any]]:
    """Return the objective's name and the parameters."""
    if isinstance(model, Path):
        return read_once(model, _settings_of_file)
    if descends_from(model, "lightgbm", "LGBMModel") and not model.__sklearn_is_fitted__():
        settings = model.get_params()
        default = "binary" if descends_from(model, "lightgbm", "LGBMClassifier") else "regression"
        name = next(filter(None, map(settings.get, (*OTHER_WORDS_FOR_OBJECTIVE, "objective"))), default)
        return name.lower() if isinstance(name, str) else "custom", settings
    return _settings_of_text(booster_of(model).model_to_string(num_iteration=1))


def _settings_of_file(path: Path) -> tuple[str, dict[str, Any]]:
    return _settings_of_text(text_of(path))


def _settings_of_text(text: str) -> tuple[str, dict[str, Any]]:
    parsed = TextModel(text)
    return parsed.objective, parsed.parameters


def _query_keywords(queries: np.ndarray) -> dict[str, Any]:
    return {"group": np.unique(queries, return_counts=True)[1]}
