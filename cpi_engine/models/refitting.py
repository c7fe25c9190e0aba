"""What the copies of an estimator are fitted on: its y, and all of its columns or some."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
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
    is_censored,
    own_columns,
    own_table,
    with_donors,
    with_numbers,
)
from cpi_engine.errors import DataMismatchError, UnsupportedModelError
from cpi_engine.models.answers import sorted_labels
from cpi_engine.models.conventions import FittedByFunction, declared_type, last_step, parts_of, steps_of, unfitted_copy
from cpi_engine.models.copies import SAY_HOW_TO_FIT, estimator_to_fit, may_count_columns
from cpi_engine.models.number_targets import Asked, declared_targets, number_targets
from cpi_engine.models.own_prediction import recorded_targets
from cpi_engine.models.resolve import Model
from cpi_engine.models.tables import possible_tables


def targets_to_fit(model: Model, y: Any, asked: Asked) -> tuple[Target, ...]:
    """Return the targets as far as they are known before any fit. They serve only to make the folds."""
    estimator = model.source.model
    if hasattr(estimator, "predict_survival_function") and not model.objective.targets:
        return (Target(times=(0,)),)
    columns = pd.DataFrame(as_table(y))
    kind = declared_type(estimator_to_fit(estimator))
    if kind == "classifier" or (kind is None and not model.objective.targets and _holds_classes(y, asked)):
        return tuple(Target(classes=tuple(sorted_labels(column))) for _, column in columns.items())
    declared = declared_targets(model, asked)
    if kind is None and not declared and is_censored(y):
        return (Target(score="risk"),)
    has_own_width = declared and (declared[0].score or columns.shape[1] == 1)
    return number_targets(declared, len(declared) if has_own_width else columns.shape[1], y)


def _holds_classes(y: Any, asked: Asked) -> bool:
    if asked.as_numbers or asked.targets or is_censored(y):
        return False
    columns = [column for _, column in pd.DataFrame(as_table(y)).items()]
    return asked.as_classes or all(column.dtype.kind not in "iuf" or column.nunique() == 2 for column in columns)


def y_to_fit(model: Model, y: Any, outcome: Outcome) -> Any:
    """Return y in the form that the estimator takes."""
    estimator, target = model.source.model, outcome.targets[0]
    if isinstance(last_step(estimator), FittedByFunction):
        return own_table(y)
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
    is_named = model.inputs[0].name is not None and has_names(model.table)
    if not is_named or model.objective.column_keywords or may_count_columns(estimator_to_fit(model.source.model)):
        return np.arange(len(model.inputs))
    position = {name: index for index, name in enumerate(as_table(model.X).columns)}
    return np.argsort([position[name] for name in model.table.columns])


def tables_to_fit(model: Model, order: Ints) -> Iterator[Any]:
    """Yield the tables that copies may be fitted on, the best first."""
    return possible_tables(model, [model.inputs[index] for index in order], to_fit=True)


def fit_copy(estimator: Any, seed: int, table: Any, y: Any, keywords: Mapping[str, Any]) -> Any:
    """Fit a fresh copy. Its unseeded parts get the seed, so that the same call gives the same numbers."""
    copy = unfitted_copy(estimator)
    settings = copy.get_params()
    unseeded = [name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None]
    if unseeded:
        copy.set_params(**dict.fromkeys(unseeded, seed % 2**31))
    try:
        copy.fit(table, y, **keywords)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(str(error), SAY_HOW_TO_FIT) from error
    except Exception as error:
        raise DataMismatchError(
            f"The model could not be fitted on a fold ({type(error).__name__}: {error}). Check that its own fit(X, y) "
            "works. A column that clusters or order names is not given to it; pass its values to keep it. If its fit "
            "needs more, pass cpi.FunctionEstimator(lambda X, y: Model(...).fit(X, y, ...))."
        ) from error
    return copy


def with_only(model: Model, kept: Sequence[int]) -> Iterator[Model]:
    """Yield the ways to do with these inputs alone, the best first.

    The others are taken away, unless a setting would then point to other columns. Otherwise each gets one value; or
    its values in a random order, for a step that refuses a constant.
    """
    # What the last fit has learnt says nothing of the next.
    model = replace(model, forest=None, objective=replace(model.objective, has_offset=False))
    estimator, listed = estimator_to_fit(model.source.model), model.objective.column_keywords
    if not may_count_columns(estimator) and not (listed and any(map(steps_of, parts_of(estimator)))):
        is_named = model.inputs[0].name is not None
        moved = {name: [kept.index(at) for at in positions if at in kept] for name, positions in listed.items()}
        yield replace(
            model,
            objective=replace(model.objective, column_keywords=moved),
            X=model.X if is_named else columns_at(own_table(model.X), kept),
            inputs=tuple(model.inputs[column] for column in kept),
            table=columns_at(own_table(model.table), kept),
            names=[model.names[column] for column in kept],
        )
    rows, whole = np.arange(model.table.shape[0]), own_columns(model.X, model.inputs)
    others = sorted(set(range(len(model.inputs))) - set(kept))
    cells = {column: column_at(model.table, column, rows) for column in others}
    holders = {column: np.full(len(rows), values.notna().argmax()) for column, values in cells.items()}
    tables = [
        with_donors(whole, rows, holders),
        with_donors(whole, rows, dict.fromkeys(others, np.random.default_rng(0).permutation(rows))),
    ]
    numbers = [column for column, values in cells.items() if values.dtype.kind in "iuf"]
    if any(cells[column].nunique() == 1 for column in numbers):  # it may be the intercept, and no other may take over
        zeroed = with_donors(whole, rows, holders)
        for column in numbers:
            zeroed = with_numbers(zeroed, column, np.zeros(len(rows)))
        tables.insert(0, zeroed)
    for X in tables:
        yield replace(model, X=X, table=align(X, model.inputs)[0])
