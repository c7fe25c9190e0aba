"""scikit-learn's forests and boosted trees, and its wrappers around any forest."""

import cpi_engine as cpi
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
