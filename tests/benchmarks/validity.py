"""Every method against known truth. Run: python -m tests.benchmarks.validity

It prints a table of docs/validity.md, and draws the picture beside it.
"""

import warnings

import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import cpi_engine as cpi
from tests.benchmarks import designs, peers
from tests.benchmarks.forests import LIBRARIES, forest_of
from tests.support import ROOT

SIZES, SHALLOW, N_TREES, N_NEW_ROWS = (200, 1000, 5000, 20_000, 100_000), 5, 50, 2000
OTHER_DESIGNS = ("skewed", "shape", "wave", "bent")
CASES = [
    *(("strobl", n_rows, None, ("sklearn",)) for n_rows in SIZES),
    *((design, 5000, None, LIBRARIES) for design in ("strobl", *OTHER_DESIGNS)),
    *((design, 5000, SHALLOW, LIBRARIES) for design in ("strobl", "bent")),
    ("breast_cancer", 400, None, LIBRARIES),
]
METHODS = ("Marginal", "Grid", "Matched", "scikit-learn", "hidimstat")


def trial(design, n_rows, depth, library):
    """Each method's error or leak, and our methods' values beside the truth."""
    warnings.simplefilter("ignore")
    every = getattr(designs, design)(n_rows + N_NEW_ROWS, 0)
    data, new = (every._replace(X=every.X[rows], y=every.y[rows]) for rows in (slice(n_rows), slice(n_rows, None)))
    forest = forest_of(library, data.X, data.y, N_TREES, depth)
    loss, whole = "brier" if forest.classes else None, peers.Averaged(forest, data.X.dtypes)
    ours = {name: cpi.importance(forest, data.X, data.y, name.lower(), loss=loss).values for name in METHODS[:3]}
    theirs = {"scikit-learn": peers.by_sklearn(whole, new), "hidimstat": peers.by_hidimstat(whole, data, new)}
    if data.redraw is None:
        scores = {name: designs.leak(values, ours["Marginal"], data) for name, values in ours.items()}
        scores |= {name: designs.leak(values, theirs["scikit-learn"], data) for name, values in theirs.items()}
        return "leak", scores, ours
    truth = designs.true_importance(forest, data, draws=max(1, 20_000 // n_rows))
    scores = {name: designs.error(values, truth) for name, values in ours.items()}
    whole_truth = peers.true_importance(whole, new)
    scores |= {name: designs.error(values, whole_truth) for name, values in theirs.items()}
    return "error", scores, {**ours, "Truth": truth}


def cell(scores):
    ends = dict.fromkeys(f"{round(end, 3) + 0:.3f}" for end in (min(scores), max(scores)))
    return " to ".join(ends)


def draw(by_size):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    styles = {"Marginal": ("#E69F00", "s-"), "Grid": ("#CC79A7", "^-"), "Matched": ("#0072B2", "o-")}
    titles = {"x1": "x1: matters, correlated", "x4": "x4: null, correlated", "x5": "x5: matters, independent"}
    for ax, (feature, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name, (colour, style) in {**styles, "Truth": ("black", "--")}.items():
            ax.plot(list(by_size), [values[name][feature] for values in by_size.values()], style, c=colour, label=name)
        ax.set(title=title, xscale="log", xlabel="Rows")
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Rise in squared error")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "importance-against-n.png", dpi=110)


if __name__ == "__main__":
    runs = dict.fromkeys((*case, library) for *case, libraries in CASES for library in libraries)
    found = dict(zip(runs, Parallel(-1)(delayed(trial)(*run) for run in runs), strict=True))
    print("| Design | Rows | Depth | Libraries | Measure |", " | ".join(METHODS), "|\n" + "|---" * 10 + "|")
    for design, n_rows, depth, libraries in CASES:
        measures, scores, _ = zip(*(found[design, n_rows, depth, library] for library in libraries), strict=True)
        cells = [design, f"{n_rows:,}", depth or "full", len(libraries), measures[0], *pd.DataFrame(scores).apply(cell)]
        print("|", " | ".join(map(str, cells)), "|")
    draw({n_rows: found["strobl", n_rows, None, "sklearn"][2] for n_rows in SIZES})
