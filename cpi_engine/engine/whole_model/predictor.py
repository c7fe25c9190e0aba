"""What the loop asks of a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, Protocol

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.parallel.workers import Workers


class Donors(NamedTuple):
    """For some rows: whose values each unit takes. `rows` is tables by those rows by lanes, where a lane is one
    replacement for each row. `tables` has, for each unit, the table of each of its input columns."""

    rows: Ints
    tables: list[dict[int, int]]


class Predictor(Protocol):
    """Predictions for rows of the sample, by a model that has not seen them.

    All its heavy work is in calls of `model`, which holds no rows and can so be moved to another machine.
    """

    model: Callable[..., Any]

    def reads(self, unit: Unit) -> bool:
        """False only if the unit cannot change any prediction."""

    def width(self, units: Sequence[Unit]) -> int:
        """About how many numbers it holds for each row and lane while it predicts."""

    def predict(self, rows: Ints) -> Floats:
        """Rows by outputs."""

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        """For each unit: rows by lanes by outputs."""


class ScoredRows(NamedTuple):
    """A model, and the rows that it is scored on. Cross-validation has one for each fold."""

    predictor: Predictor
    rows: Ints


@contextmanager
def hosted(folds: Sequence[ScoredRows], workers: Workers) -> Iterator[tuple[list[Predictor], Workers]]:
    """Each fold's predictor with its model on the cluster, if there is one; and the workers to call them from."""
    with workers.hosting([fold.predictor.model for fold in folds]) as (models, calling):
        predictors = [copy(fold.predictor) for fold in folds]
        for predictor, model in zip(predictors, models, strict=True):
            predictor.model = model
        yield predictors, calling
