"""Data and forests that several tests share."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import cpi_engine as cpi
from cpi_engine.cli.inputs import Table
from cpi_engine.cli.options import DataFlags
from cpi_engine.data import row_labels
from cpi_engine.engine import perturb, predict_baseline, score_models_of
from cpi_engine.keywords import Options
from cpi_engine.measures.problem import prepare
from cpi_engine.models import open_model, resolve

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "tests" / "reference"
FROM_R = ROOT / "tests" / "from_r"
SAVED = FROM_R / "saved"
SAMPLES = ROOT / "tests" / "samples"
EXAMPLES = ROOT / "docs" / "examples"
HOSTILE_NAMES = ["<script>alert(1)</script>", r"$\bad{x}$", "=1+1", "_[red]{{ 7 }}"]
seeds = st.integers(0, 2**31 - 1)


def correlated(n, seed=0):
    """y follows a and c. b is a noisy copy of a, and d is noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    X["b"] = X["a"] + 0.4 * X["b"]
    return X, (2 * X["a"] + X["c"] + 0.3 * rng.normal(size=n)).rename("y")


class Case(NamedTuple):
    path: Path
    X: pd.DataFrame
    y: pd.Series
    expected: dict


def reference_case(name, root=REFERENCE):
    expected = json.loads((root / name / "expected.json").read_text())
    text = pd.read_csv(root / name / "data.csv", dtype=str, keep_default_na=False, na_values=["NA"])
    table = text.apply(_typed)
    y = table[[expected["target"], expected["status"]] if "status" in expected else expected["target"]]
    return Case(root / name / "forest.json", table[expected["features"]], y, expected)


def exported_case(folder, data="forest-data.csv"):
    """A forest from R, X and y, as the command reads them."""
    forest = cpi.load_forest(folder / "forest.json")
    table = Table(folder / data, DataFlags(), [forest])
    return forest, table.X, table.y


def saved_case(name, folder=SAVED):
    """A model as R saved it, X and y."""
    table = pd.read_csv(folder / "data.csv", float_precision="round_trip", parse_dates=["day", "hour"])
    has_classes = name in ("ranger_votes", "ranger_probability", "randomForest_classes", "caret_rf", "workflow")
    y = table[["days", "dead"] if name == "ranger_survival" else "class" if has_classes else "y"]
    return folder / f"{name}.rds", table.iloc[:, :8].astype({"sunny": bool}), y


def _typed(column):
    if column.isin(["TRUE", "FALSE"]).all():
        return column == "TRUE"
    try:
        return column.map(float)
    except ValueError:
        return column


def random_forest(seed, n_classes=None, n_trees=3):
    """A forest and rows with all that the schema allows: ties, missing values, and both kinds of split,
    even on one feature. Its record says nothing, so any rows pass as training rows."""
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 40)
    X = np.column_stack([rng.normal(size=n), rng.integers(0, 4, n), rng.integers(0, 6, n), rng.integers(0, 5, n)])
    X[:, 1] += X[:, 0] > 0
    X[rng.random(X.shape) < rng.choice([0, 0.15])] = np.nan
    features = [cpi.Feature(), cpi.Feature(), cpi.Feature(coded=True), cpi.Feature(coded=True)]
    target = cpi.Target(classes=n_classes and tuple(range(n_classes)))
    trees = [_random_tree(rng, X, target) for _ in range(n_trees)]
    y = rng.normal(size=n) if n_classes is None else rng.integers(0, n_classes, n)
    forest = cpi.Forest(features=features, trees=trees, targets=[target])
    return forest, X, y


def _random_tree(rng, X, target):
    left, right = [-1], [-1]
    for _ in range(rng.integers(0, 14)):
        leaf = rng.choice(np.flatnonzero(np.array(left) < 0))
        left[leaf], right[leaf] = len(left), len(left) + 1
        left, right = [*left, -1, -1], [*right, -1, -1]
    n_nodes = len(left)
    place = np.append(0, 1 + rng.permutation(n_nodes - 1))  # children need not follow their parents
    left, right = (np.where(np.array(side) < 0, -1, place[side])[np.argsort(place)] for side in (left, right))
    feature = rng.integers(0, 4, n_nodes)
    by_set = np.flatnonzero((left >= 0) & ((feature == 2) | ((feature == 3) & (rng.random(n_nodes) < 0.5))))
    in_bag = rng.poisson(1, len(X))
    in_bag[:2] = 0, 1
    return cpi.Tree(
        left=left,
        right=right,
        feature=feature,
        threshold=np.nan_to_num(X[rng.integers(0, len(X), n_nodes), feature], nan=np.inf),
        missing_left=rng.random(n_nodes) < 0.5,
        left_categories={node: np.flatnonzero(rng.random(5) < 0.5) for node in by_set},
        value=rng.dirichlet(np.ones(target.n_outputs), n_nodes) if target.classes else rng.normal(size=n_nodes),
        in_bag=in_bag,
        row_count=np.zeros(n_nodes, int),
    )


def unchecked(forest, y):
    """The forest with a record that y satisfies, whatever its trees are."""
    return forest.replace(record=cpi.Record(weights_known=False, y=[y]))


def grow(backend, X, y, n_trees=30, depth=6, leaf=5, features=1.0, seed=0):
    """A forest from any of the Python libraries, as alike as their settings allow."""
    classes = np.asarray(y).dtype.kind != "f"
    if backend == "sklearn":
        kind = RandomForestClassifier if classes else RandomForestRegressor
        model = kind(n_trees, max_depth=depth, min_samples_leaf=leaf, max_features=features)
    elif backend == "xgboost":
        import xgboost

        model = (xgboost.XGBClassifier if classes else xgboost.XGBRegressor)(
            n_estimators=1, num_parallel_tree=n_trees, learning_rate=1, reg_lambda=1e-5, subsample=0.632,
            max_depth=depth or 0, min_child_weight=leaf / 4 if classes else leaf, colsample_bynode=features,
            tree_method="hist", enable_categorical=True,
        )  # fmt: skip
    else:
        import lightgbm

        model = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(
            boosting_type="rf", n_estimators=n_trees, subsample=0.632, subsample_freq=1, max_depth=depth or -1,
            num_leaves=min(2 ** (depth or 17), len(y)), min_child_samples=leaf, feature_fraction_bynode=features,
            verbose=-1,
        )  # fmt: skip
    return model.set_params(random_state=seed, n_jobs=1).fit(X, y)


def evidence_of(model, X, y, **keywords):
    """The first three steps of `explain`: the baseline, and the evidence by feature."""
    options = Options(**keywords)
    labels = row_labels(X, y, **options.labels)
    problem = prepare(resolve(open_model(model), X, y, options.scored_rows, labels.columns), y, labels, options).problem
    baseline = predict_baseline(problem)
    batches = perturb(problem, baseline, score_models_of(problem, baseline), problem.study.units)
    return baseline, {each.unit.name: each for batch in batches for each in batch}
