"""Signs that a model was fitted on rows that are said to be new, for models that keep no record of theirs.

A model that has fitted a row's noise has a peak there: its prediction lies nearer to y than those of points close by.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Sample, mid_ranks
from cpi_engine.engine.whole_model.predictor import Donors, Predictor, ScoredRows, hosted
from cpi_engine.parallel.workers import Workers

MIN_ROWS, MAX_ROWS, BLOCK_ROWS = 50, 1000, 250
N_PAIRS = 4


class Ranking(NamedTuple):
    """Holds the rows in the `rising` order of one feature, the `place` of some, and how many have a value."""

    rising: Ints
    place: Ints
    n_known: int


def has_peaks_at_rows(fold: ScoredRows, sample: Sample, structure: RowStructure, workers: Workers) -> bool:
    rows = structure.shuffled[:MAX_ROWS]
    numbers = [index for index, feature in enumerate(sample.features) if not feature.is_categorical]
    if (
        len(rows) < MIN_ROWS
        or sample.is_survival
        or sample.targets[0].score
        or not 0 < len(numbers) <= tuning.MAX_COLUMNS
    ):
        return False
    predicted = sample.with_offset(rows, fold.predictor.predict(rows))
    rankings = [_ranking(sample, structure, feature, rows) for feature in numbers]
    tables = [{feature: table for table, feature in enumerate(numbers)}]
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)]
    tasks = list(product([_holders(rankings, tuning.PEAK_STEP), _holders(rankings, 2 * tuning.PEAK_STEP)], blocks))

    def peaks_in(predictor: Predictor, task: tuple[Ints, slice]) -> Floats:
        holders, block = task
        close_by = next(predictor.predict_replaced(rows[block], Donors(holders[:, block].copy(), tables)))
        return predicted[block] - sample.with_offset(rows[block], close_by).mean(axis=1)

    with hosted([fold], workers) as ((predictor,), calling):
        by_task = calling.all_of(partial(peaks_in, predictor), tasks, "points close by")
    near, far = np.split(np.concatenate(by_task), 2)
    # A smooth bend gives four times as much over twice the step, and so cancels.
    peaks = (4 * near - far) / 3
    y = sample.outcome.by_output.T[rows]
    residuals = y - predicted
    if np.abs(residuals).max() <= 1e-6 * y.std():  # a model that gives y back leaves nothing to go with its peaks
        return bool(np.median(np.abs(peaks)) > tuning.MIN_PEAK_SIZE * y.std())
    return _are_correlated(peaks.ravel(), residuals.ravel(), len(rows))


def _ranking(sample: Sample, structure: RowStructure, feature: int, rows: Ints) -> Ranking:
    rising = sample.columns.rising_rows(feature, structure.shuffled)
    place = np.empty(len(rising), np.uint32)
    place[rising] = np.arange(len(rising))
    n_known = np.count_nonzero(~np.isnan(sample.columns.dense(feature)))
    return Ranking(rising, place[rows, None].astype(int), int(n_known))


def _holders(rankings: list[Ranking], step: float) -> Ints:
    """Return features by rows by draws. Every step moves a row in the same direction."""
    generator = np.random.default_rng(0)
    return np.array([_holders_close_by(ranking, step, generator) for ranking in rankings])


def _holders_close_by(ranking: Ranking, step: float, generator: np.random.Generator) -> Ints:
    """Return rows by draws. Steps come in opposite pairs, so that a slope cancels."""
    rising, place, n_known = ranking
    shape = len(place), N_PAIRS
    steps = (step * n_known * generator.choice([-1, 1], shape) * generator.uniform(0.5, 1.5, shape)).round()
    moved = (place + np.hstack([steps, -steps]).astype(int)).clip(0, max(n_known - 1, 0))
    return rising[np.where(place < n_known, moved, place)]


def _are_correlated(peaks: Floats, residuals: Floats, n_rows: int) -> bool:
    if not np.median(np.abs(peaks)) > tuning.MIN_PEAK_SIZE * np.median(np.abs(residuals)) > 0:
        return False
    ranks = np.array([mid_ranks(peaks), mid_ranks(residuals)]) - 0.5
    correlation = ranks[0] @ ranks[1] / (np.prod(np.linalg.norm(ranks, axis=1)) or 1)
    return bool(correlation > tuning.MIN_SIGN_Z / np.sqrt(n_rows))
