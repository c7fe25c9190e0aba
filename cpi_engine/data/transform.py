"""The steps of a pipeline that come before its forest, and which of their features depend on which raw column.

That is found by trial, so it holds for steps of any kind, the user's own included.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Ints
from cpi_engine.data.alignment import align, as_table, default_names, is_foreign_frame, is_sparse
from cpi_engine.data.columns import Columns
from cpi_engine.data.feature import Feature
from cpi_engine.data.tables import own_columns, renumbered, rows_of, with_donors
from cpi_engine.pickles import public

ROWS_TRIED = 300


@public
@dataclass(frozen=True, kw_only=True, eq=False)
class Transform:
    """How raw columns become a model's features, row by row.

    The engine finds out for itself which features depend on which column.

    Attributes
    ----------
    inputs
        The raw columns. The command reads one that has `categories` as text.
    function
        From the raw columns, in the order of `inputs`, to a table with one column per feature. A frame of polars or
        Arrow is given as it is, and as a pandas frame if the function fails on that.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> squares = cpi.Transform(inputs=[cpi.Feature()], function=lambda X: X**2)
    """

    inputs: tuple[Feature, ...]
    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))

    def apply(self, X: Any) -> Any:
        """The features of the user's X, whose columns are found as `importance` finds them.

        Examples
        --------
        >>> squares.apply([[2], [3]]).tolist()
        [[4], [9]]
        """
        if is_foreign_frame(X):
            with suppress(Exception):  # the steps may have been written for pandas
                return as_table(self.function(own_columns(X, self.inputs)))
        table = align(X, self.inputs)[0].copy()  # a step may work in place
        if isinstance(table, pd.DataFrame) and self.inputs[0].name is not None:
            table.columns = default_names(self.inputs)
        return as_table(self.function(table))


def dependence_on_inputs(transform: Transform, X: Any, features: Columns) -> Bools:
    """Raw columns by features: whether the feature changes when that column alone moves to other rows."""
    probe = renumbered(rows_of(own_columns(X, transform.inputs), _telling_rows(features)))
    rows = np.arange(probe.shape[0])
    before = transform.apply(with_donors(probe, rows, {}))
    moved = (with_donors(probe, rows, {column: np.roll(rows, 1)}) for column in range(len(transform.inputs)))
    return np.array([_differs(before, transform.apply(each)) for each in moved])


def _telling_rows(features: Columns) -> Ints:
    """A random few, and each feature's extremes, so that a rare category is among them."""
    rng = np.random.default_rng(0)
    return rng.permutation(np.union1d(rng.permutation(features.n_rows)[:ROWS_TRIED], features.extreme_rows()))


def _differs(before: Any, after: Any) -> Bools:
    if is_sparse(before) and is_sparse(after):  # only the cells in which they differ at all are made dense
        tables = before.tocsr(), after.tocsr()
        rows, columns = (tables[0] != tables[1]).nonzero()
        if len(rows):
            columns = columns[_differs(*(np.asarray(each[rows, columns], float).reshape(1, -1) for each in tables))]
        return np.isin(np.arange(before.shape[1]), columns)
    old, new = (table.toarray() if is_sparse(table) else np.asarray(table) for table in (before, after))
    if old.dtype.kind == new.dtype.kind == "f":
        return ~np.isclose(old, new, rtol=1e-10, atol=0, equal_nan=True).all(axis=0)
    return pd.DataFrame(old).astype(str).fillna("").ne(pd.DataFrame(new).astype(str).fillna("")).any().to_numpy()
