"""scikit-learn's boosted trees."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from, unfitted, unsupported
from cpi_adapters.sklearn.histogram import read_histogram_boosting
from cpi_adapters.sklearn.trees import own_prediction, read_features, read_splits

CLASSIC = ("GradientBoostingRegressor", "GradientBoostingClassifier")
HISTOGRAM = ("HistGradientBoostingRegressor", "HistGradientBoostingClassifier")
ROWS_PROBED = 32


def load_boosted(model: Any) -> cpi.Forest:
    """The forest is held against the model on a few made-up rows, since a release or a subclass may predict anew."""
    name = type(model).__name__
    if not descends_from(model, "sklearn", *CLASSIC, *HISTOGRAM):
        raise unsupported(f"{name} is a boosted model whose prediction is no plain sum of trees.")
    if not hasattr(model, "n_trees_per_iteration_"):
        raise unfitted(model)
    read = _read_classic if descends_from(model, "sklearn", *CLASSIC) else read_histogram_boosting
    try:
        forest = read(model, cpi.Target(classes=tuple(model.classes_) if hasattr(model, "classes_") else None))
        rows = _probe(model, forest)
        ours, theirs = forest.predict(rows), own_prediction(model, rows)
        agree = ours.shape == theirs.shape and np.abs(ours - theirs).max() <= 1e-9 * np.abs(theirs).max()
    except cpi.UnsupportedModelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, cpi.CPIError) as error:
        raise unsupported(f"The trees of this {name} cannot be read ({type(error).__name__}: {error}).") from error
    if not agree:
        raise unsupported(f"The sum of this {name}'s trees does not reproduce its prediction.")
    return forest


def _read_classic(model: Any, target: cpi.Target) -> cpi.Forest:
    if not _is_constant(model.init_):
        raise unsupported(
            f"This {type(model).__name__} starts from a {type(model.init_).__name__} (init), which is no constant."
        )
    features = read_features(model, {})
    row = _as_input(model, [np.zeros(1)] * len(features))
    if _refuses(model, row * np.nan):
        features = [dataclasses.replace(feature, refuses_missing=True) for feature in features]
    slope = 2 if model.loss == "exponential" else 1  # its raw score is half a logit
    trees = [
        cpi.Tree(
            **read_splits(member.tree_, features),
            value=slope * model.learning_rate * member.tree_.value[:, 0, 0],
            outputs=[score],
            row_count=member.tree_.n_node_samples,
        )
        for stage in model.estimators_
        for score, member in enumerate(stage)
    ]
    # The start is not public, and releases clip it differently. It is what the first stage adds its trees to.
    stages = model.staged_decision_function(row) if target.classes else model.staged_predict(row)
    steps = [member.predict(np.zeros((1, len(features))))[0] for member in model.estimators_[0]]
    start = slope * (np.ravel(next(stages)) - model.learning_rate * np.array(steps))
    link: Any = "identity" if not target.classes else "logistic" if len(start) == 1 else "softmax"
    return cpi.Forest(features=features, trees=trees, targets=[target], link=link, base_score=start)


def _is_constant(init: Any) -> bool:
    if descends_from(init, "sklearn", "DummyRegressor", "DummyClassifier"):
        return init.strategy != "stratified"
    return isinstance(init, str)  # "zero"


def _refuses(model: Any, rows: Any) -> bool:
    try:
        model.predict(rows)
    except ValueError:
        return True
    return False


def _probe(model: Any, forest: cpi.Forest) -> Any:
    """Rows of known categories, and of numbers at and around the splits."""
    generator, columns = np.random.default_rng(0), []
    split_on = np.concatenate([tree.feature[~tree.is_leaf] for tree in forest.trees])
    cuts = np.concatenate([tree.threshold[~tree.is_leaf] for tree in forest.trees])
    for index, feature in enumerate(forest.features):
        own = cuts[(split_on == index) & (np.abs(cuts) < 1e30)]
        choices = np.array(feature.categories, object) if feature.categories else np.r_[own, own + 1, 0]
        columns.append(generator.choice(choices, ROWS_PROBED))
    return _as_input(model, columns)


def _as_input(model: Any, columns: list[np.ndarray]) -> Any:
    frame = pd.DataFrame(dict(enumerate(columns))).infer_objects()
    names = getattr(model, "feature_names_in_", None)
    return frame.to_numpy() if names is None else frame.set_axis(names, axis=1)
