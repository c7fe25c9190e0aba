"""Losses for class shares. 1 − AUC is a loss of pairs of rows, which is spread over the rows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Target, decisions
from cpi_engine.kernels.losses import look_up, pairs_won
from cpi_engine.losses.loss import Loss, RowLosses, UserLoss, call_user_loss

MIN_SHARE = float(np.finfo(np.float64).eps)


class ClassLoss(Loss):
    @abstractmethod
    def _table(self, shares: Floats, target: Target) -> Floats:
        """From predictions by classes to the loss of each prediction under each true class."""

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        known = ~np.isnan(predictions[:, 0])
        chosen = slice(None) if known.all() else known
        table = np.zeros(predictions.shape)
        table[chosen] = self._table(predictions[chosen], sample.targets[target])
        return partial(look_up, sample.y[target].take(rows).astype(np.uint32), table)

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        own = sample.targets[target]
        found = np.bincount(sample.y[target, rows].astype(np.intp), share, own.n_outputs).astype(np.float64)
        return self._least(lambda shares: (self._table(shares[None], own)[0] * found).sum(), found)

    def _least(self, loss_at: Callable[[Floats], float], observed: Floats) -> float:
        return loss_at(observed)


class ErrorRate(ClassLoss):
    name, reads_labels = "error_rate", True

    def _table(self, shares: Floats, target: Target) -> Floats:
        return 1 - np.eye(target.n_outputs)[decisions(target, shares)]

    def _least(self, loss_at: Callable[[Floats], float], observed: Floats) -> float:
        """Always answer the commonest class, whatever a cut-off would make of its share."""
        return loss_at(np.eye(len(observed))[observed.argmax()])


class Brier(ClassLoss):
    name = "brier"

    def _table(self, shares: Floats, target: Target) -> Floats:
        squares = np.einsum("ij,ij->i", shares, shares)[:, None] + (1 - 2 * shares)
        return squares / 2 if target.n_outputs == 2 else squares


class LogLoss(ClassLoss):
    name = "log_loss"

    def _table(self, shares: Floats, target: Target) -> Floats:
        return -np.log(np.clip(shares, MIN_SHARE, 1 - MIN_SHARE))


@dataclass
class UserClassLoss(ClassLoss):
    name: str
    function: UserLoss

    def _table(self, shares: Floats, target: Target) -> Floats:
        each_true = (np.full(len(shares), label) for label in np.array(target.classes))
        return np.column_stack([call_user_loss(self.function, y_true, shares.copy()) for y_true in each_true])

    def _least(self, loss_at: Callable[[Floats], float], observed: Floats) -> float:
        from scipy.optimize import minimize
        from scipy.special import softmax

        # The user's loss may be best near a corner, as with costs, and may not be finite at the corner itself.
        starts = [np.log(observed.clip(min=1e-9)), *(30 * np.eye(len(observed)))]
        start = min(starts, key=lambda logits: loss_at(softmax(logits)))
        return minimize(lambda logits: loss_at(softmax(logits.clip(-30, 30))), start, method="Nelder-Mead").fun


class AUC(Loss):
    name = "auc"
    is_mean = False
    reads_only_order = True

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        return auc_losses(sample.y[target].take(rows).astype(np.intp), sample.weight.take(rows), predictions)

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        return 0.5


def auc_losses(classes: Ints, weight: Floats, shares: Floats) -> RowLosses:
    """A row's loss is 1 − AUC plus its own influence on that. So their weighted mean is 1 − AUC, and their spread
    gives DeLong's standard error. With more classes, the AUC is Hand and Till's mean over the pairs of classes."""
    totals = np.bincount(classes, weight, shares.shape[1])
    present = np.flatnonzero(totals)
    n_pairs, of_class = max(len(present) * (len(present) - 1), 1), np.where(totals > 0, totals, np.inf)[classes]
    in_class = weight / of_class
    ranks = np.array([np.unique(shares[:, each], return_inverse=True)[1] for each in present], np.uint32)

    def losses(_: Ints, chosen: Ints) -> Floats:
        won = pairs_won(
            ranks.reshape(-1, len(shares)), present, classes, in_class, np.atleast_2d(chosen).astype(np.uint32)
        )
        means = np.array([np.bincount(classes, each * in_class, len(totals)) for each in won])
        auc, influence = means.sum(axis=1, keepdims=True) / 2, (won - means[:, classes]) * totals.sum() / of_class
        return (1 - (auc + influence) / n_pairs).reshape(chosen.shape)

    return losses
