"""Any model as a function from a table to rows by outputs, through its own `predict`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Outcome, Target, with_donors
from cpi_engine.errors import CPIError, DataMismatchError, UnsupportedModelError
from cpi_engine.models.answers import from_labels, from_numbers, gives_labels, targets_of_function

ROWS_TRIED, FEW_ROWS = 1000, 20
N_CURVE_TIMES = 100


@dataclass(frozen=True)
class OwnPrediction:
    """`ask` takes a table of the model's input columns. Its answer is `in_labels`, or else in numbers."""

    ask: Callable[[Any], Any]
    targets: tuple[Target, ...]
    in_labels: bool = False

    def __call__(self, table: Any) -> Floats:
        return (from_labels if self.in_labels else from_numbers)(_answer(self.ask, table), self.targets, table.shape[0])


def _answer(ask: Callable[[Any], Any], table: Any) -> Any:
    try:
        return ask(table)
    except CPIError:
        raise
    except Exception as error:
        if any(kind.__name__ == "NotFittedError" for kind in type(error).__mro__):
            raise UnsupportedModelError(
                "The model is not fitted. Call its fit first, or pass cv=5 (--cv 5) to have copies of it fitted."
            ) from error
        raise DataMismatchError(
            f"The model failed on X ({type(error).__name__}: {error}). Pass X with the columns and types that it was "
            "fitted on."
        ) from error


def tried_rows(table: Any, most: int = ROWS_TRIED) -> Any:
    """A copy of some rows, spread over the table."""
    return with_donors(table, np.arange(0, table.shape[0], -(-table.shape[0] // most)), {})


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and (hasattr(model, "predict") or hasattr(model, "predict_proba"))


def recorded_targets(model: Any) -> tuple[Target, ...] | None:
    """An estimator's classes."""
    classes = getattr(model, "classes_", None)
    if classes is None or not len(classes):
        return None
    return tuple(Target(classes=tuple(each)) for each in (classes if np.ndim(classes[0]) else [classes]))


def prediction_of_estimator(model: Any, asking: Callable[[Any], Any], table: Any, y: Any) -> OwnPrediction:
    """`asking` turns one of the model's methods into a function of the table."""
    if hasattr(model, "predict_survival_function"):
        time = Outcome([Target(times=(0,))], y).values[0]
        times = np.unique(np.quantile(time, np.linspace(0, 1, N_CURVE_TIMES), method="lower"))
        return OwnPrediction(asking(partial(_survival_curves, model, times)), (Target(times=tuple(times)),))
    gives_shares = hasattr(model, "predict_proba")
    ask = asking(model.predict_proba if gives_shares else model.predict)
    if (targets := recorded_targets(model)) is None:
        return prediction_of_function(ask, table, y, as_numbers=not gives_shares)
    return OwnPrediction(ask, targets, in_labels=not gives_shares)


def prediction_of_function(ask: Callable[[Any], Any], table: Any, y: Any, as_numbers: bool) -> OwnPrediction:
    """With `as_numbers`, one value per row is a number even if it looks like a class."""
    answer = _answer(ask, probe := tried_rows(table, FEW_ROWS if as_numbers else ROWS_TRIED))
    if np.ndim(answer) not in (1, 2) or len(answer) != probe.shape[0]:
        raise DataMismatchError(
            f"For {probe.shape[0]} rows the model returned shape {np.shape(answer)}. It must return a number, or a "
            "probability per class, for each row that it is given."
        )
    targets = targets_of_function(answer, y, as_numbers)
    return OwnPrediction(ask, targets, gives_labels(np.asarray(answer), targets))


def _survival_curves(model: Any, times: Floats, table: Any) -> Floats:
    """scikit-survival's step functions, at times that all folds share."""
    curves = model.predict_survival_function(table)
    steps = np.searchsorted(curves[0].x, times, side="right")
    return np.array([np.append(1, curve.a * curve.y + curve.b)[steps] for curve in curves])
