"""The strongest pairs of an explanation, under the names and values that the user knows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.data import Unit, column_at, levels_of
from cpi_engine.engine import Effects, Scale, effects_by_levels, interaction_strengths
from cpi_engine.inference import Baseline
from cpi_engine.measures.curves import curves_of
from cpi_engine.measures.problem import Prepared
from cpi_engine.notes import Note
from cpi_engine.results import EffectsByLevel, interactions_frame
from cpi_engine.score_models import ScoreModels

MOST_SEARCHED, MOST_DRAWN, MOST_LEVELS = 20, 12, 6


class Interactions(NamedTuple):
    table: pd.DataFrame
    effects: list[EffectsByLevel]
    scale: Scale
    notes: list[Note]


def interactions_of(prepared: Prepared, baseline: Baseline, models: ScoreModels, table: pd.DataFrame) -> Interactions:
    """Search the pairs of the units that move the prediction most. `table` has each unit's `Estimates`."""
    problem, scale = prepared.problem, _scale_of(prepared, baseline)
    sizes = table.loc[table["moves"], ["influence", "reliance"]].abs()
    leading = (sizes / sizes.sum()).sum(axis=1).sort_values(ascending=False, kind="stable").index
    by_name = {unit.name: unit for unit in problem.study.units}
    units = [by_name[name] for name in leading[:MOST_SEARCHED]]
    strengths = interaction_strengths(problem, baseline, models, units, scale) if len(units) > 1 else np.zeros((0, 0))
    pairs = np.transpose(np.triu_indices(len(strengths), 1))
    pairs = pairs[np.argsort(-strengths[tuple(pairs.T)], kind="stable")[: prepared.options.interactions]]
    rows = [(units[one].name, units[other].name, strengths[one, other]) for one, other in pairs]
    effects = [
        _effects_by_level(prepared, baseline, models, units[one], units[other])
        for pair in pairs[:MOST_DRAWN]
        for one, other in (pair, pair[::-1])
        if not {units[one].name, units[other].name} & prepared.group_names
    ]
    text = f"Interactions were sought among the {MOST_SEARCHED} features that move the prediction most."
    return Interactions(
        table=interactions_frame(rows),
        effects=effects,
        scale=scale,
        notes=[Note("some_interactions", text)] if len(leading) > MOST_SEARCHED else [],
    )


def _scale_of(prepared: Prepared, baseline: Baseline) -> Scale:
    """Return the scale on which the model adds things up. A forest that averages its trees has no other."""
    sample, forest, predicted = baseline.sample, prepared.model.forest, baseline.without_offset
    target = sample.targets[0]
    if target.classes or target.times:
        is_averaged = (forest is not None and forest.link is None) or predicted.min() <= 0
        return "prediction" if is_averaged or len(sample.targets) > 1 else "logit" if target.classes else "log hazard"
    link = prepared.model.objective.link or (sample.offset and sample.offset.link) or (forest and forest.link)
    return "logarithm" if link == "exp" and predicted.min() > 0 else "prediction"


def _effects_by_level(
    prepared: Prepared, baseline: Baseline, models: ScoreModels, unit: Unit, other: Unit
) -> EffectsByLevel:
    sample, table = baseline.sample, prepared.model.table
    column = column_at(table, other.features[0], np.arange(sample.n_rows))
    levels = levels_of(column, sample.n_rows, other.name, most_numbers=MOST_LEVELS, most_labels=MOST_LEVELS)
    by_level = effects_by_levels(prepared.problem, baseline, models.design, unit.features[0], levels.codes)
    # Each level takes the place of an output. Of several outputs, the last is followed.
    joined = Effects(
        by_level[0].holds,
        np.column_stack([effects.effects[:, -1] for effects in by_level]),
        np.sum([effects.n_rows for effects in by_level], axis=0),
    )
    return EffectsByLevel(unit.name, other.name, levels.labels, curves_of(table, sample, unit.features[0], joined))
