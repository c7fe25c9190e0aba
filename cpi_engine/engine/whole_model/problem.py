"""What `explain` is to compute, once the model and the rows are settled."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cpi_engine.data import RowStructure, Sample, Unit
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.predictor import ScoredRows
from cpi_engine.parallel.workers import Workers
from cpi_engine.verify import Suspicion

# The time goes with the table's cells. Against 16 donors, 4 widen an interval by at most √((1 + 1/4) / (1 + 1/16)).
DEFAULT_DONORS, FEWER_DONORS_FROM_CELLS = 16, {80_000: 8, 160_000: 4}


class DrawCounts(NamedTuple):
    """Each row gets `n_donors` values that fit its other features, and `n_free` from any rows."""

    n_donors: int
    n_free: int


def draw_counts(sample: Sample, n_donors: int | None = None) -> DrawCounts:
    """Choose the numbers by the table's size. One that is given is rounded up, since the gain test needs two halves."""
    if n_donors is not None:
        even = int(n_donors + n_donors % 2)
        return DrawCounts(even, even)
    n_cells = sample.n_rows * len(sample.features)
    fewer = [number for least, number in FEWER_DONORS_FROM_CELLS.items() if n_cells >= least]
    return DrawCounts(min(fewer), min(fewer) // 2) if fewer else DrawCounts(DEFAULT_DONORS, DEFAULT_DONORS)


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

    def reads(self, unit: Unit) -> bool:
        """Tell whether the unit may change the prediction of some fold's model."""
        return any(fold.predictor.reads(unit) for fold in self.folds)
