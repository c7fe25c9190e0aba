"""What the engine must know of a CatBoost model, which is asked through its own `predict`."""

from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

ON_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees", "use_best_model")


@cpi.hookimpl
def cpi_model_inputs(model: Any) -> list[cpi.Feature] | None:
    if not descends_from(model, "catboost", "CatBoost"):
        return None
    names = model.feature_names_ or []
    is_unnamed = names == [str(index) for index in range(len(names))]
    return [cpi.Feature(name=None if is_unnamed else name) for name in names]


@cpi.hookimpl
def cpi_estimator_to_fit(model: Any) -> Any:
    """Give the copies of a model that stopped early its number of trees."""
    if not descends_from(model, "catboost", "CatBoost") or model.get_best_iteration() is None:
        return None
    settings = {name: value for name, value in model.get_params().items() if name not in ON_ROUNDS}
    # Unless it is given, the learning rate follows from the number of rounds.
    rate = {} if "eta" in settings else {"learning_rate": model.learning_rate_}
    return type(model)(**(settings | rate), iterations=model.tree_count_)
