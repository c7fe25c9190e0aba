"""How often the test rejects, and how often the interval covers. Run: python -m tests.benchmarks.rejections"""

import sys

import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestRegressor

import cpi_engine as cpi
from tests.benchmarks import designs

N_ROWS = 500
CASES = [("strobl", 5, 1.0), *((design, 0.5, 1 / 3) for design in ("shape", "wave", "bent"))]


def trial(design, noise, max_features, seed):
    data = getattr(designs, design)(N_ROWS, seed, noise=noise)
    model = RandomForestRegressor(max_features=max_features, random_state=seed).fit(data.X, data.y)
    result = cpi.importance(model, data.X, data.y, "matched", per_row=True)
    test = result.inference()
    rates = {"rejected": test["p_value"] < 0.05}
    if data.redraw:
        new_rows = getattr(designs, design)(3000, 10**6 + seed, noise=noise)
        truth = designs.true_importance(cpi.load_forest(model), new_rows, out_of_bag=False, draws=1)
        rates["covered"] = truth.between(test["ci_low"], test["ci_high"])
    return pd.DataFrame(rates).T


if __name__ == "__main__":
    n_sets = int(sys.argv[1]) if sys.argv[1:] else 200
    for case in CASES:
        trials = Parallel(-1)(delayed(trial)(*case, seed) for seed in range(n_sets))
        print("{}, noise {}, max_features={:.2g}".format(*case))
        print(pd.concat(trials).groupby(level=0).mean().round(3).to_string(), flush=True)
