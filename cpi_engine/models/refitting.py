"""Fresh copies of an estimator, and what they are fitted on."""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data import (
    Outcome,
    Target,
    align,
    as_table,
    column_at,
    columns_at,
    has_names,
    own_columns,
    own_table,
    rows_of,
    with_donors,
    with_numbers,
)
from cpi_engine.errors import DataMismatchError, UnsupportedModelError
from cpi_engine.models.answers import sorted_labels
from cpi_engine.models.number_targets import Asked, declared_targets, number_targets
from cpi_engine.models.own_prediction import recorded_targets
from cpi_engine.models.plugins import registry
from cpi_engine.models.resolve import Model
from cpi_engine.models.tables import possible_tables


def require_not_frozen(estimator: Any, X: Any) -> None:
    first_row = rows_of(own_table(X), np.arange(min(own_table(X).shape[0], 1)))
    try:
        with warnings.catch_warnings(action="ignore"):
            unfitted_copy(estimator).predict(first_row)
    except Exception:
        return
    raise UnsupportedModelError(
        "A copy of this model predicts before it is fitted, as a FrozenEstimator does, so it would be scored on its "
        'training rows. Pass the estimator inside it, or new rows with rows="held_out" (--held-out).'
    )


def has_frozen_part(estimator: Any) -> bool:
    """Tell whether some predictor inside the estimator is still fitted in a copy of it."""
    return any(hasattr(part, "predict") and _is_fitted(part) for part in _parts(unfitted_copy(estimator)))


def _parts(part: Any) -> Iterator[Any]:
    """Yield a setting, and all that is nested in it."""
    yield part
    if isinstance(part, list | tuple | dict):
        nested = part.values() if isinstance(part, dict) else part
    else:
        nested = part.get_params(deep=False).values() if _is_configurable(part) else ()
    for inner in nested:
        yield from _parts(inner)


def _is_configurable(part: Any) -> bool:
    return hasattr(part, "get_params") and not isinstance(part, type)


def _is_fitted(part: Any) -> bool:
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(part)
    except Exception:
        return False
    return hasattr(part, "n_features_in_")  # one that needs no fit has learnt nothing


def estimator_to_fit(part: Any) -> Any:
    """Return an unfitted copy, in which plugins have replaced the parts that could not be fitted on a fold."""
    if (replacement := registry().estimator_to_fit(part)) is not None:
        return replacement
    if type(part) in (list, tuple):
        return type(part)(map(estimator_to_fit, part))
    copy = unfitted_copy(part)
    if _is_configurable(part) and copy is not part:
        for name, setting in part.get_params(deep=False).items():
            if any(registry().estimator_to_fit(inner) is not None for inner in _parts(setting)):
                copy.set_params(**{name: estimator_to_fit(setting)})
    return copy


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


def targets_to_fit(model: Model, y: Any, asked: Asked) -> tuple[Target, ...]:
    """Return the targets as far as they are known before any fit."""
    from sklearn.base import is_classifier

    estimator = model.source.model
    if hasattr(estimator, "predict_survival_function") and not model.objective.targets:
        return (Target(times=(0,)),)
    columns = pd.DataFrame(as_table(y))
    if is_classifier(estimator) or hasattr(estimator, "predict_proba"):
        return tuple(Target(classes=tuple(sorted_labels(column))) for _, column in columns.items())
    declared = declared_targets(model, asked)
    has_own_width = declared and (declared[0].score or columns.shape[1] == 1)
    return number_targets(declared, len(declared) if has_own_width else columns.shape[1], y)


def y_to_fit(model: Model, y: Any, outcome: Outcome) -> Any:
    """Return y in the form that the estimator takes."""
    estimator, target = model.source.model, outcome.targets[0]
    if target.task == "survival":
        time, event = outcome.values
        if model.objective.survival_y is not None:
            return model.objective.survival_y(time, event > 0)
        return np.array(list(zip(event > 0, time, strict=True)), [("event", bool), ("time", float)])
    if as_table(y).shape[1:] not in ((), (1,)):
        return as_table(y)
    if target.classes and recorded_targets(estimator) == (Target(classes=tuple(range(target.n_outputs))),):
        return outcome.values[0].astype(int)  # some libraries take classes only by number
    column = pd.DataFrame(as_table(y)).iloc[:, 0]
    return column if isinstance(y, pd.Series | pd.DataFrame) else column.to_numpy()


