"""Conditional importance of a whole model, with verdicts."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import as_table, dummy_sets, has_names, name_of_column, row_labels
from cpi_engine.engine import (
    Examination,
    constant_units,
    find_dependence,
    local_effects,
    loss_of_shares,
    notes_on,
    predict_baseline,
    score_models_of,
    versions,
)
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline, BySegment, Estimates, Segments, table_of
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.curves import curves_of, interactions_of, output_names
from cpi_engine.measures.offsets import y_of_fit
from cpi_engine.measures.problem import Prepared, prepare
from cpi_engine.measures.shares import leading_groups, shares_table
from cpi_engine.models import open_model, resolve
from cpi_engine.notes import Note, raise_warnings, texts
from cpi_engine.outcomes import outcome_of
from cpi_engine.results import Explanation, possible_leak
from cpi_engine.score_models import ColumnDependence, ScoreModels, describe_regressor


@takes(keywords_of("explain"))
def explain(
    model: Any,
    X: Any = None,
    y: Any = None,
    **keywords: Any,
) -> Explanation:
    """Which features does a model's prediction need, given the others, and how sure is that?

    Each row's value of a feature is exchanged for values that fit its other features, and the rise in the model's loss
    is measured. A test then asks whether the feature adds to the others, and whether the model takes that from it.
    Where related features stand in for each other, the result names their family. Its `shares` say what part
    of the model's accuracy rests on each group of related features.

    Parameters
    ----------
    model
        A forest or boosted trees, or their file; any estimator or pipeline in scikit-learn's manner; a dalex
        Explainer; or a function from rows, of X's own type, to numbers or class probabilities. A function's columns of
        probabilities stand for y's labels in sorted order, and a single column for the second of two.
        If y holds times and events, its number is a risk, which is higher for an earlier event.
    X, y
        The rows to score. Only a dalex Explainer brings its own.
    rows
        ``"held_out"`` if the model never saw them. ``"oob"``, the default for a bagged forest, takes its training data
        and predicts each row by the trees that left it out. Any other model needs `rows` or `cv`.
    cv
        A number of folds, or a scikit-learn splitter. A copy of the model is fitted on each training fold and scored
        on the rest. A number keeps the classes' shares, and keeps `clusters` and near times apart.
    clusters
        A label per row, or the name of a column: rows that belong together, such as a patient's. For a ranker,
        its queries.
    order
        A time per row, or the name of a column, if near rows resemble each other.
    exposure
        A number above 0 per row, or the name of a column. The expected y is the model's rate times it.
    offset
        The same on the scale of the model's link, as `base_margin` and `init_score` are.
    cutoff
        For two classes: decide for the last one above this probability. By default the model's own decisions count.
        They set `influence`, and a loss on labels.
    by
        A label per row, or the name of a column: segments, such as years or regions. The result then has each feature's
        importance in each, and a test of whether it differs. A number with many values is cut into five bands.
    interactions
        How many of the pairs that interact most to find. Related features count as one.
    loss
        By default the one that suits what the model predicts: the squared error, the Brier score, ``"pinball"``,
        the integrated Brier score, ``"concordance"`` or ``"ndcg"``. Also ``"poisson"``, ``"gamma"`` and ``"tweedie"``,
        any loss of `importance`, or one of scikit-learn's scorer names, scorers or metrics. Numbers follow a colon, as
        in ``"pinball:0.1,0.9"`` and ``"tweedie:1.7"``. A larger value always means more important.
    groups
        ``{name: [columns]}``. A group's members are exchanged together, given the outsiders, and reported as one.
        ``"auto"`` takes the groups of `dependence`.
    features
        Compute only these, by name or position. Holm's correction and the families then count only them.
    sample_weight
        Weights each row's loss. Under `cv` the copies are also fitted with it, if their `fit` takes it. Rows of weight
        0 are left out altogether.
    alpha
        The most that the chance of any false claim of need may be, for a feature or a family. The intervals have the
        level 1 − alpha.
    score_model
        A scikit-learn regressor in place of the built-in models, which predict each feature from the others to
        find its donors. The test of need keeps its own.
    n_donors
        How many values each row is given, rounded up to an even number. By default 16, or 6 if X has 100,000
        cells or more.
    per_row
        Keep each row's rise in loss. False saves as much memory as X takes.
    random_state
        Draws other folds and donors. The same call always gives the same numbers.
    n_jobs
        Threads, as in scikit-learn. The numbers are the same for any count.
    progress
        Whether to draw a bar on stderr. By default only for long work in a terminal or notebook.

    Notes
    -----
    A splitter gets X, y and `clusters` as they are, so the predictions are those of ``cross_val_predict``. A number of
    folds follows from the rows' content, so other columns give other folds: to compare errors between calls, pass one
    splitter to all. Copies get the call's `random_state` if they have none, and those of an unfitted booster that stops
    early do so on a fifth of their rows.

    With several targets the importance is their mean, and the tests look at each in turn. The interval of a scorer or
    metric comes from leaving out a twentieth of the rows at a time. Under a loss on labels, a classifier without
    probabilities, or with a tuned threshold, is judged by its labels throughout. With `features`, the columns that were
    not asked for have one share together.

    Raises
    ------
    InBagError
        If the model has no out-of-bag rows, and neither `rows` nor `cv` says which rows these are.
    DataMismatchError
        If X or y does not fit the model, or the model's answer is no prediction for each row.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> table = cpi.explain(linear_model.LinearRegression(), X, y, cv=5).to_frame()
    >>> table.loc[["bmi", "s1"], "verdict"].tolist()
    ['needed', 'replaceable']
    """
    options = Options.of(explain, keywords)
    source = open_model(model)
    if hasattr(source.model, "predict_function") and X is None and y is None:  # a dalex Explainer holds its rows
        X, y = source.model.data, source.model.y
    if X is None or y is None:
        raise CPIError("Both X and y are needed.")
    labels = row_labels(X, y, **options.labels)
    resolved = resolve(source, X, y_of_fit(y, labels, options.scored_rows), options.scored_rows, labels.columns)
    explained = explanation_of(prepare(resolved, y, labels, options))
    raise_warnings(explained.notes)
    return explained.result


class NotedExplanation(NamedTuple):
    result: Explanation
    notes: list[Note]
    baseline: Baseline
    models: ScoreModels


def explanation_of(prepared: Prepared) -> NotedExplanation:
    problem, options = prepared.problem, prepared.options
    study, names = problem.study, problem.study.sample.names
    baseline = predict_baseline(problem)
    models = score_models_of(problem, baseline)
    examination = Examination(problem, baseline, models)

    estimates = dict.fromkeys(study.names, Estimates()) | examination.of_unread()
    by_draw = np.zeros((len(study.units), problem.draws.n_donors))
    by_row = (
        np.zeros((len(study.units), study.sample.n_rows)) if options.per_row and study.loss.has_row_values else None
    )
    dependence: dict[int, ColumnDependence] = {}
    segments = None if prepared.segments is None else Segments(baseline, prepared.segments)
    by_segment: dict[str, BySegment] = {}
    for of_unit, evidence in examination.of_read(study.units):
        position = study.unit_of_feature[evidence.unit.features[0]]
        estimates[evidence.unit.name] = of_unit
        by_draw[position] = of_unit.importance + evidence.rise_by_draw
        if by_row is not None:
            by_row[position] = evidence.rise
        if segments and evidence.moves:
            by_segment[evidence.unit.name] = segments.of(evidence)
        if evidence.dependence is not None:
            dependence[evidence.unit.features[0]] = evidence.dependence
    if by_row is not None:
        by_row[:, baseline.n_predictions == 0] = np.nan

    alpha = float(options.alpha)
    table = table_of(baseline, estimates, alpha)
    missed = table.index[table["missed"]].tolist()

    features = sorted(feature for unit in study.units for feature in unit.features)
    effects = local_effects(problem, baseline, models.design, features)
    # Of a very wide table, the columns that neither predict nor are read would cost much and say little.
    described = [feature for feature in features if feature in effects or feature in models.design.features]
    found, tree = find_dependence(models, names, described, dummy_sets(study.sample), problem.workers, dependence)
    groups = leading_groups(prepared, found.groups, table)
    interactions = interactions_of(prepared, baseline, models, groups, table) if options.interactions else None
    notes = [*prepared.notes, *notes_on(problem, baseline, models.design, missed), *_on_segments(segments)]
    notes += interactions.notes if interactions else []
    if any((note.code, note.level) == ("missing_offset", "warning") for note in notes):  # that explains the level
        notes = [note for note in notes if note.code != "other_scale"]
    shares, loss_removed = shares_table(prepared, baseline, groups), _loss_removed(baseline)
    result = Explanation(
        table=table,
        families=examination.families(table, tree, alpha),
        shares=shares,
        per_row=None if by_row is None else _per_row(prepared, by_row),
        per_donor=pd.DataFrame(by_draw.T, columns=study.names),
        groups={
            unit.name: [names[feature] for feature in unit.features]
            for unit in study.units
            if unit.name in prepared.group_names
        },
        effects={
            names[feature]: curves_of(prepared.model.table, study.sample, feature, of_feature)
            for feature, of_feature in effects.items()
        },
        dependence=found,
        segments=segments.table(study.names, by_segment, alpha) if segments else None,
        interactions=interactions.table if interactions else None,
        effects_by_level=interactions.effects if interactions else (),
        info={
            **scoring_info(prepared, baseline, notes),
            "in_order_of_x": _in_order_of_x(prepared),
            "constant": constant_units(problem),
            "test": "covariance",
            "alpha": alpha,
            "missed": missed,
            "n_features": len(study.all_units),
            "perfect_loss": _perfect_loss(baseline),
            "share_loss": loss_of_shares(baseline).name,
            "loss_removed": loss_removed,
            "possible_leak": possible_leak(shares, loss_removed),
            "by": None if segments is None else _name_of_segments(options.by),
            "segment_loss": segments and (baseline.default_loss if segments.uses_default_loss else baseline.loss).name,
            "interaction_scale": interactions.scale if interactions else None,
        },
    )
    return NotedExplanation(result, notes, baseline, models)


def _perfect_loss(baseline: Baseline) -> float:
    """Return the loss of predicting y itself. Only a score has another than 0."""
    if not baseline.loss.is_negated_score:
        return 0.0
    perfect = baseline.sample.outcome.by_output.T[baseline.rows, None]
    with suppress(CPIError), warnings.catch_warnings(action="ignore"):  # a user's metric may be infinite there
        return float(baseline.loss.of_rows(baseline.sample, baseline.rows, perfect).mean())
    return 0.0


def _loss_removed(baseline: Baseline) -> float | None:
    """Return the share of the best constant's default loss that the model removes."""
    sample, rows, loss = baseline.sample, baseline.rows, baseline.default_loss
    own, constant = baseline.mean_loss, baseline.constant_loss
    if loss is not baseline.loss:
        own = baseline.mean(baseline.by_row(loss.of_rows(sample, rows, baseline.predictions[:, None])[:, 0]))
        constant = loss.of_best_constant(sample, rows)
    return 1 - own / constant if 0 < constant < np.inf else None


