"""The trees of HistGradientBoosting. No public interface shows them, so this file reads private attributes."""

from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import unsupported
from cpi_adapters.sklearn.trees import read_features

LINKS: dict[str, Any] = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "logistic",
    "MultinomialLogit": "softmax",
}


def read_histogram_boosting(model: Any, target: cpi.Target) -> cpi.Forest:
    categories = _categories(model)
    # The trees see the categorical columns first.
    columns = np.array([*categories, *(index for index in range(model.n_features_in_) if index not in categories)])
    return cpi.Forest(
        features=read_features(model, categories),
        trees=[_tree(each, columns, score) for stage in model._predictors for score, each in enumerate(stage)],
        targets=[target],
        link=LINKS[type(model._loss.link).__name__],
        base_score=np.ravel(model._baseline_prediction),
    )


def _categories(model: Any) -> dict[int, tuple[Any, ...]]:
    if model.is_categorical_ is None:
        return {}
    known = model._preprocessor.named_transformers_["encoder"].categories_
    if any(label is None for labels in known for label in labels):
        raise unsupported(f"This {type(model).__name__} has None as a category of its own, apart from NaN.")
    labels = (tuple(each[~pd.isna(each)]) for each in known)
    return dict(zip(np.flatnonzero(model.is_categorical_).tolist(), labels, strict=True))


def _tree(predictor: Any, columns: np.ndarray, score: int) -> cpi.Tree:
    nodes, sets = predictor.nodes, {}
    leaf = nodes["is_leaf"] != 0
    for node in np.flatnonzero((nodes["is_categorical"] != 0) & ~leaf).tolist():
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        sets[node] = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little")).tolist()
    return cpi.Tree(
        left=np.where(leaf, -1, nodes["left"].astype(np.intp)),
        right=np.where(leaf, -1, nodes["right"].astype(np.intp)),
        feature=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] != 0,
        left_categories=sets,
        value=nodes["value"],
        outputs=[score],
        row_count=nodes["count"],
    )
