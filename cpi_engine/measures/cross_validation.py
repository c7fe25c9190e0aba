"""Copies of an estimator, each fitted without the rows that it is scored on."""

import warnings
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Outcome, RowStructure, Sample, Split, Target, as_table, rows_of
from cpi_engine.errors import CPIError, DataMismatchError, UnsupportedModelError
from cpi_engine.models import is_estimator, sorted_labels
from cpi_engine.text import listing

# A splitter that follows time changes between training and test rows no more often than this.
MOST_CHANGES_OVER_TIME = 6


def require_refittable(model: Any, table: Any) -> None:
    from sklearn.base import clone

    if not (is_estimator(model) and hasattr(model, "get_params")) or isinstance(model, type):
        what = "A model file" if isinstance(model, Path) else f"A {type(model).__name__}"
        raise UnsupportedModelError(
            f"{what} cannot be fitted again, so cv does not apply. Pass an estimator in scikit-learn's manner or "
            'its pickle, or rows that the model never saw with rows="held_out" (--held-out).'
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            clone(model).predict(rows_of(table, np.arange(1)))
    except Exception:
        return
    raise UnsupportedModelError(
        "A copy of this model predicts before it is fitted, as a FrozenEstimator does, so it would be scored on its "
        'training rows. Pass the estimator inside it, or new rows with rows="held_out" (--held-out).'
    )


def outcome_to_fit(model: Any, y: Any) -> tuple[Any, tuple[Target, ...]]:
    """y as the estimator takes it, and the targets as far as they are known before any fit."""
    from sklearn.base import is_classifier

    table = as_table(y)
    if hasattr(model, "predict_survival_function"):
        targets: tuple[Target, ...] = (Target(times=(0,)),)
        time, event = Outcome(targets, y).values
        return np.array(list(zip(event > 0, time, strict=True)), [("event", bool), ("time", float)]), targets
    frame = pd.DataFrame(table)
    if not (is_classifier(model) or hasattr(model, "predict_proba")):
        targets = (Target(),) * frame.shape[1]
    else:
        targets = tuple(Target(classes=tuple(sorted_labels(column))) for _, column in frame.items())
    return frame.iloc[:, 0] if frame.shape[1] == 1 else table, targets


def splits_of(cv: Any, table: Any, y: Any, sample: Sample, structure: RowStructure) -> list[Split]:
    classes = sample.targets[0].classes
    if isinstance(cv, Integral) and not isinstance(cv, bool):
        most = sample.n_rows if structure.clusters is None else structure.clusters.max() + 1
        if not 2 <= int(cv) <= most:
            raise CPIError(f"cv must be from 2 to {most}, the number of independent rows or clusters, not {cv}.")
        strata = sample.y[-1] if classes or sample.is_survival else None
        splits = structure.splits(int(cv), strata)
    else:
        splits = _from_splitter(cv, table, y, structure)
    for number, (train, test) in enumerate(splits, 1):
        _require_apart(Split(train, test), structure, sample.n_rows)
        for target, codes in zip(sample.targets, sample.y, strict=False):
            if lacking := [label for code, label in enumerate(target.classes or ()) if code not in codes[train]]:
                raise DataMismatchError(
                    f"Fold {number} has no training row of the class {listing(lacking)}, so its model could not "
                    "predict it. Use other folds, or merge or leave out rare classes."
                )
    return splits


def _from_splitter(cv: Any, table: Any, y: Any, structure: RowStructure) -> list[Split]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise CPIError(f"cv must be a number of folds, a scikit-learn splitter, or pairs of row numbers, not {cv!r}.")
    groups = {} if structure.clusters is None else {"groups": structure.clusters}
    every = np.arange(table.shape[0])
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = [
                Split(every[train], every[test])
                for train, test in (cv.split(table, y, **groups) if hasattr(cv, "split") else cv)
            ]
    except (ValueError, TypeError, IndexError) as error:
        raise CPIError(
            f"cv could not split the rows: {error}. A splitter that needs groups gets them from clusters=."
        ) from error
    if not any(len(split.test) for split in splits):
        raise CPIError("cv gave no rows to score. If it is a generator, it may have been used up.")
    return [split for split in splits if len(split.test)]


def _require_apart(split: Split, structure: RowStructure, n_rows: int) -> None:
    side = np.zeros(n_rows, int)
    side[split.train] = 1
    problem = None
    if not len(split.train) or side[split.test].any():
        raise CPIError("A fold of cv has no training rows, or scores some of them. Use other folds.")
    side[split.test] = -1
    if (
        structure.clusters is not None
        and np.isin(structure.clusters[split.test], structure.clusters[split.train]).any()
    ):
        problem = "puts rows of one cluster on both sides. Use GroupKFold"
    elif structure.times is not None:
        in_time = side[np.lexsort((side, structure.times))]
        if np.count_nonzero(np.diff(in_time[in_time != 0])) > MOST_CHANGES_OVER_TIME:
            problem = "mixes training and test rows in time. Sort the rows and use TimeSeriesSplit"
    if problem:
        raise CPIError(f"This cv {problem}, or pass a number of folds, as in cv=5.")


def fit_on_fold(fit: Callable[[Any, Any], Any], table: Any, y: Any, times: Floats | None, split: Split) -> Any:
    rows = split.train if times is None else split.train[np.argsort(times[split.train], kind="stable")]
    return fit(rows_of(table, rows), rows_of(y, rows))


def fit_copy(model: Any, seed: int, table: Any, y: Any) -> Any:
    """Unseeded parts get the seed, so that the same call gives the same numbers."""
    from sklearn.base import clone

    fresh = clone(model)
    unseeded = [
        name for name, value in fresh.get_params().items() if name.split("__")[-1] == "random_state" and value is None
    ]
    fresh.set_params(**dict.fromkeys(unseeded, seed % 2**31))
    try:
        fresh.fit(table, y)
    except Exception as error:
        raise DataMismatchError(
            f"The model could not be fitted on a fold ({type(error).__name__}: {error}). Check that its own fit(X, y) "
            "works. A column that clusters or order names is not given to it; pass its values to keep it."
        ) from error
    return fresh
