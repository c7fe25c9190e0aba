"""The outcome's usual regression, which clears y and the directions of what the other features give in a line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.inference import TestedRows
from cpi_engine.kernels.products import combine_columns, cross_products
from cpi_engine.nuisances.directions import coded
from cpi_engine.nuisances.fixed_effects import FixedEffects, has_many_levels
from cpi_engine.outcomes import Response
from cpi_engine.score_models import Design, Dropped, Ridge, is_outside

NO_FEATURE = -1
MAX_CLIPPINGS = 30


class Covariates(NamedTuple):
    """Holds the `columns` of a regression table by rows, with the constant first, and each one's `owner`.

    `used` picks the rows from the design's order, and `rows` from the sample's. A category with many levels has no
    columns, but its `levels`. So have the queries of a ranking. A table that `is_wide` has too few rows for its
    columns, and gets only the constant.
    """

    columns: Floats
    owner: Ints
    levels: dict[int, Ints]
    is_wide: bool
    used: Ints
    rows: Ints
    weight: Floats
    groupings: list[Ints]
    block_size: float


def covariates_of(sample: Sample, design: Design, row_weight: Floats, queries: Ints | None) -> Covariates:
    """Take the scored rows among those that train the score models, so that the test never outgrows its fits."""
    used = np.flatnonzero(row_weight[design.rows[: design.n_fitted]] > 0)
    rows = design.rows[used]
    weight = row_weight[rows] / row_weight[rows].mean()
    levels = {} if queries is None else {NO_FEATURE: _renumbered(queries[rows])}
    columns = {}
    for feature in design.features.tolist():
        if has_many_levels(design, feature):
            levels[feature] = _renumbered(design.levels[feature][used])
        else:
            columns[feature] = coded(sample, design, feature, used).linear
    n_free = weight.sum() ** 2 / (weight @ weight) - max((each.max() for each in levels.values()), default=0)
    is_wide = bool(sum(map(len, columns.values())) > tuning.MAX_WIDTH * n_free)
    columns = {NO_FEATURE: np.ones((1, len(rows))), **({} if is_wide else columns)}
    groupings = [_renumbered(sets[used]) for sets in design.groupings]
    return Covariates(
        columns=np.vstack(list(columns.values())),
        owner=np.repeat(list(columns), list(map(len, columns.values()))),
        levels=levels,
        is_wide=is_wide,
        used=used,
        rows=rows,
        weight=weight,
        groupings=groupings,
        block_size=np.bincount(groupings[-1]).mean() if design.is_ordered else np.inf,
    )


class Regression:
    """Puts one response's generalized linear model as weighted least squares, whose target is `working`.

    The weights and the fixed effects are those of a fit `without` some features, which needs fewer steps from the
    `start` of another fit's `coefficients`. `rows` says what the test must know of the weights and leverages.
    """

    def __init__(
        self, response: Response, covariates: Covariates, without: Sequence[int] = (), start: Floats | None = None
    ) -> None:
        self.response, self.owner = response, covariates.owner
        used = response.of_rows(covariates.rows)
        is_kept = is_outside(self.owner, without)
        self.coefficients = np.zeros(len(self.owner))
        if not response.is_linear:
            kept_start = None if start is None else start[is_kept]
            self.coefficients[is_kept] = used.fit(covariates.columns[is_kept], covariates.weight, kept_start)
        scores = self.coefficients @ covariates.columns
        curvature = used.weight(scores)
        self.working = scores + used.residual(scores) / curvature
        self.weight = covariates.weight * curvature

        categories = [levels for feature, levels in covariates.levels.items() if feature not in without]
        self.fixed_effects = FixedEffects(categories, self.weight)
        self.columns = self.fixed_effects.residuals(covariates.columns)
        scaled = self.columns * np.sqrt(self.weight)
        # The penalty is only there to make collinear columns solvable.
        self.ridge = Ridge((scaled @ scaled.T)[None], np.array([1e-9 * self.weight.sum()]), len(scaled))

        of_queries = FixedEffects([covariates.levels[NO_FEATURE]] if used.queries is not None else [], self.weight)
        self.rows = TestedRows(
            weight=covariates.weight,
            curvature=curvature,
            leverage=self._leverage(),
            query_leverage=of_queries.leverage(),
            set_leverage=[self._leverage(sets) for sets in covariates.groupings],
            groupings=covariates.groupings,
            block_size=covariates.block_size,
            dispersion=response.dispersion,
        )

    def without(self, members: Sequence[int]) -> Dropped:
        return self.ridge.dropping(np.flatnonzero(~is_outside(self.owner, members)))

    def residuals(self, targets: Floats, dropped: Dropped) -> Floats:
        """Return the residuals of each target, as targets by rows, from a fit without the dropped columns."""
        # Even the tiny penalty would leave a part of a large mean.
        targets = self.fixed_effects.residuals(targets - (targets @ self.weight / self.weight.sum())[:, None])
        along, _ = self.ridge.fit(cross_products(self.columns, targets * self.weight).T, dropped)
        return targets - combine_columns(self.columns, self.ridge.coefficients(along[:, 0], dropped))

    def without_outliers(self, dropped: Dropped) -> tuple[Floats, Floats]:
        """Return the working target with its far residuals pulled in, and what this fit leaves of it.

        A wild y also spoils the fit, so that is repeated.
        """
        target = self.working
        residuals = self.residuals(target[None], dropped)[0]
        for _ in range(MAX_CLIPPINGS):
            fitted = target - residuals
            near = fitted + self.response.without_outliers(self.working - fitted)
            if np.abs(near - target).max() <= 0.1 * residuals.std():
                break
            target, residuals = near, self.residuals(near[None], dropped)[0]
        return target, residuals

    def _leverage(self, sets: Ints | None = None) -> Floats:
        """Return, by row, how closely the fit follows the row itself, or else the mean of the row's set."""
        whitening = (self.ridge.vectors[0] / np.sqrt(self.ridge.values[0] + self.ridge.penalties)).T
        if sets is None:
            whitened = whitening @ self.columns
            return self.weight * np.einsum("ij,ij->j", whitened, whitened) + self.fixed_effects.leverage()
        sums = np.array([np.bincount(sets, self.weight * column) for column in self.columns])
        of_sets = ((whitening @ sums) ** 2).sum(axis=0) / np.bincount(sets, self.weight)
        return of_sets[sets] + self.fixed_effects.leverage(sets)


def _renumbered(sets: Ints) -> Ints:
    return np.unique(sets, return_inverse=True)[1]
