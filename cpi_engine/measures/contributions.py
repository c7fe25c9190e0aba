"""Why a model gives a row its prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data import (
    RowLabels,
    Target,
    Unit,
    arrange_units,
    as_table,
    column_at,
    columns_of,
    encode_labels,
    has_names,
    is_auto,
    own_columns,
    rows_of,
    stacked,
)
from cpi_engine.engine import effect_outputs, split_predictions, versions
from cpi_engine.errors import CPIError, DataMismatchError, MissingColumnsError
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.curves import output_names
from cpi_engine.measures.dependence import units_of
from cpi_engine.measures.predictors import on_new_rows, plain_prediction, stand_in_y
from cpi_engine.models import Asked, Model, Prediction, Source, open_model, prediction_of, resolve
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Contributions
from cpi_engine.text import listing, unknown_choice

N_DONORS = 256
MIN_BACKGROUND_ROWS, MAX_GROUPS = 30, 2000
WAY_TO_COMPARE = "Pass rows to compare it with, such as the training rows, as background= (--background FILE)."


@takes(keywords_of("contributions"), groups="auto")
def contributions(
    model: Any,
    X: Any,
    *,
    background: Any = None,
    output: Any = None,
    **keywords: Any,
) -> Contributions:
    """Split each row's prediction among groups of related columns. It needs no y.

    The parts are Shapley values. They say what the model does, and not what causes the outcome.

    Parameters
    ----------
    model
        A fitted model of any kind that `explain` takes.
    X
        The rows to explain, or a single row.
    background
        The rows to compare with. By default they are X.
    output
        The class, target or quantile to explain. Of two classes it is by default the last, as a probability. A survival
        curve is read at its middle time.
    groups
        ``"auto"`` takes the groups of `dependence` in the background, which `Explanation.shares` has too. Otherwise
        ``{name: [columns]}``, such as an earlier result's `groups`, or None for each column alone.
    n_donors
        How many rows of the background each row walks from, by default 256. Four times as many halve the `errors`.
    random_state, n_jobs, progress
        As for `explain`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = linear_model.LinearRegression().fit(X, y)
    >>> cpi.contributions(model, X[:1], background=X).reasons(top=1)["group"].tolist()
    ['bmi']
    """
    options = Options.of(contributions, keywords)
    source = open_model(model)
    X = _as_rows(X, background)
    n_rows = as_table(X).shape[0]
    if n_rows == 0:
        raise DataMismatchError("X has no rows.")
    if background is None and n_rows == 1:
        raise CPIError(f"A single row differs from nothing. {WAY_TO_COMPARE}")
    resolved = resolve(source, X if background is None else _with_background(source, X, background), None, "held_out")
    n_all, rows = resolved.table.shape[0], np.arange(n_rows)
    compared = rows if background is None else np.arange(n_rows, n_all)
    if not len(compared):
        raise DataMismatchError(f"The background has no rows. {WAY_TO_COMPARE}")
    prediction = plain_prediction(resolved)
    if output is None and _gives_points(prediction):
        prediction = prediction_of(resolved, None, Asked(as_numbers=True))
    position, name = _output(prediction.targets, output)

    workers = Workers(options.n_jobs, options.progress, in_caller=True)
    groups, notes = _groups(resolved, compared, workers, options)
    fold = on_new_rows(prediction, stand_in_y(prediction.targets, n_all), rows, check=False)
    parts = split_predictions(
        fold.scored, compared, groups, position, options.n_donors or N_DONORS, options.seed, workers
    )
    notes += [*resolved.notes, *fold.notes]
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(n_rows)
    names = pd.Index([group.name for group in groups], name="group")
    cells = {name: column_at(resolved.table, at, rows).set_axis(index) for at, name in enumerate(resolved.names)}
    result = Contributions(
        values=pd.DataFrame(parts.values, index, names),
        errors=pd.DataFrame(parts.errors, index, names),
        base=parts.base,
        predictions=pd.Series(parts.predictions, index, name="prediction"),
        groups={group.name: [resolved.names[feature] for feature in group.features] for group in groups},
        cells=pd.DataFrame(cells),
        info={
            "model": resolved.name,
            "output": name,
            "dummies": _dummies(resolved, groups),
            "n_background": len(compared),
            "n_donors": parts.n_donors,
            "random_state": options.seed,
            "notes": texts(notes, "note"),
            "warnings": texts(notes, "warning"),
            "versions": dict(versions()),
        },
    )
    raise_warnings(notes)
    return result


def _as_rows(X: Any, background: Any) -> Any:
    """Turn one row, such as ``X.iloc[0]`` or ``X[0]``, into a table."""
    if isinstance(X, dict) and not any(map(np.ndim, X.values())):
        X = pd.Series(X, dtype=object)
    if isinstance(X, pd.Series):
        is_row = all(isinstance(label, str) for label in X.index) if background is None else np.ndim(background) == 2
        return pd.DataFrame([X.tolist()], [0 if X.name is None else X.name], X.index) if is_row else X
    is_row = isinstance(X, np.ndarray | list | tuple) and np.ndim(X) == 1
    return as_table(X)[None] if is_row else X


def _with_background(source: Source, X: Any, background: Any) -> Any:
    """Put the background below X, with the columns in X's order."""
    given, other = as_table(X), as_table(background)
    if has_names(given) and has_names(other):
        if not given.columns.isin(other.columns).all():  # X may have columns that the model does not read
            X = own_columns(X, resolve(source, X, None, "held_out").inputs)
        try:
            background = own_columns(background, columns_of(X))
        except MissingColumnsError as error:
            raise DataMismatchError(str(error).replace("X lacks", "The background lacks", 1)) from error
    elif given.shape[1:] != other.shape[1:]:
        raise DataMismatchError(
            f"X has shape {given.shape}, but the background {other.shape}. Give both the same columns."
        )
    return stacked(X, background)


