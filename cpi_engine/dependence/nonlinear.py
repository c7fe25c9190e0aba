"""What a linear model has left, out of fold: products of the most promising predictors, then small boosted trees."""

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import mid_ranks
from cpi_engine.dependence.design import Design, stepped
from cpi_engine.dependence.products import product_fit
from cpi_engine.dependence.screen import Screen
from cpi_engine.kernels.boosting import boost

MOST_PREDICTORS = 12
MOST_TRAINING_ROWS = 30_000


def refined_prediction(design: Design, target: Floats, linear: Floats, usable: Bools) -> Floats:
    """`usable` marks the predictors that may be used."""
    plain, with_products, residuals = linear.copy(), linear.copy(), target - linear
    screen = Screen(design.bins, design.is_nominal, residuals)
    if usable.sum() > 3 * MOST_PREDICTORS and not screen.finds_any(usable):
        return linear
    for fold in design.folds:
        sums = screen.sums_outside(fold)
        ranked = screen.ranking(sums)
        chosen = np.sort(ranked[usable[ranked]][:MOST_PREDICTORS])
        training = np.flatnonzero(design.outside(fold))[:MOST_TRAINING_ROWS]
        rows = np.concatenate([training, np.arange(fold.start, fold.stop)])
        numbers = np.isin(design.owner, design.features[chosen[~design.is_nominal[chosen]]])
        products = product_fit(design.matrix[np.ix_(numbers, rows)], residuals[rows], len(training))
        bins = [_ordered(design, predictor, sums)[rows] for predictor in chosen]
        plain[fold] = with_products[fold] = _boosted(linear[rows], bins, target[rows], len(training))
        if products.any():
            with_products[fold] = _boosted(linear[rows] + products, bins, target[rows], len(training))
    # Products help a smooth surface, and blur a step.
    gap = with_products - plain
    return plain + gap * np.clip(gap @ (target - plain) / (gap @ gap or 1), 0, 1)


def _boosted(start: Floats, bins: list[Ints], target: Floats, n_training: int) -> Floats:
    # With the prediction so far as a predictor, trees can bend it without relearning it.
    table = np.column_stack([stepped(mid_ranks(start)), *bins])
    return start[n_training:] + boost(table, target - start, n_training)


def _ordered(design: Design, predictor: int, sums: Floats) -> Ints:
    """A category's levels are put in the order of their mean residual, so that a cut can part them."""
    if not design.is_nominal[predictor]:
        return design.bins[predictor]
    counts, totals, _ = sums[predictor, : int(design.bins[predictor].max()) + 1].T
    return np.argsort(np.argsort(totals / (counts + 1), kind="stable")).astype(np.uint8)[design.bins[predictor]]
