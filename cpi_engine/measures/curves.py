"""Effects under the values and names that the user knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import Label, Sample, Target, column_at
from cpi_engine.engine import Effects, effect_outputs
from cpi_engine.results import Curves


def curves_of(table: Any, sample: Sample, feature: int, effects: Effects) -> Curves:
    column = column_at(table, feature, effects.holds)
    is_curve = column.dtype.kind in "iuf" and not sample.features[feature].is_categorical
    values = [
        None if pd.isna(each) else each if isinstance(each, bool | int | float) and abs(each) < np.inf else str(each)
        for each in column.tolist()
    ]
    order = np.arange(len(values))
    if sample.features[feature].is_categorical:
        order = np.lexsort((effects.effects[:, -1], column.isna()))
    is_curve &= not any(isinstance(value, str) for value in values) and column.notna().any()
    return Curves(
        [values[at] for at in order], effects.effects[order].tolist(), effects.n_rows[order].tolist(), bool(is_curve)
    )


def output_names(targets: Sequence[Target]) -> list[Label]:
    """Name the outputs whose effects are followed."""
    if times := targets[0].times:
        return [f"survival to {times[effect_outputs(targets)[0]]:g}"]
    if len(targets) == 1:
        return list(targets[0].classes or [str(targets[0].name)])
    return [
        f"{each.name}: {label}" if each.classes else str(each.name)
        for each in targets
        for label in each.classes or [""]
    ]
