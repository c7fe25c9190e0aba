"""LightGBM's boosted trees and random forests."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lightgbm.adapter import LightGBMAdapter
from cpi_adapters.lightgbm.features import recorded_features


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [LightGBMAdapter()]


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return recorded_features(model) if LightGBMAdapter().accepts(model) else None
