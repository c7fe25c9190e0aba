"""The model's own predictions, before anything is exchanged."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.predictor import Predictor, ScoredRows, hosted
from cpi_engine.errors import DataMismatchError
from cpi_engine.parallel.workers import Workers

BLOCK_ROWS = 2048


class Block(NamedTuple):
    """Some of the cases of one of the `folds`."""

    fold: int
    cases: slice


class Baseline:
    """A *case* is a row as one fold's model predicts it. Most rows have one; repeated folds give a row several.

    Attributes
    ----------
    rows, predictions, losses, weight
        By case. A row's weight is shared among its cases.
    n_cases, row_weight
        By row of the sample. Both are 0 for a row that nothing predicts.
    """

    def __init__(self, study: Study, folds: Sequence[ScoredRows], workers: Workers) -> None:
        sample, self._sizes = study.sample, [len(fold.rows) for fold in folds]
        self.rows, blocks = np.concatenate([fold.rows for fold in folds]), self.blocks(BLOCK_ROWS)
        parts = [(block.fold, self.rows[block.cases]) for block in blocks]
        with hosted(folds, workers) as (predictors, calling):
            self.predictions = np.concatenate(list(calling.map(partial(_predict, predictors), parts, "predictions")))
        self.n_cases = np.bincount(self.rows, minlength=sample.n_rows)
        self.weight = sample.weight[self.rows] / self.n_cases[self.rows]
        self.row_weight = np.where(self.n_cases > 0, sample.weight, 0)
        if np.count_nonzero(self.row_weight) < 2:
            raise DataMismatchError("Fewer than two rows can be scored. Pass more rows, with weights above 0.")
        self.losses = study.loss.of_rows(sample, self.rows, self.predictions[:, None])[:, 0]

    def blocks(self, size: int) -> list[Block]:
        ends = np.cumsum([0, *self._sizes]).tolist()
        return [
            Block(fold, slice(start, min(start + size, end)))
            for fold, (first, end) in enumerate(pairwise(ends))
            for start in range(first, end, size)
        ]

    def mean(self, by_case: Floats) -> float:
        return float(self.weight @ by_case / self.weight.sum())

    def by_row(self, by_case: Floats) -> Floats:
        """The mean over each row's cases, or 0."""
        return np.bincount(self.rows, by_case, len(self.n_cases)) / np.maximum(self.n_cases, 1)


def _predict(predictors: Sequence[Predictor], part: tuple[int, Ints]) -> Floats:
    return predictors[part[0]].predict(part[1])
