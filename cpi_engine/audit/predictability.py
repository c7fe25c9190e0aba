"""How well a model's inputs predict a protected column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data import Levels, RowStructure, Sample, with_dates_read, without_far_values
from cpi_engine.inference import Means, auc_interval, r_squared_interval
from cpi_engine.score_models import Design, OtherFeatures, ScoreModels

FEWEST_ROWS = 10


def predictability_of(
    sample: Sample, structure: RowStructure, features: Sequence[int], column: pd.Series, levels: Levels, alpha: float
) -> dict[str, Any]:
    """Predict the column from these features out of fold, with the score models.

    Of several levels, the one that is told best from the rest counts, so that a small one cannot hide among the others.
    """
    design = Design(sample, structure, np.array(features or [0]))
    others = OtherFeatures(ScoreModels(design), [-1] if features else [0])

    def predicted(target: Floats) -> Floats:
        by_row = np.empty(sample.n_rows)
        by_row[design.rows] = others.predict((target - target.mean())[design.rows]).values + target.mean()
        return by_row

    if levels.are_bands:
        numbers = _numbers(with_dates_read(column.infer_objects()))
        is_known = ~np.isnan(numbers)
        values = np.where(is_known, numbers, numbers[is_known].mean())
        values = (values - values.mean()) / values.std()
        means = Means(sample.weight * is_known, structure.groupings, alpha)
        return _line("R²", r_squared_interval(means, values, predicted(values)), None)
    counts = np.bincount(levels.codes, sample.weight > 0)
    codes = np.flatnonzero((counts >= FEWEST_ROWS) & (counts <= counts.sum() - FEWEST_ROWS))
    codes = codes[[counts[codes].argmin()]] if len(counts) == len(codes) == 2 else codes
    if not len(codes):
        return _line("AUC", (np.nan,) * 3, None)
    means = Means(sample.weight, structure.groupings, alpha / len(codes))
    aucs = np.array(
        [auc_interval(means, is_level, predicted(is_level)) for is_level in 1.0 * (levels.codes == codes[:, None])]
    )
    return _line("AUC", aucs.max(axis=0), levels.labels[codes[aucs[:, 0].argmax()]])


def _numbers(column: pd.Series) -> Floats:
    """Return the values without far ones, and NaN for missing. Dates count by their ranks."""
    numbers = (column.rank() if column.dtype.kind in "mM" else column).to_numpy(float, na_value=np.nan, copy=True)
    is_known = np.isfinite(numbers)
    numbers[is_known], numbers[~is_known] = without_far_values(numbers[is_known]), np.nan
    return numbers


def _line(measure: str, interval: Sequence[float], level: Any) -> dict[str, Any]:
    return {"measure": measure, **dict(zip(("value", "ci_low", "ci_high"), interval, strict=True)), "level": level}
