"""The predictions that some rows get when one unit takes any other row's values."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Sample, Unit
from cpi_engine.engine.whole_model.baseline import some_predictions
from cpi_engine.engine.whole_model.predictor import Donors, Predictor, ScoredRows, hosted
from cpi_engine.parallel.workers import Workers

MAX_ROWS, BLOCK_ROWS, N_DRAWS, UNITS_AT_ONCE = 20_000, 512, 16, 64


def predictions_under_free_exchange(
    folds: Sequence[ScoredRows],
    sample: Sample,
    structure: RowStructure,
    units: Sequence[Unit],
    outputs: Sequence[int],
    workers: Workers,
) -> tuple[Ints, Floats, Floats]:
    """Return some rows, their own predictions of these outputs, and by unit their means over the draws."""
    _, parts = some_predictions(folds, structure.shuffled, MAX_ROWS, BLOCK_ROWS)
    rows = np.concatenate([part for _, part in parts])
    # A row's donors are evenly spaced among the unit's values, which leaves little to chance in a small level.
    rising = [rows[np.argsort(sample.columns.distinct(unit.features[0])[0][rows], kind="stable")] for unit in units]
    starts = (np.argsort(structure.shuffled) + 0.5) / sample.n_rows
    with hosted(folds, workers) as (predictors, calling):
        by_part = calling.map(partial(_means, predictors, units, rising, starts, outputs), parts, "rows")
        means = np.concatenate(list(by_part), axis=1)
    return rows, means[0], means[1:]


def _means(
    predictors: Sequence[Predictor],
    units: Sequence[Unit],
    rising: Sequence[Ints],
    starts: Floats,
    outputs: Sequence[int],
    part: tuple[int, Ints],
) -> Floats:
    fold, rows = part
    predictor = predictors[fold]
    means = [predictor.predict(rows)[:, outputs]]
    places = ((starts[rows, None] + np.arange(N_DRAWS)) / N_DRAWS * len(rising[0])).astype(int)
    for start in range(0, len(units), UNITS_AT_ONCE):
        batch = slice(start, start + UNITS_AT_ONCE)
        tables = [dict.fromkeys(unit.features, table) for table, unit in enumerate(units[batch])]
        donors = Donors(np.array([pool[places] for pool in rising[batch]], np.uint32), tables)
        means += [replaced[..., outputs].mean(axis=1) for replaced in predictor.predict_replaced(rows, donors)]
    return np.array(means)
