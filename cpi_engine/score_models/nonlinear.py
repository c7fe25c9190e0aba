"""What a linear model has left: the means of levels, then selected terms, then small boosted trees."""

from collections.abc import Sequence

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.kernels.boosting import boost
from cpi_engine.kernels.terms import N_CURVES
from cpi_engine.score_models.design import Design, Fold
from cpi_engine.score_models.levels import level_means
from cpi_engine.score_models.screen import Leads
from cpi_engine.score_models.terms import Factor, select_terms, term_values

MOST_PREDICTORS = 14
MOST_LEVELLED = 3
# Terms are chosen on this many rows, and then fitted on all.
MOST_SEARCHED_ROWS = 3000
N_BINS = 64


def predictors(design: Design, fold: Fold, columns: Ints, levels: Sequence[int], residuals: Floats) -> Floats:
    """Columns by the fold's training and then its test rows. `residuals` are those of the training rows."""
    means = []
    for feature in levels[:MOST_LEVELLED]:
        means.append(level_means(design, fold, feature, residuals))
        residuals = residuals - means[-1][: len(residuals)]
    rows = np.concatenate([fold.train, fold.test])
    return np.array(
        [
            *(_standardized(each, len(residuals)) for each in means),
            *(design.matrix[each].take(rows) for each in columns),
        ],
        np.float32,
    ).reshape(-1, len(rows))


def refined_prediction(design: Design, fold: Fold, target: Floats, linear: Floats, leads: Leads) -> Floats:
    """For the fold's test rows. `target` is that of its training rows, and `linear` the fit for both."""
    n_train, scale = len(target), target.std()
    target, linear = target / scale, linear / scale
    residuals = target - linear[:n_train]
    others = predictors(design, fold, leads.columns[:MOST_PREDICTORS], leads.levels, residuals)
    columns = np.vstack([_standardized(linear, n_train), others], dtype=np.float32)
    searched = np.arange(0, n_train, -(-n_train // MOST_SEARCHED_ROWS))
    terms = select_terms(columns.take(searched, axis=1), target[searched], design.design_effect(residuals, fold.train))
    fit = _least_squares(term_values(terms, columns), target)
    if len(terms) > 2:  # normal scores bend a sum of terms
        curves = [(), *((Factor(0, curve),) for curve in range(N_CURVES))]
        fit = _least_squares(term_values(curves, _standardized(fit, n_train)[None]), target)
    # With the fit so far as a predictor, trees can bend it without relearning it.
    columns[0] = _standardized(fit, n_train)
    table = np.ascontiguousarray(((columns.T / 6 + 0.5) * N_BINS).clip(0, N_BINS - 1), np.uint8)
    boosted = fit[n_train:] + boost(table, target - fit[:n_train], fold.n_inner)
    return boosted.clip(target.min(), target.max()) * scale


def _least_squares(values: Floats, target: Floats) -> Floats:
    """Fitted on the first rows of the terms by rows, and predicted for all."""
    known = values[:, : len(target)].astype(np.float64)
    coefficients = np.linalg.lstsq(known @ known.T, known @ target, rcond=1e-9)[0]
    return (coefficients.astype(np.float32) @ values).clip(target.min(), target.max())


def _standardized(values: Floats, n_train: int) -> Floats:
    return (values - values[:n_train].mean()) / max(values[:n_train].std(), 1e-9)
