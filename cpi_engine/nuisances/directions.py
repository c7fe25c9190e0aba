"""The directions in which the direct test looks, and the columns of its regression. None has seen y.

All arrays are columns by rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, is_two_valued, without_far_values
from cpi_engine.nuisances.fixed_effects import has_many_levels
from cpi_engine.score_models import Design


class Direction(NamedTuple):
    """Holds `columns` that are tested together. A unit's directions share its level by their `weight`."""

    columns: Floats
    weight: float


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


def coded(sample: Sample, design: Design, feature: int, used: Ints) -> Coded:
    """Code a feature in these rows of the design."""
    rows = design.rows[used]
    nothing: Floats = np.empty((0, len(rows)))
    if design.is_nominal(feature):
        levels = design.by_frequency(feature)[used]
        if levels.max() < tuning.MAX_INDICATORS and not has_many_levels(design, feature):
            return Coded(standardized(design.coded(feature)[:, used]), nothing, nothing, nothing)
        # Of many levels, only the most frequent count, and none that a single row holds.
        shown = np.flatnonzero(np.bincount(levels)[: tuning.MAX_INDICATORS] > 1)
        return Coded(standardized(1.0 * (levels == shown[:, None])), nothing, nothing, nothing)
    values = sample.columns.dense(feature).take(rows)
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
    ranks = sample.columns.mid_ranks(feature).take(rows)
    ranks[np.isnan(ranks)] = 0.5
    return Coded(standardized(near[None]), far, missing, ranks[None])


def directions_of(members: Sequence[Coded]) -> list[Direction]:
    """Return a feature's value, rank, bend and missing values; or for a group, the first components of these."""
    if len(members) == 1:
        feature = members[0]
        parts = [feature.values, standardized(feature.ranks), feature.bend, feature.missing]
    else:
        trends = _components([_trend(member) for member in members])
        others = _components([columns for member in members for columns in (member.bend, member.missing)])
        parts = [trends[:1], trends, others]
    weighted = zip(parts, tuning.DIRECTION_WEIGHTS, strict=False)
    return [Direction(columns, weight) for columns, weight in weighted if len(columns)]


def _trend(feature: Coded) -> Floats:
    return standardized(feature.values + standardized(feature.ranks)) if len(feature.ranks) else feature.values


def _components(parts: Sequence[Floats]) -> Floats:
    columns = np.vstack(parts)
    variances, vectors = np.linalg.eigh(columns @ columns.T)
    largest = vectors[:, variances > 1e-9 * variances.max(initial=0)][:, ::-1][:, : tuning.MAX_COMPONENTS]
    return standardized(largest.T @ columns)
