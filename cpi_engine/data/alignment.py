"""Finding a model's columns in the user's X."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from cpi_engine.data.feature import Feature
from cpi_engine.data.labels import UNKNOWN, name_finder
from cpi_engine.errors import DataMismatchError, MissingColumnsError
from cpi_engine.text import listing


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsc")


def is_foreign_frame(X: Any) -> bool:
    """Tell whether X is a frame of polars or Arrow."""
    return nw.dependencies.is_polars_dataframe(X) or nw.dependencies.is_pyarrow_table(X)


def default_names(features: Sequence[Feature]) -> list[str]:
    return [f"x{index}" if feature.name is None else feature.name for index, feature in enumerate(features)]


def as_table(X: Any) -> Any:
    """Return X as a pandas frame, an array or a sparse matrix, for our own coding. No model is given this."""
    if isinstance(X, pd.DataFrame) or is_sparse(X):
        return X
    if isinstance(X, dict | pd.Series):
        return pd.DataFrame(X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise DataMismatchError("X is a lazy frame, which holds no rows yet. Pass X.collect().")
    if hasattr(X, "column_names"):  # Arrow
        return X.to_pandas()
    if nw.dependencies.is_polars_dataframe(X):  # its to_pandas() would need pyarrow
        return pd.DataFrame({column.name: _from_polars(column) for column in nw.from_native(X).iter_columns()})
    if hasattr(X, "columns"):
        return pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    array = np.asarray(X)
    return array if array.dtype.kind not in "US" else np.asarray(X, dtype=object)


def _from_polars(column: Any) -> Any:
    values = column.to_native().to_numpy()
    if column.dtype == nw.Enum:
        return pd.Categorical(values, column.dtype.categories)
    return pd.Categorical(values) if column.dtype == nw.Categorical else values


def columns_of(X: Any) -> list[Feature]:
    """Return all of X's columns, for a model that does not say which it reads."""
    table = as_table(X)
    names = [name if isinstance(name, str) else None for name in getattr(table, "columns", ())]
    if names and None not in names and len(set(names)) < len(names):
        raise DataMismatchError("Some of X's columns have the same name. Give each its own.")
    return [Feature(name=name) for name in names] if names and None not in names else [Feature()] * table.shape[-1]


def align(X: Any, features: Sequence[Feature]) -> tuple[Any, list[str]]:
    """Return X with exactly the features' columns, in their order, and the names to report them under."""
    table, names = as_table(X), default_names(features)
    if table.ndim > 2:
        raise DataMismatchError(
            f"X must be a table of rows by features, but has shape {table.shape}. Flatten each row with "
            f"X.reshape(len(X), -1), pass a function that gives the model rows.reshape(-1, *{table.shape[1:]}), and "
            "name the columns of each channel in groups=."
        )
    if table.ndim != 2:
        raise DataMismatchError(f"X must be a table of rows by features, but has shape {table.shape}.")
    if table.shape[0] == 0:
        raise DataMismatchError("X has no rows.")
    given = list(table.columns) if isinstance(table, pd.DataFrame) else []
    has_names = any(isinstance(name, str) for name in given)
    # A model without names takes a table of its own width as it stands, even if the columns are called x0, x1, x10.
    among_others = len(given) > len(names) and set(names) <= set(given)
    if has_names and (among_others or any(feature.name is not None for feature in features)):
        if given != names or len(set(names)) < len(names):  # even that selection would copy the frame
            table = table.iloc[:, _positions(given, names)]
        # Some libraries store underscores for spaces. The user's spelling is the true one.
        spelt = zip(map(str, table.columns), names, strict=True)
        return table, [own if own.replace(" ", "_") == name else name for own, name in spelt]
    if table.shape[1] != len(features):
        raise DataMismatchError(
            f"X has {table.shape[1]} columns, but the model has {len(features)} features. Without names on "
            "both sides columns go by position: pass exactly those of the training data, in their order."
        )
    spelt_out = [name_of_column(name) for name in given]
    if any(isinstance(name, str | tuple) for name in given) and len(set(spelt_out)) == len(given):
        names = spelt_out
    return table, names


def name_of_column(label: Any) -> str:
    """Return the name under which a column is reported. The levels of a MultiIndex are joined by spaces."""
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _positions(given: list[Any], names: list[str]) -> list[int]:
    find, wanted = name_finder(given), set(names)
    repeated = [name for name, count in Counter(given).items() if count > 1 and name in wanted]
    if repeated:
        raise DataMismatchError(f"X has several columns named {listing(repeated)}. Keep one of each.")
    positions = [find(name) for name in names]
    claims = Counter(positions)
    missing = [
        name
        for name, position in zip(names, positions, strict=True)
        if position == UNKNOWN or (claims[position] > 1 and str(given[position]) != name)
    ]
    if missing:
        raise MissingColumnsError(
            f"X lacks {listing(missing)}, which the model needs. Its columns are {listing(given)}."
        )
    return positions
