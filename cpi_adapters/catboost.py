"""What the engine must know of a CatBoost model, which is asked through its own `predict`."""

import json
from functools import partial
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

ON_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees", "use_best_model")
LOGARITHMIC, LOGISTIC = ("Poisson", "Tweedie"), ("Logloss", "CrossEntropy")
AS_IT_IS = ("RMSE", "MAE", "MAPE", "Huber", "Quantile", "MultiQuantile", "Expectile", "Lq", "LogCosh")
RANKING = ("YetiRank", "PairLogit", "Query", "GroupQuantile", "LambdaMart", "Stochastic")


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    if not descends_from(model, "catboost", "CatBoost"):
        return None
    names = model.feature_names_ or []
    is_unnamed = names == [str(index) for index in range(len(names))]
    return [cpi.Feature(name=None if is_unnamed else name) for name in names]


@cpi.hookimpl
def cpi_model_objective(model: Any) -> cpi.Objective | None:
    if not descends_from(model, "catboost", "CatBoost"):
        return None
    name, settings = _loss_of(model)
    link: Any = "exp" if name in LOGARITHMIC else "logistic" if name in LOGISTIC else None
    # The base class, which load_model often gives, returns raw scores.
    is_raw = type(model).__name__ == "CatBoost" and link is not None and model.is_fitted()
    return cpi.Objective(
        targets=_targets_of(name, settings),
        predict=partial(model.predict, prediction_type="Exponent" if link == "exp" else "Probability")
        if is_raw
        else None,
        link="identity" if name in AS_IT_IS else link,
        has_offset=None,
        offset_keyword="baseline",
        query_keywords=_query_keywords if name.startswith(RANKING) else None,
        survival_y=_signed_times if name == "Cox" else _bounds,
        tweedie_power=float(settings["variance_power"]) if "variance_power" in settings else None,
    )


def _loss_of(model: Any) -> tuple[str, dict[str, str]]:
    """Part a loss such as "Quantile:alpha=0.9" into its name and its settings."""
    given = model.get_params()
    if model.is_fitted():
        given = json.loads(model.get_metadata().get("params", "{}")).get("flat_params", {}) | given
    default = "Logloss" if descends_from(model, "catboost", "CatBoostClassifier") else "RMSE"
    default = "YetiRank" if descends_from(model, "catboost", "CatBoostRanker") else default
    name, _, settings = str(given.get("objective") or given.get("loss_function") or default).partition(":")
    return name, dict(setting.partition("=")[::2] for setting in settings.split(";"))


def _targets_of(name: str, settings: dict[str, str]) -> tuple[cpi.Target, ...]:
    if name in ("Quantile", "MultiQuantile"):
        return tuple(cpi.Target(quantile=float(level)) for level in settings.get("alpha", "0.5").split(","))
    if name.startswith(RANKING):
        return (cpi.Target(score="rank"),)
    return {"Cox": (cpi.Target(score="risk"),), "SurvivalAft": (cpi.Target(score="time"),)}.get(name, ())


def _query_keywords(queries: np.ndarray) -> dict[str, Any]:
    return {"group_id": queries}


def _signed_times(time: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    return np.where(is_seen, time, -time)


def _bounds(time: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    return np.column_stack([time, np.where(is_seen, time, -1)])


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    """Give the copies of a model that stopped early its number of trees."""
    if not descends_from(model, "catboost", "CatBoost") or model.get_best_iteration() is None:
        return None
    settings = {name: value for name, value in model.get_params().items() if name not in ON_ROUNDS}
    # Unless it is given, the learning rate follows from the number of rounds.
    rate = {} if "eta" in settings else {"learning_rate": model.learning_rate_}
    return type(model)(**(settings | rate), iterations=model.tree_count_)
