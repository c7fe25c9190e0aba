"""Over drawn models of every backend: the true training data passes, and a shuffled y does not."""

import warnings

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble

import cpi_engine as cpi


def drawn_model(seed):
    """A fitted forest, X, y and the weights that it was fitted with."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_classes, n_trees, depth = (
        one_of(20, 40, 100, 400),
        one_of(0, 0, 2, 3),
        one_of(3, 10, 30),
        one_of(1, 2, 4, 8),
    )
    X = rng.normal(size=(n_rows, 4)).round(one_of(1, 9))
    signal = one_of(0.3, 1, 3) * (X[:, 0] + X[:, 1] * X[:, 2]) + rng.normal(size=n_rows)
    y = (
        np.digitize(signal, np.quantile(signal, one_of([0.5], [0.8]) if n_classes == 2 else [0.3, 0.7]))
        if n_classes
        else np.exp(signal / 4)
    )
    weight, balance = one_of(None, None, rng.exponential(size=n_rows)), one_of(None, "balanced")
    penalties = {"reg_alpha": one_of(0, 0.3, 2), "reg_lambda": one_of(0, 1, 10), "max_delta_step": one_of(0, 0, 0.5)}
    shared = {"n_estimators": n_trees, "max_depth": depth, "random_state": seed, "n_jobs": 1}
    if seed % 3 == 0:
        kind = one_of("RandomForest", "ExtraTrees") + ("Classifier" if n_classes else "Regressor")
        own = (
            {"class_weight": balance}
            if n_classes
            else {"criterion": one_of("squared_error", "absolute_error", "poisson")}
        )
        model = getattr(ensemble, kind)(bootstrap=True, min_samples_leaf=one_of(1, 5), **own, **shared)
    elif seed % 3 == 1:
        objective = one_of("reg:squarederror", "reg:squarederror", "count:poisson", "reg:gamma", "reg:pseudohubererror")
        model = (
            xgb.XGBRFClassifier(**penalties, **shared)
            if n_classes
            else xgb.XGBRFRegressor(objective=objective, **penalties, **shared)
        )
    else:
        shared |= {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1, "min_child_samples": 3, "verbose": -1}
        objective = one_of("regression", "regression", "l1", "huber", "poisson", "quantile")
        model = (
            lgb.LGBMClassifier(class_weight=balance, **penalties, **shared)
            if n_classes
            else lgb.LGBMRegressor(objective=objective, **penalties, **shared)
        )
    return model.fit(X, y, sample_weight=weight), X, y, weight


def outcome(seed):
    """What becomes of a shuffled y, once the true one has passed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, X, y, weight = drawn_model(seed)
        predictions = cpi.load_forest(model, X, y, fit_weight=weight).predict_trees(X)
        if not (np.ptp(np.nan_to_num(predictions), axis=1) > 0).any():
            return "no split"
        try:
            forest = cpi.load_forest(model, X, np.random.default_rng(seed).permutation(y), fit_weight=weight)
        except cpi.DataMismatchError:
            return "refused"
        return "unconfirmed" if any("confirm y at all" in note for note in forest.notes) else "accepted"


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)], ids=str)
def test_the_true_y_passes_and_a_shuffled_one_does_not(seeds):
    outcomes = {seed: outcome(seed) for seed in seeds}
    assert [seed for seed, found in outcomes.items() if found == "accepted"] == []
    assert list(outcomes.values()).count("refused") > 0.85 * len(seeds)
