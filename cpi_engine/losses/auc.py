"""1 − AUC, which is a loss of pairs of rows, spread over the rows."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.kernels.losses import pairs_won
from cpi_engine.losses.loss import Loss, RowLosses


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
