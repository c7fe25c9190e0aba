"""Losses of the order of rows: who has an event first, or which item of a query is best."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, priorities
from cpi_engine.errors import DataMismatchError
from cpi_engine.kernels.losses import weight_below
from cpi_engine.losses.loss import Loss, RowLosses


@dataclass(frozen=True)
class OrderLoss(Loss):
    """Compares predictions only within their `sets`.

    A row's loss is that of all rows plus the row's own influence on it. So their weighted mean is the whole loss, and
    their spread gives its standard error.
    """

    sets: Ints | None = None
    is_mean = False

    @abstractmethod
    def _of_priorities(self, sample: Sample, rows: Ints, sets: Ints, scores: Floats) -> Floats:
        """Return each row's loss. A higher score puts a row first."""

    def within(self, sets: Ints) -> "OrderLoss":
        return replace(self, sets=sets)

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        return lambda _, chosen: self.of_kept(sample, rows, self.kept(sample, predictions[chosen, None]))[:, 0]

    def kept(self, sample: Sample, predictions: Floats) -> Floats:
        return priorities(sample.targets[0], predictions)[..., None]

    def of_kept(self, sample: Sample, rows: Ints, kept: Floats) -> Floats:
        sets = np.zeros(len(rows), int) if self.sets is None else self.sets
        return np.column_stack([self._of_priorities(sample, rows, sets, scores) for scores in kept[..., 0].T])

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        return float(share @ self.of_kept(sample, rows, np.zeros((len(rows), 1, 1)))[:, 0])


class Concordance(OrderLoss):
    """This is the share of comparable pairs that are in the wrong order: 1 − Harrell's C. A tie counts half."""

    name = "concordance"

    def _of_priorities(self, sample: Sample, rows: Ints, sets: Ints, scores: Floats) -> Floats:
        # A pair is comparable if its first row is known to come first. At one time, events come before censoring.
        time, is_seen = sample.y[:, rows] if sample.is_survival else (-sample.y[0, rows], np.ones(len(rows)))
        levels = _ranks(sets, time, -is_seen)
        order = np.argsort(levels, kind="stable")
        weight = sample.weight[rows]

        def misordered(scores: Floats) -> Floats:
            ranks = _ranks(-sets, scores)  # the rows of earlier sets then never lie below
            as_second, as_first = np.empty((2, len(rows)))
            as_second[order] = weight_below(levels[order], ranks[order], (weight * is_seen)[order])
            back = order[::-1]
            as_first[back] = weight_below(levels[back], ranks.max() - ranks[back], weight[back])
            return as_second + is_seen * as_first

        wrong = misordered(scores)
        comparable = 2 * misordered(np.zeros(len(rows)))
        if not weight @ comparable > 0:
            raise DataMismatchError("No two scored rows have a known order: y has no event, or never differs.")
        loss = weight @ wrong / (weight @ comparable)
        return loss + 2 * (wrong - loss * comparable) / np.average(comparable, weights=weight)


class NDCG(OrderLoss):
    """This is 1 − the normalized discounted cumulative gain, as the mean over the queries in which y differs."""

    name = "ndcg"

    def _of_priorities(self, sample: Sample, rows: Ints, sets: Ints, scores: Floats) -> Floats:
        y, weight = sample.y[0, rows], sample.weight[rows]
        first_rows = np.unique(sets, return_index=True)[1]
        differs = np.bincount(sets, y != y[first_rows][sets]) > 0
        if y.min() < 0 or not differs.any():
            raise DataMismatchError(
                "The NDCG needs a y that is never negative, and that differs within some query. Check y and clusters, "
                'or use loss="concordance".'
            )
        losses = 1 - _discounted_gains(sets, y, scores) / np.where(differs, _discounted_gains(sets, y, y), 1)
        row_shares = (differs / np.bincount(sets))[sets]
        loss = np.average(losses[sets], weights=weight * row_shares)
        return loss + (losses[sets] - loss) * row_shares / np.average(row_shares, weights=weight)


def _discounted_gains(sets: Ints, y: Floats, scores: Floats) -> Floats:
    """Sum each set's y, discounted by its place. Rows with the same score share their places."""
    ties = _ranks(sets, -scores)
    order = np.argsort(ties, kind="stable")
    places = np.arange(len(y)) - np.searchsorted(sets[order], sets[order])
    discounts = np.bincount(ties[order], 1 / np.log2(places + 2)) / np.bincount(ties)
    return np.bincount(sets, y * discounts[ties]).astype(np.float64)


def _ranks(*keys: Floats | Ints) -> Ints:
    """Number the distinct combinations of the keys in rising order. The first key counts most."""
    order = np.lexsort(keys[::-1])
    is_new = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.append(0, is_new.cumsum())
    return ranks
