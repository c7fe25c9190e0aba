"""One model of an audit, with its features under the names that X gives them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cpi_engine.audit.options import AuditOptions
from cpi_engine.data import Feature, align, as_table, columns_of
from cpi_engine.errors import CPIError, InBagError, InvalidModelError, MissingColumnsError, UnsupportedModelError
from cpi_engine.models import Source, held_against_own_prediction, native_inputs
from cpi_engine.schema import Forest

MOST_DUMMIES = 1000


@dataclass(frozen=True)
class AuditedModel:
    """`X` is the user's, with dummy columns if the model needs them. `columns` maps each name under which a value is
    reported to the model's own columns behind it. There is a `forest` only if its single trees can be scored."""

    source: Source
    forest: Forest | None
    inputs: tuple[Feature, ...]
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


def load_audited(source: Source, X: Any, y: Any, options: AuditOptions) -> AuditedModel:
    """scikit-learn takes no categories, so its users make dummies of them. If X lacks a column, try those."""
    try:
        return _load(source, as_table(X), y, options, {})
    except MissingColumnsError as error:
        with suppress(MissingColumnsError):
            if isinstance(table := as_table(X), pd.DataFrame):
                dummies, origins = _dummies(table)
                return _load(source, pd.concat([table, *dummies], axis=1), y, options, origins)
        raise error from None


def _load(source: Source, X: Any, y: Any, options: AuditOptions, origins: dict[str, str]) -> AuditedModel:
    forest, inputs = _forest_and_inputs(source, X, y, options)
    table, own_names = align(X, inputs)
    given = list(getattr(table, "columns", []))
    columns: dict[str, list[str]] = {}
    for own, name in zip(own_names, given if any(isinstance(name, str) for name in given) else own_names, strict=True):
        columns.setdefault(origins.get(name, str(name)), []).append(own)
    note = "Its dummy columns were rebuilt from X, and those of one column move together."
    return AuditedModel(source, forest, inputs, X, columns, [note] if origins.keys() & set(given) else [])


def _forest_and_inputs(
    source: Source, X: Any, y: Any, options: AuditOptions
) -> tuple[Forest | None, tuple[Feature, ...]]:
    held_out = options.per_tree.held_out or options.whole.cv is not None
    try:
        forest = source.adapted(X, y, held_out)
    except (UnsupportedModelError, InBagError) as error:
        if isinstance(error, InvalidModelError) or (isinstance(error, InBagError) and not held_out):
            raise
        named = [each for each in (options.whole.clusters, options.whole.order) if isinstance(each, str)]
        dropped = named if options.whole.cv is not None else []
        return None, native_inputs(source.model) or tuple(each for each in columns_of(X) if each.name not in dropped)
    if forest.is_boosted or not options.suit_single_trees or not (held_out or forest.in_bag is not None):
        return None, forest.inputs
    return held_against_own_prediction(forest, source.model, X, **source.arguments), forest.inputs


def _dummies(X: pd.DataFrame) -> tuple[list[pd.DataFrame], dict[str, str]]:
    """The columns of `pandas.get_dummies`, and the column that each comes from."""
    made = {
        str(name): pd.get_dummies(column.to_frame()).drop(columns=X.columns, errors="ignore")
        for name, column in X.items()
        if column.dtype.kind == "O" and column.nunique() <= MOST_DUMMIES
    }
    return list(made.values()), {dummy: name for name, dummies in made.items() for dummy in dummies}
