"""Clearing columns of the other features, by weighted regressions that all units share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, design_effect
from cpi_engine.inference.directions import coded
from cpi_engine.inference.fixed_effects import FixedEffects, has_many_levels
from cpi_engine.inference.outcomes import Response
from cpi_engine.kernels.products import combine_columns, cross_products
from cpi_engine.score_models import Design, is_among

# These constants are empirical. The features most like y get cosines of their ranks, under this ridge penalty.
N_COSINES, MOST_CURVED, CURVE_PENALTY = 6, 30, 100.0
# A ridge leaves part of a confounder in. So linear columns get one only past this many degrees of freedom for each row.
MOST_FREEDOM = 0.75
# Of a larger table, only the first rows of the design are used.
MOST_CELLS = 1 << 24
CHUNK_ROWS = 4096
NO_FEATURE = -1


class Covariates(NamedTuple):
    """Holds `columns` by rows: the constant, the other `n_linear` − 1 linear ones, and the curves.

    `owner` is each column's feature. `used` picks the rows from the design's order, and `rows` from the sample's.
    A category with many levels has no columns, but its `levels`. So have the queries of a ranking.
    """

    columns: Floats
    owner: Ints
    n_linear: int
    levels: dict[int, Ints]
    used: Ints
    rows: Ints
    weight: Floats
    groupings: list[Ints]
    block_size: float


def covariates_of(sample: Sample, design: Design, row_weight: Floats, response: Response) -> Covariates:
    used = np.flatnonzero(row_weight[design.rows] > 0)
    used = used[: MOST_CELLS // (len(design.owner) + N_COSINES * min(len(design.features), MOST_CURVED) + 1)]
    rows = design.rows[used]
    linear: dict[int, Floats] = {NO_FEATURE: np.ones((1, len(rows)))}
    levels: dict[int, Ints] = {}
    if response.queries is not None:
        levels[NO_FEATURE] = np.unique(response.queries[rows], return_inverse=True)[1]
    ranks = {}
    for feature in design.features.tolist():
        if has_many_levels(design, feature):
            levels[feature] = np.unique(design.levels[feature][used], return_inverse=True)[1]
            continue
        columns = coded(sample, design, feature)
        linear[feature] = columns.linear.take(used, axis=1)
        if len(columns.ranks):
            ranks[feature] = columns.ranks[0, used]
    y = response.learnable[rows]
    centred = y - y.mean()
    frequencies = np.arange(1, N_COSINES + 1)[:, None]

    def cosines(feature: int, count: int) -> Floats:
        return np.cos((np.pi * frequencies[:count] * ranks[feature]).astype(np.float32))  # many times quicker so

    curved = list(ranks)
    if len(curved) > MOST_CURVED:
        curved.sort(key=lambda feature: float(np.linalg.norm(cosines(feature, 2) @ centred)))
        curved = sorted(curved[-MOST_CURVED:])
    n_linear = sum(map(len, linear.values()))
    all_columns = np.empty((n_linear + N_COSINES * len(curved), len(rows)))
    np.concatenate(list(linear.values()), out=all_columns[:n_linear])
    for start, feature in zip(range(n_linear, len(all_columns), N_COSINES), curved, strict=True):
        # Each cosine is smaller than the last, so that the ridge prefers smooth curves.
        np.divide(cosines(feature, N_COSINES), frequencies, out=all_columns[start : start + N_COSINES])
    sizes = [*map(len, linear.values()), *[N_COSINES] * len(curved)]
    groupings: list[Ints] = [np.unique(sets[used], return_inverse=True)[1] for sets in design.groupings]
    return Covariates(
        columns=all_columns,
        owner=np.repeat([*linear, *curved], sizes),
        n_linear=n_linear,
        levels=levels,
        used=used,
        rows=rows,
        weight=row_weight[rows] / row_weight[rows].mean(),
        groupings=groupings,
        block_size=np.bincount(groupings[-1]).mean() if design.is_ordered else np.inf,
    )


@dataclass(frozen=True)
class Regression:
    """Fits any target on the `columns` but those of one unit, from one `inverse` of their penalized cross-products.

    The columns are already cleared of the `fixed_effects`.
    """

    columns: Floats
    owner: Ints
    weight: Floats
    inverse: Floats
    fixed_effects: FixedEffects

    def residuals(self, targets: Floats, members: Sequence[int]) -> Floats:
        """Return the residuals of each target, as targets by rows, from a fit without the `members`."""
        own = np.flatnonzero(is_among(self.owner, members))
        targets = self.fixed_effects.residuals(targets)
        if self.columns.shape[0] > self.columns.shape[1]:
            return self._by_rows(targets, own)
        cross = cross_products(self.columns, targets * self.weight)
        cross[own] = 0
        coefficients = self.inverse @ cross
        # Taking the inverse's own columns from the fit, so that their coefficients are 0, leaves the fit without them.
        coefficients -= self.inverse[:, own] @ np.linalg.solve(self.inverse[own[:, None], own], coefficients[own])
        return targets - combine_columns(self.columns, coefficients.T)

    def _by_rows(self, targets: Floats, own: Ints) -> Floats:
        """Do the same with a matrix of rows by rows, which is the smaller one in a wide table."""
        solved, hat = self._solved_and_hat
        weighted = targets * self.weight
        amounts = np.linalg.solve(self.inverse[own[:, None], own], solved[own] @ weighted.T)
        return targets - weighted @ hat + amounts.T @ solved[own]

    @cached_property
    def _solved_and_hat(self) -> tuple[Floats, Floats]:
        solved = self.inverse @ self.columns
        return solved, self.columns.T @ solved

    def leverage(self, sets: Ints | None = None) -> Floats:
        """Return, by row, how closely the fit follows the row itself, or else the mean of the row's set."""
        if sets is None:
            parts = (self.columns[:, rows] for rows in _chunks(len(self.weight)))
            of_columns = self.weight * np.concatenate(
                [np.einsum("ij,ij->j", self.inverse @ part, part) for part in parts]
            )
        else:
            sums = np.array([np.bincount(sets, self.weight * column) for column in self.columns])
            of_columns = (np.einsum("ij,ij->j", self.inverse @ sums, sums) / np.bincount(sets, self.weight))[sets]
        return of_columns + self.fixed_effects.leverage(sets)


