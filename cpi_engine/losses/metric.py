"""scikit-learn's scorers and metrics, which give one number for all rows."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Target, decisions, rows_of
from cpi_engine.errors import CPIError
from cpi_engine.losses.loss import Loss, RowLosses, function_name

Form = Literal["numbers", "labels", "shares", "positive share"]
# Takes the target, the rows, y and the predictions as the engine holds them, and perhaps `sample_weight`.
Measure = Callable[..., Any]


class Metric(Loss):
    is_mean = has_row_values = False

    def __init__(
        self, name: str, measure: Measure, target: Target, *, is_negated_score: bool, reads_labels: bool
    ) -> None:
        self.name, self.measure = name, measure
        self.is_negated_score, self.reads_labels = is_negated_score, reads_labels
        self.reads_only_order = target.n_outputs == 2 and not reads_labels and _ignores_distortion(measure, target)

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        return lambda _, chosen: np.full(len(rows), self._value(sample, target, rows, predictions[chosen]))

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        """The best of the usual ones: the mean and the median, or the classes' shares and each class alone."""
        own, y = sample.targets[target], sample.y[target, rows]
        constants = np.array([[share @ y], [np.median(y)]])
        if own.classes is not None:
            constants = np.vstack([np.bincount(y.astype(int), share, own.n_outputs), np.eye(own.n_outputs)])
        found = []
        for constant in constants:
            with warnings.catch_warnings(), suppress(CPIError):
                warnings.simplefilter("ignore")  # many metrics are undefined for a constant
                found.append(self._value(sample, target, rows, np.tile(constant, (len(rows), 1))))
        return min(found, default=np.nan)

    def _value(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> float:
        weights = {"sample_weight": sample.weight[rows]} if sample.weighted else {}
        try:
            value = float(self.measure(sample.targets[target], rows, sample.y[target, rows], predictions, **weights))
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise CPIError(
                f"The loss {self.name} failed: {error}. It must suit y and any weights. A setting such as pos_label "
                "goes in sklearn.metrics.make_scorer."
            ) from error
        if not np.isfinite(value):
            raise CPIError(f"The loss {self.name} returned {value} on these rows. Choose another.")
        return -value if self.is_negated_score else value


def is_scorer(function: Any) -> bool:
    """A scorer takes an estimator, X and y, where a metric takes y and a prediction."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return False
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) == 3


def _ignores_distortion(measure: Measure, target: Target) -> bool:
    """Tell whether a metric for two classes keeps its value when the shares change but their order does not."""
    y, _, bad = _examples(target)
    shares = 0.8 * bad[:, 1] + 0.1 * np.sin(np.arange(len(y))) ** 2
    try:
        values = [
            measure(target, np.arange(len(y)), y, np.column_stack([1 - each, each])) for each in (shares, shares**5)
        ]
    except Exception:  # the real rows will give the error
        return False
    return bool(values[0] == values[1])


def from_scorer(name: str, scorer: Any, target: Target, X: Any) -> Metric:
    """Make a metric of a scorer. Those of scikit-learn's making hand X only to the estimator, and so need none."""
    X = None if type(scorer).__module__.startswith("sklearn") else X
    y, good, _ = _examples(target)
    table = _rows_for_scorer(X, np.arange(len(y)))
    model = _stand_in(target, good, table)
    with suppress(Exception):  # the real rows will give the error
        scorer(model, table, _as_given(target, y))
    reads_labels = target.classes is not None and not model.asked & {"predict_proba", "decision_function"}
    metric = Metric(name, partial(_score, scorer, X), target, is_negated_score=True, reads_labels=reads_labels)
    if "decision_function" in model.asked and not metric.reads_only_order:
        raise CPIError(
            f"The loss {name} needs the values of decision_function. Pass that method as the model, with a loss for "
            "numbers."
        )
    return metric


def from_function(function: Any, target: Target) -> Metric | None:
    """None if it gives a loss for each row. Trials show what it takes, and whether larger is better."""
    y, *examples = _examples(target)
    forms: list[Form] = ["numbers"] if target.classes is None else ["shares", "labels"]
    if target.n_outputs == 2:
        forms.insert(0, "positive share")
    trials, failure = {}, "it gives a good and a bad prediction the same value"
    for form in forms:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                trials[form] = np.array(
                    [_apply(function, form, target, None, y, each) for each in examples], np.float64
                )
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
    if any(trials[form].shape == (2, len(y)) for form in ("numbers", "shares") if form in trials):
        return None
    for form, values in trials.items():
        if values.shape == (2,) and abs(values[0] - values[1]) > 0:
            measure, is_score = partial(_apply, function, form), bool(values[0] > values[1])
            return Metric(
                function_name(function), measure, target, is_negated_score=is_score, reads_labels=form == "labels"
            )
    if not trials or all(values.shape == (2,) for values in trials.values()):
        raise CPIError(
            f"The loss {function_name(function)} could not be tried on made-up rows ({failure}). Pass it as "
            "sklearn.metrics.make_scorer(metric, ...), which says what it takes and whether larger is better."
        )
    return None


def _examples(target: Target) -> tuple[Floats, Floats, Floats]:
    """y, a good prediction and a bad one."""
    if target.classes is None:
        y = np.linspace(0.1, 0.9, 13)
        return y, (y + 0.01 * np.sin(9 * y))[:, None], np.roll(y, 5)[:, None]
    codes = np.arange(7 * target.n_outputs) % target.n_outputs
    good, bad = (0.8 * np.eye(target.n_outputs)[each] + 0.2 / target.n_outputs for each in (codes, np.roll(codes, 1)))
    bad[::3] = good[::3]  # always wrong would be as informative as always right
    return codes.astype(np.float64), good, bad


def _as_given(target: Target, y: Floats | Ints) -> Any:
    return y if target.classes is None else np.array(target.classes)[y.astype(np.intp)]


def _in_form(form: Form, target: Target, predictions: Floats, positive: Any = None) -> Any:
    """Return the predictions as a metric takes them. The `positive` class is by default the last."""
    if form == "labels":
        return _as_given(target, decisions(target, predictions))
    if form == "positive share" and positive in (target.classes or ()):
        return predictions[:, list(target.classes or ()).index(positive)]
    # scikit-learn expects the classes in sorted order, and R's factors need not have it.
    ordered = predictions if target.classes is None else predictions[:, np.argsort(np.array(target.classes))]
    return ordered if form == "shares" else ordered[:, -1]


def _positive_label(function: Any) -> Any:
    """Return the metric's `pos_label`, whether that is its default or was set with `partial`."""
    with suppress(TypeError, ValueError, KeyError):
        return inspect.signature(function).parameters["pos_label"].default
    return None


def _apply(
    function: Any, form: Form, target: Target, rows: Ints | None, y: Floats, predictions: Floats, **weights: Floats
) -> Any:
    return function(_as_given(target, y), _in_form(form, target, predictions, _positive_label(function)), **weights)


def _score(scorer: Any, X: Any, target: Target, rows: Ints, y: Floats, predictions: Floats, **weights: Floats) -> Any:
    table = _rows_for_scorer(X, rows)
    return scorer(_stand_in(target, predictions, table), table, _as_given(target, y), **weights)


def _rows_for_scorer(X: Any, rows: Ints) -> Any:
    return np.zeros((len(rows), 1)) if X is None else rows_of(X, rows % X.shape[0])  # a trial may want more than X has


def _stand_in(target: Target, predictions: Floats, table: Any) -> Any:
    """Make an estimator that answers a scorer with the predictions for this table."""
    from cpi_engine.losses.stand_ins import MadeClasses, MadeNumbers

    if target.classes is None:
        return MadeNumbers(table, predictions[:, 0])
    labels = _in_form("labels", target, predictions)
    return MadeClasses(table, labels, _in_form("shares", target, predictions), target.classes)