def order_to_fit(model: Model) -> Ints:
    """Order the model's inputs as X has them, as `cross_val_predict` would.

    They keep the order of the model's last fit if one of its settings may refer to columns by position.
    """
    if model.inputs[0].name is None or not has_names(model.table) or may_count_columns(model.source.model):
        return np.arange(len(model.inputs))
    position = {name: index for index, name in enumerate(as_table(model.X).columns)}
    return np.argsort([position[name] for name in model.table.columns])


def tables_to_fit(model: Model, order: Ints) -> Iterator[Any]:
    """Yield the tables that copies may be fitted on, the best first."""
    return possible_tables(model, [model.inputs[index] for index in order], to_fit=True)


def may_count_columns(estimator: Any) -> bool:
    """Tell whether one of the settings may refer to columns by position."""
    return any(map(_may_hold_positions, estimator.get_params().values()))


def _may_hold_positions(setting: Any, in_collection: bool = False) -> bool:
    if isinstance(setting, list | tuple | set | range | np.ndarray | Mapping) and np.iterable(setting):
        return any(_may_hold_positions(item, in_collection=True) for item in setting)
    if isinstance(setting, str):
        return bool(re.search(r"\d\s*,\s*-?\d", setting))
    is_number = isinstance(setting, Integral | np.bool_)
    return (in_collection and is_number) or isinstance(setting, slice) or inspect.isfunction(setting)


def weight_keyword(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes row weights, or None."""
    from sklearn import get_config

    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if isinstance(getattr(estimator, "steps", None), list):
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    inner = [getattr(estimator, name, None) for name in ("estimator", "regressor")]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return next((weight_keyword(part) for part in inner if hasattr(part, "fit")), "sample_weight")
    return None


def fit_copy(estimator: Any, seed: int, table: Any, y: Any, keywords: Mapping[str, Any]) -> Any:
    """Fit a fresh copy. Its unseeded parts get the seed, so that the same call gives the same numbers."""
    copy = unfitted_copy(estimator)
    settings = copy.get_params()
    unseeded = [name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None]
    copy.set_params(**dict.fromkeys(unseeded, seed % 2**31))
    try:
        copy.fit(table, y, **keywords)
    except Exception as error:
        raise DataMismatchError(
            f"The model could not be fitted on a fold ({type(error).__name__}: {error}). Check that its own fit(X, y) "
            "works. A column that clusters or order names is not given to it; pass its values to keep it."
        ) from error
    return copy


def with_only(model: Model, kept: Sequence[int]) -> Iterator[Model]:
    """Yield the ways to do with these inputs alone, the best first: without the others, or with one value in each.

    The first way is left out if a setting would then point to other columns.
    """
    # What the last fit has learnt says nothing of the next.
    model = replace(model, forest=None, objective=replace(model.objective, has_offset=False))
    if not may_count_columns(model.source.model):
        is_named = model.inputs[0].name is not None
        yield replace(
            model,
            X=model.X if is_named else columns_at(own_table(model.X), kept),
            inputs=tuple(model.inputs[column] for column in kept),
            table=columns_at(own_table(model.table), kept),
            names=[model.names[column] for column in kept],
        )
    rows = np.arange(model.table.shape[0])
    others = sorted(set(range(len(model.inputs))) - set(kept))
    cells = {column: column_at(model.table, column, rows) for column in others}
    holders = {column: np.full(len(rows), values.notna().argmax()) for column, values in cells.items()}
    X = with_donors(own_columns(model.X, model.inputs), rows, holders)
    numbers = [column for column, values in cells.items() if values.dtype.kind in "iuf"]
    if any(cells[column].nunique() == 1 for column in numbers):  # it may be the intercept, and no other may take over
        zeroed = with_donors(X, rows, {})
        for column in numbers:
            zeroed = with_numbers(zeroed, column, np.zeros(len(rows)))
        yield replace(model, X=zeroed, table=align(zeroed, model.inputs)[0])
    yield replace(model, X=X, table=align(X, model.inputs)[0])
