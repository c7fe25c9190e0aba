"""Time the engine beside its peers. Run: python -m tests.benchmarks.speed [PART ...]

It prints the table of docs/performance.md. It needs Linux, and Rscript with ranger and party.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from copy import copy
from functools import cache, partial

import numpy as np
import pandas as pd
from hidimstat import CFI
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from threadpoolctl import threadpool_limits
from xgboost import DMatrix, XGBClassifier

import cpi_engine as cpi
from tests.benchmarks import resources
from tests.benchmarks.cluster import cluster
from tests.benchmarks.common import boosted, correlated_blocks, fitted, in_turn, row, seconds
from tests.benchmarks.forests import run_r
from tests.benchmarks.growth import growth
from tests.support import EXAMPLES

RANGER = """
d <- read.csv("data.csv")
fit <- function(importance) min(replicate({repeats}, system.time(ranger::ranger(
  y ~ ., d, num.trees = 100, mtry = 6, min.bucket = 5, importance = importance, num.threads = 1, seed = 1,
  verbose = FALSE))[3]))
cat(fit("permutation") - fit("none"))
"""
PARTY = """
library(party); set.seed(1)
controls <- cforest_unbiased(ntree = 10, mtry = 4, minbucket = 5, minsplit = 10)
forest <- cforest(y ~ ., read.csv("data.csv"), controls = controls)
cat(system.time(varimp(forest, conditional = TRUE))[3] / 10)
"""
PERMUTATION = "scikit-learn's `permutation_importance`"
fitted = cache(fitted)


def in_r(script, X, y):
    with tempfile.TemporaryDirectory() as folder:
        return float(run_r(script, pd.DataFrame(X).assign(y=y), folder))


def ours(*shape, **options):
    return partial(cpi.importance, *fitted(*shape), **options)


def predicting(*shape):
    model, X, _ = fitted(*shape)
    return partial(model.predict, X)


def race(work, own, yardstick, other, repeats=7):
    own_time, other_time = in_turn(own, other, repeats=repeats)
    row(work, own_time, yardstick, other_time)
    return own_time


def trees():
    model, X, y = fitted(10_000)
    explaining = partial(cpi.explain, model, X, y)
    race("A forest, 20 features", explaining, "`predict`", predicting(10_000), 5)
    for n_features in (20, 100):
        model, X, y = boosted(n_features)
        own, predict = in_turn(partial(cpi.explain, model, X, y, rows="held_out"), partial(model.predict, X), repeats=3)
        row(f"XGBoost, {n_features} features", own, "five `predict` calls a feature", 5 * n_features * predict)
        shap_values = partial(model.get_booster().predict, DMatrix(X), pred_contribs=True)
        row("The same", own, "XGBoost's TreeSHAP", seconds(shap_values, 1))


def hidimstat():
    model, X, y = fitted(10_000)
    theirs = seconds(lambda: CFI(model).fit(X, y).importance(X, y), 1)
    row("The forest", seconds(partial(cpi.explain, model, X, y), 2), "hidimstat's `CFI`", theirs)


def other_models():
    net = MLPRegressor(hidden_layer_sizes=(64, 64), max_iter=30, random_state=0).fit(*correlated_blocks(10_000, 20))
    X, y = correlated_blocks(10_000, 20, seed=1)
    explaining = partial(cpi.explain, net, X, y, rows="held_out")
    race("A neural net, 20 features", explaining, PERMUTATION, partial(permutation_importance, net, X, y), 3)
    X, _ = correlated_blocks(200, 1000)
    y = X[:, :12:4].sum(axis=1) + np.random.default_rng(1).normal(size=200)
    permuting = partial(permutation_importance, Ridge().fit(X, y), X, y)
    race("Ridge, 200 rows by 1,000, `cv=5`", partial(cpi.explain, Ridge(), X, y, cv=5), PERMUTATION, permuting, 2)
    pipeline, frame = make_pipeline(StandardScaler(), Ridge()), pd.DataFrame(X).add_prefix("x")
    permuting = partial(permutation_importance, pipeline.fit(frame, y), frame, y)
    race("The same as a pipeline on a frame", partial(cpi.explain, pipeline, frame, y, cv=5), PERMUTATION, permuting, 1)


def other_outcomes():
    X, y = correlated_blocks(10_000, 20)
    model = XGBClassifier(n_estimators=200, max_depth=6, n_jobs=1).fit(X, y > 0)
    X, y = correlated_blocks(10_000, 20, seed=1)
    explaining = partial(cpi.explain, model, X, y > 0, rows="held_out")
    race("XGBoost, two classes", explaining, PERMUTATION, partial(permutation_importance, model, X, y > 0), 3)
    cox = CoxPHSurvivalAnalysis().fit(*censored(seed=0))
    explaining = partial(cpi.explain, cox, *censored(seed=1), rows="held_out")
    race("A Cox model, 5,000 rows", explaining, PERMUTATION, partial(permutation_importance, cox, *censored(seed=1)), 2)


def censored(seed):
    X, risk = correlated_blocks(5000, 20, seed)
    rng = np.random.default_rng(seed + 2)
    event, censoring = rng.exponential(np.exp(-risk / 3)), rng.exponential(2, len(X))
    return X, Surv.from_arrays(event < censoring, np.minimum(event, censoring))


def threads():
    model, X, y = fitted(10_000)
    explaining = partial(cpi.explain, model, X, y)
    race("The forest on two threads", partial(explaining, n_jobs=2), "one thread", explaining, 7)
    race("Its `predict` on two", partial(copy(model).set_params(n_jobs=2).predict, X), "one thread", predicting(10_000))
    explaining = partial(cpi.explain, *boosted(20, 100_000), rows="held_out")
    race("XGBoost on two threads, 100,000 rows", partial(explaining, n_jobs=2), "one thread", explaining, 2)


def importance():
    for method in ("matched", "grid"):
        race(f"`{method}`, forest, 10,000 by 20", ours(10_000, method=method), "`predict`", predicting(10_000), 9)
    own = seconds(ours(10_000, method="matched"))
    row(
        "`matched` there",
        own,
        "ranger's unconditional permutation",
        in_r(RANGER.format(repeats=3), *fitted(10_000)[1:]),
    )
    row(
        "`grid`, 1,000 by 12, per tree",
        seconds(ours(1000, 12, method="grid"), 7) / 100,
        "party's `varimp(conditional = TRUE)`",
        in_r(PARTY, *fitted(1000, 12)[1:]),
    )


def command():
    def run(name, cache):
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": cache}
        arguments = sys.executable, "-m", "cpi_engine", name, EXAMPLES / "airquality.json", EXAMPLES / "airquality.csv"
        return seconds(partial(subprocess.run, arguments, env=environment, check=True, capture_output=True), 1)

    def first_and_second(name):
        with tempfile.TemporaryDirectory() as cache:
            return run(name, cache), run(name, cache)

    for name in ("importance", "explain"):
        first, later = np.min([first_and_second(name) for _ in range(4)], axis=0)
        row(f"`cpi {name}` on the example, first run", first, "later runs", later)


PARTS = (
    trees,
    hidimstat,
    other_models,
    other_outcomes,
    importance,
    growth,
    threads,
    cluster,
    command,
    resources.million,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", cpi.CollapsedGridWarning)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| Work | Cost | Yardstick | Its cost | Ratio |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for part in PARTS:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
