"""Predictions from a function of the user's own table."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit, is_sparse, with_donors
from cpi_engine.engine.whole_model.predictor import Donors

# Of the table that the model is given at once.
MOST_CELLS = 1 << 21


class ThroughPredict:
    """`model` takes a table. With `in_bag`, which is trees by rows, it also takes that for the table's rows."""

    def __init__(self, model: Callable[..., Any], table: Any, in_bag: Bools | None = None) -> None:
        self.model, self.table, self.in_bag = model, table, in_bag

    def reads(self, unit: Unit) -> bool:
        return True

    def width(self, units: Sequence[Unit]) -> int:
        return 1

    def predict(self, rows: Ints) -> Floats:
        return self._predict(rows, {})

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        repeated = np.repeat(rows, donors.rows.shape[2])
        for tables in donors.tables:
            givers = {column: donors.rows[table].ravel() for column, table in tables.items()}
            yield self._predict(repeated, givers).reshape(*donors.rows.shape[1:], -1)

    def _predict(self, rows: Ints, donors: dict[int, Ints]) -> Floats:
        cells_per_row = self.table.nnz / self.table.shape[0] if is_sparse(self.table) else self.table.shape[1]
        step, parts = max(int(MOST_CELLS / (cells_per_row + 1)), 1), []
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            table = with_donors(self.table, rows[part], {column: givers[part] for column, givers in donors.items()})
            parts.append(self.model(table) if self.in_bag is None else self.model(table, self.in_bag[:, rows[part]]))
        return np.concatenate(parts)
