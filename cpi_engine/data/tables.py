"""Rows of the user's own table, in its own container, as they are or with some values from other rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data.alignment import align, as_table, is_foreign_frame, is_sparse
from cpi_engine.data.feature import Feature


def own_table(X: Any) -> Any:
    """Return X in a form whose rows can be taken. A frame, a series or an array stays what it is."""
    if isinstance(X, pd.Series) or is_foreign_frame(X):
        return X
    return X.tocsr() if is_sparse(X) else as_table(X)


def own_columns(X: Any, features: Sequence[Feature]) -> Any:
    """Return the features' columns of X under the names that are reported, in X's own container and dtypes."""
    aligned, names = align(X, features)
    if isinstance(X, pd.Series) or not has_names(aligned):
        return own_table(X)
    if features[0].name is None and aligned.shape[1] == own_table(X).shape[1]:
        return own_table(X)
    renamed = dict(zip(aligned.columns, names, strict=True))
    if is_foreign_frame(X):
        frame = nw.from_native(X)
        position = {name: index for index, name in enumerate(frame.columns)}
        return frame[:, [position[name] for name in renamed]].rename(renamed).to_native()
    return aligned.rename(columns=renamed)


def columns_at(table: Any, positions: Sequence[int]) -> Any:
    """Return some columns of a table from `own_table`."""
    positions = [int(position) for position in positions]  # polars and Arrow take no integers of NumPy
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    return nw.from_native(table)[:, positions].to_native() if is_foreign_frame(table) else table[:, positions]


def has_names(table: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(table, "columns", ()))


def rows_of(table: Any, rows: Ints) -> Any:
    """Return a copy of some rows. Those of pandas keep their labels."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.take(rows)
    if isinstance(table, np.ndarray) and table.flags.c_contiguous:
        return table.take(rows, axis=0)  # which is quicker than indexing
    return nw.from_native(table)[rows].to_native() if is_foreign_frame(table) else table[rows]


def stacked(upper: Any, lower: Any) -> Any:
    """Put two tables with the same columns one above the other. A column is a category if it is one in the lower."""
    if is_foreign_frame(upper) and type(upper) is type(lower):
        first, second = nw.from_native(upper), nw.from_native(lower)
        if first.schema == second.schema:
            return nw.concat([first, second]).to_native()
    if isinstance(upper, pd.Series) and isinstance(lower, pd.Series):
        return pd.concat([upper, lower], ignore_index=True)
    tables = as_table(upper), as_table(lower)
    if any(map(is_sparse, tables)):
        from scipy.sparse import vstack

        return vstack(tables, format="csr")
    if not (frames := [table for table in tables if isinstance(table, pd.DataFrame)]):
        return np.concatenate(tables)
    upper, lower = (pd.DataFrame(table).set_axis(frames[0].columns, axis=1) for table in tables)
    columns = [
        _stacked_column(above, below) for (_, above), (_, below) in zip(upper.items(), lower.items(), strict=True)
    ]
    return pd.concat(columns, axis=1).set_axis(upper.columns, axis=1)


def _stacked_column(above: pd.Series, below: pd.Series) -> pd.Series:
    if isinstance(below.dtype, pd.CategoricalDtype):
        labels = above.astype(object)
        below = below.cat.add_categories(labels[~labels.isin(below.cat.categories)].dropna().unique())
        above = labels.astype(below.dtype)
    if above.dtype == below.dtype:
        return pd.concat([above, below], ignore_index=True)
    both = pd.concat([above.astype(object), below.astype(object)], ignore_index=True)
    return both.where(both.notna()).infer_objects()