@dataclass(frozen=True)
class Adjustment:
    """Holds one response's generalized linear model as a least squares problem, whose target is `working`.

    A row counts with the outcome's weight, its `curvature`, times its `precision`. The leverages are those of the
    flexible fit. Their part `query_leverage` comes from centring the queries, which shrinks no sum over a query.
    """

    response: Response
    coefficients: Floats
    working: Floats
    curvature: Floats
    precision: Floats
    plain: Regression
    flexible: Regression
    leverage: Floats
    set_leverage: list[Floats]
    query_leverage: Floats
    is_wide: bool


def adjustment_of(
    response: Response, covariates: Covariates, without: Sequence[int] = (), start: Floats | None = None
) -> Adjustment:
    """Prepare the regressions. The rows' weights and the fixed effects are those of a fit `without` some features.

    That fit needs fewer steps from the `start` of another adjustment's `coefficients`.
    """
    columns, owner, n_linear = covariates.columns, covariates.owner, covariates.n_linear
    used = response.of_rows(covariates.rows)
    is_kept = ~is_among(owner[:n_linear], without)
    linear = columns[:n_linear][is_kept]
    coefficients = np.zeros(n_linear)
    coefficients[is_kept] = used.fit(linear, covariates.weight, None if start is None else start[is_kept])
    scores = coefficients[is_kept] @ linear
    curvature = used.weight(scores)
    residuals = used.residual(scores)
    precision = used.precision(scores, residuals)
    weight = covariates.weight * curvature * precision
    categories = [levels for feature, levels in covariates.levels.items() if feature not in without]
    fixed_effects = FixedEffects(categories, weight)
    columns = fixed_effects.residuals(columns)
    scaled = (columns[:, rows] * np.sqrt(weight[rows]) for rows in _chunks(len(weight)))
    gram: Any = sum(part @ part.T for part in scaled)
    n_effective = covariates.weight.sum() ** 2 / (covariates.weight @ covariates.weight)
    most_freedom = max(MOST_FREEDOM * n_effective * (1 - fixed_effects.leverage().mean()), 2)
    penalties = np.concatenate(
        [
            [1e-9 * weight.sum()],
            np.full(n_linear - 1, _linear_penalty(gram[:n_linear, :n_linear], weight.sum(), most_freedom)),
            [CURVE_PENALTY * design_effect(curve, covariates.groupings) for curve in columns[n_linear:]],
        ]
    )
    gram += np.diag(penalties)
    plain_inverse = np.linalg.inv(gram[:n_linear, :n_linear])
    plain = Regression(columns[:n_linear], owner[:n_linear], weight, plain_inverse, fixed_effects)
    flexible = Regression(columns, owner, weight, np.linalg.inv(gram), fixed_effects)
    leverage = flexible.leverage()
    set_leverage = [flexible.leverage(sets) for sets in covariates.groupings]
    of_queries = FixedEffects([covariates.levels[NO_FEATURE]] if used.queries is not None else [], weight).leverage()
    is_wide = n_linear > most_freedom
    working = scores + residuals / curvature
    return Adjustment(
        response,
        coefficients,
        working,
        curvature,
        precision,
        plain,
        flexible,
        leverage,
        set_leverage,
        of_queries,
        is_wide,
    )


def _linear_penalty(gram: Floats, total_weight: float, most_freedom: float) -> float:
    """Return the least penalty that leaves the fit no more degrees of freedom than that."""
    spectrum = np.linalg.eigvalsh(gram).clip(min=0)
    penalties = total_weight * np.logspace(-9, 4, 131)
    freedom = (spectrum / (spectrum + penalties[:, None])).sum(axis=1)
    return penalties[min(int(np.count_nonzero(freedom > most_freedom)), len(penalties) - 1)]


def _chunks(n_rows: int) -> list[slice]:
    """Part the rows, so that a product with all columns needs no second copy of them."""
    return [slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)]
