"""One model with its training data, and the adapter under test."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import holds_dates, is_sparse
from cpi_engine.models import (
    Adapter,
    Training,
    adapt,
    as_at_training,
    leaf_difference,
    native_leaves,
    native_predict,
    prediction_difference,
)
from cpi_engine.schema import Forest

Cell = tuple[int, int, Any]
ROWS_UNCHANGED = 20


class Skipped(Exception):
    pass


@dataclass
class Case:
    adapter: Adapter
    model: Any
    given: Training
    prediction: Any
    options: dict[str, Any] = field(default_factory=dict)

    def load(self, training: Training | None) -> Forest:
        return adapt(self.model, training, adapter=self.adapter, **self.options)

    @cached_property
    def forest(self) -> Forest:
        return self.load(deepcopy(self.given))

    @cached_property
    def rows(self) -> Any:
        return as_at_training(self.forest, self.given.X)

    def ask(self, oracle: Any, rows: Any) -> Any:
        """On a copy, so that an adapter that writes to it spoils no other check."""
        return oracle(self.model, deepcopy(rows), adapter=self.adapter, **self.options)

    def compare_leaves(self, rows: Any) -> str | None:
        native = self.ask(native_leaves, rows)
        if native is None:
            raise Skipped("the adapter has no native_leaves")
        return leaf_difference(self.forest.apply(rows), native)

    def compare_routes(self, cells: list[Cell]) -> str | None:
        """On rows with these cells changed: by their leaves, or else by their predictions."""
        rows = self.rows_with(cells)
        if (leaves := self.ask(native_leaves, rows)) is not None:
            return leaf_difference(self.forest.apply(rows), leaves)
        if self.forest.prediction_note or (predicted := self.ask(native_predict, rows)) is None:
            raise Skipped("the adapter has no native_leaves")
        return prediction_difference(self.forest, self.forest.predict(rows), predicted)

    def rows_with(self, cells: list[Cell]) -> Any:
        """For each (row, feature, value), a copy of that row with the value in it. Some unchanged rows follow."""
        if self.forest.transform is not None or is_sparse(self.rows):
            raise Skipped("it needs dense columns that reach the trees as they are")
        frame = pd.DataFrame(self.rows)
        dated = {at for at in range(frame.shape[1]) if holds_dates(frame.iloc[:, at])}
        if not (cells := [cell for cell in cells if cell[1] not in dated]):
            raise Skipped("no split is of that kind")
        frame = frame.iloc[[row for row, _, _ in cells] + [*range(min(len(frame), ROWS_UNCHANGED))]].reset_index(
            drop=True
        )
        for feature in {feature for _, feature, _ in cells}:
            column = frame.iloc[:, feature]
            values = [value if at == feature else own for own, (_, at, value) in zip(column, cells, strict=False)]
            values += column.iloc[len(cells) :].tolist()
            if isinstance(column.dtype, pd.CategoricalDtype):
                new = pd.Index(values).dropna().unique().difference(column.cat.categories, sort=False)
                frame.isetitem(feature, pd.Categorical(values, column.cat.categories.append(new)))
            else:
                own = self.forest.features[feature]
                frame.isetitem(feature, np.array(values, object if own.is_categorical and not own.coded else float))
        return frame if isinstance(self.rows, pd.DataFrame) else frame.to_numpy()
