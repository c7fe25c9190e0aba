"""Looking through pipelines, searches and other wrappers to the model that makes the prediction."""

from dataclasses import replace
from typing import Any

from cpi_engine.models.objective import Objective
from cpi_engine.models.plugins import registry
from cpi_engine.schema import Forest

# scikit-learn's names for the model inside a wrapper, the fitted ones first.
INNER = ("best_estimator_", "estimator_", "estimator")
INSIDE_TRANSFORMED_Y = ("regressor_", "regressor")


def objective_of(model: Any) -> Objective:
    """Ask the plugins about the model, or about the one inside it. Its keywords are those of the outermost `fit`."""
    if isinstance(model, Forest):
        return _of_forest(model)
    if (objective := registry().objective_of(model)) is not None:
        return objective
    if isinstance(getattr(model, "steps", None), list):
        name, last = model.steps[-1]
        return _for_wrapper(objective_of(last), _keyword_prefix(name))
    for name in (*INNER, *INSIDE_TRANSFORMED_Y):
        if hasattr(inner := getattr(model, name, None), "fit"):
            objective = objective_of(inner)
            return _for_wrapper(objective, "") if name in INNER else Objective(targets=objective.targets)
    return Objective()


def _keyword_prefix(step: str) -> str:
    """Return what a pipeline needs in front of a keyword for this step."""
    from sklearn import get_config

    return "" if get_config()["enable_metadata_routing"] else f"{step}__"


def _for_wrapper(inner: Objective, prefix: str) -> Objective:
    of_queries = inner.query_keywords
    return replace(
        inner,
        predict=None,
        offset_keyword=inner.offset_keyword and prefix + inner.offset_keyword,
        query_keywords=of_queries
        and (lambda queries: {prefix + key: each for key, each in of_queries(queries).items()}),
    )


def _of_forest(forest: Forest) -> Objective:
    """Read a forest, which no longer says which library's start it holds, nor whether it was fitted with an offset."""
    if not forest.is_boosted or forest.link == "softmax":
        return Objective()
    assert forest.base_score is not None
    return Objective(link=forest.link, start=float(forest.base_score[0]), has_offset=None)