def _name_of_segments(by: Any) -> str:
    name = by if isinstance(by, str) else getattr(by, "name", None)
    return name if isinstance(name, str) else "segment"


def _on_segments(segments: Segments | None) -> Iterator[Note]:
    if segments and segments.uses_default_loss:
        text = f"{segments.baseline.loss.name} has no value for single rows, so the segments are in "
        yield Note("segments_in_default_loss", f"{text}{segments.baseline.default_loss.name}.")
    if segments and not segments.can_be_tested:
        text = "The segments cannot be tested. There must be two or more, with several rows, clusters or times in each."
        yield Note("untested_segments", text)


def _per_row(prepared: Prepared, by_row: Floats) -> pd.DataFrame:
    """Label the rows as X does. Those of weight 0 come back, as NaN."""
    table = pd.DataFrame(by_row.T, prepared.counted, prepared.problem.study.names, copy=False)
    if prepared.counted is not None:
        table = table.reindex(range(len(prepared.row_labels)))
    table.index = prepared.row_labels
    return table


def _in_order_of_x(prepared: Prepared) -> list[str]:
    """Name the units by their first column in X. If they are all the model's columns, X's others come in too."""
    model, study = prepared.model, prepared.problem.study
    if not has_names(model.table) or not (columns := as_table(model.X).columns).is_unique:
        return list(study.names)
    positions = columns.get_indexer(model.table.columns)
    named = {int(positions[list(unit.features)].min()): unit.name for unit in study.units}
    if len(study.units) == len(model.names):
        named = dict(enumerate(map(name_of_column, columns))) | named
    return [named[position] for position in sorted(named)]


