"""Which of a pipeline's features depend on which raw column.

It is found by trial, so it holds for steps of any kind, the user's own included.
"""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Ints
from cpi_engine.data.alignment import is_sparse
from cpi_engine.data.columns import Columns
from cpi_engine.data.tables import own_columns, renumbered, rows_of, with_donors
from cpi_engine.data.transform import Transform

ROWS_TRIED = 300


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
