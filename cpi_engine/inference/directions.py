"""The directions in which the direct test looks, and the columns that it adjusts for. None has seen y.

All arrays are columns by rows, in the design's order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample, is_two_valued, without_far_values
from cpi_engine.inference.fixed_effects import has_many_levels
from cpi_engine.score_models import MOST_INDICATORS, Design

# These constants are empirical. A unit's directions share the level of its test in these proportions.
VALUE_SHARE, RANK_SHARE, BEND_SHARE, MISSING_SHARE = 0.5, 0.35, 0.15, 0.15
MOST_COMPONENTS = 8


class Directions(NamedTuple):
    """Holds `columns` that are tested together, and the `share` of the level that this test gets."""

    columns: Floats
    share: float


class Coded(NamedTuple):
    """Holds one feature's standardized columns. Any of them may be empty.

    `values` is its number or its indicators, and `far` the part of a number that lies far out. Only a number of more
    than two values has `ranks`, which run from 0 to 1.
    """

    values: Floats
    far: Floats
    missing: Floats
    ranks: Floats

    @property
    def linear(self) -> Floats:
        """Return what a regression table would have."""
        return np.vstack([self.values, self.far, self.missing])

    @property
    def bend(self) -> Floats:
        return standardized(np.abs(self.ranks - 0.5))


def standardized(columns: Floats) -> Floats:
    """Centre and scale each column, and drop those that do not vary."""
    half_ranges = columns.max(axis=1) / 2 - columns.min(axis=1) / 2
    columns = columns[half_ranges > 0]
    columns -= columns.sum(axis=1, keepdims=True) / columns.shape[1]
    columns /= half_ranges[half_ranges > 0, None]  # so that no square overflows
    columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns) / columns.shape[1])[:, None]
    return columns


def coded(sample: Sample, design: Design, feature: int) -> Coded:
    nothing: Floats = np.empty((0, len(design.rows)))
    if has_many_levels(design, feature):
        most_frequent = design.by_frequency(feature) == np.arange(MOST_INDICATORS)[:, None]
        return Coded(standardized(1.0 * most_frequent), nothing, nothing, nothing)
    if design.is_nominal(feature):
        return Coded(standardized(design.coded(feature)), nothing, nothing, nothing)
    values = sample.columns.dense(feature).take(design.rows)
    is_finite = np.isfinite(values)
    finite, missing = values, nothing
    if not is_finite.all():
        finite, missing = values[is_finite], standardized(1.0 * np.isnan(values)[None])
        if not len(finite):
            return Coded(nothing, nothing, missing, nothing)
        values = np.nan_to_num(values, nan=float(np.median(finite)), posinf=finite.max(), neginf=finite.min())
    if is_two_valued(finite):
        return Coded(standardized(values[None]), nothing, missing, nothing)
    # One wild value would turn the column into an indicator of its row.
    near = without_far_values(values)
    far = nothing if near is values else standardized((values - near)[None])
    ranks = sample.columns.mid_ranks(feature).take(design.rows)
    ranks[np.isnan(ranks)] = 0.5
    return Coded(standardized(near[None]), far, missing, ranks[None])


def directions_of(members: Sequence[Coded]) -> list[Directions]:
    """Return a feature's value, rank, bend and missing values; or for a group, the first components of these."""
    if len(members) == 1:
        feature = members[0]
        parts = [
            (feature.values, VALUE_SHARE),
            (standardized(feature.ranks), RANK_SHARE),
            (feature.bend, BEND_SHARE),
            (feature.missing, MISSING_SHARE),
        ]
    else:
        trends = _components([_trend(member) for member in members])
        others = _components([columns for member in members for columns in (member.bend, member.missing)])
        parts = [(trends[:1], VALUE_SHARE), (trends, RANK_SHARE), (others, BEND_SHARE)]
    return [Directions(columns, share) for columns, share in parts if len(columns)]


def _trend(feature: Coded) -> Floats:
    return standardized(feature.values + standardized(feature.ranks)) if len(feature.ranks) else feature.values


def _components(parts: Sequence[Floats]) -> Floats:
    columns = np.vstack(parts)
    variances, vectors = np.linalg.eigh(columns @ columns.T)
    largest = vectors[:, variances > 1e-9 * variances.max(initial=0)][:, ::-1][:, :MOST_COMPONENTS]
    return standardized(largest.T @ columns)
