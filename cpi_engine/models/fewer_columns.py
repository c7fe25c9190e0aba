"""A model that is to be fitted again without some of its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cpi_engine.data import align, column_at, columns_at, own_columns, own_table, with_donors, with_numbers
from cpi_engine.models.refitting import may_count_columns
from cpi_engine.models.resolve import Model


def with_only(model: Model, kept: Sequence[int]) -> Iterator[Model]:
    """Yield the ways to do with these inputs alone, the best first: without the others, or with one value in each.

    The first way is left out if a setting would then point to other columns.
    """
    # What the last fit has learnt says nothing of the next.
    model = replace(model, forest=None, objective=replace(model.objective, has_offset=False))
    if not may_count_columns(model.source.model):
        is_named = model.inputs[0].name is not None
        yield replace(
            model,
            X=model.X if is_named else columns_at(own_table(model.X), kept),
            inputs=tuple(model.inputs[column] for column in kept),
            table=columns_at(own_table(model.table), kept),
            names=[model.names[column] for column in kept],
        )
    rows = np.arange(model.table.shape[0])
    others = sorted(set(range(len(model.inputs))) - set(kept))
    cells = {column: column_at(model.table, column, rows) for column in others}
    holders = {column: np.full(len(rows), values.notna().argmax()) for column, values in cells.items()}
    X = with_donors(own_columns(model.X, model.inputs), rows, holders)
    numbers = [column for column, values in cells.items() if values.dtype.kind in "iuf"]
    if any(cells[column].nunique() == 1 for column in numbers):  # it may be the intercept, and no other may take over
        zeroed = with_donors(X, rows, {})
        for column in numbers:
            zeroed = with_numbers(zeroed, column, np.zeros(len(rows)))
        yield replace(model, X=zeroed, table=align(zeroed, model.inputs)[0])
    yield replace(model, X=X, table=align(X, model.inputs)[0])
