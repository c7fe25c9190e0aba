"""Predictions from a function of the user's own table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit, cell_kinds, is_sparse, with_donors, with_numbers
from cpi_engine.engine.whole_model.predictor import Donors

# The model is given a table of at most this many cells at once.
MAX_CELLS = 1 << 21
# A call with an array costs little in itself, and with few rows the model's own arrays stay in the processor's cache.
MAX_ARRAY_ROWS = 4096
# A call with a frame costs milliseconds, however few its rows. So units share a call, up to this many rows.
MAX_SHARED_ROWS = 1 << 14
# So many rows tell how often a column repeats its cells.
MAX_TRIED_ROWS = 1000


class Request(NamedTuple):
    """Lists `rows` to predict, and by column the `donors` of their cells and the `values` that replace these."""

    rows: Ints
    donors: dict[int, Ints]
    values: dict[int, Floats]

    def part(self, some: Ints | slice) -> "Request":
        """Take some rows. Columns that shared their array of donors still do."""
        shared = {id(donors): donors for donors in self.donors.values()}
        parts = {key: donors[some] for key, donors in shared.items()}
        return Request(
            self.rows[some],
            {column: parts[id(donors)] for column, donors in self.donors.items()},
            {column: values[some] for column, values in self.values.items()},
        )


class ThroughPredict:
    """Calls `model` with a table. With `in_bag`, which is trees by rows, it also passes that for the table's rows.

    `inputs` is the sample's feature in each of the table's columns.
    """

    def __init__(self, model: Callable[..., Any], table: Any, inputs: Ints, in_bag: Bools | None = None) -> None:
        self.model, self.table, self.in_bag = model, table, in_bag
        self.column_of_feature = {feature: column for column, feature in enumerate(inputs.tolist())}
        cells_per_row = (table.nnz if is_sparse(table) else prod(table.shape)) / table.shape[0]
        self.max_rows = max(int(MAX_CELLS / (cells_per_row + 1)), 1)
        if isinstance(table, np.ndarray):
            self.max_rows = min(self.max_rows, MAX_ARRAY_ROWS)
        self._tie_chances: dict[int, float] = {}

    def reads(self, unit: Unit) -> bool:
        return any(feature in self.column_of_feature for feature in unit.features)

    def width(self, units: Sequence[Unit]) -> int:
        return 1

    def units_per_call(self, n_rows: int) -> int:
        fitting = max(min(self.max_rows, MAX_SHARED_ROWS) // n_rows, 1)
        return 1 << (fitting.bit_length() - 1)

    def predict(self, rows: Ints) -> Floats:
        return self._predict(Request(rows, {}, {}))

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        n_draws = donors.rows.shape[2]
        repeated = np.repeat(rows, n_draws)
        n_together = self.units_per_call(len(repeated))
        for start in range(0, len(donors.tables), n_together):
            requests = [self._request(repeated, donors, tables) for tables in donors.tables[start : start + n_together]]
            distinct, places = zip(*(self._distinct(request, n_draws) for request in requests), strict=True)
            predictions = self._predict(_joined(distinct))
            for request, of_draws in zip(distinct, places, strict=True):
                own, predictions = predictions[: len(request.rows)], predictions[len(request.rows) :]
                yield own[of_draws].reshape(len(rows), n_draws, -1)

    def _request(self, repeated: Ints, donors: Donors, tables: dict[int, int]) -> Request:
        columns = self.column_of_feature
        by_column = {columns[feature]: table for feature, table in tables.items() if feature in columns}
        givers = {table: donors.rows[table].ravel() for table in set(by_column.values())}
        return Request(
            repeated,
            {column: givers[table] for column, table in by_column.items()},
            {column: donors.values[table].ravel() for column, table in by_column.items() if table in donors.values},
        )

    def _distinct(self, request: Request, n_draws: int) -> tuple[Request, Ints | slice]:
        """Leave out the draws that give a row the same cells again. Also return each draw's place among the rest."""
        if request.values or n_draws * prod(map(self._tie_chance, request.donors)) <= 1:
            return request, slice(None)
        places = np.arange(len(request.rows)) // n_draws
        for column, donors in request.donors.items():
            kinds = cell_kinds(self.table, column, donors)
            places = pd.factorize(places * (kinds.max() + 1) + kinds)[0]
        kept = np.empty(places.max() + 1, np.intp)
        kept[places] = np.arange(len(places))
        return request.part(kept), places

    def _tie_chance(self, column: int) -> float:
        """Estimate the chance that two rows hold the same cell in a column."""
        if column not in self._tie_chances:
            n_rows = self.table.shape[0]
            kinds = cell_kinds(self.table, column, np.arange(0, n_rows, -(-n_rows // MAX_TRIED_ROWS)))
            shares = np.bincount(kinds) / len(kinds)
            self._tie_chances[column] = float(shares @ shares)
        return self._tie_chances[column]

    def _predict(self, request: Request) -> Floats:
        starts = range(0, len(request.rows), self.max_rows)
        return np.concatenate([self._call(request.part(slice(start, start + self.max_rows))) for start in starts])

    def _call(self, request: Request) -> Floats:
        if len(request.rows) == 1:  # a function that squeezes its answer would lose the rows' axis
            return self._call(request.part(np.zeros(2, np.intp)))[:1]
        table = with_donors(self.table, request.rows, request.donors)
        for column, numbers in request.values.items():
            table = with_numbers(table, column, numbers)
        return self.model(table) if self.in_bag is None else self.model(table, self.in_bag[:, request.rows])


def _joined(requests: Sequence[Request]) -> Request:
    """Stack the requests. In the rows of the others, a column keeps its own cells."""
    if len(requests) == 1:
        return requests[0]
    rows = np.concatenate([request.rows for request in requests])
    donors: dict[int, Ints] = defaultdict(rows.copy)
    values: dict[int, Floats] = defaultdict(lambda: np.full(len(rows), np.nan))
    end = 0
    for request in requests:
        start, end = end, end + len(request.rows)
        for column, own_donors in request.donors.items():
            donors[column][start:end] = own_donors
        for column, own_values in request.values.items():
            values[column][start:end] = own_values
    return Request(rows, donors, values)
