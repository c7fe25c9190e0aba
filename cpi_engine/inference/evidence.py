"""All that the tests may look at: the model's own predictions, and what exchanging a unit did to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import RowStructure, Sample, Unit
from cpi_engine.inference.standard_errors import variance_over_rows
from cpi_engine.losses import Loss
from cpi_engine.outcomes import Response, Scored, responses_of


@dataclass(frozen=True)
class Baseline:
    """Holds the model's predictions before anything is exchanged.

    Most rows are predicted once, but repeated folds predict a row several times, and some rows are never predicted.
    So `rows`, `predictions` and `losses` are *by prediction*, and not by row of the sample. `without_offset`
    holds the predictions as the model returned them. No verdict depends on the user's `loss`, but on `default_loss`.
    """

    sample: Sample
    structure: RowStructure
    loss: Loss
    default_loss: Loss
    rows: Ints
    predictions: Floats
    without_offset: Floats
    losses: Floats

    @cached_property
    def responses(self) -> list[Response]:
        return responses_of(Scored(self.sample, self.without_offset, self.structure.clusters))

    @cached_property
    def predicted_by_row(self) -> list[Floats]:
        """Return the model's number for each response and row."""
        return [self.by_row(response.predicted(self.without_offset)) for response in self.responses]

    @cached_property
    def n_predictions(self) -> Ints:
        """Count each row's predictions."""
        return np.bincount(self.rows, minlength=self.sample.n_rows)

    @cached_property
    def predicts_rows_in_turn(self) -> bool:
        return np.array_equal(self.rows, np.arange(self.sample.n_rows))

    @cached_property
    def weight(self) -> Floats:
        """Share each row's weight among its predictions."""
        return self.sample.weight[self.rows] / self.n_predictions[self.rows]

    @cached_property
    def row_weight(self) -> Floats:
        """Return each row's weight, or 0 if nothing predicts it."""
        return np.where(self.n_predictions > 0, self.sample.weight, 0)

    @property
    def n_events(self) -> int:
        """Count the scored rows whose event was seen. It is only for survival."""
        return int(np.count_nonzero(self.sample.y[1] * self.row_weight))

    @cached_property
    def n_independent(self) -> float:
        return variance_over_rows([], self.row_weight, True, self.structure.groupings)[1]

    @cached_property
    def mean_loss(self) -> float:
        return self.mean(self.by_row(self.losses))

    @cached_property
    def constant_loss(self) -> float:
        return self.loss.of_best_constant(self.sample, self.rows)

    def with_predictions(self, without_offset: Floats) -> "Baseline":
        """Return the baseline of another model's predictions for the same rows."""
        predictions = self.sample.with_offset(self.rows, without_offset)
        losses = self.loss.of_rows(self.sample, self.rows, predictions[:, None])[:, 0]
        return replace(self, predictions=predictions, without_offset=without_offset, losses=losses)

    def by_row(self, by_prediction: Floats) -> Floats:
        """Return the mean over each row's predictions, or 0. That may be the very array that was given."""
        if self.predicts_rows_in_turn:
            return by_prediction
        return np.bincount(self.rows, by_prediction, self.sample.n_rows) / np.maximum(self.n_predictions, 1)

    def mean(self, by_row: Floats) -> float:
        return float(self.row_weight @ by_row / self.row_weight.sum())

    def standard_error(self, by_row: Floats, *, widened: bool = True) -> float:
        """Return that of the `mean`. If it is `widened`, it allows for rows that trained one another's models."""
        as_held_out = self.sample.held_out or not widened
        return float(
            np.sqrt(variance_over_rows([by_row], self.row_weight, as_held_out, self.structure.groupings)[0][0])
        )


class Draws(NamedTuple):
    """Holds every prediction under the conditional draws, as `Loss.kept` keeps them, and the donor of each draw."""

    predictions: Floats
    donors: Ints


@dataclass(frozen=True)
class Evidence:
    """Says what exchanging one unit did. A *rise* is the mean rise in loss over a row's draws.

    Attributes
    ----------
    rise, rise_as_donor
        By row: its rise given the other features, and what its own value adds to the rises of the rows that take it.
    rise_by_draw
        How far the mean rise under each conditional draw lies above that under all.
    marginal, influence, moves
        Under free exchange: the mean rise, and how far predictions move. And whether any prediction moved at all.
    default_rise, default_marginal_rise
        By row: the rises in the outcome's default loss, so that no verdict depends on the user's choice of loss.
    half_means
        Responses by two by rows: the mean of the model's number over each half of the conditional draws.
    r_squared, nonlinear_share
        How well the other features predict the unit, as in `score_models.Score`.
    draws
        Kept only for a loss that is no mean over rows.
    """

    unit: Unit
    rise: Floats
    rise_as_donor: Floats
    rise_by_draw: Floats
    marginal: float
    influence: float
    moves: bool
    default_rise: Floats
    default_marginal_rise: Floats
    half_means: Floats
    r_squared: float
    nonlinear_share: float
    draws: Draws | None
