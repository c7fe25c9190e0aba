"""What the loop asks of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit


class Donors(NamedTuple):
    """For some rows: whose values each unit takes. `rows` is tables by those rows by lanes, where a lane is one
    replacement for each row. `tables` has, for each unit, the table of each of its input columns."""

    rows: Ints
    tables: list[dict[int, int]]


class Predictor(Protocol):
    """Predictions for rows of the sample, by a model that has not seen them."""

    def reads(self, unit: Unit) -> bool:
        """False only if the unit cannot change any prediction."""

    def width(self, units: Sequence[Unit]) -> int:
        """About how many numbers it holds for each row and lane while it predicts."""

    def predict(self, rows: Ints) -> Floats:
        """Rows by outputs."""

    def predict_replaced(self, rows: Ints, donors: Donors) -> Floats:
        """Units by rows by lanes by outputs."""


class ScoredRows(NamedTuple):
    """A model, and the rows that it is scored on. Cross-validation has one for each fold."""

    predictor: Predictor
    rows: Ints
