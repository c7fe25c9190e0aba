"""What `explain` is to compute, once the model and the rows are settled."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Ints
from cpi_engine.data import RowStructure, Sample, Unit
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.predictor import ScoredRows
from cpi_engine.parallel.workers import Workers
from cpi_engine.verify import Suspicion

LARGE_TABLE = 100_000  # cells, with which the time grows


class DrawCounts(NamedTuple):
    """Each row gets `n_donors` values that fit its other features, and `n_free` from any rows."""

    n_donors: int
    n_free: int


def draw_counts(sample: Sample, n_donors: int | None = None) -> DrawCounts:
    """Choose the numbers by the table's size. One that is given is rounded up, since the gain test needs two halves."""
    if n_donors is not None:
        even = int(n_donors + n_donors % 2)
        return DrawCounts(even, even)
    # Six donors widen an interval by up to about √((1 + 2/6) / (1 + 2/16)), which is 9%.
    is_large = sample.n_rows * len(sample.features) >= LARGE_TABLE
    return DrawCounts(6, 2) if is_large else DrawCounts(16, 16)


@dataclass(frozen=True)
class Problem:
    """The study's sample describes X itself, whatever the model makes of it. There are several `folds` under cv."""

    study: Study
    structure: RowStructure
    suspicions: tuple[Suspicion, ...]
    folds: tuple[ScoredRows, ...]
    draws: DrawCounts
    score_model: Any
    workers: Workers

    @property
    def fold_of(self) -> Ints:
        """Return the fold of each prediction, in the baseline's order."""
        return np.repeat(np.arange(len(self.folds)), [len(fold.rows) for fold in self.folds])

    def reads(self, unit: Unit) -> bool:
        """Tell whether the unit may change the prediction of some fold's model."""
        return any(fold.predictor.reads(unit) for fold in self.folds)
