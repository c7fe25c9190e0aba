"""How often `explain` calls a feature needed. Run: python -m tests.benchmarks.verdicts [PART ...]

It prints the tables of docs/validity.md. A test counts before Holm's correction, which is the stricter view of a null.
"""

import sys
import warnings

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestRegressor

import cpi_engine as cpi
from cpi_engine.data.description import described_sample
from cpi_engine.verify.dependent_rows import signs_of_dependent_rows
from tests.benchmarks import designs

COPIES = ("linear", "square", "product", "ratio", "spread", "categorical", "step", "three")
OTHERS = ("shape", "wave", "largest", "distance", "bent", "total", "quotient", "flag")
# A design, its settings, and the features to test.
CASES = [
    ("strobl", {"noise": 5}, ["x4", "x8", "x7"]),
    ("strobl", {"noise": 0.5}, ["x4", "x8", "x3"]),
    *((design, {}, ["x3", "x4", "x5", "x1", "x2"]) for design in ("clustered", "drifting")),
    *((design, {}, ["x8"]) for design in COPIES),
]


def trial(design, settings, features, n_rows, model, seed):
    """A forest of full depth predicts y, and boosted trees whether y is above its median."""
    warnings.simplefilter("ignore")
    n_rows = max(n_rows, 720) if design == "clustered" else n_rows
    X, y, *_ = getattr(designs, design)(n_rows, seed, **settings)
    options = {"features": features, **designs.keywords(design, n_rows)}
    if model == "boosted":
        result = cpi.explain(LGBMClassifier(n_jobs=1, verbose=-1), X, y > np.median(y), cv=5, **options)
    else:
        X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        forest = RandomForestRegressor(50, max_features=(1 / 3, 1.0)[seed % 2], random_state=seed)
        is_dependent = len(options) > 1
        result = (
            cpi.explain(forest, X, y, cv=5, **options)
            if is_dependent
            else cpi.explain(forest.fit(X, y), X, y, **options)
        )
    return result.to_frame()["p_value"][features] < 0.05


def rates(n_rows, n_sets, cases):
    print(f"| Design, {n_rows:,} rows | Data sets | Features | Forest, % | Boosted, % |\n|---|---|---|---|---|")
    for design, settings, features in cases:
        cells = []
        for model in ("forest", "boosted"):
            found = Parallel(-1)(
                delayed(trial)(design, settings, features, n_rows, model, 1000 + seed) for seed in range(n_sets)
            )
            cells.append(", ".join(f"{100 * share:.3g}" for share in np.mean(found, axis=0)))
        name = " ".join([design, *(f"{key} {value}" for key, value in settings.items())])
        print(f"| {name} | {n_sets} | {', '.join(features)} | {' | '.join(cells)} |", flush=True)


def few_rows():
    rates(500, 200, CASES)


def many_rows():
    rates(5000, 10, CASES)


def other_designs():
    rates(500, 40, [(design, {}, ["x8"]) for design in OTHERS])


def is_warned(design, arrangement, seed):
    X, y, *_ = getattr(designs, design)(720 if design == "clustered" else 500, seed)
    rows = {
        "as drawn": slice(None),
        "shuffled": np.random.default_rng(seed).permutation(len(y)),
        "sorted by y": np.argsort(y, kind="stable"),
    }[arrangement]
    sample = described_sample(X.iloc[rows], list(X), [cpi.Target()], y[rows], None, held_out=True)
    return any(signs_of_dependent_rows(sample, list(X)))


def warnings_of_dependence():
    print("| Designs | Rows | Warned, % |\n|---|---|---|")
    cases = [(["clustered"], "as drawn"), (["clustered"], "shuffled"), (["drifting"], "as drawn")]
    for names, arrangement in (
        *cases,
        *((["strobl", "binary", *COPIES], each) for each in ("as drawn", "sorted by y")),
    ):
        shares = [np.mean([is_warned(name, arrangement, seed) for seed in range(200)]) for name in names]
        print(
            f"| {', '.join(names)} | {arrangement} | {'at most ' * (len(names) > 1)}{100 * max(shares):.3g} |",
            flush=True,
        )


if __name__ == "__main__":
    for part in (warnings_of_dependence, few_rows, many_rows, other_designs):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
