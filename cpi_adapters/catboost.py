"""The columns of a CatBoost model, which is asked through its own `predict`."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    if not descends_from(model, "catboost", "CatBoost"):
        return None
    names = model.feature_names_ or []
    is_unnamed = names == [str(index) for index in range(len(names))]
    return [cpi.Feature(name=None if is_unnamed else name) for name in names]
