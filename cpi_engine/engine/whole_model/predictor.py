"""What the loop asks of a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, Protocol

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.parallel.workers import Workers


class Donors(NamedTuple):
    """Says whose values some rows take. `rows` is tables by those rows by draws, and `tables` maps each unit's input
    columns to their tables.

    Some tables also have `values`, by rows by draws. Any of these that is not NaN takes the place of its donor's,
    where the model's column can hold it.
    """

    rows: Ints
    tables: list[dict[int, int]]
    values: Mapping[int, Floats] = {}


class Predictor(Protocol):
    """Predicts rows of the sample, by a model that has not seen them.

    All its heavy work is in calls of `model`, which holds no rows and can so be moved to another machine.
    """

    model: Callable[..., Any]

    def reads(self, unit: Unit) -> bool:
        """Return False only if the unit cannot change any prediction."""

    def width(self, units: Sequence[Unit]) -> int:
        """Estimate how many numbers it holds for each row and draw while it predicts."""

    def units_per_call(self, n_rows: int) -> int:
        """Return how many units of so many rows and draws share a call of the model, as a power of two.

        A model may round a row by its place in the table. So work is shared out only between such calls.
        """

    def predict(self, rows: Ints) -> Floats:
        """Return rows by outputs."""

    def predict_replaced(self, rows: Ints, donors: Donors) -> Iterator[Floats]:
        """Yield rows by draws by outputs for each unit."""


class ScoredRows(NamedTuple):
    """Pairs a model with the rows that it is scored on. Cross-validation has one for each fold.

    A classifier that does not always choose the most probable class has a `decider`, whose shares are 0 or 1.
    """

    predictor: Predictor
    rows: Ints
    decider: Predictor | None = None


@contextmanager
def hosted(folds: Sequence[ScoredRows], workers: Workers) -> Iterator[tuple[list[Predictor], Workers]]:
    """Put each fold's model on the cluster, if there is one. Yield the predictors, and workers to call them from."""
    with workers.hosting([fold.predictor.model for fold in folds]) as (models, calling):
        predictors = [copy(fold.predictor) for fold in folds]
        for predictor, model in zip(predictors, models, strict=True):
            predictor.model = model
        yield predictors, calling
