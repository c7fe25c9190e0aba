"""A cheap look at whether a linear fit has left anything to learn, and from which predictors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats
from cpi_engine.kernels.boosting import Folds, TreeGrower
from cpi_engine.score_models.design import Design, is_outside
from cpi_engine.score_models.products import Product, best_products, chance_bound, follows_a_product


class Predictors(NamedTuple):
    """Holds the `features` for the trees, the most promising first, and the `products` to fit.

    Both are empty where a linear fit has left no sign of anything.
    """

    features: list[int]
    products: list[Product]


def screen(design: Design, target: Floats, residuals: Floats, members: Sequence[int], weight: Floats) -> Predictors:
    """Rank the other features by one split of the residuals, of their sizes and of the target. Each has its turn."""
    is_other = is_outside(design.features, members)
    if not is_other.any() or residuals.std() <= 1e-6 * target.std():
        return Predictors([], [])
    first = slice(tuning.MAX_SCREENED_ROWS)
    screened = residuals[: design.n_fitted], np.abs(residuals[first]), target[first]
    gains = np.array([_split_gains(design, values, weight)[is_other] for values in screened])
    places = np.argsort(np.argsort(-gains, kind="stable")).min(axis=0)
    features = design.features[is_other][np.argsort(places, kind="stable")[: tuning.MAX_PREDICTORS]].tolist()
    if gains[:2].max() > chance_bound(gains[:2].size) or follows_a_product(design, features, residuals, weight):
        return Predictors(features, best_products(design, features, residuals, weight))
    return Predictors([], [])


def follows_a_feature(design: Design, values: Floats, members: Sequence[int]) -> bool:
    """Tell whether one split of some other feature explains more of the values than chance would."""
    is_other = is_outside(design.features, members)
    if not is_other.any():
        return False
    gains = _split_gains(design, values[: tuning.MAX_SCREENED_ROWS], design.counts)[is_other]
    return bool(gains.max() > chance_bound(len(gains)))


def _split_gains(design: Design, values: Floats, weight: Floats) -> Floats:
    """Return what each feature's best split explains of the values, as a multiple of their variance."""
    weight = weight[: len(values)]
    centred = values - weight @ values / (weight.sum() or 1)
    centred /= np.sqrt(weight**2 @ centred**2 / (weight.sum() or 1)) or 1
    n_rows = np.array([len(values)])
    one_fold = Folds(np.arange(len(values), dtype=np.uint32)[None], n_rows, n_rows, np.empty((1, 0), np.uint16))
    stump = TreeGrower(design.bins[: len(values)], design.n_bins, weight, one_fold, 1, tuning.DAMPING)
    stump.add_trees(1, centred[None], 0.0)
    return stump.gains / design.design_effect(values)
