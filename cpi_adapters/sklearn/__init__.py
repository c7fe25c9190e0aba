"""scikit-learn's forests and boosted trees, and its wrappers around any forest."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.sklearn.declared import objective_of
from cpi_adapters.sklearn.forests import SklearnAdapter, SurvivalAdapter
from cpi_adapters.sklearn.pipelines import Steps as Steps
from cpi_adapters.sklearn.wrappers import WrapperAdapter


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [SklearnAdapter(), SurvivalAdapter(), WrapperAdapter()]


@cpi.hookimpl
def cpi_trusted_types() -> list[str]:
    # skops distrusts a tree because its indices could be out of range. We validate them before any use.
    return ["sklearn.tree._tree.Tree"]


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    return objective_of(model)


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    """Let an encoder take a rare level that its fold lacks, where it would raise an error."""
    if not descends_from(model, "sklearn", "OneHotEncoder", "OrdinalEncoder") or model.handle_unknown != "error":
        return None
    from sklearn.base import clone

    if descends_from(model, "sklearn", "OneHotEncoder"):
        return clone(model).set_params(handle_unknown="ignore")
    unused = -2 if model.encoded_missing_value == -1 else -1
    return clone(model).set_params(handle_unknown="use_encoded_value", unknown_value=unused)
