"""An XGBoost model's features, and the labels behind its category codes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.xgboost.document import JsonModel

MOST_FEATURES = 1 << 22
NO_LABELS = (
    "XGBoost before 3.1 stores no labels, so numbers in a categorical column are read as its codes 0, 1, ... "
    "If they are labels, pass the training frame to load_forest, or to cpi convert --data."
)


def possible_features(model: JsonModel, training: cpi.Training | None, missing: float) -> Iterator[list[cpi.Feature]]:
    """Before 3.1 a model stores no labels. The training frame has them, but perhaps no longer in their order."""
    n_features = int(model.parameters["num_feature"])
    if n_features > MOST_FEATURES:
        raise cpi.InvalidModelError(f"The model claims {n_features} features; at most {MOST_FEATURES} can be read.")
    names = model.learner.get("feature_names") or [None] * n_features
    if len(names) != n_features:
        raise cpi.InvalidModelError(f"The model claims {n_features} features, but names {len(names)}. Save it again.")
    categorical = {index for index, kind in enumerate(model.learner.get("feature_types", [])) if kind == "c"}
    stored = {index: own for index in categorical if (own := _stored_labels(model, index))}
    frame = training.X if training and isinstance(training.X, pd.DataFrame) else pd.DataFrame()
    columns = {str(name): column for name, column in frame.items() if column.dtype.kind == "O"}
    found = {
        index: tuple(pd.Categorical(columns[names[index]]).categories)
        for index in categorical - set(stored)
        if names[index] in columns
    }
    in_order = {index: tuple(sorted(labels)) for index, labels in found.items()}
    missing_range = None if np.isnan(missing) else _rounding_to(missing)
    plain = cpi.Feature(unknown="extra", missing_range=missing_range, absent_is_missing=True)
    for order in [found] if in_order == found else [found, in_order]:
        labels = stored | order
        # Plain features share one object, so that a count which the file merely claims costs little.
        yield [
            replace(plain, name=name, categories=labels.get(index), coded=index in categorical and index not in labels)
            if name is not None or index in categorical
            else plain
            for index, name in enumerate(names)
        ]


def label_notes(model: JsonModel, features: list[cpi.Feature]) -> list[str]:
    """For a model that is read without its training data."""
    return [NO_LABELS] if model.version < (3, 1) and any(feature.coded for feature in features) else []


def _rounding_to(value: float) -> tuple[float, float]:
    """The float64 numbers that XGBoost cannot tell from this one."""
    below, last = (cpi.float32_threshold([np.float32(value)], strict=strict)[0] for strict in (True, False))
    return np.nextafter(below, np.inf), last


def _stored_labels(model: JsonModel, feature: int) -> tuple[Any, ...] | None:
    encodings = model.body.get("cats", {}).get("enc")
    if not encodings:
        return None
    stored = encodings[feature]
    if "offsets" not in stored:
        return tuple(stored["values"])
    text = bytes(byte % 256 for byte in stored["values"])
    if not text.isascii() and model.version < (3, 4):  # these releases cut such labels short
        return None
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))
