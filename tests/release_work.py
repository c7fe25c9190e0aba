"""Work done through the public names alone, so that an earlier release can do it too.

Run with that release on the path, it pickles what it made to the file named.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpi_engine as cpi


def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3)) + rng.normal(size=(150, 1))
    return X, X[:, 0] + rng.normal(size=150)


def objects():
    X, y = rows()
    forest = RandomForestRegressor(8, random_state=0)
    pipeline = make_pipeline(StandardScaler(), forest).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        made = {
            "selector": make_pipeline(StandardScaler(), cpi.ImportanceEstimator(forest, cpi.Grid(0.9))).fit(X, y),
            "forest": cpi.load_forest(pipeline, X, y),
            "result": cpi.importance(pipeline, X, y, "marginal", per_row=True),
            "sweep": cpi.threshold_sweep(pipeline, X, y, [1, 0]),
            "comparison": cpi.compare({"a": pipeline, "b": pipeline}, X, y, cpi.Grid(0)),
            "plain": [cpi.Matched(5), cpi.Party(0.5), cpi.Marginal(), cpi.Training(1, 2), cpi.Target(classes=(1, 2))],
            "error": cpi.InBagError("No bags."),
        }
        if hasattr(cpi, "explain"):
            made["explanation"] = cpi.explain(Ridge(), X, y, cv=3, groups={"pair": [1, 2]})
            made["dependence"] = cpi.dependence(X)
            made["whole comparison"] = cpi.compare({"a": Ridge(), "b": Ridge(100)}, X, y, cv=3)
            made["whole selector"] = cpi.ImportanceEstimator(Ridge()).fit(X, y)
    return made


def as_printed(made):
    return {
        name: repr(thing) for name, thing in made.items() if name in ("explanation", "dependence", "whole comparison")
    }


if __name__ == "__main__":
    made = objects()
    Path(sys.argv[1]).write_bytes(pickle.dumps(made | {"printed": as_printed(made)}))
