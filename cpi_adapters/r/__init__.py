"""Forests from R, as saved or as exported to JSON."""

import cpi_engine as cpi
from cpi_adapters.r.exported import CforestAdapter, RandomForestAdapter
from cpi_adapters.r.ranger import RangerAdapter
from cpi_adapters.r.saved_adapter import SavedAdapter


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [RangerAdapter(), RandomForestAdapter(), CforestAdapter(), SavedAdapter()]
