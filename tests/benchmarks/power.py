"""Power and false verdicts on real predictors with a made-up y, beside a regression table and hidimstat.

Run: python -m tests.benchmarks.power [HALF [N_ROWS [N_SEEDS]]]. HALF is "report" or "tuning".
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from hidimstat import CFI, D0CRT
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression

import cpi_engine as cpi
from cpi_engine.inference import holm
from tests.benchmarks.real_predictors import SHAPES, TABLES, made_up, predictors

MODELS = {
    "forest": lambda: RandomForestRegressor(50, max_features=1 / 3, min_samples_leaf=3, random_state=0),
    "boosted": lambda: LGBMRegressor(n_estimators=60, num_leaves=8, n_jobs=1, verbose=-1),
    "linear": LinearRegression,
}


def by_explain(model, X, y):
    """The features that are needed, and the families."""
    result = cpi.explain(MODELS[model]().fit(X, y), X, y, cv=None if model == "forest" else 5)
    return set(result.to_frame().query("verdict == 'needed'").index), result.families["members"].tolist()


def after_holm(p_values, X):
    return set(X.columns[holm(np.nan_to_num(np.ravel(p_values), nan=1)) < 0.05]), []


def by_table(model, X, y):
    return after_holm(sm.OLS(y, sm.add_constant(X)).fit().pvalues[X.columns], X)


def by_cfi(model, X, y):
    """The model is fitted on half of the rows, and tested on the rest."""
    values, half = X.to_numpy(), len(y) // 2
    fitted = MODELS[model]().fit(values[:half], y[:half])
    method = CFI(fitted, n_permutations=10, feature_types="continuous", random_state=0).fit(values[:half], y[:half])
    method.importance(values[half:], y[half:])
    return after_holm(method.pvalues_, X)


def by_dcrt(model, X, y):
    """With its lasso on both sides, and no feature screened out."""
    method = D0CRT(LassoCV(alphas=10), screening_threshold=100, random_state=0)
    method.fit_importance(X.to_numpy(), y - y.mean())
    return after_holm(method.pvalues_, X)


METHODS = {"explain": by_explain, "t-tests": by_table, "CFI": by_cfi, "dCRT": by_dcrt}


def trial(table, shape, model, n_rows, seed):
    warnings.simplefilter("ignore")
    X, y, real = made_up(table, shape, n_rows, seed)
    outcomes = []
    for name, method in METHODS.items():
        needed, families = method(model, X, y)
        is_false = bool(needed - set(real)) or any(not set(members) & set(real) for members in families)
        outcomes.append(
            {"method": name, "y": shape, "model": model, "found": len(needed & set(real)) / 4, "false": is_false}
        )
    return outcomes


def main(half="report", n_rows=500, n_seeds=4):
    tables = [name for name in TABLES[half] if len(predictors(name)) >= n_rows]
    cases = [
        (table, shape, model, n_rows, seed * len(MODELS) + index)
        for table in tables
        for shape in SHAPES
        for index, model in enumerate(MODELS)
        for seed in range(n_seeds)
    ]
    outcomes = pd.DataFrame(
        [each for of_case in Parallel(-1)(delayed(trial)(*case) for case in cases) for each in of_case]
    )
    print(f"{len(cases)} data sets of {n_rows} rows from {len(tables)} tables, in %")
    for by in (["method"], ["method", "y"], ["method", "model"]):
        print((100 * outcomes.groupby(by, sort=False)[["found", "false"]].mean()).round(1).sort_index().to_string())


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:]))
