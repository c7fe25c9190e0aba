"""The second step of `explain`: from a model, the user's rows and the keywords to a `Problem`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data import (
    Levels,
    Outcome,
    RowLabels,
    RowStructure,
    Sample,
    Split,
    Target,
    as_table,
    described_sample,
    has_names,
    is_censored,
    levels_of,
    own_table,
    row_structure,
)
from cpi_engine.engine import Problem, Study, draw_counts, has_peaks_at_rows
from cpi_engine.errors import CPIError, DataMismatchError
from cpi_engine.keywords import Options
from cpi_engine.losses import Loss, choose_model_loss, is_for_classes, is_for_numbers, targets_of_loss
from cpi_engine.measures.counted_rows import counted_rows, on_rows
from cpi_engine.measures.cross_validation import Copies, fit_copies, splits_of, takes_offset
from cpi_engine.measures.dependence import units_of
from cpi_engine.measures.offsets import (
    as_fitted,
    has_offset,
    offset_of,
    signs_of_missing_offset,
    without_start,
    y_of_fit,
)
from cpi_engine.measures.predictors import Fold, check_training_rows, on_new_rows, out_of_bag, require_bags
from cpi_engine.models import (
    Asked,
    Model,
    Prediction,
    Source,
    declared_type,
    estimator_to_fit,
    groups_keyword,
    has_frozen_part,
    prediction_of,
    require_not_frozen,
    resolve,
    select_output_for_loss,
    targets_to_fit,
    with_cutoff,
    y_to_fit,
)
from cpi_engine.notes import Note, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.verify import LIKELY_OVERLAP, Suspicion, duplicate_sets, suspicions_of

MAX_SEGMENTS = 50
TESTS_HOLD = "The tests of need allow for that. The loss and the importances do not."
FITS_NOISE = warning(
    "likely_training_rows",
    "The model seems to have been fitted on these held-out rows: it predicts each far better than points close by. "
    "Training rows make noise look important, so check how the data was split, or pass cv=5 (--cv 5).",
)
FROZEN_PART = warning(
    "likely_training_rows",
    "A part of the model is frozen, so its copies keep what that part has learnt, perhaps from these very rows. If so, "
    "pass the model without freezing it.",
)


@dataclass(frozen=True)
class Prepared:
    """Holds the `problem`, and what the result must say of how it came about.

    `row_labels` are those of all X's rows. If some have weight 0, the problem has only the `counted` ones.
    There are `splits` of these under cv.
    """

    problem: Problem
    model: Model
    options: Options
    row_labels: pd.Index
    counted: Ints | None
    splits: list[Split]
    segments: Levels | None
    has_clusters: bool
    group_names: frozenset[str]
    adapter: str | None
    why_not_trees: str | None
    notes: tuple[Note, ...]


class _CodedRows(NamedTuple):
    """Holds the coded rows and all that is known or suspected of how they depend on each other."""

    sample: Sample
    structure: RowStructure
    suspicions: list[Suspicion]
    notes: list[Note]


def prepare(model: Model, y: Any, labels: RowLabels, options: Options, *, trusts_trees: bool = False) -> Prepared:
    """Settle the model and the rows. With `trusts_trees`, copies whose trees can be read are not asked themselves."""
    workers = Workers(options.n_jobs, options.progress, in_caller=True)
    is_labelled = isinstance(model.X, pd.DataFrame | pd.Series)
    row_labels = model.X.index if is_labelled else pd.RangeIndex(model.table.shape[0])
    checked = check_training_rows(model, y_of_fit(y, labels, "oob"), workers) if options.scored_rows == "oob" else []
    if (counted := counted_rows(model, y, options)) is not None:
        model, y, labels, options = on_rows(counted, model, y, labels, options)
    segments = None
    if labels.by is not None:
        segments = levels_of(labels.by, model.table.shape[0], "by", max_numbers=MAX_SEGMENTS, max_labels=MAX_SEGMENTS)
    splits: list[Split] = []
    if options.cv is None:
        rows, loss, folds = _without_refitting(model, y, labels, options, workers)
    else:
        rows, loss, folds, splits = _cross_validated(model, y, labels, options, workers, trusts_trees)
    all_units, units, group_names = units_of(model.table, model.names, model.inputs, workers, labels, options)
    study = Study(rows.sample, all_units, units, loss)
    scored = tuple(fold.scored for fold in folds)
    draws = draw_counts(rows.sample, options.n_donors)
    return Prepared(
        problem=Problem(study, rows.structure, tuple(rows.suspicions), scored, draws, options.score_model, workers),
        model=model,
        options=options,
        row_labels=row_labels,
        counted=counted,
        splits=splits,
        segments=segments,
        has_clusters=labels.clusters is not None,
        group_names=group_names,
        adapter=next((fold.adapter for fold in folds if fold.adapter), None),
        why_not_trees=next((fold.why_not_trees for fold in folds if fold.why_not_trees), None),
        notes=(
            *_on_numbered_columns(model.X, options),
            *model.notes,
            *rows.notes,
            *(note for fold in folds for note in fold.notes),
            *checked,
        ),
    )


def _asked(y: Any, labels: RowLabels, options: Options) -> Asked:
    as_values = is_for_numbers(options.loss)
    targets = targets_of_loss(options.loss, is_censored(y))
    return Asked(as_values or labels.exposure is not None, as_values, targets, as_classes=is_for_classes(options.loss))


def _without_refitting(
    model: Model, y: Any, labels: RowLabels, options: Options, workers: Workers
) -> tuple[_CodedRows, Loss, list[Fold]]:
    asked = _asked(y, labels, options)
    asked = replace(asked, as_numbers=asked.as_numbers or (has_offset(labels) and model.objective.link == "exp"))
    own = prediction_of(model, y, asked)
    loss, (prediction,) = _with_loss([own], model, labels, options)
    if options.rows != "held_out":
        require_bags(prediction)
    rows = _describe(model, prediction.targets, y, labels, options)
    rows = _with_offset(rows, model, y, labels, prediction, own if asked == Asked() else None)
    prediction = as_fitted(prediction, rows.sample, is_exposure=labels.offset is None)
    if options.rows == "held_out":
        fold = on_new_rows(prediction, y, np.arange(rows.sample.n_rows), check=True)
        if fold.may_be_seen:
            rows = _with_seen_rows(rows, LIKELY_OVERLAP)
        elif has_peaks_at_rows(fold.scored, rows.sample, rows.structure, workers):
            rows = _with_seen_rows(rows, FITS_NOISE)
        return rows, loss, [fold]
    return rows, loss, [out_of_bag(prediction, y, rows.structure)]


def _with_offset(
    rows: _CodedRows,
    model: Model,
    y: Any,
    labels: RowLabels,
    prediction: Prediction | None,
    plain: Prediction | None = None,
) -> _CodedRows:
    offset, notes = offset_of(model, rows.sample, labels, prediction)
    if offset is None:
        notes = signs_of_missing_offset(model, y, rows.sample.weight, plain)
    return rows._replace(sample=replace(rows.sample, offset=offset), notes=[*rows.notes, *notes])


def _with_seen_rows(rows: _CodedRows, note: Note) -> _CodedRows:
    """Have every feature judged by the direct test alone, which holds even if the model was fitted on these rows."""
    note = replace(note, text=f"{note.text} {TESTS_HOLD}")
    suspicion = Suspicion(rows.structure, np.ones(len(rows.sample.features), bool), note)
    return rows._replace(suspicions=[*rows.suspicions, suspicion])


def _cross_validated(
    model: Model, y: Any, labels: RowLabels, options: Options, workers: Workers, trusts_trees: bool
) -> tuple[_CodedRows, Loss, list[Fold], list[Split]]:
    estimator = estimator_to_fit(model.source.model)
    require_not_frozen(estimator, model.X)
    asked = _asked(y, labels, options)
    rows = _with_offset(_describe(model, targets_to_fit(model, y, asked), y, labels, options), model, y, labels, None)
    if is_partly_frozen := has_frozen_part(estimator):
        rows = _with_seen_rows(rows, FROZEN_PART)
    sample = rows.sample
    if declared_type(estimator):
        choose_model_loss(options.loss, sample.targets)  # a misspelt one is refused before any fit
    y_fitted = y_to_fit(model, y, sample.outcome)
    y = y if sample.is_survival else y_fitted
    splits = splits_of(options.cv, model.X, y_fitted, sample, rows.structure, labels)
    if labels.clusters is not None and (keyword := groups_keyword(estimator)):
        parameters = {keyword: np.asarray(labels.clusters), **options.fit_parameters}
        options = replace(options, fit_parameters=parameters, random_state=options.seed)
    copies = fit_copies(model, y_fitted, sample, rows.structure.clusters, splits, options, workers)

    resolved = [resolve(Source(copy), copies.table, y, "held_out") for copy in copies.estimators]
    if trusts_trees:
        resolved = [replace(copy, source=Source(copy.forest)) if copy.forest else copy for copy in resolved]
    has_curves = sample.targets[0].times is not None
    predictions = [prediction_of(copy, y, asked, at_common_times=has_curves) for copy in resolved]
    _require_one_kind(predictions, labels)
    if sample.offset is not None and takes_offset(model.objective, sample.offset):
        predictions = [
            without_start(each, sample.offset, level) for each, level in zip(predictions, copies.levels, strict=True)
        ]
    loss, predictions = _with_loss(predictions, model, labels, options)
    folds = [
        on_new_rows(prediction, y, split.test, check=is_partly_frozen, inputs=_inputs_of(prediction.model, copies))
        for prediction, split in zip(predictions, splits, strict=True)
    ]
    folds[0] = folds[0]._replace(notes=[*copies.notes, *folds[0].notes])
    names = [target.name for target in sample.targets]
    targets = [replace(target, name=name) for target, name in zip(predictions[0].targets, cycle(names), strict=False)]
    return rows._replace(sample=replace(sample, outcome=Outcome(targets, y))), loss, folds, splits


def _require_one_kind(predictions: Sequence[Prediction], labels: RowLabels) -> None:
    _require_queries(predictions[0].targets, labels)
    if len({tuple((target.task, target.classes) for target in each.targets) for each in predictions}) > 1:
        raise DataMismatchError(
            "The models of the folds predict different kinds of thing, or their classes in different orders. If they "
            'predict numbers, pass loss="squared_error".'
        )


def _inputs_of(copy: Model, copies: Copies) -> Ints:
    """Return the sample's feature in each of a copy's columns. A function's model may read only some of them."""
    if not has_names(copy.table):
        return copies.inputs
    return copies.inputs[as_table(copies.table).columns.get_indexer(copy.table.columns)]


