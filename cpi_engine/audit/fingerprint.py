"""Digests by which a reader can tell that they hold the same data and the same model."""

import hashlib
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.audit.model_set import AuditedModel
from cpi_engine.data import as_table, is_sparse
from cpi_engine.errors import CPIError
from cpi_engine.models import Asked, Model, prediction_of


def fingerprint(models: list[AuditedModel], y: Any, weight: Any, others: Sequence[Any]) -> str:
    """Return the SHA-256 of the columns that the models read, y, the weights and any `others`, in the rows' order.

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
    return _of_text([sorted(columns.items()), outcomes, _digest(weight), *map(_digest, others)])


def model_fingerprint(model: Model, y: Any) -> str:
    """Return the SHA-256 of the best that there is of the model, and say what that is."""
    path, forest = model.source.path, model.forest
    if path is not None and path.is_file():
        with path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()}, of the file {path.name}"
    if forest is not None and forest.transform is None:
        parts = [repr((forest.features, forest.targets, forest.link, np.asarray(forest.base_score).tolist()))]
        for tree in forest.trees:
            splits = tree.left, tree.right, tree.feature, tree.threshold, tree.missing_left, tree.value[tree.is_leaf]
            parts += [_digest(np.ravel(array)) for array in splits]
            parts.append(repr({node: codes.tolist() for node, codes in tree.left_categories.items()}))
        return f"{_of_text(parts)}, of its trees"
    with suppress(CPIError), warnings.catch_warnings(action="ignore"):  # it may not be fitted
        predictions = prediction_of(model, y, Asked()).of_rows(np.arange(model.table.shape[0]))
        return f"{_digest(predictions.astype(np.float32).ravel())}, of its predictions for these rows"
    settings: dict[str, Any] = getattr(model.source.model, "get_params", dict)()
    texts = sorted(re.sub(r" at 0x\w+", "", f"{name}={setting!r}") for name, setting in settings.items())
    return f"{_of_text([model.name, *texts])}, of its settings"


def _of_text(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _digest(values: Any) -> str:
    column = pd.Series(values)
    if column.dtype.kind == "O":
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy("<f8", na_value=np.nan)
        return hashlib.sha256(np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes()).hexdigest()
    labels = [None if missing else str(label) for label, missing in zip(column, column.isna(), strict=True)]
    return _of_text(labels)
