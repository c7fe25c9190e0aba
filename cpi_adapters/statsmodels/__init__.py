"""The fits of statsmodels, which are asked through their own `predict`."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.statsmodels.declared import columns_of, objective_of


def _is_fit(model: Any) -> bool:
    return descends_from(model, "statsmodels", "Results", "ResultsWrapper")


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return columns_of(model) if _is_fit(model) else None


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    if descends_from(model, "cpi_adapters", "Refitted"):
        return objective_of(model.original(), is_original=False)
    return objective_of(model) if _is_fit(model) else None


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    if not _is_fit(model):
        return None
    from cpi_adapters.statsmodels.refitted import refitted

    return refitted(model)
