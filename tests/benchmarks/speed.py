"""Time the engine beside its peers. Run: python -m tests.benchmarks.speed [PART ...]

It prints the table of docs/performance.md. It needs Linux, and Rscript with ranger and party.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial

import pandas as pd
from hidimstat import CFI
from sklearn.inspection import permutation_importance
from threadpoolctl import threadpool_limits
from xgboost import DMatrix

import cpi_engine as cpi
from tests.benchmarks import resources
from tests.benchmarks.common import boosted, fitted, in_turn, row, seconds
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


def explain():
    model, X, y = fitted(10_000)
    own = race("`explain`, forest, 10,000 by 20", partial(cpi.explain, model, X, y), "`predict`", predicting(10_000))
    row("The same", own, "hidimstat's `CFI`", seconds(lambda: CFI(model).fit(X, y).importance(X, y), 1))
    race(
        "The same on two threads",
        partial(cpi.explain, model, X, y, n_jobs=2),
        "one thread",
        partial(cpi.explain, model, X, y),
    )
    for n_features in (20, 100):
        (model, X, y), work = boosted(n_features), f"`explain`, XGBoost, 10,000 by {n_features}"
        explaining, permuting = (
            partial(cpi.explain, model, X, y, rows="held_out"),
            partial(permutation_importance, model, X, y),
        )
        own = race(work, explaining, "scikit-learn's `permutation_importance`", permuting, 5 if n_features == 20 else 2)
        shap_values = partial(model.get_booster().predict, DMatrix(X), pred_contribs=True)
        row("The same", own, "XGBoost's TreeSHAP", seconds(shap_values, 1))
        race("The same on two threads", partial(explaining, n_jobs=2), "one thread", explaining, 3)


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
        seconds(ours(1000, 12), 7) / 100,
        "party's `varimp(conditional = TRUE)`",
        in_r(PARTY, *fitted(1000, 12)[1:]),
    )


def command():
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}

        def python(*arguments):
            return partial(
                subprocess.run, [sys.executable, *arguments], env=environment, check=True, capture_output=True
            )

        data = EXAMPLES / "airquality.json", EXAMPLES / "airquality.csv"
        for name in ("importance", "explain"):
            environment["NUMBA_CACHE_DIR"], example = f"{folder}/{name}", python("-m", "cpi_engine", name, *data)
            first_run = seconds(example, 1)
            row(f"`cpi {name}` on the example, first run", first_run, "later runs", seconds(example))


PARTS = (explain, importance, growth, command, resources.million)

if __name__ == "__main__":
    warnings.simplefilter("ignore", cpi.CollapsedGridWarning)
    print("| Work | Cost | Yardstick | Its cost | Ratio |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for part in PARTS:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