def _with_loss(
    predictions: Sequence[Prediction], model: Model, labels: RowLabels, options: Options
) -> tuple[Loss, list[Prediction]]:
    cutoff = options.cutoff
    if cutoff is None and has_offset(labels) and len(predictions[0].targets[0].classes or ()) == 2:
        cutoff = 0.5  # the model's own predict would decide without the offset
    if cutoff is not None:
        predictions = [with_cutoff(prediction, cutoff) for prediction in predictions]
    power = model.objective.tweedie_power
    choice = f"tweedie:{power}" if options.loss == "tweedie" and power else options.loss
    loss = choose_model_loss(choice, predictions[0].targets, own_table(model.X))
    needs = loss.name, loss.reads_labels, loss.reads_only_order
    return loss, [select_output_for_loss(prediction, *needs) for prediction in predictions]


def _require_queries(targets: Sequence[Target], labels: RowLabels) -> None:
    if targets[0].task == "ranking" and labels.clusters is None:
        raise CPIError(
            "A ranker is judged by its order within each query. Pass each row's query as clusters= (--clusters). To "
            'hold its scores against y itself, pass loss="squared_error".'
        )


def _describe(model: Model, targets: Sequence[Target], y: Any, labels: RowLabels, options: Options) -> _CodedRows:
    _require_queries(targets, labels)
    held_out = options.rows == "held_out"
    sample = described_sample(model.table, model.names, targets, y, options.sample_weight, held_out, model.inputs)
    if labels.clusters is not None or labels.order is not None:
        return _CodedRows(sample, row_structure(sample, options.seed, labels.clusters, labels.order), [], [])
    duplicates = duplicate_sets(sample)
    kept_apart = duplicates is not None and isinstance(options.cv, Integral)
    suspicions = suspicions_of(sample, sample.names, options.seed, duplicates, kept_apart)
    if duplicates is None or not kept_apart:
        return _CodedRows(sample, row_structure(sample, options.seed), suspicions, [])
    text = (
        f"{sample.n_rows - duplicates.max() - 1} rows are copies of others. Copies were kept in one fold, and count as "
        "one row in the standard errors."
    )
    return _CodedRows(
        sample, row_structure(sample, options.seed, duplicates), suspicions, [Note("duplicate_rows", text)]
    )


def _on_numbered_columns(X: Any, options: Options) -> list[Note]:
    labels = list(X.columns) if isinstance(X, pd.DataFrame) else []
    if labels == list(range(len(labels))) or not all(isinstance(label, Integral) for label in labels):
        return []
    names_columns = options.features is not None or isinstance(options.groups, Mapping)
    text = f"Columns go by position, and not by their numbers: x0 is the one labelled {labels[0]}."
    return [Note("numbered_columns", text, "warning" if names_columns else "note")]
