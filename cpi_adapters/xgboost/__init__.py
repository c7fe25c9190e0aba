"""XGBoost's boosted trees and random forests."""

import json
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.xgboost.adapter import XGBoostAdapter
from cpi_adapters.xgboost.declared import objective_of
from cpi_adapters.xgboost.native import recorded_features


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [XGBoostAdapter()]


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    return recorded_features(model) if XGBoostAdapter().accepts(model) else None


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    return objective_of(model) if XGBoostAdapter().accepts(model) else None


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    """Give the copies of a model that stopped early its number of rounds. Those of an unfitted one find their own."""
    if not descends_from(model, "xgboost", "XGBModel"):
        return None
    from sklearn.base import clone

    if model.__sklearn_is_fitted__():
        _require_own_settings(model)
    if hasattr(model, "best_iteration"):
        callbacks = [each for each in model.callbacks or () if not descends_from(each, "xgboost", "EarlyStopping")]
        settings = {"early_stopping_rounds": None, "callbacks": callbacks or None}
        return clone(model).set_params(n_estimators=model.best_iteration + 1, **settings)
    if model.early_stopping_rounds:
        from cpi_adapters.gradient_trees.early_stopping import EarlyStopped

        return EarlyStopped(clone(model))
    return clone(model)


def _require_own_settings(model: Any) -> None:
    """A file keeps no settings. Its booster names no metric, where training leaves at least the default one."""
    booster = model.get_booster()
    learner = json.loads(booster.save_config())["learner"]
    was_trained = learner["metrics"] or model.get_params().get("disable_default_eval_metric")
    if not was_trained or booster.num_boosted_rounds() > model.get_num_boosting_rounds():
        raise cpi.UnsupportedModelError(
            "This XGBoost model was loaded from a file, or trained on from another, so its settings are not those of "
            "its trees. Pass an unfitted one with the settings of the fit."
        )
