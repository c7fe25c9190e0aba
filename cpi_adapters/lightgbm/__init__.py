"""LightGBM's boosted trees and random forests."""

import cpi_engine as cpi
from cpi_adapters.lightgbm.adapter import LightGBMAdapter


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [LightGBMAdapter()]
