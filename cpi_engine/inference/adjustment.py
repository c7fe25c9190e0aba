"""Clearing columns of the other features, by weighted regressions that all units share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import design_effect
from cpi_engine.inference.covariates import NO_FEATURE, Covariates
from cpi_engine.inference.fixed_effects import FixedEffects
from cpi_engine.inference.outcomes import Response
from cpi_engine.kernels.products import combine_columns, cross_products
from cpi_engine.score_models import is_among

# These constants are empirical. The curves are fitted under this ridge penalty.
CURVE_PENALTY = 100.0
# A ridge leaves part of a confounder in. So linear columns get one only past this many degrees of freedom for each row.
MOST_FREEDOM = 0.75
CHUNK_ROWS = 4096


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
    scores: Floats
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
    working, curvature, precision = _expanded(used, scores)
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
    has_curves = len(columns) > n_linear
    flexible = Regression(columns, owner, weight, np.linalg.inv(gram), fixed_effects) if has_curves else plain
    leverage = flexible.leverage()
    set_leverage = [flexible.leverage(sets) for sets in covariates.groupings]
    of_queries = FixedEffects([covariates.levels[NO_FEATURE]] if used.queries is not None else [], weight).leverage()
    is_wide = n_linear > most_freedom
    return Adjustment(
        response,
        coefficients,
        scores,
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


def pull_on_fit(adjustment: Adjustment, covariates: Covariates, members: Sequence[int]) -> float:
    """Return the share by which the members' part in the fit changes the weights, or the working residuals if more.

    A row counts by the square of that part, so that a rare level is judged on its own rows.
    """
    columns = covariates.columns[: covariates.n_linear]
    is_own = is_among(covariates.owner[: covariates.n_linear], members)
    own_part = adjustment.coefficients[is_own] @ columns[is_own]
    row_counts = covariates.weight * own_part**2
    if not row_counts.any():
        return 0.0
    used = adjustment.response.of_rows(covariates.rows)
    working, curvature, precision = _expanded(used, adjustment.scores - own_part)
    weight = adjustment.curvature * adjustment.precision
    of_weights = np.log(curvature * precision / weight) ** 2
    variance = np.mean(weight * (adjustment.working - adjustment.scores) ** 2) + 1e-300
    of_residuals = weight * (working - adjustment.working) ** 2 / variance
    mean_squares = np.average([of_weights, of_residuals], axis=1, weights=row_counts)
    return float(np.sqrt(mean_squares.max()))


def _expanded(response: Response, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the working target, the curvature and the precision at these scores."""
    curvature = response.weight(scores)
    residuals = response.residual(scores)
    return scores + residuals / curvature, curvature, response.precision(scores, residuals)


def _linear_penalty(gram: Floats, total_weight: float, most_freedom: float) -> float:
    """Return the least penalty that leaves the fit no more degrees of freedom than that."""
    penalties = total_weight * np.logspace(-9, 4, 131)
    if len(gram) <= most_freedom:
        return penalties[0]
    spectrum = np.linalg.eigvalsh(gram).clip(min=0)
    freedom = (spectrum / (spectrum + penalties[:, None])).sum(axis=1)
    return penalties[min(int(np.count_nonzero(freedom > most_freedom)), len(penalties) - 1)]


def _chunks(n_rows: int) -> list[slice]:
    """Part the rows, so that a product with all columns needs no second copy of them."""
    return [slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)]
