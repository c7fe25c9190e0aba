"""One feature's effects, as an `Explanation` keeps them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.data import Label


class Curves(NamedTuple):
    """By point, in types that JSON has: `values`, with None for missing; `effects` by output; and `rows`."""

    values: list[Label | None]
    effects: list[list[float]]
    rows: list[int]
    is_curve: bool


class EffectsByLevel(NamedTuple):
    """Holds a `feature`'s curves within each of the `levels` of an `other`. A level may lack some points."""

    feature: str
    other: str
    levels: list[Label]
    curves: Curves


def effects_frame(curves: Curves, outputs: Sequence[Label]) -> pd.DataFrame:
    values = pd.Series(curves.values, dtype=float if curves.is_curve else object)
    frames = [
        pd.DataFrame(
            {"value": values, "effect": np.array(curves.effects, float)[:, index], "rows": curves.rows, "output": name}
        )
        for index, name in enumerate(outputs)
    ]
    return frames[0].drop(columns="output") if len(frames) == 1 else pd.concat(frames, ignore_index=True)