def _on_outcome(prepared: Prepared, baseline: Baseline) -> dict[str, Any]:
    sample, options = baseline.sample, prepared.options
    has_own_decisions = sample.targets[0].cutoffs or any(fold.decider for fold in prepared.problem.folds)
    info: dict[str, Any] = {
        "outcome": outcome_of(sample),
        "offset": next((name for name in ("exposure", "offset") if getattr(options, name) is not None), None),
        "cutoff": options.cutoff and float(options.cutoff),
        "own_decisions": bool(has_own_decisions) and options.cutoff is None and sample.offset is None,
    }
    if sample.targets[0].quantile:
        info["quantiles"] = [target.quantile for target in sample.targets]
    if sample.is_survival:
        n_rows = int(np.count_nonzero(baseline.n_predictions))
        info |= {"n_events": baseline.n_events, "n_censored": n_rows - baseline.n_events}
    return info


def scoring_info(prepared: Prepared, baseline: Baseline, notes: Sequence[Note]) -> dict[str, Any]:
    """Say what was scored, and how. Every result of a whole model has these entries."""
    problem, options, sample = prepared.problem, prepared.options, baseline.sample
    clusters = problem.structure.clusters
    return {
        "model": prepared.model.name,
        "targets": list(dict.fromkeys(target.name for target in sample.targets)),
        "outputs": [
            f"{name} per exposure" if options.exposure is not None else name for name in output_names(sample.targets)
        ],
        "task": sample.targets[0].task,
        **_on_outcome(prepared, baseline),
        "rows": options.scored_rows,
        "n_rows": int(np.count_nonzero(baseline.n_predictions)),
        "n_folds": None if options.cv is None else len(problem.folds),
        "n_clusters": int(clusters.max()) + 1 if prepared.has_clusters and clusters is not None else None,
        "ordered": problem.structure.times is not None,
        "weighted": sample.weighted,
        "loss": baseline.loss.name,
        **baseline.loss.settings,
        "is_negated_score": baseline.loss.is_negated_score,
        "model_loss": baseline.mean_loss,
        "constant_loss": baseline.constant_loss if np.isfinite(baseline.constant_loss) else None,
        "path": "predict" if prepared.why_not_trees else "trees",
        "path_reason": prepared.why_not_trees,
        "adapter": prepared.adapter,
        "n_donors": problem.draws.n_donors,
        "score_model": describe_regressor(options.score_model),
        "random_state": options.seed,
        "notes": texts(notes, "note"),
        "warnings": texts(notes, "warning"),
        "versions": dict(versions()),
    }
