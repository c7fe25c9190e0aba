"""Reading what a model or a function returns: numbers, class probabilities, or labels."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Target, as_table, encode_labels
from cpi_engine.errors import DataMismatchError
from cpi_engine.text import listing

MAX_LABELS = 10
FOR_LABELS = (
    'Return probabilities, as predict_proba does, or judge the labels alone with loss="error_rate". If a function\'s '
    'values are numbers and no classes, pass loss="squared_error".'
)


def targets_of_function(answer: Any, y: Any, as_numbers: bool) -> tuple[Target, ...]:
    """Tell what a function predicts, judging by y and by its answer for some rows.

    Columns of probabilities stand for y's labels in sorted order, unless a frame names them.
    """
    given = pd.DataFrame(as_table(y))
    table = as_table(answer)
    width = table.shape[1] if table.ndim == 2 else 1
    if given.shape[1] > 1 or getattr(getattr(y, "dtype", None), "names", None):
        if width != given.shape[1] or given.shape[1] == 1:
            raise DataMismatchError(
                f"y has several columns, so the function must return as many numbers per row, not shape {table.shape}. "
                "For survival it returns one score, which is higher for an earlier event."
            )
        _require_same_sums(np.asarray(table), given.to_numpy())
        return (Target(),) * width
    if width == 1 and given.dtypes.iloc[0].kind == "f" and given.iloc[:, 0].nunique() > 2:
        return (Target(),)
    labels = sorted_labels(given.iloc[:, 0])
    if width > 1:
        if isinstance(table, pd.DataFrame) and (encode_labels(labels, list(table.columns))[0] >= 0).all():
            return (Target(classes=tuple(table.columns)),)
        if len(labels) != width and not set(labels) <= set(range(width)):
            raise DataMismatchError(
                f"The function returns {width} columns, but y has {len(labels)} distinct values. Return one number per "
                "row, or a probability for each class: in sorted order, or in a frame with the labels as columns. "
                'For quantiles, give their levels, as in loss="pinball:0.1,0.9".'
            )
        return (Target(classes=tuple(labels) if len(labels) == width else tuple(range(width))),)
    values = np.ravel(table)
    is_numeric = all(isinstance(label, Real) for label in labels)
    is_share = len(labels) == 2 and values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1
    is_label = values.dtype.kind != "f" and given.dtypes.iloc[0].kind != "f" and np.isin(values, labels).all()
    if is_numeric and (as_numbers or not (is_label or (is_share and not np.mod(labels, 1).any()))):
        return (Target(),)
    return (Target(classes=tuple(labels)),)


def _require_same_sums(answer: np.ndarray, y: np.ndarray) -> None:
    """Refuse a softmax over labels that do not exclude each other."""
    are_labels = y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) != 1).any()
    if are_labels and answer.dtype.kind == "f" and answer.min() > 0 and np.allclose(answer.sum(axis=1), 1, atol=1e-4):
        raise DataMismatchError(
            "The model's probabilities sum to 1 in each row, but y's labels do not exclude each other. Pass a function "
            "that gives each label its own probability, as in lambda rows: scipy.special.expit(logits(rows))."
        )


def y_behind(answer: Any, as_numbers: bool, has_cutoff: bool) -> Any:
    """Make up a y that a function's answer would suit: its labels, classes for its shares, or else its numbers.

    One column between 0 and 1 may be a rate, so only a cutoff shows that it is a probability.
    """
    table = pd.DataFrame(as_table(answer))
    values = table.to_numpy()
    if as_numbers or values.dtype.kind != "f":
        is_count = values.dtype.kind in "iu" and len(np.unique(values)) > MAX_LABELS
        return values.astype(float) if as_numbers or is_count else values
    are_shares = np.allclose(values.sum(axis=1), 1, atol=1e-3) if values.shape[1] > 1 else has_cutoff
    if values.min() < 0 or values.max() > 1 or not are_shares:
        return values
    return np.array(table.columns if values.shape[1] > 1 else [0, 1])


def sorted_labels(column: pd.Series) -> list[Any]:
    labels = column.dropna().unique().tolist()
    return sorted(labels, key=str if any(isinstance(label, str) for label in labels) else None)


def gives_labels(answer: Any, targets: Sequence[Target]) -> bool:
    """Tell whether the answer has one value per target, and each is a class."""
    if targets[0].classes is None or isinstance(answer, list) or np.size(answer) != len(answer) * len(targets):
        return False
    columns = np.asarray(answer).reshape(len(answer), -1).T
    pairs = zip(columns, targets, strict=True)
    return all((encode_labels(column, target.classes or ())[0] >= 0).all() for column, target in pairs)


def from_labels(answer: Any, targets: Sequence[Target], n_rows: int) -> Floats:
    _require_shape(np.shape(answer), n_rows, len(targets))
    blocks = []
    for column, target in zip(np.asarray(answer).reshape(n_rows, -1).T, targets, strict=True):
        codes, unknown = encode_labels(column, target.classes or ())
        if (codes < 0).any():
            raise DataMismatchError(f"The model predicts {listing(unknown or [None])}, which is no class. {FOR_LABELS}")
        blocks.append(np.eye(target.n_outputs)[codes])
    return np.hstack(blocks)


def from_numbers(answer: Any, targets: Sequence[Target], n_rows: int, sums_to_one: bool = True) -> Floats:
    """Return the answer as rows by outputs. One column for two classes is the probability of the second."""
    if isinstance(answer, list) and len(answer) == len(targets) and np.ndim(answer[0]) == 2:
        answer = np.hstack(answer)
    try:
        values = np.array(answer, np.float64)
    except (TypeError, ValueError) as error:
        raise DataMismatchError(f"The model must return numbers or class probabilities: {error}.") from error
    one_per_target = values.shape[:1] == (n_rows,) and values.size == n_rows * len(targets)
    if one_per_target and all(target.n_outputs == 2 for target in targets):
        values = np.stack([1 - values, values], axis=-1).reshape(n_rows, -1)
    _require_shape(values.shape, n_rows, sum(target.n_outputs for target in targets))
    values = values.reshape(n_rows, -1)
    if not np.isfinite(values).all():
        raise DataMismatchError(
            "The model returned NaN or infinity. It must predict for every row, also when a column has another row's "
            "value. Impute or clip inside it, or put columns that must agree in one group."
        )
    if targets[0].classes is None:
        return values
    has_other_sums = sums_to_one and np.abs(np.einsum("ij->i", values) - len(targets)).max() > 1e-3
    if values.min() < -1e-6 or values.max() > 1 + 1e-3 or has_other_sums:
        raise DataMismatchError(
            "The model's values are no class probabilities: they must lie from 0 to 1, and sum to 1 in each row. "
            "Pass a function that turns its scores into probabilities, or take them as numbers with "
            'loss="squared_error".'
        )
    return values


def _require_shape(shape: tuple[int, ...], n_rows: int, width: int) -> None:
    if shape != (n_rows, width) and (width > 1 or shape != (n_rows,)):
        expected = f"({n_rows},)" if width == 1 else f"({n_rows}, {width})"
        raise DataMismatchError(
            f"For {n_rows} rows the model returned shape {shape}, and not {expected}. It must predict for each row "
            "that it is given, however many they are."
        )
