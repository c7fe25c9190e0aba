"""The nonlinear learner: on top of a linear fit, a few products of features and then boosted trees.

It is cross-fitted, so no coefficient, split or leaf has seen the rows that it predicts. The folds share three choices,
which do see all rows: the predictors, the products to try, and when to stop.
"""

from collections.abc import Iterator

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.boosting import Folds, TreeGrower
from cpi_engine.kernels.products import combine_columns
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.products import Factor, Product, product_values
from cpi_engine.score_models.ridge import LinearModels
from cpi_engine.score_models.screen import Predictors


class Learner:
    """Improves each fold's `fits` of the target with these `predictors`. Each step is kept only if it lowers the error.

    All arrays cover the design's first rows.
    """

    def __init__(self, design: Design, target: Floats, fits: Floats, predictors: Predictors, weight: Floats) -> None:
        self._target, self._weight = target, weight
        self._best, self._n_rounds = design.out_of_fold(fits), 0
        self._stages: Iterator[tuple[int, Floats]] = iter(())
        features, products = predictors
        if not features:
            return
        scale = np.sqrt(self._error(self._best))
        if products:
            with_products = fits + scale * _fit_of_products(design, products, (target - fits) / scale, weight)
            with_products = with_products.clip(target.min(), target.max())
            if self._keeps(design.out_of_fold(with_products)):
                fits = with_products
        boosted = _boosted(design, features, fits, (target - fits) / scale, weight)
        self._stages = ((n_rounds, target - scale * residuals) for n_rounds, residuals in boosted)

    def predicted(self, n_rounds: int) -> Floats:
        """Boost on until there are so many rounds, unless the error stops falling, and predict out of fold."""
        while self._n_rounds < n_rounds and (stage := next(self._stages, None)):
            self._n_rounds, values = stage
            if not self._keeps(values):
                self._stages = iter(())
        return self._best

    def _keeps(self, values: Floats) -> bool:
        if is_better := self._error(values) < self._error(self._best):
            self._best = values
        return is_better

    def _error(self, values: Floats) -> float:
        return float(self._weight @ (self._target - values) ** 2 / self._weight.sum())


def _fit_of_products(design: Design, products: list[Product], residuals: Floats, weight: Floats) -> Floats:
    """Fit each fold's residuals on the products, their factors and a constant."""
    lines = sorted({(Factor(factor.column),) for product in products for factor in product})
    table = product_values(design, list(dict.fromkeys([(), *lines, *products])), len(weight))
    rows = slice(design.n_fitted)
    root = np.sqrt(weight[rows])
    models = LinearModels(design, table[:, rows] * root)
    coefficients = models.coefficients(residuals[:, rows] * root, models.ridge.dropping(np.arange(0)))
    return combine_columns(table, coefficients)


def _boosted(
    design: Design, features: list[int], fits: Floats, residuals: Floats, weight: Floats
) -> Iterator[tuple[int, Floats]]:
    """Yield the number of rounds and the out-of-fold residuals: after 2, and whenever these have grown by half."""
    positions = np.searchsorted(design.features, features)
    # With the fit so far as a last predictor, trees can bend it without relearning it.
    table = design.bins[: len(weight)].take(np.append(positions, 0), axis=1)
    n_bins = np.append(design.n_bins[positions], design.n_quantiles)
    n_leaves = max(int(np.sqrt(design.n_fitted) / tuning.LEAF_SCALE), 2)
    n_rows = (design.rows_by_fold < len(weight)).sum(axis=1)
    folds = Folds(design.rows_by_fold, design.trains.sum(axis=1), n_rows, _binned(fits, design.n_quantiles))
    trees = TreeGrower(table, n_bins, weight, folds, n_leaves, tuning.DAMPING)
    n_rounds = 0
    while True:
        n_new = (n_rounds + 1) // 2 or 2
        trees.add_trees(n_new, residuals, tuning.LEARNING_RATE)
        n_rounds += n_new
        yield n_rounds, design.out_of_fold(residuals)


def _binned(fits: Floats, n_bins: int) -> Ints:
    """Cut each fold's fit at its quantiles."""
    some = np.sort(fits[:, : tuning.MAX_SCREENED_ROWS])
    edges = some[:, np.arange(1, n_bins) * some.shape[1] // n_bins]
    return np.array(list(map(np.searchsorted, edges, fits)), np.uint16)
