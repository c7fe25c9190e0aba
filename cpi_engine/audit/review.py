"""What a user asks about protected columns: the columns, their levels, and those to compare with."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.data import (
    UNKNOWN,
    Levels,
    RowLabels,
    as_table,
    column_at,
    columns_of,
    default_names,
    encode_labels,
    levels_of,
    name_finder,
    name_of_column,
    values_by_row,
)
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.text import unknown_choice

# A number with more values than the first is cut into bands.
MAX_NUMBERS, MAX_LABELS = 10, 20


class Review(NamedTuple):
    """Says what is asked. Columns that were only searched, and are not named, get no crossings."""

    columns: Mapping[str, pd.Series]
    favourable: Any = None
    reference: Mapping[str, Any] | None = None
    has_y: bool = True
    is_named: bool = True


def protected_levels(column: pd.Series) -> Levels:
    return levels_of(column, len(column), str(column.name), max_numbers=MAX_NUMBERS, max_labels=MAX_LABELS)


def protected_columns(X: Any, protected: Any, labels: RowLabels) -> tuple[dict[str, pd.Series], RowLabels]:
    """Look up the protected columns. Those of X become labels, which are features only if the model reads them."""
    table, columns, named = as_table(X), {}, dict(labels.columns)
    for given in _one_by_one(protected, table):
        if isinstance(given, Integral):
            if not 0 <= int(given) < table.shape[1]:
                raise CPIError(f"protected is {given}, but X's columns go from 0 to {table.shape[1] - 1}.")
            name = default_names(columns_of(table))[int(given)]
            column = column_at(table, int(given), np.arange(table.shape[0])).rename(name)
        else:
            column = values_by_row(given, X, None, "protected")
        if len(column) != table.shape[0]:
            raise DataMismatchError(
                f"X has {table.shape[0]} rows, but {column.name!r} has {len(column)}. Pass one for each."
            )
        if isinstance(given, str):
            named[f"protected {column.name}"] = column.name
        elif column.name in columns:
            raise CPIError(f"Two protected columns are called {column.name!r}. Give each a name of its own.")
        columns[column.name] = column
    return columns, labels._replace(columns=named)


def _one_by_one(protected: Any, table: Any) -> list[str | Integral | pd.Series]:
    """Turn whatever was given into names, positions and named Series."""
    if protected is None or isinstance(protected, str | Integral):
        return [] if protected is None else [protected]
    if isinstance(protected, list | tuple | set | pd.Index) and len(protected) != table.shape[0]:
        return [each for given in protected for each in _one_by_one(given, table)]
    if isinstance(protected, pd.Series):
        return [protected.rename("protected" if protected.name is None else name_of_column(protected.name))]
    values = as_table(protected)
    if isinstance(values, pd.DataFrame):
        columns = [column.rename(name_of_column(name)) for name, column in values.items()]
        return columns if isinstance(protected, pd.DataFrame) else [_on_rows_of(table, each) for each in columns]
    if np.ndim(values) == 2:
        return [_on_rows_of(table, pd.Series(each, name=f"protected {at}")) for at, each in enumerate(values.T)]
    return [_on_rows_of(table, pd.Series(np.atleast_1d(values), name=getattr(protected, "name", None) or "protected"))]


def _on_rows_of(table: Any, column: pd.Series) -> pd.Series:
    """Values without labels of their own go by position."""
    return column.set_axis(table.index) if isinstance(table, pd.DataFrame) and len(table) == len(column) else column


def references_of(levels: Mapping[str, Levels], given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Spell each column and its level as the result does."""
    if not isinstance(given, Mapping | None):
        raise CPIError('reference must map a protected column to a level, as in {"sex": "male"}.')
    found = {}
    for column, level in (given or {}).items():
        if (position := name_finder(list(levels))(column)) == UNKNOWN:
            raise unknown_choice("protected column in reference", column, levels)
        name = list(levels)[position]
        found[name] = levels[name].labels[position_among(level, levels[name].labels, f"level of {name!r}")]
    return found


def position_among(label: Any, labels: Sequence[Any], kind: str) -> int:
    if (position := int(encode_labels([label], labels)[0][0])) < 0:
        raise unknown_choice(kind, label, map(str, labels))
    return position