def _gives_points(prediction: Prediction) -> bool:
    """Tell whether a function's several whole numbers were taken for classes, as those of a scorecard are."""
    classes = prediction.targets[0].classes or ()
    is_function = prediction.own and prediction.own.in_labels and not hasattr(prediction.model.source.model, "predict")
    return bool(is_function) and len(classes) > 2 and not any(isinstance(label, str) for label in classes)


def _output(targets: Sequence[Target], asked: Any) -> tuple[int, str]:
    """Return the position of the output to explain, and what to call it."""
    has_classes = len(targets) == 1 and targets[0].classes is not None
    is_one = len(targets) == 1 or targets[0].quantile
    unnamed = ["the prediction" if is_one else f"output {at}" for at in range(len(targets))]
    names = output_names([replace(each, name=each.name or name) for each, name in zip(targets, unnamed, strict=True)])
    if asked is None and len(names) > 1 + has_classes:
        raise CPIError(f"The model has several outputs. Name one as output= (--output-class): {listing(names)}.")
    # An output goes by its name, and a target also by its quantile or position.
    keys = [*names, *(each.quantile or at for at, each in enumerate(targets) if not each.classes)]
    at = -1 if asked is None else encode_labels([asked], keys)[0][0]
    if asked is not None and at < 0:
        if targets[0].classes == tuple(range(len(names))) and not str(asked).isdigit():
            raise CPIError(
                f"The model knows its classes only by number, so it cannot tell which is {asked!r}. Pass that class's "
                "number. Most libraries count the labels in sorted order, from 0."
            )
        raise unknown_choice("output", asked, map(str, names))
    name = names[at % len(names)]
    return effect_outputs(targets)[at % len(names)], f"the probability of {name!r}" if has_classes else str(name)


def _dummies(model: Model, groups: Sequence[Unit]) -> list[str]:
    """Name the columns of only 0 and 1 that share their group with another such."""
    rows, names = np.arange(model.table.shape[0]), []
    for group in (group for group in groups if len(group.features) > 1):
        flags = [at for at in group.features if column_at(model.table, at, rows).isin([0, 1, False, True]).all()]
        names += [model.names[at] for at in flags if len(flags) > 1]
    return names


def _groups(model: Model, background: Ints, workers: Workers, options: Options) -> tuple[list[Unit], list[Note]]:
    columns = [Unit(name, (at,)) for at, name in enumerate(model.names)]
    as_given = arrange_units(columns, None if is_auto(options.groups) else options.groups, None)[0]
    if len(as_given) > MAX_GROUPS:
        raise CPIError(
            f"A prediction is split among at most {MAX_GROUPS:,} columns or groups, and there are {len(as_given):,}. "
            "Join some with groups={name: [columns]} (--group)."
        )
    if not is_auto(options.groups):
        return as_given, []
    if len(background) < MIN_BACKGROUND_ROWS:
        text = (
            f"The rows are compared with only {len(background)}, which cannot show related columns, so each stands "
            "alone. Pass more as background= (--background FILE), or pass groups=."
        )
        return as_given, [warning("small_background", text)]
    return units_of(rows_of(model.table, background), model.names, model.inputs, workers, RowLabels(), options)[0], []
