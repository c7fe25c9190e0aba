"""Clearing columns of categories that have too many levels for a column each, by taking out each level's mean."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.score_models import MOST_INDICATORS, Design

MOST_SWEEPS = 200


def has_many_levels(design: Design, feature: int) -> bool:
    """Say whether a feature gets fixed effects. A category that gives nearly every row a level of its own does not."""
    if not (design.is_nominal(feature) and feature in design.levels):
        return False
    return design.levels[feature].max() >= MOST_INDICATORS or feature not in design.owner


@dataclass(frozen=True)
class FixedEffects:
    """Holds each row's level in each of the `categories`, numbered without gaps, and the rows' `weight`."""

    categories: list[Ints]
    weight: Floats

    def residuals(self, targets: Floats) -> Floats:
        """Return what a weighted regression on all the levels leaves of each target, as targets by rows."""
        if not self.categories:
            return targets
        cleared = targets.astype(np.float64)
        for levels, effects in zip(self.categories, self._effects(targets), strict=True):
            for target, of_levels in zip(cleared, effects.T, strict=True):
                target -= of_levels[levels]
        return cleared

    def leverage(self, sets: Ints | None = None) -> Floats:
        """Return it by row, or for the mean of each row's set. Several categories add up, which is a little much."""
        sets = np.arange(len(self.weight)) if sets is None else sets
        shares = np.zeros(len(sets))
        for levels in self.categories:
            pairs = np.unique(sets * (levels.max() + 1) + levels, return_inverse=True)[1]
            shares += np.bincount(pairs, self.weight)[pairs] / np.bincount(levels, self.weight)[levels]
        return self._means(shares[None], sets)[sets, 0]

    def _effects(self, targets: Floats) -> list[Floats]:
        """Return each category's effects as levels by targets.

        Each category in turn takes the means that the others leave. These sweeps need only the levels, and no rows.
        """
        means = [self._means(targets, levels) for levels in self.categories]
        effects = [of_levels.copy() for of_levels in means]
        tolerance = 1e-8 * np.array([np.abs(target).max() for target in targets])
        for _ in range(MOST_SWEEPS if len(means) > 1 else 0):
            moved = np.zeros(len(targets))
            for one, overlaps in enumerate(self._overlaps):
                updated = means[one] - sum(shares @ effects[other] for other, shares in overlaps.items())
                moved += np.abs(updated - effects[one]).max(axis=0)
                effects[one] = updated
            if (moved <= tolerance).all():
                break
        return effects

    @cached_property
    def _overlaps(self) -> list[dict[int, Any]]:
        """Return, by category and other category, the share of each level's weight in each of the other's levels."""
        from scipy import sparse

        overlaps: list[dict[int, Any]] = [{} for _ in self.categories]
        for (one, levels), (other, other_levels) in permutations(enumerate(self.categories), 2):
            shares = self.weight / np.bincount(levels, self.weight)[levels]
            overlaps[one][other] = sparse.csr_array((shares, (levels, other_levels)))
        return overlaps

    def _means(self, targets: Floats, sets: Ints) -> Floats:
        """Return sets by targets."""
        sums = np.column_stack([np.bincount(sets, self.weight * target) for target in targets])
        return sums / np.bincount(sets, self.weight)[:, None]
