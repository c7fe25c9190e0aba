"""Clearing columns of categories that have too many levels for a column each, by a sparse regression on the levels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.score_models import Design

# The levels' means of the residuals end below this share of the target's spread.
TOLERANCE = 1e-10
# Conjugate gradients would be exact after one step for each level, but for rounding.
MAX_STEPS_PER_LEVEL = 10


def has_many_levels(design: Design, feature: int) -> bool:
    """Say whether a feature gets fixed effects. A category that gives nearly every row a level of its own does not."""
    if not (design.is_nominal(feature) and feature in design.levels):
        return False
    return design.levels[feature].max() >= tuning.MAX_INDICATORS or feature not in design.first_column


@dataclass(frozen=True)
class FixedEffects:
    """Holds each row's level in each of the `categories`, numbered without gaps, and the rows' `weight`."""

    categories: list[Ints]
    weight: Floats

    def residuals(self, targets: Floats) -> Floats:
        """Return what a weighted regression on all the levels leaves of each target, as targets by rows."""
        if not self.categories:
            return targets
        starts = np.cumsum([0, *self._n_levels[:-1]])
        # The tolerance must follow a target's spread, however far it lies from 0.
        cleared = targets - np.array([[np.average(target, weights=self.weight)] for target in targets], np.float64)
        for target, effects in zip(cleared, self._effects(cleared).T, strict=True):
            for start, levels in zip(starts, self.categories, strict=True):
                target -= effects[start:][levels]
        return cleared

    def leverage(self, sets: Ints | None = None) -> Floats:
        """Return it by row, or for the mean of each row's set. Several categories add up, which is a little much."""
        sets = np.arange(len(self.weight)) if sets is None else sets
        shares = np.zeros(len(sets))
        for levels in self.categories:
            pairs = np.unique(sets * (levels.max() + 1) + levels, return_inverse=True)[1]
            shares += np.bincount(pairs, self.weight)[pairs] / np.bincount(levels, self.weight)[levels]
        return (np.bincount(sets, self.weight * shares) / np.bincount(sets, self.weight))[sets]

    def _effects(self, targets: Floats) -> Floats:
        """Solve the normal equations by conjugate gradients, for the levels of all categories by targets.

        Taking out each category's means in turn would be far too slow where two nearly coincide, as the week of an
        order and of its delivery do. What it left in both y and a feature would pass for a signal.
        """
        level_weight = self._sums(np.ones(len(self.weight)))[:, None]
        unexplained = np.column_stack([self._sums(target) for target in targets])
        if len(self.categories) == 1:
            return unexplained / level_weight
        enough = TOLERANCE**2 * np.array([self.weight @ target**2 for target in targets])
        effects, direction = np.zeros_like(unexplained), np.zeros_like(unexplained)
        last_size = np.ones(len(targets))
        for _ in range(MAX_STEPS_PER_LEVEL * len(effects)):
            means = unexplained / level_weight
            size = np.einsum("ij,ij->j", unexplained, means)
            is_open = size > enough
            if not is_open.any():
                break
            direction = means + direction * _ratio(size, last_size, is_open)
            explained = direction
            for factor in self._cross_products:
                explained = factor @ explained
            step = _ratio(size, np.einsum("ij,ij->j", direction, explained), is_open)
            effects += step * direction
            unexplained -= step * explained
            last_size = size
        return effects

    def _sums(self, values: Floats) -> Floats:
        """Return the weighted sum in each level of each category."""
        weighted = self.weight * values
        return np.concatenate([np.bincount(levels, weighted) for levels in self.categories])

    @cached_property
    def _n_levels(self) -> list[int]:
        return [int(levels.max()) + 1 for levels in self.categories]

    @cached_property
    def _cross_products(self) -> list[Any]:
        """Return the weighted cross-products of the levels' indicators, as sparse factors to apply in turn.

        They are multiplied out if that leaves fewer entries, as it does for a few categories.
        """
        from scipy import sparse

        n_rows = len(self.weight)
        blocks = [sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), levels))) for levels in self.categories]
        indicators = sparse.hstack(blocks, format="csr")
        weighted = indicators.multiply(self.weight[:, None]).T.tocsr()
        max_entries = sum(min(one * other, n_rows) for one, other in permutations(self._n_levels, 2))
        return [weighted @ indicators] if max_entries <= 2 * indicators.nnz else [indicators, weighted]


def _ratio(above: Floats, below: Floats, is_open: Bools) -> Floats:
    """Divide, but give 0 for the targets that are solved."""
    return np.divide(above, below, out=np.zeros_like(above), where=is_open)
