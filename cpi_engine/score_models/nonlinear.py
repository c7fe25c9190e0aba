"""The built-in score model, which fits what a linear model has left."""

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.kernels.boosting import boost
from cpi_engine.kernels.terms import N_CURVES
from cpi_engine.score_models.levels import predictor_table, standardized
from cpi_engine.score_models.protocol import FoldInputs
from cpi_engine.score_models.terms import Factor, select_terms, term_values
from cpi_engine.score_models.waves import fitted_wave

# These limits are empirical, and trade accuracy for time.
MOST_PREDICTORS = 14
MOST_WAVES = 2
MOST_SEARCHED_ROWS = 3000  # terms are chosen on this many rows, and then fitted on all
N_BINS = 64  # for the trees, from 3 standard deviations below the mean to 3 above


class NonlinearRefinement:
    """This `ScoreModel` adds waves, level means, selected terms and small boosted trees to the linear fit.

    The linear fit stands if the screen found no candidates. The boosting kernel stores no trees, so `fit` takes the
    test rows' predictors through every step, and `predict` returns the result.
    """

    def fit(self, inputs: FoldInputs, target: Floats) -> None:
        design, fold, _, linear_train, linear_test, candidates = inputs
        if candidates is None:
            self._predicted = linear_test
            return
        n_train = len(target)
        scale = target.std()
        target = target / scale
        linear = np.concatenate([linear_train, linear_test]) / scale
        residuals = target - linear[:n_train]
        design_effect = design.design_effect(residuals, fold.train)
        for column in candidates.columns[:MOST_WAVES]:
            wave = fitted_wave(design.matrix[column].take(np.append(fold.train, fold.test)), residuals, design_effect)
            if wave is not None:
                linear = linear + wave
                residuals = target - linear[:n_train]
        best_columns = candidates.columns[:MOST_PREDICTORS]
        predictors = predictor_table(design, fold, best_columns, candidates.level_features, residuals)
        columns = np.vstack([standardized(linear, n_train), predictors], dtype=np.float32)
        fitted = _fit_terms(columns, target, design_effect)
        # With the fit so far as a predictor, trees can bend it without relearning it.
        columns[0] = standardized(fitted, n_train)
        bins = np.ascontiguousarray(((columns.T / 6 + 0.5) * N_BINS).clip(0, N_BINS - 1), np.uint8)
        boosted = fitted[n_train:] + boost(bins, N_BINS, target - fitted[:n_train], fold.n_inner)
        self._predicted = boosted.clip(target.min(), target.max()) * scale

    def predict(self) -> Floats:
        return self._predicted


def _fit_terms(columns: Floats, target: Floats, design_effect: float) -> Floats:
    """Select and fit terms on the first `len(target)` rows, and predict all rows."""
    n_train = len(target)
    searched = np.arange(0, n_train, -(-n_train // MOST_SEARCHED_ROWS))
    terms = select_terms(columns.take(searched, axis=1), target[searched], design_effect)
    fitted = _least_squares(term_values(terms, columns), target)
    if len(terms) > 2:  # normal scores bend a sum of terms
        curves = [(), *((Factor(0, curve),) for curve in range(N_CURVES))]
        fitted = _least_squares(term_values(curves, standardized(fitted, n_train)[None]), target)
    return fitted


def _least_squares(values: Floats, target: Floats) -> Floats:
    """Fit on the first `len(target)` rows of `values`, which is terms by rows, and predict all rows."""
    train = values[:, : len(target)].astype(np.float64)
    coefficients = np.linalg.lstsq(train @ train.T, train @ target, rcond=1e-9)[0]
    return (coefficients.astype(np.float32) @ values).clip(target.min(), target.max())
