"""How often `explain` rejects a null or finds a real feature. Run: python -m tests.benchmarks.verdicts [PART ...]

It prints the tables of docs/validity.md. A test counts before Holm's correction, which is the stricter view of a null.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import cpi_engine as cpi
from tests.benchmarks import designs

COPIES = ("shape", "wave", "largest", "distance", "bent", "total", "quotient", "flag")
SHARED = ["x3", "x4", "x5", "x1", "x2"]


def explained(model, X, y, seed, **options):
    """A forest of full depth predicts y, and boosted trees whether y is above its median."""
    warnings.simplefilter("ignore")
    if model == "boosted":
        return cpi.explain(LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1), X, y > np.median(y), cv=5, **options)
    X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    forest = RandomForestRegressor(30, max_features=(1 / 3, 1.0)[seed % 2], random_state=seed)
    if "clusters" in options or "order" in options:
        return cpi.explain(forest, X, y, cv=5, **options)
    return cpi.explain(forest.fit(X, y), X, y, **options)


def shares(trial, n_sets, *arguments):
    """The mean of the trial's outcomes, in percent."""
    outcomes = Parallel(-1)(delayed(trial)(*arguments, 1000 + seed) for seed in range(n_sets))
    return ", ".join(f"{100 * share:.3g}" for share in np.atleast_1d(np.mean(outcomes, axis=0)))


def rejected(design, settings, features, declared, model, seed):
    settings = dict(settings)
    n_rows = settings.pop("rows", 720 if design == "clustered" else 500)
    X, y, *_ = getattr(designs, design)(n_rows, seed, **settings)
    keywords = designs.keywords(design, n_rows) if declared else {}
    return explained(model, X, y, seed, features=features, **keywords).to_frame()["p_value"][features] < 0.05


def rates(n_sets, cases):
    print("| Design | Data sets | Features | Forest, % | Boosted, % |\n|---|---|---|---|---|")
    for case in cases:
        design, settings, features, declared = case
        cells = [shares(rejected, n_sets, *case, model) for model in ("forest", "boosted")]
        name = " ".join(
            [design, *(f"{key} {value}" for key, value in settings.items()), "" if declared else "undeclared"]
        )
        print(f"| {name} | {n_sets} | {', '.join(features)} | {' | '.join(cells)} |", flush=True)


def noisy_copies():
    rates(60, [(design, {}, ["x8"], True) for design in (*COPIES, "faint_three")])


def large_tables():
    """These have fewer draws, and a shorter screen."""
    rates(10, [(design, {"rows": 13_000}, ["x8"], True) for design in ("wave", "largest", "bent", "total")])


def strobl():
    rates(100, [("strobl", {"noise": noise}, ["x4", "x8", real], True) for noise, real in ((5, "x7"), (0.5, "x3"))])


def dependent_rows():
    rates(40, [(design, {}, SHARED, declared) for design in ("clustered", "drifting") for declared in (True, False)])


def awkward_data(kind, seed):
    """a is real, and so is b but for rare events. The other four are nulls, of which c follows a."""
    rng, n_rows = np.random.default_rng(seed), {"60 rows": 60, "rare events": 2000}.get(kind, 500)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    X["c"] += X["a"]
    noise, rows = rng.normal(size=n_rows), np.arange(n_rows)
    if kind == "far tails":
        X, noise = X.assign(d=np.exp(2 * X["d"]), e=rng.standard_cauchy(n_rows)), rng.standard_t(2, n_rows)
    elif kind == "spread follows the nulls":
        noise = (rng.exponential(size=n_rows) - 1) * np.exp((X["c"] + X["d"] + X["e"] + X["f"]) / 4)
    elif kind == "mild clustering":  # a tenth of the noise and half of each null are shared by ten shuffled rows
        shared = rng.normal(size=(5, n_rows // 10))[:, rng.permutation(n_rows) // 10]
        X[list("cdef")] += shared[:4].T
        noise = 0.9**0.5 * noise + 0.1**0.5 * shared[4]
    elif kind == "5% duplicates":
        rows = np.append(rows, rng.choice(n_rows, n_rows // 20, replace=False))
    y = (X["a"] + 0.5 * X["b"] + noise).to_numpy()
    if kind == "rare events":
        X, y = X.assign(d=X["d"] > 1.3, e=np.exp(X["e"])), X["a"].to_numpy() + rng.logistic(size=n_rows) > 5
    return X.iloc[rows], y[rows]


def false_claims(kind, model, seed):
    """The share of nulls with p below 0.05, and whether there is any false verdict or family."""
    warnings.simplefilter("ignore")
    X, y = awkward_data(kind, seed)
    if model == "linear":
        result = cpi.explain(LogisticRegression() if y.dtype == bool else LinearRegression(), X, y, cv=5)
    else:
        forest = (RandomForestClassifier if y.dtype == bool else RandomForestRegressor)(30, random_state=seed)
        result = cpi.explain(forest.fit(X, y), X, y)
    nulls = result.to_frame().loc[list("cdef")]
    false_family = any(set(members) <= set("cdef") for members in result.families["members"])
    return np.mean(nulls["p_value"] < 0.05), (nulls["verdict"] == "needed").any() or false_family


def awkward():
    print("| Data | Forest: nulls, any false claim, % | Linear model |\n|---|---|---|")
    for kind in ("60 rows", "far tails", "rare events", "spread follows the nulls", "mild clustering", "5% duplicates"):
        print(
            f"| {kind} | {' | '.join(shares(false_claims, 100, kind, model) for model in ('forest', 'linear'))} |",
            flush=True,
        )


def weak_slope_found(seed):
    """By us, and by the GLM. The slope's z is about 4.2."""
    import statsmodels.api as sm

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 5))
    y = X @ [1, 0.5, 0.215, 0, 0] + rng.logistic(size=2000) > 0
    ours = cpi.explain(LogisticRegression(), X, y, cv=5).to_frame()["verdict"]["x2"] == "needed"
    return ours, sm.Logit(1.0 * y, sm.add_constant(X)).fit(disp=0).pvalues[3] < 0.05 / 5


def logit():
    print("A slope with z = 4.2, found by explain and by the GLM, %:", shares(weak_slope_found, 100))


def verdicts_on_diabetes(seed):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = GradientBoostingRegressor(max_depth=2, learning_rate=0.05, random_state=0)
    result = cpi.explain(model, X, y, cv=5, random_state=seed)
    return {**result.to_frame()["verdict"], "families": str(result.families["members"].tolist())}


def seeds():
    found = pd.DataFrame(Parallel(-1)(delayed(verdicts_on_diabetes)(seed) for seed in range(20)))
    print({name: column.value_counts().to_dict() for name, column in found.items()})


if __name__ == "__main__":
    for part in (seeds, logit, awkward, dependent_rows, strobl, noisy_copies, large_tables):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
