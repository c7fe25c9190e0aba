"""CatBoost's models, live or as a file."""

from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.catboost.adapter import CatBoostAdapter
from cpi_adapters.catboost.copies import unfitted_like
from cpi_adapters.catboost.declared import objective_of
from cpi_adapters.catboost.features import recorded_features
from cpi_adapters.catboost.source import file_format, is_catboost, read_model


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [CatBoostAdapter()]


@cpi.hookimpl
def cpi_open_model(model: Any) -> cpi.Source | None:
    if isinstance(model, Path) and (form := file_format(model)):
        return cpi.Source(read_model(model, form))
    return None


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return recorded_features(model) if is_catboost(model) else None


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    return objective_of(model) if is_catboost(model) else None


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    return unfitted_like(model) if is_catboost(model) else None
