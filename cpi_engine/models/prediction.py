"""What a fitted model predicts, how it is asked, and whether its trees can answer in its place."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Target, as_table, is_censored, rows_of, tried_rows
from cpi_engine.errors import DataMismatchError, UnsupportedModelError
from cpi_engine.models.answers import gives_labels, targets_of_function, y_behind
from cpi_engine.models.conventions import (
    THROUGH_A_FUNCTION,
    declared_type,
    recorded,
)
from cpi_engine.models.native import has_native_predict, native_predict, prediction_difference
from cpi_engine.models.number_targets import Asked, declared_targets, number_targets
from cpi_engine.models.own_prediction import OwnPrediction, is_estimator, recorded_targets, repeatable_way_to_ask
from cpi_engine.models.resolve import Model
from cpi_engine.models.source import Source
from cpi_engine.models.survival_curves import curve_target, curves_at, quickest_curves
from cpi_engine.models.tables import first_accepted, possible_tables
from cpi_engine.notes import Note, warning
from cpi_engine.schema import Forest
from cpi_engine.text import listing

FEW_ROWS = 20
NOT_REPEATABLE = warning(
    "not_repeatable",
    "The model gives the same rows other predictions when they come in another order or among other rows. If it draws "
    "random numbers or looks at other rows, every feature seems to move it. Fix its seed, and compute lags, ranks or "
    "scales before X is passed.",
)


@dataclass(frozen=True)
class Prediction:
    """Says how a model's rows are predicted.

    `own` asks the model itself about rows of `table`, and is None for a model that is only trees. `why_not_trees` is
    None if its trees give that same prediction. A classifier has `decisions` if it does not always choose the most
    probable class.
    """

    model: Model
    table: Any
    targets: tuple[Target, ...]
    own: OwnPrediction | None
    why_not_trees: str | None
    notes: tuple[Note, ...] = ()
    decisions: OwnPrediction | None = None

    def of_rows(self, rows: Ints) -> Floats:
        """Return rows by outputs."""
        if self.own is not None:
            return self.own(rows_of(self.table, rows))
        assert self.model.forest is not None
        return self.model.forest.predict(rows_of(self.table, rows))


def prediction_of(model: Model, y: Any, asked: Asked, *, at_common_times: bool = False) -> Prediction:
    """Find out what the model predicts. y may be None, and a function is then judged by its answer alone.

    With `at_common_times`, survival curves are read at times that follow from y, and so are the same for the models of
    all folds.
    """
    forest = model.forest
    tables = possible_tables(model, model.inputs, to_fit=False)
    method, targets, in_labels = _own_method(model, y, at_common_times)
    declared = declared_targets(model, asked)
    if y is not None and targets and not (targets[0].classes or targets[0].times) and (declared or len(targets) == 1):
        numbers = zip(number_targets(declared, len(targets), y), targets, strict=True)
        targets = tuple(replace(target, name=own.name) for target, own in numbers)
    if method is None:
        assert forest is not None and targets is not None
        return Prediction(model, next(tables), targets, None, forest.prediction_note)

    table = first_accepted(method, tables)
    own = repeatable_way_to_ask(method, table)
    notes = () if own else (NOT_REPEATABLE,)
    own = replace(own or OwnPrediction(method), targets=targets or (), in_labels=in_labels, sums_to_one=not targets)
    if not targets:
        is_predict = is_estimator(given := model.source.model) and method != recorded(given, "predict_proba")
        is_regressor = is_predict and not asked.as_classes and declared_type(given) != "classifier"
        own = _with_targets_of_answer(own, table, y, asked.as_numbers or is_regressor, declared, asked.has_cutoff)
    if forest is not None and forest.classes and not _gives_probabilities(own, table, forest):
        method = partial(native_predict, model.source.model, **model.source.arguments)
        own = replace(own, method=method, targets=forest.targets, from_adapter=True, sums_to_one=False)
    if forest is None:
        why_not_trees = model.why_not_trees
    elif at_common_times:
        why_not_trees = "The folds' survival curves are read at common times."
    else:
        why_not_trees = forest.prediction_note or _difference_from_trees(forest, own, table)
    return Prediction(model, table, own.targets, own, why_not_trees, notes)


def _gives_probabilities(own: OwnPrediction, table: Any, forest: Forest) -> bool:
    """Tell whether a classifier's answer can be read. Under some objectives, only its adapter makes sense of it."""
    try:
        replace(own, sums_to_one=True)(tried_rows(table, FEW_ROWS))
    except DataMismatchError:
        return forest.link is None
    return True


