"""What a LightGBM model was fitted to predict."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import read_once
from cpi_adapters.lightgbm.features import read_features
from cpi_adapters.lightgbm.links import MAIN_NAMES, RANKING, link_of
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
    link: Any = link_of(name)
    slope = float(settings.get("sigmoid", 1)) if name == "binary" else 1
    if slope != 1:
        link = partial(_shift_with_slope, slope)
    return cpi.Objective(
        targets=targets,
        link=None if link == "softmax" else link,
        has_offset=None,
        offset_keyword="init_score",
        starts_at_offset=slope == 1,
        column_keywords=_column_keywords(model),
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
        return MAIN_NAMES.get(name.lower(), name.lower()) if isinstance(name, str) else "custom", settings
    return _settings_of_text(booster_of(model).model_to_string(num_iteration=1))


def _settings_of_file(path: Path) -> tuple[str, dict[str, Any]]:
    return _settings_of_text(text_of(path))


def _settings_of_text(text: str) -> tuple[str, dict[str, Any]]:
    parsed = TextModel(text)
    return parsed.objective, parsed.parameters


def _shift_with_slope(slope: float, predicted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """LightGBM adds the offset to the raw score, and then multiplies the sum by its setting `sigmoid`."""
    from scipy.special import expit, logit

    return expit(logit(predicted.clip(0, 1)) + slope * offsets)


def _column_keywords(model: Any) -> dict[str, list[int]]:
    """Return the columns that were split as categories, unless they are just those that pandas marked as such."""
    if not descends_from(model, "lightgbm", "LGBMModel") or not model.__sklearn_is_fitted__():
        return {}
    parsed = TextModel(booster_of(model).model_to_string(num_iteration=1))
    split = [index for index in range(len(parsed.names)) if parsed.is_categorical(index)]
    with suppress(cpi.InBagError):
        features = read_features(parsed, None, None)
        if split == [index for index, feature in enumerate(features) if feature.categories is not None]:
            return {}
    return {"categorical_feature": split}


def _query_keywords(queries: np.ndarray) -> dict[str, Any]:
    return {"group": np.unique(queries, return_counts=True)[1]}
