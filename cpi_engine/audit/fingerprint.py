"""A digest by which a reader can tell that they hold the same data."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.audit.model import AuditedModel
from cpi_engine.data import as_table, is_sparse


def fingerprint(models: list[AuditedModel], y: Any, weight: Any) -> str:
    """SHA-256 of the columns that the models read, y and the weights, in the order of the rows.

    Numbers count as float64 and labels as text, so that it does not depend on the type of table or file.
    """
    columns = {}
    for audited in models:
        table = audited.model.table
        table = table.tocsc() if is_sparse(table) else pd.DataFrame(table, copy=False)
        for at in range(table.shape[1]):
            name, column = (
                (at, table[:, [at]].toarray()[:, 0]) if is_sparse(table) else (table.columns[at], table.iloc[:, at])
            )
            columns[str(name)] = _digest(column)
    outcomes = [_digest(column) for _, column in pd.DataFrame(as_table(y)).items()]
    return hashlib.sha256(json.dumps([sorted(columns.items()), outcomes, _digest(weight)]).encode()).hexdigest()


def _digest(values: Any) -> str:
    column = pd.Series(values)
    if column.dtype.kind == "O":
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy("<f8", na_value=np.nan)
        return hashlib.sha256(np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes()).hexdigest()
    labels = [None if missing else str(label) for label, missing in zip(column, column.isna(), strict=True)]
    return hashlib.sha256(json.dumps(labels).encode()).hexdigest()
