"""What `explain` is to compute, once the model and the rows are settled."""

from dataclasses import dataclass
from typing import Any

from cpi_engine.data import RowStructure, Unit
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.predictor import ScoredRows
from cpi_engine.parallel.workers import Workers
from cpi_engine.verify import Suspicion

DEFAULT_DONORS = 16


@dataclass(frozen=True)
class Problem:
    """The study's sample describes X itself, whatever the model makes of it. There are several `folds` under cv."""

    study: Study
    structure: RowStructure
    suspicions: tuple[Suspicion, ...]
    folds: tuple[ScoredRows, ...]
    n_donors: int
    score_model: Any
    workers: Workers

    def reads(self, unit: Unit) -> bool:
        """Tell whether the unit may change the prediction of some fold's model."""
        return any(fold.predictor.reads(unit) for fold in self.folds)
