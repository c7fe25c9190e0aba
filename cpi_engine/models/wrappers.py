"""Looking through pipelines, searches and other wrappers to the model that makes the prediction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cpi_engine.data import Target
from cpi_engine.models.conventions import (
    keyword_of_step,
    recorded,
    steps_of,
)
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
    if steps := steps_of(model):
        name, last = steps[-1]
        return _for_wrapper(objective_of(last), partial(keyword_of_step, name))
    for name in (*INNER, *INSIDE_TRANSFORMED_Y):
        if hasattr(inner := recorded(model, name), "fit"):
            objective = objective_of(inner)
            # An ensemble gives each copy of its part other rows or weights, and so cannot pass keywords on.
            if name in INNER and not hasattr(model, "n_estimators"):
                return _for_wrapper(objective, str)
            return Objective(targets=objective.targets, link=objective.link if name in INNER else None)
    return Objective(targets=_targets_of_combination(model))


def _targets_of_combination(model: Any) -> tuple[Target, ...]:
    """A stack predicts what its last estimator does, and a vote what all of its estimators do."""
    if hasattr(model, "final_estimator"):
        return objective_of(model.final_estimator).targets
    named = recorded(model, "estimators")
    parts = [each[1] for each in named if isinstance(each, tuple)] if isinstance(named, list) else []
    targets = {objective_of(part).targets for part in parts if hasattr(part, "fit")}
    return targets.pop() if len(targets) == 1 else ()


def _for_wrapper(inner: Objective, renamed: Callable[[str], str]) -> Objective:
    of_queries = inner.query_keywords
    return replace(
        inner,
        predict=None,
        offset_keyword=inner.offset_keyword and renamed(inner.offset_keyword),
        column_keywords={renamed(name): positions for name, positions in inner.column_keywords.items()},
        query_keywords=of_queries
        and (lambda queries: {renamed(name): each for name, each in of_queries(queries).items()}),
    )


def _of_forest(forest: Forest) -> Objective:
    """Read a forest, which no longer says which library's start it holds, nor whether it was fitted with an offset."""
    if not forest.is_boosted or forest.link == "softmax":
        return Objective()
    assert forest.base_score is not None
    return Objective(link=forest.link, start=float(forest.base_score[0]), has_offset=None)
