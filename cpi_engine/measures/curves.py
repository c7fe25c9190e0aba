"""An explanation's effects and its strongest pairs, under the values and names that the user knows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.data import Label, Sample, Target, Unit, column_at, levels_of, plain_cells
from cpi_engine.engine import Effects, Scale, effect_outputs, effects_by_levels, interaction_strengths
from cpi_engine.inference import Baseline
from cpi_engine.measures.problem import Prepared
from cpi_engine.measures.shares import unit_sizes
from cpi_engine.notes import Note
from cpi_engine.results import Curves, EffectsByLevel, interactions_frame
from cpi_engine.score_models import ScoreModels

MAX_SEARCHED, MAX_DRAWN, MAX_LEVELS = 20, 12, 6
MAX_ZEROS = 0.1  # a model that predicts exactly 0 for a larger share of the rows counts votes, and has no link


def curves_of(table: Any, sample: Sample, feature: int, effects: Effects) -> Curves:
    column = column_at(table, feature, effects.holds)
    is_curve = column.dtype.kind in "iuf" and not sample.features[feature].is_categorical
    values = plain_cells(column)
    order = np.arange(len(values))
    if sample.features[feature].is_categorical:
        order = np.lexsort((effects.effects[:, -1], column.isna()))
    is_curve &= not any(isinstance(value, str) for value in values) and column.notna().any()
    by_point = np.where(np.isnan(effects.effects), np.array(None), effects.effects)
    return Curves(
        [values[at] for at in order], by_point[order].tolist(), effects.n_rows[order].tolist(), bool(is_curve)
    )


def output_names(targets: Sequence[Target]) -> list[Label]:
    """Name the outputs whose effects are followed."""
    if times := targets[0].times:
        return [f"survival to {times[effect_outputs(targets)[0]]:g}"]
    if targets[0].quantile:
        return [f"{target.name}, quantile {target.quantile:g}" for target in targets]
    if targets[0].score:
        return [{"risk": "risk score", "time": "predicted time", "rank": "ranking score"}[targets[0].score]]
    if len(targets) == 1:
        return list(targets[0].classes or [str(targets[0].name)])
    return [
        f"{each.name}: {label}" if each.classes else str(each.name)
        for each in targets
        for label in each.classes or [""]
    ]


class Interactions(NamedTuple):
    table: pd.DataFrame
    effects: list[EffectsByLevel]
    scale: Scale
    notes: list[Note]


def interactions_of(
    prepared: Prepared, baseline: Baseline, models: ScoreModels, groups: Sequence[Unit], table: pd.DataFrame
) -> Interactions:
    """Search the pairs of the first `leading_groups`. `table` has each unit's `Estimates`."""
    problem, scale = prepared.problem, _scale_of(prepared, baseline)
    # Position -1 is that of the features which were not asked for.
    sizes = np.append(unit_sizes(table), 0)[problem.study.unit_of_feature]
    leading = [group for group in groups if sizes[list(group.features)].any()]
    units = leading[:MAX_SEARCHED]
    # A group's effects are drawn for the member that moves the prediction most.
    members = [max(unit.features, key=sizes.__getitem__) for unit in units]
    strengths = interaction_strengths(problem, baseline, models, units, scale) if len(units) > 1 else np.zeros((0, 0))
    pairs = np.transpose(np.triu_indices(len(strengths), 1))
    pairs = pairs[np.argsort(-strengths[tuple(pairs.T)], kind="stable")[: prepared.options.interactions]]
    rows = [(units[one].name, units[other].name, strengths[one, other]) for one, other in pairs]
    effects = [
        _effects_by_level(prepared, baseline, models, members[one], members[other])
        for pair in pairs[:MAX_DRAWN]
        for one, other in (pair, pair[::-1])
        if not {units[one].name, units[other].name} & prepared.group_names
    ]
    text = f"Interactions were sought among the {MAX_SEARCHED} features that move the prediction most."
    return Interactions(
        table=interactions_frame(rows),
        effects=effects,
        scale=scale,
        notes=[Note("some_interactions", text)] if len(leading) > MAX_SEARCHED else [],
    )


def _scale_of(prepared: Prepared, baseline: Baseline) -> Scale:
    """Return the scale on which the model adds things up. A forest that averages its trees has no other."""
    sample, forest, predicted = baseline.sample, prepared.model.forest, baseline.without_offset
    target = sample.targets[0]
    has_zeros = np.mean(predicted[:, effect_outputs(sample.targets)].min(axis=1) <= 0) > MAX_ZEROS
    if target.classes or target.times:
        is_averaged = (forest is not None and forest.link is None) or has_zeros
        return "prediction" if is_averaged or len(sample.targets) > 1 else "logit" if target.classes else "log hazard"
    link = prepared.model.objective.link or (sample.offset and sample.offset.link) or (forest and forest.link)
    return "logarithm" if link == "exp" and not has_zeros else "prediction"


def _effects_by_level(
    prepared: Prepared, baseline: Baseline, models: ScoreModels, feature: int, other: int
) -> EffectsByLevel:
    sample, table = baseline.sample, prepared.model.table
    column = column_at(table, other, np.arange(sample.n_rows))
    levels = levels_of(column, sample.n_rows, sample.names[other], max_numbers=MAX_LEVELS, max_labels=MAX_LEVELS)
    by_level = effects_by_levels(prepared.problem, baseline, models.design, feature, levels.codes)
    # Each level takes the place of an output. Of several outputs, the last is followed.
    joined = Effects(
        by_level[0].holds,
        np.column_stack([effects.effects[:, -1] for effects in by_level]),
        np.sum([effects.n_rows for effects in by_level], axis=0),
    )
    return EffectsByLevel(
        sample.names[feature], sample.names[other], levels.labels, curves_of(table, sample, feature, joined)
    )