def tried_rows(table: Any, most: int = 1000) -> Any:
    """Return a copy of some rows, spread over the table."""
    n_rows = table.shape[0]
    return rows_of(table, np.arange(0, n_rows, -(-n_rows // most)))


def renumbered(table: Any) -> Any:
    """Label the rows of a pandas table 0, 1, ..., so that no label repeats."""
    return table.reset_index(drop=True) if isinstance(table, pd.DataFrame | pd.Series) else table


def column_at(table: Any, column: int, rows: Ints) -> pd.Series:
    """Return some cells of one column of a table from `as_table`."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, column].take(rows)
    cells = table.tocsr()[rows][:, [column]].toarray()[:, 0] if is_sparse(table) else table[rows, column]
    return pd.Series(cells).infer_objects()


def cell_kinds(table: Any, column: int, rows: Ints) -> Ints:
    """Number some cells of a column of the user's own table. Two share a number only if no model can tell them apart.

    Our own coding would not do, since it reads "1" and "1.0" alike, and every kind of missing value.
    """
    of_own_row = rows.astype(np.int64) + 1
    if is_sparse(table):
        return of_own_row * np.isin(rows, table[:, [column]].tocoo().row)
    if is_foreign_frame(table):
        frame = nw.from_native(table)
        own = frame.get_column(frame.columns[column])
        if not (own.dtype.is_numeric() or own.dtype in (nw.Boolean, nw.String, nw.Categorical, nw.Enum)):
            return of_own_row
        cells = pd.Series(own[rows].to_list(), dtype=object)
    elif isinstance(table, np.ndarray):
        cells = table[rows, column]
    else:
        cells = (table if isinstance(table, pd.Series) else table.iloc[:, column]).take(rows)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        n_bytes = cells.dtype.itemsize
        return pd.factorize(np.asarray(cells).view(f"u{n_bytes}"))[0] if n_bytes <= 8 else of_own_row
    held = infer_dtype(cells)
    if held not in ("floating", "integer", "boolean", "string", "categorical"):
        return of_own_row
    codes, found = pd.factorize(cells)
    codes = np.where(codes < 0, len(found) + of_own_row, codes)
    if held == "floating":  # pandas takes -0.0 for 0.0
        return 2 * codes + np.signbit(pd.Series(cells).to_numpy(np.float64, na_value=np.nan))
    return codes


def with_donors(table: Any, rows: Ints, donors: Mapping[int, Ints]) -> Any:
    """Return a copy of the `rows`, in which each column in `donors` has the values of those other rows."""
    if is_foreign_frame(table):
        frame = nw.from_native(table)
        replaced = [frame.get_column(frame.columns[column])[givers] for column, givers in donors.items()]
        return (frame[rows].with_columns(replaced) if replaced else frame[rows]).to_native()
    if isinstance(table, pd.Series):
        return table.take(donors.get(0, rows)).set_axis(table.index[rows])
    made = rows_of(table, rows)
    if is_sparse(table):
        return _sparse_with_donors(table, made.tocoo(), donors)
    for column, givers in donors.items():
        if not isinstance(table, pd.DataFrame):
            made[:, column] = table[givers, column]
        elif isinstance((cells := table.iloc[:, column]).dtype, np.dtype) and cells.dtype.kind in "iuf":
            made.iloc[:, column] = cells.to_numpy().take(givers)  # a new column would split, and so copy, its block
        else:
            made.isetitem(column, cells.take(givers).set_axis(made.index))
    return made


def with_numbers(table: Any, column: int, numbers: Floats) -> Any:
    """Write the `numbers` that are not NaN into a table of our own making, if its column is dense and numeric."""
    is_new = ~np.isnan(numbers)
    if is_foreign_frame(table):
        frame = nw.from_native(table)
        cells = frame.get_column(frame.columns[column])
        if not (cells.dtype.is_float() or cells.dtype.is_integer()):
            return table
        new = nw.new_series(cells.name, numbers[is_new], backend=frame.implementation)
        new = new.cast(cells.dtype)
        return frame.with_columns(cells.scatter(np.flatnonzero(is_new).tolist(), new)).to_native()
    if isinstance(table, pd.DataFrame) and (cells := table.iloc[:, column].copy()).dtype.kind in "fiu":
        cells.iloc[is_new] = pd.array(numbers[is_new]).astype(cells.dtype)
        table.isetitem(column, cells)
    elif isinstance(table, np.ndarray) and table.dtype.kind in "fiu":
        table[is_new, column] = numbers[is_new]
    return table


def _sparse_with_donors(table: Any, taken: Any, donors: Mapping[int, Ints]) -> Any:
    """Copy entry by entry, since some libraries tell a stored 0 from an absent one."""
    kept = ~np.isin(taken.col, list(donors))
    entries = [(taken.data[kept], taken.row[kept], taken.col[kept])]
    by_givers = defaultdict(list)  # the columns of a group share one array
    for column, givers in donors.items():
        by_givers[id(givers)].append(column)
    for together in by_givers.values():
        given = table[:, together][donors[together[0]]].tocoo()
        entries.append((given.data, given.row, np.take(together, given.col)))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return type(table)((values, (rows, columns)), shape=taken.shape)
