"""The mean of a target at each level of a feature, as a predictor."""

from collections.abc import Sequence

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.score_models.design import N_FOLDS, Design, Fold

MOST_LEVEL_FEATURES = 3  # empirical


def predictor_table(design: Design, fold: Fold, columns: Ints, level_features: Sequence[int], target: Floats) -> Floats:
    """Stack the level means of `level_features` and the design's `columns`, for the training and then the test rows.

    `target` belongs to the training rows. Each feature's means are those of what the features before it have left.
    """
    n_train = len(target)
    predictors = []
    for feature in level_features[:MOST_LEVEL_FEATURES]:
        means = level_means(design, fold, feature, target)
        target = target - means[:n_train]
        predictors.append(standardized(means, n_train))
    rows = np.concatenate([fold.train, fold.test])
    predictors += [design.matrix[column].take(rows) for column in columns]
    return np.array(predictors, np.float32).reshape(-1, len(rows))


def standardized(values: Floats, n_train: int) -> Floats:
    return (values - values[:n_train].mean()) / max(values[:n_train].std(), 1e-9)


def level_means(design: Design, fold: Fold, feature: int, values: Floats) -> Floats:
    """Return the mean of the training rows' `values` at each row's level, for the training and then the test rows.

    A training row gets the mean of the other parts, so that a model can trust it no more than that of a test row.
    """
    levels, parts = design.levels[feature], design.parts[fold.train]
    train_levels = levels[fold.train].astype(np.intp)
    n_levels = int(levels.max()) + 1
    cells = parts * n_levels + train_levels
    size = N_FOLDS * n_levels
    counts, sums = (np.bincount(cells, weights, size).reshape(N_FOLDS, -1) for weights in (None, values))
    all_counts = counts.sum(axis=0)
    all_sums = sums.sum(axis=0)
    prior = _prior_rows(all_counts, all_sums, float(values @ values))
    other_parts = (all_sums - sums) / (all_counts - counts + prior)
    return np.concatenate([other_parts[parts, train_levels], (all_sums / (all_counts + prior))[levels[fold.test]]])


def _prior_rows(counts: Floats, sums: Floats, squares: float) -> float:
    """Estimate the variance within levels over that between them.

    Adding as many rows of 0 to each level gives the best linear prediction.
    """
    n_rows = counts.sum()
    n_levels = np.count_nonzero(counts)
    between = (sums**2 / np.maximum(counts, 1)).sum()
    within = (squares - between) / max(n_rows - n_levels, 1)
    return max(within * n_rows / max(between - n_levels * within, 1e-9 * squares, 1e-30), 1e-3)
