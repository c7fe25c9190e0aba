"""Clearing columns of categories that have too many levels for a column each, by taking out each level's mean."""

from dataclasses import dataclass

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
        return np.array([self._cleared(target) for target in targets])

    def leverage(self, sets: Ints | None = None) -> Floats:
        """Return it by row, or for the mean of each row's set. Several categories add up, which is a little much."""
        sets = np.arange(len(self.weight)) if sets is None else sets
        shares = np.zeros(len(sets))
        for levels in self.categories:
            pairs = np.unique(sets * (levels.max() + 1) + levels, return_inverse=True)[1]
            shares += np.bincount(pairs, self.weight)[pairs] / np.bincount(levels, self.weight)[levels]
        return self._means(shares, sets)

    def _cleared(self, target: Floats) -> Floats:
        """Take out each category in turn. One sweep is exact for one category, and more converge for several."""
        tolerance = 1e-8 * np.abs(target).max()
        for _ in range(MOST_SWEEPS):
            before = target
            for levels in self.categories:
                target = target - self._means(target, levels)
            if len(self.categories) == 1 or np.abs(target - before).max() <= tolerance:
                break
        return target

    def _means(self, values: Floats, sets: Ints) -> Floats:
        return (np.bincount(sets, self.weight * values) / np.bincount(sets, self.weight))[sets]
