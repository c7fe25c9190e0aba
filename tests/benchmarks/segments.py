"""How often the test of segments rejects, for the first feature alone and so without Holm's correction.

    python -m tests.benchmarks.segments [N_SETS]

In all designs but the last, the feature's true importance is the same in each segment.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge

import cpi_engine as cpi

N_ROWS = 1000
DESIGNS = (
    "five segments",
    "one of 30 rows",
    "unequal noise",
    "skewed",
    "classes",
    "clusters",
    "years",
    "twice the slope in one",
)


def p_differs(design, seed, cv):
    warnings.simplefilter("ignore")
    rng, keywords = np.random.default_rng(seed), {}
    values, by = rng.normal(size=(3, N_ROWS)), np.arange(N_ROWS) * 5 // N_ROWS
    if design == "clusters":
        keywords["clusters"] = cluster = np.arange(N_ROWS) // 10
        values = 0.7 * values + 0.7 * rng.normal(size=(3, 100))[:, cluster]
    if design == "years":
        keywords["order"], values = np.arange(N_ROWS), lfilter([0.6], [1, -0.8], values)
    if design == "one of 30 rows":
        by[30:200] = 1
    X = pd.DataFrame({"a": np.exp(0.7 * values[0]) if design == "skewed" else values[0], "b": values[1]})
    slope = np.where((by == 0) & (design == "twice the slope in one"), 2, 1)
    y = slope * X["a"] + X["b"] + values[2] * (0.5 + by if design == "unequal noise" else 1)
    model, y = (LogisticRegression(), y > 1) if design == "classes" else (Ridge(), y)
    if not cv:  # the true function, which has seen no rows
        model = (
            (lambda rows: 1 / (1 + np.exp(1.7 * (1 - rows.sum(axis=1)))))
            if design == "classes"
            else lambda rows: rows.sum(axis=1)
        )
    result = cpi.explain(model, X, y, cv=cv, rows=None if cv else "held_out", by=by, features="a", **keywords)
    return result.segments["p_differs"][0]


if __name__ == "__main__":
    n_sets = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| Design | Held out, % | `cv=5`, % |\n|---|---|---|")
    for design in DESIGNS:
        runs = [
            Parallel(-1)(delayed(p_differs)(design, seed, cv) for seed in range(n_sets // 4 if cv else n_sets))
            for cv in (None, 5)
        ]
        print(f"| {design} |", " | ".join(f"{100 * np.mean(np.less(run, 0.05)):.1f}" for run in runs), "|", flush=True)
