"""Level and power for rates, quantiles, survival and rankings, beside the field's own regression table.

    python -m tests.benchmarks.outcomes [N_SETS]

x1 to x4 are real, with falling strengths. x5 is a null that is correlated with x1, and x6 a null that drives the
exposure or the censoring, or that sets the level of a query. With `curved`, x1 acts through a curve, which the table
does not know, and x5 follows that. There are a quarter as many such data sets.
"""

import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge
from sksurv.linear_model import CoxPHSurvivalAnalysis
from statsmodels.stats.multitest import multipletests
from xgboost import XGBRegressor

import cpi_engine as cpi

REAL, NULLS = ["x1", "x2", "x3", "x4"], ["x5", "x6", "x7", "x8"]
STRENGTHS = np.array([1, 0.7, 0.5, 0.35])
TREES = {"n_estimators": 60, "num_leaves": 5, "n_jobs": 1, "verbose": -1}


def features(rng, n_rows, curved):
    """Return X, and the sum of the real features' effects."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 8)), columns=REAL + NULLS)
    X["x2"] = 0.5 * X["x1"] + 0.87 * X["x2"]
    effects = X[REAL].assign(x1=np.abs(X["x1"]) ** 1.5 - 0.86 if curved else X["x1"])
    X["x5"] = 0.8 * effects["x1"] + 0.6 * X["x5"]
    return X, effects @ STRENGTHS


def rates(rng, curved):
    X, score = features(rng, 2000, curved)
    exposure = np.exp(0.7 * X["x6"] + 0.3 * rng.normal(size=len(X)))
    y = rng.poisson(exposure * np.exp(0.35 * score - 1.8))
    table = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit().pvalues
    models = PoissonRegressor(alpha=1e-4), lightgbm.LGBMRegressor(objective="poisson", **TREES)
    return X, y, table, models, {"exposure": exposure}


def quantiles(rng, curved):
    """x3 sets only the spread, which moves the 90% quantile."""
    X, score = features(rng, 1000, curved)
    X["x3"], score = rng.uniform(-1.7, 1.7, len(X)), score - 0.5 * X["x3"]
    y = 0.5 * score + (1 + 0.2 * X["x3"]) * rng.normal(size=len(X))
    table = sm.QuantReg(y, sm.add_constant(X)).fit(q=0.9).pvalues
    linear = QuantileRegressor(quantile=0.9, alpha=0, solver="highs-ipm")
    return X, y, table, (linear, lightgbm.LGBMRegressor(objective="quantile", alpha=0.9, **TREES)), {}


def survival(rng, curved):
    X, score = features(rng, 500, curved)
    event, dropout = rng.exponential(np.exp([-0.5 * score, 0.3 - X["x6"]]))
    y = pd.DataFrame({"time": np.minimum(event, dropout), "event": event < dropout})
    table = pd.Series(sm.PHReg(y["time"], X, y["event"]).fit().pvalues, X.columns)
    boosted = XGBRegressor(objective="survival:cox", n_estimators=60, max_depth=2, learning_rate=0.1, n_jobs=1)
    return X, y, table, (CoxPHSurvivalAnalysis(), boosted), {}


def rankings(rng, curved):
    X, score = features(rng, 1000, curved)
    query = np.arange(len(X)) // 10
    level = rng.normal(size=100)[query]
    X["x6"] += level
    y = pd.Series(np.digitize(0.35 * score + level + rng.normal(size=len(X)), [0, 1, 2]))
    within = [values - values.groupby(query).transform("mean") for values in (y, X)]
    table = sm.OLS(*within).fit(cov_type="cluster", cov_kwds={"groups": query}).pvalues
    return X, y, table, (Ridge(), lightgbm.LGBMRanker(**TREES)), {"clusters": query, "loss": "ndcg"}


def trial(outcome, curved, seed):
    """Return each method's p-values, before and after Holm's correction."""
    warnings.simplefilter("ignore")
    X, y, table, models, keywords = outcome(np.random.default_rng(seed), curved)
    found = {"table": pd.DataFrame({"p_value": table[X.columns]})}
    found["table"]["p_adjusted"] = multipletests(table[X.columns], method="holm")[1]
    for name, model in zip(("linear", "boosted"), models, strict=True):
        found[name] = cpi.explain(model, X, y, cv=3, per_row=False, **keywords).to_frame()[["p_value", "p_adjusted"]]
    return pd.concat(found, names=["method", "feature"])


def cell(rejected):
    by_feature = rejected.groupby("feature").mean()
    shares = by_feature["p_adjusted"][REAL].mean(), *by_feature["p_value"][["x5", "x6"]]
    return ", ".join(f"{100 * share:.0f}" for share in shares)


if __name__ == "__main__":
    n_sets = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print("| Outcome | Table's model | The table | `explain`, linear model | `explain`, boosted |\n" + "|---" * 5 + "|")
    for outcome in (rates, quantiles, survival, rankings):
        for curved in (False, True):
            rejected = (
                pd.concat(
                    Parallel(-1)(delayed(trial)(outcome, curved, seed) for seed in range(n_sets // (1 + 3 * curved)))
                )
                < 0.05
            )
            cells = [cell(rejected.loc[method]) for method in ("table", "linear", "boosted")]
            print(
                f"| {outcome.__name__} | {'misses a curve' if curved else 'true'} |", " | ".join(cells), "|", flush=True
            )
