"""`explain` and its peers against known truth. Run: python -m tests.benchmarks.whole_model

It prints a table of docs/validity.md.
"""

import warnings

import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import cpi_engine as cpi
from tests.benchmarks import designs, peers

COPIES = ("shape", "wave", "largest", "distance", "bent", "total", "quotient", "flag")
MODELS = {
    "linear": LinearRegression(),
    "forest": RandomForestRegressor(50, max_features=1 / 3, min_samples_leaf=3, random_state=0),
    "boosted": LGBMRegressor(n_jobs=1, verbose=-1),
}
CASES = [
    *((design, 5000, "linear", 6 if design == "skewed" else 1) for design in ("strobl", "skewed", "binary")),
    *((design, 5000, "forest", 1) for design in ("strobl", "skewed", "binary")),
    *((design, 12_000, "boosted", 1) for design in ("strobl", "skewed")),
    ("strobl", 200, "forest", 10),
    *((design, 5000, "forest", 1) for design in COPIES),
]
METHODS = ("explain", "scikit-learn", "hidimstat", "hidimstat, boosted")


def trial(design, n_rows, name, seed):
    """The model is fitted on one set of rows and scored on as many others. hidimstat learns from the first."""
    warnings.simplefilter("ignore")
    every = getattr(designs, design)(2 * n_rows, seed)
    old, new = (every._replace(X=every.X[rows], y=every.y[rows]) for rows in (slice(n_rows), slice(n_rows, None)))
    model = clone(MODELS[name]).fit(peers.as_codes(old.X), old.y)
    ours = cpi.explain(
        lambda rows: model.predict(peers.as_codes(rows)), new.X, new.y, rows="held_out", loss="squared_error"
    )
    asked = None if new.redraw else new.nulls
    theirs = [
        peers.by_sklearn(model, new),
        *(peers.by_hidimstat(model, old, new, boosted, asked) for boosted in (False, True)),
    ]
    if new.redraw is None:
        return [designs.leak(values, theirs[0], new) for values in (ours.values, *theirs)]
    # Under a linear model a few far values make most of the truth, and 20 draws miss it by up to 15%.
    truth = peers.true_importance(model, new, draws=400 if name == "linear" else max(20, 20_000 // n_rows))
    return [designs.error(values, truth) for values in (ours.values, *theirs)]


if __name__ == "__main__":
    print("| Design | Rows | Model | Measure |", " | ".join(METHODS), "|\n" + "|---" * 8 + "|")
    runs = [(*case, seed) for *case, n_sets in CASES for seed in range(n_sets)]
    found = pd.DataFrame(Parallel(-1)(delayed(trial)(*run) for run in runs), pd.MultiIndex.from_tuples(runs))
    for (design, n_rows, model), scores in found.groupby(level=[0, 1, 2], sort=False).mean().iterrows():
        cells = " | ".join(f"{round(score, 3) + 0:.3f}" for score in scores)
        print(f"| {design} | {n_rows:,} | {model} | {'leak' if design in COPIES else 'error'} | {cells} |")
