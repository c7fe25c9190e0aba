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


def learn(
    design: Design, target: Floats, fits: Floats, predictors: Predictors, weight: Floats, max_rounds: int
) -> Floats:
    """Improve each fold's `fits` of the target with these `predictors`, and predict it out of fold.

    All arrays cover the design's first rows. Each step is kept only if it lowers the error.
    """

    def error(values: Floats) -> float:
        return float(weight @ (target - values) ** 2 / weight.sum())

    best = design.out_of_fold(fits)
    scale = np.sqrt(error(best))
    features, products = predictors
    if not features:
        return best
    if products:
        with_products = fits + scale * _fit_of_products(design, products, (target - fits) / scale, weight)
        with_products = with_products.clip(target.min(), target.max())
        if error(design.out_of_fold(with_products)) < error(best):
            fits, best = with_products, design.out_of_fold(with_products)
    for residuals in _boosted(design, features, fits, (target - fits) / scale, weight, max_rounds):
        if error(target - scale * residuals) >= error(best):
            break
        best = target - scale * residuals
    return best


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
    design: Design, features: list[int], fits: Floats, residuals: Floats, weight: Floats, max_rounds: int
) -> Iterator[Floats]:
    """Yield the out-of-fold residuals after 2 rounds, and again whenever these have grown by half."""
    positions = np.searchsorted(design.features, features)
    # With the fit so far as a last predictor, trees can bend it without relearning it.
    table = design.bins[: len(weight)].take(np.append(positions, 0), axis=1)
    n_bins = np.append(design.n_bins[positions], design.n_quantiles)
    n_leaves = max(int(np.sqrt(design.n_fitted) / tuning.LEAF_SCALE), 2)
    n_rows = (design.rows_by_fold < len(weight)).sum(axis=1)
    folds = Folds(design.rows_by_fold, design.trains.sum(axis=1), n_rows, _binned(fits, design.n_quantiles))
    trees = TreeGrower(table, n_bins, weight, folds, n_leaves, tuning.DAMPING)
    n_rounds = 0
    while n_rounds < max_rounds:
        n_new = (n_rounds + 1) // 2 or 2
        trees.add_trees(n_new, residuals, tuning.LEARNING_RATE)
        n_rounds += n_new
        yield design.out_of_fold(residuals)


def _binned(fits: Floats, n_bins: int) -> Ints:
    """Cut each fold's fit at its quantiles."""
    some = np.sort(fits[:, : tuning.MAX_SCREENED_ROWS])
    edges = some[:, np.arange(1, n_bins) * some.shape[1] // n_bins]
    return np.array(list(map(np.searchsorted, edges, fits)), np.uint16)
