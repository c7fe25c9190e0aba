"""Which of a pipeline's features depend on which raw column.

It is found by trial, so it holds for steps of any kind, the user's own included.
"""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Ints
from cpi_engine.data.alignment import align, is_sparse
from cpi_engine.data.columns import Columns
from cpi_engine.data.transform import Transform

ROWS_TRIED = 300


def dependence_on_inputs(transform: Transform, X: Any, features: Columns) -> Bools:
    """Raw columns by features: whether the feature changes when that column alone moves to other rows."""
    table, rows = align(X, transform.inputs)[0], _telling_rows(features)
    if not isinstance(table, pd.DataFrame):
        table = table.tocsr() if is_sparse(table) else table
    probe = table.iloc[rows].reset_index(drop=True) if isinstance(table, pd.DataFrame) else table[rows]
    before = transform.apply(probe)
    return np.array([_differs(before, transform.apply(_moved(probe, column))) for column in range(probe.shape[1])])


def _telling_rows(features: Columns) -> Ints:
    """A random few, and each feature's extremes, so that a rare category is among them."""
    rng = np.random.default_rng(0)
    return rng.permutation(np.union1d(rng.permutation(features.n_rows)[:ROWS_TRIED], features.extreme_rows()))


def _moved(probe: Any, column: int) -> Any:
    donors = np.roll(np.arange(probe.shape[0]), 1)
    if isinstance(probe, pd.DataFrame):
        moved = probe.copy()
        moved.isetitem(column, probe.iloc[donors, column].reset_index(drop=True))
        return moved
    moved = probe.tolil() if is_sparse(probe) else probe.copy()
    moved[:, [column]] = probe[donors][:, [column]]
    return moved.tocsr() if is_sparse(probe) else moved


def _differs(before: Any, after: Any) -> Bools:
    old, new = (table.toarray() if is_sparse(table) else np.asarray(table) for table in (before, after))
    if old.dtype.kind == new.dtype.kind == "f":
        return ~np.isclose(old, new, rtol=1e-10, atol=0, equal_nan=True).all(axis=0)
    return pd.DataFrame(old).astype(str).fillna("").ne(pd.DataFrame(new).astype(str).fillna("")).any().to_numpy()
