"""LightGBM's boosted trees and random forests."""

from math import inf
from numbers import Real
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lightgbm.adapter import LightGBMAdapter
from cpi_adapters.lightgbm.declared import objective_of
from cpi_adapters.lightgbm.features import recorded_features
from cpi_adapters.lineage import descends_from

# LightGBM's names for one setting each.
PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
ROUNDS = (
    "n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds",
    "nrounds", "num_boost_round", "max_iter",
)  # fmt: skip


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [LightGBMAdapter()]


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return recorded_features(model) if LightGBMAdapter().accepts(model) else None


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    return objective_of(model) if LightGBMAdapter().accepts(model) else None


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    """Give the copies of a model that stopped early its number of rounds. Those of an unfitted one find their own."""
    if not descends_from(model, "lightgbm", "LGBMModel"):
        return None
    settings = model.get_params()
    if is_fitted := model.__sklearn_is_fitted__():
        _require_own_settings(settings, model.booster_)
    if is_fitted and model.best_iteration_:
        kept = {name: value for name, value in settings.items() if name not in (*PATIENCE, *ROUNDS)}
        return type(model)(**kept, n_estimators=model.best_iteration_)
    if any(settings.get(name) for name in PATIENCE):
        from cpi_adapters.gradient_trees.early_stopping import EarlyStopped

        return EarlyStopped(type(model)(**settings))
    return type(model)(**settings)


def _require_own_settings(settings: dict[str, Any], booster: Any) -> None:
    used = booster.params
    changed = [name for name, value in settings.items() if isinstance(value, Real) and used.get(name, value) != value]
    if changed or booster.current_iteration() > used.get("num_iterations", inf):
        raise cpi.UnsupportedModelError(
            f"This LightGBM model was not fitted by its settings alone: its {changed[0] if changed else 'rounds'} "
            "changed, as through a callback or init_model."
        )
