"""Shapley values of groups of columns: walks from a donor row to a row's own, one group at a time.

A walk puts the row's groups in, in some order and then in its reverse, and credits each with what its step changes. A
group takes all its cells from one row, so no row is made in which close relatives disagree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Unit
from cpi_engine.engine.whole_model.baseline import BLOCK_ROWS
from cpi_engine.engine.whole_model.predictor import Donors, Predictor
from cpi_engine.engine.whole_model.through_predict import MAX_SHARED_ROWS

# So many numbers are held for the steps of a block of walks.
BLOCK_NUMBERS = 1 << 22


class Walks(NamedTuple):
    """`places` is walks by groups: the step at which each group is put in."""

    places: Ints

    @classmethod
    def drawn(cls, n_walks: int, n_groups: int, rng: np.random.Generator) -> "Walks":
        return cls(rng.permuted(np.tile(np.arange(n_groups, dtype=np.int16), (n_walks, 1)), axis=1))

    @property
    def n_steps(self) -> int:
        return 2 * self.places.shape[1]

    def part(self, some: Ints) -> "Walks":
        return Walks(self.places[some])

    def is_own(self) -> Bools:
        """Return groups by walks by steps. All groups are put in, and then taken out in the same order."""
        places, steps = self.places.T[:, :, None], np.arange(self.n_steps, dtype=np.int16)
        return (places < steps) & (steps <= places + len(places))

    def credit(self, at_steps: Floats) -> Floats:
        """Turn a number for each walk and step into each walk's credit to each group."""
        putting_in, taking_out = np.split(np.roll(at_steps, -1, axis=1) - at_steps, 2, axis=1)
        return np.take_along_axis(putting_in - taking_out, self.places, axis=1) / 2


class AllOrders(NamedTuple):
    """Stands for the walks in every order at once, by a step for each subset of the groups."""

    n_groups: int

    @property
    def n_steps(self) -> int:
        return 1 << self.n_groups

    def part(self, some: Ints) -> "AllOrders":
        return self

    def is_own(self) -> Bools:
        return (np.arange(self.n_steps) >> np.arange(self.n_groups)[:, None, None]) & 1 == 1

    def credit(self, at_steps: Floats) -> Floats:
        is_own = self.is_own()[:, 0]
        chances = 1 / (self.n_groups * comb(self.n_groups - 1, is_own.sum(axis=0) - is_own))
        by_group = [
            (at_steps[:, is_in] - at_steps[:, ~is_in]) @ chance[is_in]
            for is_in, chance in zip(is_own, chances, strict=True)
        ]
        return np.column_stack(by_group)


def predictions_on(
    walks: Walks | AllOrders, predictor: Predictor, groups: Sequence[Unit], rows: Ints, donors: Ints
) -> Floats:
    """Return walks by steps by outputs. Each walk has its own row and donor."""
    givers = np.where(walks.is_own(), rows.astype(np.uint32)[:, None], donors.astype(np.uint32)[:, None])
    tables = {feature: table for table, group in enumerate(groups) for feature in group.features}
    return next(predictor.predict_replaced(rows, Donors(givers, [tables])))


def walks_per_block(n_steps: int, groups: Sequence[Unit], n_outputs: int) -> int:
    n_features = sum(len(group.features) for group in groups)
    n_predictions = min(BLOCK_NUMBERS // (n_features + 4 * n_outputs), MAX_SHARED_ROWS)
    return min(max(n_predictions // n_steps, 1), BLOCK_ROWS // 2)  # each walk brings two rows
