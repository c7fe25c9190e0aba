"""The table that a model is given: the user's own, unless the model cannot read that."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from cpi_engine.data import Feature, align, encode_labels, is_foreign_frame, own_columns, renumbered, tried_rows
from cpi_engine.models.conventions import (
    is_configurable,
    steps_of,
)
from cpi_engine.models.inputs import as_recorded
from cpi_engine.models.plugins import registry
from cpi_engine.models.resolve import Model


def possible_tables(model: Model, inputs: Sequence[Feature], *, to_fit: bool) -> Iterator[Any]:
    """Yield these inputs as the user holds them, and then in the form that the model recorded.

    Where a library expects a category, it would read other numbers as codes. So only the second form will do there.
    """
    table = align(model.X, inputs)[0]
    forms = [partial(own_columns, model.X, inputs), partial(as_recorded, table, inputs, model.takes_categories, to_fit)]
    if model.takes_categories and _needs_categories(table, inputs, to_fit):
        del forms[0]
    elif is_foreign_frame(model.X) and _has_categories(table) and _goes_to_library_of_plugin(model.source.model):
        forms.reverse()  # such libraries can end the whole process on a category that is not pandas'
    if model.source.columns:  # the model itself may know no names
        unnamed = [replace(feature, name=None) for feature in inputs]
        forms.append(partial(as_recorded, table, unnamed, model.takes_categories, to_fit))
    return (make() for make in forms)


def first_accepted(method: Callable[[Any], Any], tables: Iterator[Any]) -> Any:
    """Return the first table that the model takes without an error or a warning, or else the very first."""
    refused = []
    for table in tables:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", UserWarning)
            try:
                method(renumbered(tried_rows(table)))
            except Exception:
                refused.append((True, table))
                continue
        if not caught:
            return table
        refused.append((False, table))
    return min(refused, key=lambda failed_and_table: failed_and_table[0])[1]


def _needs_categories(table: Any, inputs: Sequence[Feature], to_fit: bool) -> bool:
    """Tell whether a column that the library takes as a category is none, or spells its labels otherwise."""
    if not isinstance(table, pd.DataFrame):
        return False
    for feature, dtype in zip(inputs, table.dtypes, strict=True):
        if not isinstance(dtype, pd.CategoricalDtype):
            if feature.categories is not None or (feature.labels_lost and to_fit):
                return True
        elif feature.categories is not None:
            is_known = encode_labels(dtype.categories, feature.categories)[0] >= 0
            if not set(dtype.categories[is_known]) <= set(feature.categories):
                return True
    return False


def _has_categories(table: pd.DataFrame) -> bool:
    return any(isinstance(dtype, pd.CategoricalDtype) for dtype in table.dtypes)


def _goes_to_library_of_plugin(part: Any) -> bool:
    """Tell whether X reaches such a library as it is: directly, through wrappers, or as a pipeline's first step."""
    if isinstance(part, list | tuple | dict):
        return any(map(_goes_to_library_of_plugin, part.values() if isinstance(part, dict) else part))
    part = getattr(part, "__self__", part)
    if registry().inputs_of(part) is not None:
        return True
    if steps := steps_of(part):
        return _goes_to_library_of_plugin(steps[0][1])
    return is_configurable(part) and _goes_to_library_of_plugin(part.get_params(deep=False))
