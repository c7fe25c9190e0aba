"""shap's explainers can be called, and so would pass for a function that predicts."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from


@cpi.hookimpl
def cpi_open_model(model: Any) -> None:
    if descends_from(model, "shap", "Explainer"):
        raise cpi.UnsupportedModelError(
            f"This {type(model).__name__} is an explainer of shap, and no model. Pass the model that it was made from. "
            "cpi.contributions(model, X).to_shap() gives values for shap's plots."
        )
