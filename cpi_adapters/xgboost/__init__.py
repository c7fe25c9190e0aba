"""XGBoost's boosted trees and random forests."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.xgboost.adapter import XGBoostAdapter
from cpi_adapters.xgboost.native import recorded_features


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [XGBoostAdapter()]


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return recorded_features(model) if XGBoostAdapter().accepts(model) else None
