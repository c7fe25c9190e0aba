"""Predictions from a function of the user's own table."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit, is_sparse, with_donors, with_numbers
from cpi_engine.engine.whole_model.predictor import Donors

# The model is given a table of at most this many cells at once.
MOST_CELLS = 1 << 21
# A call with an array costs little in itself, and with few rows the model's own arrays stay in the processor's cache.
MOST_ARRAY_ROWS = 4096


class ThroughPredict:
    """Calls `model` with a table. With `in_bag`, which is trees by rows, it also passes that for the table's rows.

    `inputs` is the sample's feature in each of the table's columns.
    """

    def __init__(self, model: Callable[..., Any], table: Any, inputs: Ints, in_bag: Bools | None = None) -> None:
        self.model, self.table, self.in_bag = model, table, in_bag
        self.column_of_feature = np.argsort(inputs).tolist()

    def reads(self, unit: Unit) -> bool:
        return True

    def width(self, units: Sequence[Unit]) -> int:
        return 1

    def predict(self, rows: Ints) -> Floats:
        return self._predict(rows, {}, {})

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        repeated = np.repeat(rows, donors.rows.shape[2])
        for tables in donors.tables:
            givers = {self.column_of_feature[feature]: donors.rows[table].ravel() for feature, table in tables.items()}
            values = {
                self.column_of_feature[feature]: donors.values[table].ravel()
                for feature, table in tables.items()
                if table in donors.values
            }
            yield self._predict(repeated, givers, values).reshape(*donors.rows.shape[1:], -1)

    def _predict(self, rows: Ints, donors: dict[int, Ints], values: dict[int, Floats]) -> Floats:
        cells_per_row = (self.table.nnz if is_sparse(self.table) else prod(self.table.shape)) / self.table.shape[0]
        step = max(int(MOST_CELLS / (cells_per_row + 1)), 1)
        if isinstance(self.table, np.ndarray):
            step = min(step, MOST_ARRAY_ROWS)
        parts = []
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            table = with_donors(self.table, rows[part], {column: givers[part] for column, givers in donors.items()})
            for column, numbers in values.items():
                table = with_numbers(table, column, numbers[part])
            parts.append(self.model(table) if self.in_bag is None else self.model(table, self.in_bag[:, rows[part]]))
        return np.concatenate(parts)
