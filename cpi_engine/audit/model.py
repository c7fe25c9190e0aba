"""One model of an audit, with its features under the names that X gives them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cpi_engine.data import RowLabels, as_table, has_names
from cpi_engine.errors import CPIError, MissingColumnsError
from cpi_engine.keywords import Options
from cpi_engine.measures.offsets import y_of_fit
from cpi_engine.models import Model, Source, held_against_own_prediction, resolve
from cpi_engine.notes import Note
from cpi_engine.schema import Forest

MOST_DUMMIES = 1000
REBUILT_DUMMIES = Note(
    "rebuilt_dummies", "Its dummy columns were rebuilt from X, and those of one column move together."
)


@dataclass(frozen=True)
class AuditedModel:
    """`columns` maps each name under which a value is reported to the model's own columns behind it.

    There is a `forest` only if the model's single trees can be scored.
    """

    model: Model
    forest: Forest | None
    columns: dict[str, list[str]]
    notes: list[Note]


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except CPIError as error:
        if name is not None:
            error.args = (f"Model {name!r}: {error}",)
        raise


def load_audited(source: Source, X: Any, y: Any, labels: RowLabels, options: Options) -> AuditedModel:
    model, origins = _resolve_with_dummies(source, X, y, labels, options)
    given = list(model.table.columns) if has_names(model.table) else model.names
    columns: dict[str, list[str]] = {}
    for own_name, name in zip(model.names, given, strict=True):
        columns.setdefault(origins.get(name, str(name)), []).append(own_name)
    notes = [REBUILT_DUMMIES] if origins.keys() & set(given) else []

    forest = model.forest
    if (
        forest is None
        or forest.is_boosted
        or forest.targets[0].quantile
        or model.objective.targets
        or not _suit_single_trees(options)
    ):
        return AuditedModel(model, None, columns, notes)
    if not options.held_out and forest.in_bag is None:
        return AuditedModel(model, None, columns, notes)
    forest = held_against_own_prediction(forest, source.model, model.X, **source.arguments)
    return AuditedModel(model, forest, columns, notes)


def _suit_single_trees(options: Options) -> bool:
    """Tell whether `importance` could score the same rows, and take them to be what `explain` does."""
    of_whole_model = options.cv, options.clusters, options.order, options.exposure, options.offset
    return all(keyword is None for keyword in of_whole_model) and not (options.cutoff and options.loss == "error_rate")


def _resolve_with_dummies(
    source: Source, X: Any, y: Any, labels: RowLabels, options: Options
) -> tuple[Model, dict[str, str]]:
    """Resolve the model, with the columns of `pandas.get_dummies` if X lacks some. Also return where each comes from.

    Most of scikit-learn takes no categories, so its users make such dummies.
    """
    rows = options.scored_rows
    y = y_of_fit(y, labels, rows)
    try:
        return resolve(source, X, y, rows, labels.columns), {}
    except MissingColumnsError as error:
        table = as_table(X)
        if isinstance(table, pd.DataFrame):
            dummies = {
                str(name): pd.get_dummies(column.to_frame()).drop(columns=table.columns, errors="ignore")
                for name, column in table.items()
                if column.dtype.kind == "O" and column.astype(str).nunique() <= MOST_DUMMIES
            }
            with suppress(MissingColumnsError):
                model = resolve(source, pd.concat([table, *dummies.values()], axis=1), y, rows, labels.columns)
                return model, {dummy: name for name, made in dummies.items() for dummy in made}
        raise error from None
