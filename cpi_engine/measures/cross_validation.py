"""Copies of an estimator, each fitted without the rows that it is scored on."""

import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Offset, RowLabels, RowStructure, Sample, Split, own_table, rows_of
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.keywords import Options
from cpi_engine.models import (
    Model,
    Objective,
    estimator_to_fit,
    fit_copy,
    order_to_fit,
    tables_to_fit,
    weight_keyword,
)
from cpi_engine.notes import Note
from cpi_engine.parallel.workers import Workers
from cpi_engine.text import listing

# A splitter that follows time changes between training and test rows no more often than this.
MAX_CHANGES_OVER_TIME = 6
UNWEIGHTED_FITS = Note(
    "unweighted_fits", "sample_weight weights each row's loss. The model's fit does not take it, so the copies lack it."
)
UNWEIGHTED_RATES = Note(
    "unweighted_fits",
    "The copies learnt y per exposure. Their fit takes no weights, so short exposures counted in full.",
)


class Copies(NamedTuple):
    """Holds a fitted estimator for each fold, and their `table`, whose columns are these `inputs` of the model.

    `levels` has the constant that was added to each one's offset.
    """

    estimators: list[Any]
    table: Any
    inputs: Ints
    levels: list[float]
    notes: list[Note]


class _ToFit(NamedTuple):
    """Holds what `fit` gets besides X. A ranker makes `query_keywords` of its rows' `queries`."""

    y: Any
    keywords: Mapping[str, Any]
    queries: Ints | None
    query_keywords: Callable[[Ints], Mapping[str, Any]] | None


def fit_copies(
    model: Model,
    y: Any,
    sample: Sample,
    clusters: Ints | None,
    splits: Sequence[Split],
    options: Options,
    workers: Workers,
) -> Copies:
    """Fit on the user's own table and with the weights. Only if that fails is another table tried, or no weights."""
    estimator = estimator_to_fit(model.source.model)
    y, weight = _y_and_weight(model.objective, y, sample)
    levels = [_level_in_offset(model.objective, sample, split.train) for split in splits]
    offsets = [_offset_keywords(model.objective, sample.offset, level) for level in levels]
    keyword = None if weight is None else weight_keyword(estimator)
    order = order_to_fit(model)
    shared = {**model.objective.column_keywords, **options.fit_parameters}
    errors = []
    with workers.hosting([partial(fit_copy, estimator, options.seed)]) as ((fit,), calling):
        for weights in [{keyword: weight}, {}] if keyword else [{}]:
            to_fit = [_ToFit(y, shared | each | weights, clusters, model.objective.query_keywords) for each in offsets]
            folds = list(zip(to_fit, splits, strict=True))
            for table in tables_to_fit(model, order):
                try:
                    estimators = calling.all_of(partial(_fit_on_fold, fit, table), folds, "fits")
                except DataMismatchError as error:
                    errors.append(error)
                else:
                    lacks = (
                        [] if weight is None or weights else [UNWEIGHTED_FITS if sample.weighted else UNWEIGHTED_RATES]
                    )
                    return Copies(estimators, table, order, levels, lacks)
    raise errors[0]


def takes_offset(objective: Objective, offset: Offset) -> bool:
    return objective.offset_keyword is not None and offset.link == objective.link


def _level_in_offset(objective: Objective, sample: Sample, train: Ints) -> float:
    """Return the constant that is added to the offset of the copy that is fitted on these rows."""
    if sample.offset is None or not objective.starts_at_offset:
        return 0.0
    return sample.offset.level(train, sample.y[-1, train], sample.weight[train])


def _offset_keywords(objective: Objective, offset: Offset | None, level: float) -> dict[str, Any]:
    if offset is None or not objective.offset_keyword or not takes_offset(objective, offset):
        return {}
    return {objective.offset_keyword: offset.values + level}


def _y_and_weight(objective: Objective, y: Any, sample: Sample) -> tuple[Any, Floats | None]:
    """An estimator that takes no offset learns y per exposure, weighted by the exposure, or y less the offset."""
    offset, weight = sample.offset, sample.weight if sample.weighted else None
    if offset is None or takes_offset(objective, offset):
        return y, weight
    if offset.link not in ("identity", "exp"):
        raise CPIError(
            "This classifier's fit takes no offset. Make the offset one of its features, or pass a fitted model with "
            'rows="held_out" (--held-out).'
        )
    return offset.removed(sample.y[0]), sample.weight * np.exp(offset.values) if offset.link == "exp" else weight


def _fit_on_fold(fit: Callable[..., Any], table: Any, fold: tuple[_ToFit, Split]) -> Any:
    to_fit, split = fold
    rows, keywords = split.train, dict[str, Any]()
    if to_fit.query_keywords is not None and to_fit.queries is not None:
        rows = rows[np.argsort(to_fit.queries[rows], kind="stable")]
        keywords |= to_fit.query_keywords(to_fit.queries[rows])
    keywords |= fit_parameters_of(rows, to_fit.keywords, table.shape[0])
    return fit(rows_of(table, rows), rows_of(to_fit.y, rows), keywords)


def fit_parameters_of(rows: Ints, parameters: Mapping[str, Any], n_rows: int) -> dict[str, Any]:
    """Take some rows of those parameters that have a value for each, as scikit-learn does."""

    def is_by_row(value: Any) -> bool:
        return isinstance(value, Sized) and not isinstance(value, str | Mapping) and len(value) == n_rows

    return {name: rows_of(own_table(value), rows) if is_by_row(value) else value for name, value in parameters.items()}


def splits_of(cv: Any, X: Any, y: Any, sample: Sample, structure: RowStructure, labels: RowLabels) -> list[Split]:
    classes = sample.targets[0].classes
    if isinstance(cv, Integral) and not isinstance(cv, bool):
        most = sample.n_rows if structure.clusters is None else structure.clusters.max() + 1
        if not 2 <= int(cv) <= most:
            raise CPIError(f"cv must be from 2 to {most}, the number of independent rows or clusters, not {cv}.")
        strata = sample.y[-1] if classes or sample.is_survival else None
        splits = structure.splits(int(cv), strata)
        if (times := structure.times) is not None:  # a model may take its last rows for the latest
            splits = [Split(train[np.argsort(times[train], kind="stable")], test) for train, test in splits]
    else:
        splits = splits_of_splitter(cv, own_table(X), y, labels.clusters)
    for number, (train, test) in enumerate(splits, 1):
        _require_apart(Split(train, test), structure, sample.n_rows)
        for target, codes in zip(sample.targets, sample.y, strict=False):
            if lacking := [label for code, label in enumerate(target.classes or ()) if code not in codes[train]]:
                raise DataMismatchError(
                    f"Fold {number} has no training row of the class {listing(lacking)}, so its model could not "
                    "predict it. Use other folds, or merge or leave out rare classes."
                )
    return splits


def splits_of_splitter(cv: Any, table: Any, y: Any, clusters: Any) -> list[Split]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise CPIError(f"cv must be a number of folds, a scikit-learn splitter, or pairs of row numbers, not {cv!r}.")
    groups = {} if clusters is None else {"groups": np.asarray(clusters)}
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
        if np.count_nonzero(np.diff(in_time[in_time != 0])) > MAX_CHANGES_OVER_TIME:
            problem = "mixes training and test rows in time. Sort the rows and use TimeSeriesSplit"
    if problem:
        raise CPIError(f"This cv {problem}, or pass a number of folds, as in cv=5.")
