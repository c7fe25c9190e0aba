"""Any model as a function from a table to rows by outputs, through its own `predict`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Target, renumbered, rows_of
from cpi_engine.errors import CPIError, DataMismatchError, UnsupportedModelError
from cpi_engine.models.answers import from_labels, from_numbers
from cpi_engine.models.conventions import (
    THROUGH_A_FUNCTION,
    recorded,
)

ROWS_REORDERED = 100
# A library that works in float32 may round differently for a row at another place in the table.
ROUNDING = 1e-4


@dataclass(frozen=True)
class OwnPrediction:
    """Asks the model's `method`, whose answer is `in_labels` or else in numbers.

    A table that we make repeats rows. So pandas' row labels are renumbered, unless the model `reads_row_labels`.
    A function's probabilities are checked, by `sums_to_one`. A library vouches for its own, and those of one class
    against the rest do not sum to 1. Numbers pass through `adjusted`, if there is such a function.
    """

    method: Callable[[Any], Any]
    targets: tuple[Target, ...] = ()
    in_labels: bool = False
    reads_row_labels: bool = False
    from_adapter: bool = False
    sums_to_one: bool = True
    adjusted: Callable[[Floats], Floats] | None = None

    def __call__(self, table: Any) -> Floats:
        if self.in_labels:
            return from_labels(self.answer(table), self.targets, table.shape[0])
        numbers = from_numbers(self.answer(table), self.targets, table.shape[0], self.sums_to_one)
        return numbers if self.adjusted is None else self.adjusted(numbers)

    def answer(self, table: Any) -> Any:
        """Return what the method itself returns."""
        try:
            return self.method(table if self.reads_row_labels else renumbered(table))
        except CPIError:
            raise
        except Exception as error:
            if any(kind.__name__ == "NotFittedError" for kind in type(error).__mro__):
                raise UnsupportedModelError(
                    "The model is not fitted. Call its fit first, or pass cv=5 (--cv 5) to have copies of it fitted."
                ) from error
            raise DataMismatchError(
                f"The model failed on X ({type(error).__name__}: {error}). Pass X with the columns and types that it "
                "was fitted on. Under cv, it must also take a rare level that its fold lacks. If its predict needs "
                f"more than the rows, pass a function that supplies it, as in {THROUGH_A_FUNCTION}."
            ) from error


def repeatable_way_to_ask(method: Callable[[Any], Any], table: Any) -> OwnPrediction | None:
    """Find a way to ask in which a row's prediction depends neither on its place nor on other rows, or return None."""
    first_rows = np.arange(min(table.shape[0], ROWS_REORDERED))
    labelled = OwnPrediction(method, reads_row_labels=True)
    expected = _cells(labelled, rows_of(table, first_rows))
    if expected is None:  # the real rows will give the error
        return OwnPrediction(method)
    fewer_reversed = first_rows[: len(first_rows) // 2 + 1][::-1]
    for way in (OwnPrediction(method), labelled):
        answer = _cells(way, rows_of(table, fewer_reversed))
        if answer is not None and _agree(answer, expected[fewer_reversed]):
            return way
    return None


def _cells(way: OwnPrediction, table: Any) -> np.ndarray | None:
    """Return the answer as rows by columns, or None if the model gives none for each row."""
    try:
        answer = way.answer(table)
        cells = np.hstack(answer) if isinstance(answer, list) and np.ndim(answer[0]) == 2 else np.asarray(answer)
    except (ValueError, LookupError):
        return None
    return cells.reshape(len(cells), -1) if cells.shape[:1] == table.shape[:1] else None


def _agree(answer: np.ndarray, expected: np.ndarray) -> bool:
    if answer.dtype.kind != "f" or expected.dtype.kind != "f" or answer.shape != expected.shape:
        return pd.DataFrame(answer).equals(pd.DataFrame(expected))
    size = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max()
    return np.allclose(answer, expected, rtol=0, atol=ROUNDING * size, equal_nan=True)


def is_estimator(model: Any) -> bool:
    predicts = hasattr(model, "predict") or hasattr(model, "predict_proba")
    return predicts and (hasattr(model, "fit") or recorded(model, "classes_") is not None)


def recorded_targets(model: Any) -> tuple[Target, ...] | None:
    """Return an estimator's classes as targets, or None if it records none."""
    classes = recorded(model, "classes_")
    if not isinstance(classes, np.ndarray | pd.Index | list | tuple) or not len(classes):
        return None
    return tuple(Target(classes=tuple(labels)) for labels in (classes if np.ndim(classes[0]) else [classes]))
