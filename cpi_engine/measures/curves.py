"""Effects under the values and names that the user knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cpi_engine.data import Label, Sample, Target, column_at, plain_label
from cpi_engine.engine import Effects, effect_outputs
from cpi_engine.results import Curves


def curves_of(table: Any, sample: Sample, feature: int, effects: Effects) -> Curves:
    column = column_at(table, feature, effects.holds)
    is_curve = column.dtype.kind in "iuf" and not sample.features[feature].is_categorical
    values = [
        None if missing else plain_label(cell) for cell, missing in zip(column.tolist(), column.isna(), strict=True)
    ]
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
