"""Power and false verdicts on real predictors with a made-up y, beside a regression table and hidimstat.

Run: python -m tests.benchmarks.power [HALF]. HALF is "report", which also draws the picture of docs/validity.md, or
"tuning".
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from hidimstat import CFI, D0CRT
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression

import cpi_engine as cpi
from cpi_engine.inference import holm
from tests.benchmarks.real_predictors import SHAPES, TABLES, made_up, predictors
from tests.support import ROOT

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
LABELS = {"explain": "explain", "t-tests": "a regression table", "CFI": "hidimstat's CFI", "dCRT": "hidimstat's dCRT"}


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


def measured(half, n_rows, n_seeds):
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
    return 100 * outcomes.groupby(["method", "y"])[["found", "false"]].mean()


def draw(by_size):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    colours = dict(zip(METHODS, ("#0072B2", "#E69F00", "#CC79A7", "#009E73"), strict=True))
    markers = dict(zip(SHAPES, "o^s", strict=True))
    for ax, (n_rows, shares) in zip(figure.subplots(1, 2, sharey=True), by_size.items(), strict=True):
        ax.axvspan(-3, 5, color="0.93")
        for (method, shape), (found, false) in shares.iterrows():
            is_ours = method == "explain"
            ax.scatter(
                false,
                found,
                70,
                marker=markers[shape],
                fc=colours[method] if is_ours else "none",
                ec=colours[method],
                lw=1.5,
            )
        ax.set(title=f"{n_rows:,} rows", xlabel="Data sets with a false claim, %", xlim=(-3, 103), ylim=(70, 102))
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Real features found, %")
    keys = [Patch(color=colour, label=LABELS[method]) for method, colour in colours.items()]
    keys += [Line2D([], [], c="0.3", ls="", marker=marker, label=f"{shape} y") for shape, marker in markers.items()]
    figure.legend(handles=keys, loc="outside right center", frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "power.png", dpi=110)


if __name__ == "__main__":
    half = sys.argv[1] if sys.argv[1:] else "report"
    by_size = {n_rows: measured(half, n_rows, n_seeds) for n_rows, n_seeds in ((500, 4), (5000, 1))}
    if half == "report":
        draw(by_size)
