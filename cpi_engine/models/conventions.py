"""What scikit-learn's conventions let one ask of any estimator. One that does not keep them gives no answer."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

THROUGH_A_FUNCTION = 'cpi.explain(lambda rows: model.predict(rows), X, y, rows="held_out")'


class FittedByFunction:
    """Marks an estimator that only calls the user's function. Once it is fitted, `model_` is what that returned."""

    model_: Any
    _function: Callable[..., Any]

    def _takes(self, keyword: str) -> bool:
        return keyword in inspect.signature(self._function).parameters


def recorded(model: Any, name: str) -> Any:
    """Return an attribute, or None. Before a fit, or for another task, a property may raise any error."""
    with suppress(Exception):
        return getattr(model, name)
    return None


def steps_of(model: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's named steps, or nothing for any other model."""
    steps = recorded(model, "steps")
    are_named = isinstance(steps, list) and all(isinstance(step, tuple | list) and len(step) == 2 for step in steps)
    return steps if are_named else []


def last_step(model: Any) -> Any:
    return last_step(steps[-1][1]) if (steps := steps_of(model)) else model


def declared_type(model: Any) -> str | None:
    """Return "classifier" or "regressor", if the estimator says which it is."""
    with suppress(Exception):
        return model.__sklearn_tags__().estimator_type
    return recorded(model, "_estimator_type")


def is_configurable(part: Any) -> bool:
    return hasattr(part, "get_params") and not isinstance(part, type)


def parts_of(part: Any) -> Iterator[Any]:
    """Yield an estimator or a setting, and all that is nested in it."""
    yield part
    if isinstance(part, list | tuple | dict):
        nested = part.values() if isinstance(part, dict) else part
    else:
        nested = part.get_params(deep=False).values() if is_configurable(part) else ()
    for inner in nested:
        yield from parts_of(inner)


def unfitted_copy(part: Any) -> Any:
    """Clone an estimator, also one that scikit-learn rejects because its constructor copies a setting."""
    from sklearn.base import clone

    try:
        return clone(part, safe=False)
    except RuntimeError:
        if isinstance(part, list | tuple):
            return type(part)(map(unfitted_copy, part))
        if isinstance(part, dict):
            return deepcopy(part)
        return type(part)(**{name: unfitted_copy(value) for name, value in part.get_params(deep=False).items()})


def routes_metadata() -> bool:
    from sklearn import get_config

    return bool(get_config()["enable_metadata_routing"])


def keyword_of_step(step: str, keyword: str) -> str:
    """Return the keyword under which a pipeline passes one on to its step."""
    return keyword if routes_metadata() else f"{step}__{keyword}"


def weight_keyword(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes row weights, or None."""
    if steps := steps_of(estimator):
        keyword = "sample_weight" if routes_metadata() else weight_keyword(steps[-1][1])
        return keyword and keyword_of_step(steps[-1][0], keyword)
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if isinstance(estimator, FittedByFunction):
        return "sample_weight" if estimator._takes("sample_weight") else None
    inner = [recorded(estimator, name) for name in ("estimator", "regressor")]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return next((weight_keyword(part) for part in inner if hasattr(part, "fit")), "sample_weight")
    return None


def groups_keyword(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes the rows' clusters, if it splits its rows by them."""
    if steps := steps_of(estimator):
        keyword = groups_keyword(steps[-1][1])
        return keyword and keyword_of_step(steps[-1][0], keyword)
    if isinstance(estimator, FittedByFunction):
        return "groups" if estimator._takes("groups") else None
    routing = recorded(recorded(estimator, "cv"), "get_metadata_routing")
    return "groups" if routing and routing().consumes("split", ["groups"]) else None
