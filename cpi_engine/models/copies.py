"""Which models can be copied exactly, and their unfitted copies.

An unfitted estimator is all in its settings. A fitted one may owe more to the keywords of its `fit`. So it is copied
only if a plugin vouches for the copy, or if its `fit` takes nothing but the rows' data.
"""

import inspect
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import own_table, tried_rows
from cpi_engine.errors import UnsupportedModelError
from cpi_engine.models.conventions import (
    FittedByFunction,
    is_configurable,
    parts_of,
    recorded,
    unfitted_copy,
)
from cpi_engine.models.plugins import registry
from cpi_engine.models.wrappers import objective_of
from cpi_engine.text import listing

HELD_OUT = 'score rows that the model never saw with rows="held_out" (--held-out)'
SAY_HOW_TO_FIT = (
    f"Say how to fit it, as in cpi.FunctionEstimator(lambda X, y: Model(...).fit(X, y, ...)), or {HELD_OUT}."
)
# These keywords of a fit are the rows' own data, or change nothing.
PLAIN_KEYWORDS = ("sample_weight", "groups", "check_input", "monitor", "verbose")
# A number that stands on its own in a text, as in "1:1", may be a column's position. Those in "l2", "alpha=0.9" and
# "2*n_jobs" do not.
NUMBER_IN_TEXT = re.compile(r"(?<![\w.=-])-?\d+(?![\d*])")


def refittable(model: Any) -> Any:
    """Return the estimator whose copies are fitted: the model itself, or what a plugin offers for it."""
    if hasattr(model, "fit") and is_configurable(model):
        return model
    if (estimator := _from_plugin(model)) is not None:
        return estimator
    raise UnsupportedModelError(
        f"This {'file' if isinstance(model, Path) else type(model).__name__} cannot be fitted again, since it is no "
        "estimator in scikit-learn's manner. Pass one with the same settings, or its pickle; it need not be fitted.",
        SAY_HOW_TO_FIT,
    )


def estimator_to_fit(part: Any) -> Any:
    """Return an unfitted copy of an estimator or a setting. Plugins replace the parts that a clone would get wrong."""
    if (replacement := _from_plugin(part)) is not None:
        return replacement
    if type(part) in (list, tuple):
        return type(part)(map(estimator_to_fit, part))
    if not is_configurable(part):
        return part
    try:
        copy = unfitted_copy(part)
    except Exception as error:
        cause = f"This {type(part).__name__} cannot be copied from its settings ({type(error).__name__}: {error})."
        raise UnsupportedModelError(cause, SAY_HOW_TO_FIT) from error
    if copy is part:  # it is frozen
        return copy
    _require_complete_settings(part, copy)
    for name, setting in part.get_params(deep=False).items():
        inner = estimator_to_fit(setting)
        if any(_from_plugin(each) is not None for each in parts_of(setting)):
            copy.set_params(**{name: inner})
    return copy


def _from_plugin(part: Any) -> Any:
    try:
        return registry().estimator_to_fit(part)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(str(error), SAY_HOW_TO_FIT) from error


def _require_complete_settings(model: Any, copy: Any) -> None:
    state, fresh = (getattr(each, "__dict__", {}) for each in (model, copy))
    learned = {name: value for name, value in state.items() if value is not None and fresh.get(name) is None}
    if not learned or not hasattr(model, "predict") or isinstance(model, FittedByFunction):
        return
    kind = type(model).__name__
    if keywords := _unrecorded_keywords(model):
        raise UnsupportedModelError(
            f"This fitted {kind} does not record what its fit was given, such as {listing(keywords, 3)}, so a copy may "
            "be another model. If it was given only X and y, pass sklearn.base.clone(model).",
            SAY_HOW_TO_FIT,
        )
    # A wrapper is copied from its own unfitted parts, which know nothing of what it passed on to the fitted ones.
    for inner in _fitted_inside(learned):
        is_lost = objective_of(inner).column_keywords and not objective_of(model).column_keywords
        if is_lost or _settings(estimator_to_fit(inner)) != _settings(estimator_to_fit(unfitted_copy(inner))):
            raise UnsupportedModelError(
                f"This {kind} passed keywords on to the fit of its {type(inner).__name__}, which a copy would lack.",
                SAY_HOW_TO_FIT,
            )


def _unrecorded_keywords(model: Any) -> list[str]:
    """Name what `fit` takes beside the rows' data. A wrapper's ``**keywords`` are for its parts."""
    if not hasattr(model, "fit") or str(recorded(model.fit, "__module__")).startswith("sklearn."):
        return []
    is_wrapper = sum(hasattr(part, "fit") for part in parts_of(model)) > 1
    return [
        str(parameter).partition(":")[0].partition("=")[0]
        for parameter in list(inspect.signature(model.fit).parameters.values())[2:]
        if parameter.name not in PLAIN_KEYWORDS and not (is_wrapper and parameter.kind is parameter.VAR_KEYWORD)
    ]


def _fitted_inside(learned: dict[str, Any]) -> Iterator[Any]:
    """Yield one predictor of each class among what an estimator has learnt."""
    public = [value for name, value in learned.items() if name.endswith("_") and not name.startswith("_")]
    held = [each for value in public for each in (value if isinstance(value, list) else [value])]
    yield from {type(each): each for each in held if is_configurable(each) and hasattr(each, "predict")}.values()


def _settings(estimator: Any) -> list[str]:
    return sorted(repr(part) if isinstance(part, str | Number) else type(part).__name__ for part in parts_of(estimator))


def require_not_frozen(copy: Any, X: Any) -> None:
    """Refuse a copy that already tells rows apart. One that is not fitted may still answer None, or its prior."""
    n_distinct = 0
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        n_distinct = len(set(map(str, copy.predict(tried_rows(own_table(X))))))
    if n_distinct > 1:
        raise UnsupportedModelError(
            "A copy of this model predicts before it is fitted, as a FrozenEstimator does, so it would be scored on "
            f"its training rows. Pass the estimator inside it, or {HELD_OUT}."
        )


def has_frozen_part(copy: Any) -> bool:
    """Tell whether some predictor inside an unfitted copy is still fitted. One that needs no fit has learnt nothing."""
    from sklearn.utils.validation import check_is_fitted

    for part in parts_of(copy):
        with suppress(Exception):
            check_is_fitted(part)
            if hasattr(part, "predict") and hasattr(part, "n_features_in_"):
                return True
    return False


def may_count_columns(setting: Any, in_collection: bool = False) -> bool:
    """Tell whether an estimator or a setting may refer to columns by position. Only plain values are known not to."""
    if isinstance(setting, FittedByFunction):  # its function must take whichever columns it is given
        return False
    if is_configurable(setting):
        return any(map(may_count_columns, setting.get_params(deep=False).values()))
    if isinstance(setting, str):
        return bool(NUMBER_IN_TEXT.search(setting))
    if isinstance(setting, dict):
        return may_count_columns(list(setting)) or any(map(may_count_columns, setting.values()))
    if isinstance(setting, Collection) and not isinstance(setting, type):
        return any(may_count_columns(item, in_collection=True) for item in setting)
    is_position = in_collection and isinstance(setting, int | np.integer | np.bool_)
    return is_position or isinstance(setting, slice) or inspect.isfunction(setting)
