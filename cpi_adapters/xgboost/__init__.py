"""XGBoost's boosted trees and random forests."""

import cpi_engine as cpi
from cpi_adapters.xgboost.adapter import XGBoostAdapter


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [XGBoostAdapter()]
