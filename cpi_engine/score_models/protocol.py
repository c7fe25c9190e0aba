"""The interface between cross-fitting and the model that it fits in each fold."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from cpi_engine.arrays import Floats
from cpi_engine.score_models.design import Design, Fold
from cpi_engine.score_models.screen import CandidatePredictors


class FoldInputs(NamedTuple):
    """A model may use these inputs in one fold. None of them depends on the targets of the test rows.

    The features `excluded` must not serve as predictors. `linear_train` and `linear_test` are the predictions of the
    fold's linear model. `candidates` is None if the screen found no structure in its residuals.
    """

    design: Design
    fold: Fold
    excluded: Sequence[int]
    linear_train: Floats
    linear_test: Floats
    candidates: CandidatePredictors | None


class ScoreModel(Protocol):
    """A score model predicts one target in one fold. Each fit gets a new instance, so threads share no state."""

    def fit(self, inputs: FoldInputs, target: Floats) -> None:
        """Learn `target`, which holds one value for each of `inputs.fold.train`."""

    def predict(self) -> Floats:
        """Return one prediction for each of the fold's test rows."""
