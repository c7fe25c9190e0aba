"""One model of an audit, with its features under the names that X gives them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cpi_engine.data import align, as_table
from cpi_engine.errors import CPIError, MissingColumnsError
from cpi_engine.models import Source, forest_for
from cpi_engine.schema import Forest

MOST_DUMMIES = 1000


@dataclass(frozen=True)
class AuditedModel:
    """`X` is the user's, with dummy columns if the model needs them. `columns` maps each name under which a value is
    reported to the model's own columns behind it."""

    source: Source
    forest: Forest
    X: Any
    columns: dict[str, list[str]]
    notes: list[str]


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except CPIError as error:
        if name is not None:
            error.args = (f"Model {name!r}: {error}",)
        raise


def load_audited(source: Source, X: Any, y: Any, held_out: bool) -> AuditedModel:
    """scikit-learn takes no categories, so its users make dummies of them. If X lacks a column, try those."""
    try:
        return _load(source, as_table(X), y, held_out, {})
    except MissingColumnsError as error:
        with suppress(MissingColumnsError):
            if isinstance(table := as_table(X), pd.DataFrame):
                dummies, origins = _dummies(table)
                return _load(source, pd.concat([table, *dummies], axis=1), y, held_out, origins)
        raise error from None


def _load(source: Source, X: Any, y: Any, held_out: bool, origins: dict[str, str]) -> AuditedModel:
    forest = forest_for(source, X, y, held_out)
    table, own_names = align(X, forest.inputs)
    given = list(getattr(table, "columns", []))
    columns: dict[str, list[str]] = {}
    for own, name in zip(own_names, given if any(isinstance(name, str) for name in given) else own_names, strict=True):
        columns.setdefault(origins.get(name, str(name)), []).append(own)
    note = "Its dummy columns were rebuilt from X, and those of one column move together."
    return AuditedModel(source, forest, X, columns, [note] if origins.keys() & set(given) else [])


def _dummies(X: pd.DataFrame) -> tuple[list[pd.DataFrame], dict[str, str]]:
    """The columns of `pandas.get_dummies`, and the column that each comes from."""
    made = {
        str(name): pd.get_dummies(column.to_frame()).drop(columns=X.columns, errors="ignore")
        for name, column in X.items()
        if column.dtype.kind == "O" and column.nunique() <= MOST_DUMMIES
    }
    return list(made.values()), {dummy: name for name, dummies in made.items() for dummy in dummies}
