"""Time the engine beside its peers. Run: python -m tests.benchmarks.speed [PART ...]

It prints the table of docs/performance.md. It needs Linux, and Rscript with ranger and party.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from copy import copy
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
from hidimstat import CFI
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import cpi_engine as cpi
from cpi_engine.data.row_structure import row_structure
from cpi_engine.data.sample import make_sample
from cpi_engine.measures.explain_options import ExplainOptions
from cpi_engine.measures.whole_model import WholeModel
from cpi_engine.score_models.cross_fitting import CrossFitting
from cpi_engine.score_models.design import Design
from cpi_engine.score_models.scores import score_of
from tests.benchmarks import resources
from tests.benchmarks.common import correlated_blocks, fitted, in_turn, row, seconds
from tests.benchmarks.designs import strobl
from tests.benchmarks.forests import run_r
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


def predicting(*shape, n_jobs=1):
    model, X, _ = fitted(*shape)
    return partial(copy(model).set_params(n_jobs=n_jobs).predict, X)


def race(work, own, yardstick, other, repeats=7):
    own_time, other_time = in_turn(own, other, repeats=repeats)
    row(work, own_time, yardstick, other_time)
    return own_time


def peers():
    for n_rows, repeats in ((10_000, 3), (100_000, 1)):
        (model, X, y), work = fitted(n_rows), f"Default, {n_rows:,} by 20"
        own = race(work, ours(n_rows), "`predict`", predicting(n_rows))
        permuting = seconds(partial(permutation_importance, model, X, y), repeats)
        row(work, own, "scikit-learn's `permutation_importance`", permuting)
        row(work, own, "ranger's permutation importance", in_r(RANGER.format(repeats=repeats), X, y))
    row(
        "Default, 1,000 by 12, per tree",
        seconds(ours(1000, 12), 7) / 100,
        "`varimp(conditional = TRUE)`",
        in_r(PARTY, *fitted(1000, 12)[1:]),
    )
    X, y, _, _ = strobl(5000, seed=0)
    model = RandomForestRegressor(random_state=0).fit(X, y)
    own = seconds(lambda: cpi.importance(model, X, y, "matched"), 2)
    row(
        "`Matched`, 5,000 by 12, full depth",
        own,
        "hidimstat's `CFI`",
        seconds(lambda: CFI(model).fit(X, y).importance(X, y), 1),
    )


def methods():
    model, X, y = fitted(10_000)
    forest = cpi.load_forest(model)

    def score_models():
        models = CrossFitting(Design(sample, row_structure(sample), np.arange(20)))
        return [score_of(models, (feature,)) for feature in range(20)]

    def single_runs():
        return [cpi.importance(model, X, y, cpi.Grid(each)) for each in (1, 0.99, 0.95, 0.9, 0.8)]

    sample = make_sample(forest, X, y)
    race("`Marginal`, 10,000 by 20", ours(10_000, method="marginal"), "`predict`", predicting(10_000))
    matched, scoring, floor = in_turn(ours(10_000, method="matched"), score_models, predicting(10_000))
    row("`Matched`, 10,000 by 20", matched, "`predict`", floor)
    row("The same without its score models", matched - scoring, "`predict`", floor)
    for n_rows in (10_000, 100_000):
        drawn = ours(n_rows, method="marginal", n_repeats=1)
        race(f"`Marginal`, `n_repeats=1`, {n_rows:,} by 20", drawn, "`predict`", predicting(n_rows))
    race("Sweep, 10,000 by 20", partial(cpi.threshold_sweep, model, X, y), "five single runs", single_runs)


def whole_model():
    race("`explain`, 10,000 by 20", partial(cpi.explain, *fitted(10_000)), "`predict`", predicting(10_000), 3)
    for n_features in (20, 100):
        X, y = correlated_blocks(20_000, n_features)
        model = XGBRegressor(n_estimators=200, max_depth=6, n_jobs=1).fit(X[:10_000], y[:10_000])
        X, y, work = X[10_000:], y[10_000:], f"`explain`, XGBoost, 10,000 by {n_features}"
        explaining = partial(cpi.explain, model, X, y, rows="held_out")
        race(
            work, explaining, "scikit-learn's `permutation_importance`", partial(permutation_importance, model, X, y), 2
        )
        trees, predict = (predicting_replaced(each, X, y) for each in (model, model.predict))
        row("Its predictions alone, through the trees", min(trees(), trees()), "through `predict`", predict())


def predicting_replaced(model, X, y):
    """A function that explains the model, and returns the seconds spent on predictions under the donors."""

    def run():
        whole, spent = WholeModel(model, X, y, ExplainOptions(rows="held_out")), []
        kind = type(whole.loop.folds[0].predictor)
        real = kind.predict_replaced

        def timed(*arguments):
            start, found = time.perf_counter(), real(*arguments)
            spent.append(time.perf_counter() - start)
            return found

        with mock.patch.object(kind, "predict_replaced", timed):
            whole.loop.run(0.05, per_row=False)
        return sum(spent)

    return run


def wide():
    X, y = correlated_blocks(2000, 400)
    for work, leaf, method in (
        ("Default, 2,000 by 400", 5, "grid"),
        ("`Matched`, 2,000 by 400, full depth", 1, "matched"),
    ):
        model = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=leaf, random_state=0)
        fitting, own = in_turn(partial(model.fit, X, y), partial(cpi.importance, model, X, y, method), repeats=2)
        row(work, own, "`fit`", fitting)


def scaling():
    for n_rows in (10_000, 100_000):
        race(f"Default, {n_rows:,} by 20, two threads", ours(n_rows, n_jobs=2), "one thread", ours(n_rows))
        race("`predict` there, two threads", predicting(n_rows, n_jobs=2), "one thread", predicting(n_rows))
    race("Ten times the trees", ours(10_000, 20, 1000), "100 trees", ours(10_000))
    race("Ten times the rows", ours(100_000), "10,000 rows", ours(10_000))
    race("The same at full depth", ours(100_000, 20, 100, 1), "10,000 rows", ours(10_000, 20, 100, 1), 3)


def loading():
    X, y = correlated_blocks(10_000, 20)
    models = {
        "XGBoost": XGBRegressor(
            n_estimators=1, num_parallel_tree=100, learning_rate=1, subsample=0.8, colsample_bynode=0.8
        ),
        "LightGBM": LGBMRegressor(boosting_type="rf", subsample=0.632, subsample_freq=1, verbose=-1),
    }
    for name, model in models.items():
        fitting = seconds(partial(model.set_params(n_jobs=1).fit, X, y))
        row(f"Loading {name} with its bags", seconds(partial(cpi.load_forest, model, X, y)), "`fit`", fitting)


def command():
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def python(*arguments):
            return partial(
                subprocess.run, [sys.executable, *arguments], env=environment, check=True, capture_output=True
            )

        example = python("-m", "cpi_engine", "importance", EXAMPLES / "airquality.json", EXAMPLES / "airquality.csv")
        first_run, importing = seconds(example, 1), python("-c", "import pandas, numba")
        later, helping, floor = in_turn(example, python("-m", "cpi_engine", "--help"), importing, repeats=10)
        row("The README's command, first run", first_run, "`import pandas, numba`", floor)
        row("The README's command", later, "`import pandas, numba`", floor)
        row("`cpi --help`", helping, "`import pandas, numba`", floor)


PARTS = (peers, methods, whole_model, wide, scaling, loading, command, resources.cluster, resources.million)

if __name__ == "__main__":
    warnings.simplefilter("ignore", cpi.CollapsedGridWarning)
    print("| Work | Cost | Yardstick | Its cost | Ratio |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for part in PARTS:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