def _own_method(
    model: Model, y: Any, at_common_times: bool
) -> tuple[Callable[[Any], Any] | None, tuple[Target, ...] | None, bool]:
    """Return what to call, its targets if they are known beforehand, and whether it answers in labels."""
    given, arguments, forest = model.source.model, model.source.arguments, model.forest
    of_forest = forest.targets if forest else None
    if isinstance(given, Forest) or (isinstance(given, Path) and forest and not forest.prediction_note):
        return None, of_forest, False
    if model.objective.predict is not None:
        return model.objective.predict, None, False
    # An adapter knows best how its library takes options, and gives survival curves.
    has_options = any(name not in ("adapter", "in_bag") for name in arguments)
    has_curves = forest is not None and forest.targets[0].times is not None and not at_common_times
    if is_estimator(given) and not has_options and not has_curves:
        return _method_of_estimator(given, model, y)
    if has_native_predict(given, arguments.get("adapter")):
        return partial(_from_adapter, model.source, model.why_not_trees), of_forest, False
    if forest is not None:
        return None, of_forest, False
    function = getattr(given, "predict_proba", None) or getattr(given, "predict", given)
    if not callable(function) or isinstance(given, type):
        raise UnsupportedModelError(model.why_not_trees if isinstance(given, Path) else _has_no_predict(given))
    return partial(_with_dict, function) if isinstance(model.X, dict) else function, None, False


def _has_no_predict(model: Any) -> str:
    owners = model, *getattr(model, "__dict__", {}).values()  # it may pass some methods on to a part
    names = sorted({name for owner in owners for name in dir(owner) if name.startswith("predict_")})
    if methods := [name for name in names if callable(recorded(model, name))]:
        return (
            f"This {type(model).__name__} has no predict. Pass the method that gives a number for each row, as in "
            f"cpi.explain(model.{methods[0]}, X, y, ...). It has {listing(methods, 12, str)}."
        )
    return (
        f"A {type(model).__name__} is no model. Pass a fitted estimator, its file, or a function of the rows, as in "
        f"{THROUGH_A_FUNCTION}."
    )


def _gives_shares(estimator: Any, model: Model) -> bool:
    """A class that serves several tasks has `predict_proba` even where it cannot answer."""
    if not hasattr(estimator, "predict_proba") or declared_type(estimator) == "regressor":
        return False
    if recorded_targets(estimator) or not hasattr(estimator, "predict"):
        return True
    for table in possible_tables(model, model.inputs, to_fit=False):
        with suppress(Exception):
            return estimator.predict_proba(tried_rows(table, FEW_ROWS)) is not None
    return False


def _from_adapter(source: Source, why_not_trees: str | None, table: Any) -> Floats:
    answer = native_predict(source.model, table, **source.arguments)
    if answer is None:
        raise UnsupportedModelError(why_not_trees or "The adapter cannot ask this model for its prediction.")
    return answer


def _method_of_estimator(
    estimator: Any, model: Model, y: Any
) -> tuple[Callable[[Any], Any], tuple[Target, ...] | None, bool]:
    forest = model.forest
    if hasattr(estimator, "predict_survival_function") and not model.objective.targets:
        if y is None:  # the curves' times would follow from it
            return estimator.predict, (Target(score="risk"),), False
        target = curve_target(y)
        times = np.array(target.times)
        table = first_accepted(partial(curves_at, estimator, times), possible_tables(model, model.inputs, to_fit=False))
        return quickest_curves(estimator, times, table), (target,), False
    gives_shares = _gives_shares(estimator, model)
    targets = None if declared_type(estimator) == "regressor" else recorded_targets(estimator)
    n_labels = 1 if y is None else (*as_table(y).shape, 1)[1]
    if targets and len(targets) < n_labels:  # its classes_ then number the labels, each of which is 0 or 1
        targets = (Target(classes=(0, 1)),) * n_labels
    if targets and forest and forest.classes and targets[0].classes == tuple(range(forest.n_outputs)):
        targets = forest.targets  # they may have y's words in place of numbers
    method = estimator.predict_proba if gives_shares else estimator.predict
    return method, targets, bool(targets) and not gives_shares


def _with_targets_of_answer(
    own: OwnPrediction, table: Any, y: Any, as_numbers: bool, declared: Sequence[Target], has_cutoff: bool
) -> OwnPrediction:
    rows = tried_rows(table, FEW_ROWS) if as_numbers else tried_rows(table)
    answer = own.answer(rows)
    if np.ndim(answer) not in (1, 2) or len(answer) != rows.shape[0]:
        raise DataMismatchError(
            f"For {rows.shape[0]} rows the model returned shape {np.shape(answer)}. It must return a number, or a "
            "probability per class, for each row that it is given."
        )
    width = (*np.shape(answer), 1)[1]
    y = y_behind(answer, as_numbers or bool(declared), has_cutoff) if y is None else y
    if declared or (width == 1 and is_censored(y)):
        return replace(own, targets=number_targets(declared, width, y))
    targets = targets_of_function(answer, y, as_numbers)
    in_labels = gives_labels(np.asarray(answer), targets)
    if targets[0].classes:  # a bound method's estimator knows their order
        targets = recorded_targets(getattr(own.method, "__self__", None)) or targets
    return replace(own, targets=targets, in_labels=in_labels)


def _difference_from_trees(forest: Forest, own: OwnPrediction, table: Any) -> str | None:
    """Compare the two on some rows. Whatever the adapter believes, a subclass or a setting may set them apart."""
    from_trees = forest.predict(tried_rows(table))
    if own.in_labels:
        return "It predicts labels alone."
    difference = prediction_difference(forest, from_trees, own(tried_rows(table)))
    return difference and f"Its trees do not give its own prediction: {difference}."


def _with_dict(function: Callable[[Any], Any], table: Any) -> Any:
    return function(table.to_dict("series"))
