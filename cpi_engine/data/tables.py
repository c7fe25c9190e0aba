"""Rows of the user's own table, as they are or with some values from other rows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data.alignment import is_sparse


def by_rows(table: Any) -> Any:
    """The table in a form whose rows are quick to take."""
    return table.tocsr() if is_sparse(table) else table


def rows_of(table: Any, rows: Ints) -> Any:
    return table.iloc[rows] if isinstance(table, pd.DataFrame | pd.Series) else table[rows]


def column_at(table: Any, column: int, rows: Ints) -> pd.Series:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, column].take(rows)
    return pd.Series(
        table[rows][:, [column]].toarray()[:, 0] if is_sparse(table) else table[rows, column]
    ).infer_objects()


def with_donors(table: Any, rows: Ints, donors: Mapping[int, Ints]) -> Any:
    """A copy of the `rows`, in which each column named in `donors` has the values of those other rows."""
    made = rows_of(table, rows)
    if isinstance(table, pd.DataFrame):
        made = made.reset_index(drop=True)
        for column, givers in donors.items():
            made.isetitem(column, table.iloc[:, column].take(givers).reset_index(drop=True))
    elif is_sparse(table):
        made = _sparse_with_donors(table, made.tocoo(), donors)
    else:
        for column, givers in donors.items():
            made[:, column] = table[givers, column]
    return made


def _sparse_with_donors(table: Any, own: Any, donors: Mapping[int, Ints]) -> Any:
    """Entry by entry, since some libraries tell a stored 0 from an absent one."""
    kept = ~np.isin(own.col, list(donors))
    entries = [(own.data[kept], own.row[kept], own.col[kept])]
    for column, givers in donors.items():
        given = table[:, [column]][givers].tocoo()
        entries.append((given.data, given.row, np.full_like(given.row, column)))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return type(table)((values, (rows, columns)), shape=own.shape)


def like(X: Any) -> Callable[[Any], Any]:
    """The inverse of `as_table`: a function that gives a table the type of X."""
    if isinstance(X, dict):
        return partial(pd.DataFrame.to_dict, orient="series")
    if hasattr(X, "column_names"):  # Arrow
        return partial(type(X).from_pandas, preserve_index=False)
    if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):
        return partial(_as_polars, type(X), X.schema)
    return _unchanged


def _as_polars(kind: Any, schema: Any, table: pd.DataFrame) -> Any:
    cells = {name: column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}
    return kind(cells, schema={name: schema[name] for name in cells}, strict=False)


def _unchanged(table: Any) -> Any:
    return table
