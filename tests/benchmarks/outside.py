"""Two benchmarks that others designed, and a table with more columns than rows.

python -m tests.benchmarks.outside [PART ...]
"""

import sys
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.neural_network import MLPRegressor

import cpi_engine as cpi


def percentages(trial, n_sets, *arguments, first_seed=0):
    outcomes = Parallel(-1)(delayed(trial)(*arguments, first_seed + seed) for seed in range(n_sets))
    return np.round(100 * np.mean(outcomes, axis=0), 1)


def chamma_data(shape, seed):
    """Chamma, Engemann and Thirion (2023): ten blocks of five features with correlation 0.8, of which 20 are real."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(0.8) * rng.normal(size=(1000, 10)).repeat(5, axis=1) + np.sqrt(0.2) * rng.normal(size=(1000, 50))
    real = rng.choice(50, 20, replace=False)
    first, second = np.triu_indices(20, 1)
    terms = X[:, real] if shape == "linear" else X[:, real[first]] * X[:, real[second]]
    signal = terms @ rng.choice([-3, -2, -1, -0.5, 0.5, 1, 2, 3], terms.shape[1])
    y = signal + np.sqrt(np.mean(signal**2)) / 4 * rng.normal(size=1000)
    return X, (y - y.mean()) / y.std(), np.isin(np.arange(50), real)


def chamma_trial(shape, seed):
    warnings.simplefilter("ignore")
    X, y, is_real = chamma_data(shape, seed)
    net = MLPRegressor(hidden_layer_sizes=(100,), alpha=0.5, learning_rate_init=0.003, max_iter=300, random_state=0)
    p_values = cpi.explain(net, X, y, cv=3).to_frame()["p_value"][[f"x{index}" for index in range(50)]].to_numpy()
    return np.mean(p_values[is_real] < 0.05), np.mean(p_values[~is_real] < 0.05)


def chamma(first_seed=0):
    for shape in ("linear", "products"):
        print(f"Chamma, {shape}: found, nulls passed:", percentages(chamma_trial, 10, shape, first_seed=first_seed))


def polo_trial(strength, seed):
    """Polo, Sun and Banerjee (2023): a null that follows a square which 200 rows are too few to learn."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    Z, (a, b) = rng.normal(size=(1000, 30)), rng.normal(size=(2, 30))
    X = np.column_stack([(Z @ b) ** 2 + rng.normal(size=1000), Z])
    y = Z @ a + strength * (Z @ b) ** 2 + rng.normal(size=1000)
    result = cpi.explain(LinearRegression().fit(X[:800], y[:800]), X[800:], y[800:], rows="held_out", features="x0")
    return result.to_frame()["p_value"]["x0"] < 0.1


def polo(first_seed=0):
    for strength in (0, 0.005, 0.02):
        print(f"Polo, {strength=}: the null passed:", percentages(polo_trial, 40, strength, first_seed=first_seed))


def wide_trial(correlation, seed):
    """200 rows by 400 columns, each with this correlation to the next. Three are real."""
    warnings.simplefilter("ignore")
    rng, lags, real = np.random.default_rng(seed), np.arange(400), [50, 150, 250]
    X = rng.normal(size=(200, 400)) @ np.linalg.cholesky(correlation ** abs(lags - lags[:, None])).T
    y = X[:, real] @ [1, 0.7, 0.5] + rng.normal(size=200)
    needed = cpi.explain(Lasso(0.15), X, y, cv=5).to_frame().query("verdict == 'needed'").index
    is_needed = np.isin([f"x{index}" for index in lags], needed)
    passes = np.array([stats.pearsonr(column, y).pvalue for column in X.T]) < 0.05 / 400
    return [share for found in (is_needed, passes) for share in (found[real].mean(), np.delete(found, real).any())]


def wide(first_seed=0):
    for correlation in (0, 0.7):
        found = percentages(wide_trial, 30, correlation, first_seed=first_seed)
        print(f"Wide, {correlation=}: found, false by explain; and by t-tests of single columns:", found)


if __name__ == "__main__":
    for part in (chamma, polo, wide):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
