"""One scikit-learn tree, and the features, targets and own prediction of its model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import unsupported

BY_BITSET, BY_HASH = 1, 2


def stored_categories(model: Any) -> dict[int, tuple[Any, ...]]:
    """By column, the labels of native categorical features, which exist from scikit-learn 1.10."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    labels = (tuple(each[~pd.isna(each)]) for each in model._categorical_encoder.categories_)
    return dict(zip(np.flatnonzero(model.is_categorical_).tolist(), labels, strict=True))


def read_features(model: Any, categories: dict[int, tuple[Any, ...]]) -> list[cpi.Feature]:
    names = getattr(model, "feature_names_in_", [None] * model.n_features_in_)
    return [
        cpi.Feature(name=name, categories=categories[index], unknown="missing")
        if index in categories
        else cpi.Feature(name=name)
        for index, name in enumerate(names)
    ]


def read_targets(model: Any) -> list[cpi.Target]:
    if hasattr(model, "unique_times_"):
        return [cpi.Target(times=model.unique_times_)]
    if not hasattr(model, "classes_"):
        return [cpi.Target()] * _first_tree(model).n_outputs_
    several = _first_tree(model).n_outputs_ > 1
    return [cpi.Target(classes=tuple(classes)) for classes in (model.classes_ if several else [model.classes_])]


def read_tree(
    estimator: Any, features: Sequence[cpi.Feature], in_bag: Any, columns: Any = None, n_classes: int | None = None
) -> cpi.Tree:
    """`columns` are the model's features that the tree was given. Of `n_classes` it may have seen only some."""
    tree = estimator.tree_
    value = tree.value[:, :, -1]  # a survival tree holds the hazard, and then the curve
    if hasattr(estimator, "classes_"):
        value = np.hstack([tree.value[:, target, :width] for target, width in enumerate(tree.n_classes)])
    if n_classes is not None and n_classes > value.shape[1]:
        value = value @ np.eye(n_classes)[estimator.classes_.astype(int)]
    # A tree that was handed copies of a row counts each of them.
    counts_distinct = in_bag is not None and tree.n_node_samples[0] <= np.count_nonzero(in_bag)
    return cpi.Tree(
        **read_splits(tree, features, columns),
        value=value,
        in_bag=in_bag,
        row_count=tree.n_node_samples if counts_distinct else None,
        weight=tree.weighted_n_node_samples,
    )


def read_splits(tree: Any, features: Sequence[cpi.Feature], columns: Any = None) -> dict[str, Any]:
    """The arguments of a `Tree` that route rows, from an estimator's `tree_`."""
    feature = tree.feature if columns is None else np.asarray(columns)[np.maximum(tree.feature, 0)]
    return {
        "left": tree.children_left,
        "right": tree.children_right,
        "feature": feature,
        "threshold": cpi.float32_threshold(tree.threshold),
        "missing_left": tree.missing_go_to_left != 0,
        "left_categories": _left_categories(tree.__getstate__()["nodes"], feature, features),
    }


def _first_tree(model: Any) -> Any:
    return getattr(model, "estimators_", [model])[0]


def _left_categories(nodes: np.ndarray, feature: np.ndarray, features: Sequence[cpi.Feature]) -> dict[int, Any]:
    if "split_kind" not in (nodes.dtype.names or ()):
        return {}
    sets = {}
    for node in np.flatnonzero(nodes["split_kind"] > 0).tolist():
        codes = np.arange(len(features[feature[node]].categories or ()), dtype=np.uint32)
        kind, words = nodes["split_kind"][node], nodes["left_cat_bitset"][node]
        if kind not in (BY_BITSET, BY_HASH):
            raise unsupported("This scikit-learn has a kind of split that is new to us. Upgrade cpi-engine.")
        bits = words[codes // 32] >> codes % 32 if kind == BY_BITSET else _lowbias32(words[0] ^ codes)
        sets[node] = codes[bits % 2 == 1].tolist()
    return sets


def _lowbias32(word: np.ndarray) -> np.ndarray:
    """The hash by which extra trees send a category left or right."""
    word = (word ^ word >> 16) * np.uint32(0x7FEB352D)
    word = (word ^ word >> 15) * np.uint32(0x846CA68B)
    return word ^ word >> 16


def own_prediction(model: Any, X: Any) -> np.ndarray:
    """Rows by outputs: numbers, a column for each class of each target, or a survival curve."""
    if hasattr(model, "unique_times_") and hasattr(model, "predict_survival_function"):
        return model.predict_survival_function(X, return_array=True)
    predicted = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    return np.hstack(predicted) if isinstance(predicted, list) else np.reshape(predicted, (len(predicted), -1))
