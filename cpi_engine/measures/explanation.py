"""The steps of `explain` after `prepare`, and the result that is put together from them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import as_table, has_names, name_of_column
from cpi_engine.engine import (
    Examination,
    constant_units,
    find_dependence,
    local_effects,
    notes_on,
    predict_baseline,
    score_models_of,
    versions,
)
from cpi_engine.inference import Baseline, BySegment, Estimates, Segments, table_of
from cpi_engine.measures.curves import curves_of, output_names
from cpi_engine.measures.interactions import interactions_of
from cpi_engine.measures.problem import Prepared
from cpi_engine.notes import Note, texts
from cpi_engine.outcomes import outcome_of
from cpi_engine.results import Explanation
from cpi_engine.score_models import ColumnDependence, ScoreModels, describe_regressor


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
    families = examination.families(table, dependence, alpha)
    missed = table.index[table["missed"]].tolist()

    features = sorted(feature for unit in study.units for feature in unit.features)
    effects = local_effects(problem, baseline, models.design, features)
    # Of a very wide table, the columns that neither predict nor are read would cost much and say little.
    described = [feature for feature in features if feature in effects or feature in models.design.features]
    interactions = interactions_of(prepared, baseline, models, table) if options.interactions else None
    notes = [*prepared.notes, *notes_on(problem, baseline, models.design, missed), *_on_segments(segments)]
    notes += interactions.notes if interactions else []
    if any((note.code, note.level) == ("missing_offset", "warning") for note in notes):  # that explains the level
        notes = [note for note in notes if note.code != "other_scale"]
    result = Explanation(
        table=table,
        families=families,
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
        dependence=find_dependence(models, names, described, problem.workers, dependence),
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
            "by": None if segments is None else _name_of_segments(options.by),
            "segment_loss": segments and (baseline.default_loss if segments.uses_default_loss else baseline.loss).name,
            "interaction_scale": interactions.scale if interactions else None,
        },
    )
    return NotedExplanation(result, notes, baseline, models)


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
