"""An XGBoost model's features, and the labels behind its category codes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.xgboost.document import JsonModel

MAX_FEATURES = 1 << 22
# By XGBoost's number for the type of a column's labels.
UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}
Labels = Mapping[str, Sequence[Any]]
NO_LABELS = (
    "XGBoost before 3.1 stores no labels, so numbers in a categorical column are read as its codes 0, 1, ... "
    "If they are labels, pass the training frame to load_forest, or to cpi convert --data."
)


def possible_features(
    model: JsonModel, training: cpi.Training | None, missing: float, given: Labels
) -> Iterator[list[cpi.Feature]]:
    """Before 3.1 a model stores no labels. The training frame has them, but perhaps no longer in their order."""
    n_features = int(model.parameters["num_feature"])
    if n_features > MAX_FEATURES:
        raise cpi.InvalidModelError(f"The model claims {n_features} features; at most {MAX_FEATURES} can be read.")
    names = model.learner.get("feature_names") or [None] * n_features
    if len(names) != n_features:
        raise cpi.InvalidModelError(f"The model claims {n_features} features, but names {len(names)}. Save it again.")
    categorical = {index for index, kind in enumerate(model.learner.get("feature_types", [])) if kind == "c"}
    stored = stored_labels(model)
    if not isinstance(given, Mapping) or not set(given) <= {names[index] for index in categorical}:
        raise cpi.CPIError(f"labels must map categorical columns to lists, as in {{'grade': [10, 20]}}, not {given!r}.")
    stored |= {names.index(name): tuple(own) for name, own in given.items()}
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
    # A table file gives whole numbers for labels and for codes alike.
    numbers = {
        index: tuple(sorted(frame[names[index]].dropna().unique()))
        for index in categorical - set(stored) - set(found)
        if names[index] in frame
    }
    orders = [found, in_order, found | numbers, in_order | numbers]
    for order in (each for position, each in enumerate(orders) if each not in orders[:position]):
        labels = stored | order
        # Plain features share one object, so that a count which the file merely claims costs little.
        yield [
            replace(
                plain,
                name=name,
                categories=labels.get(index),
                coded=(coded := index in categorical and index not in labels),
                labels_lost=coded and name is not None and model.version < (3, 1),
            )
            if name is not None or index in categorical
            else plain
            for index, name in enumerate(names)
        ]


def stored_labels(model: JsonModel) -> dict[int, tuple[Any, ...]]:
    """By feature, from XGBoost 3.1 on."""
    kinds = enumerate(model.learner.get("feature_types", []))
    return {index: own for index, kind in kinds if kind == "c" and (own := _stored_labels(model, index))}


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
        # UBJSON has no unsigned type wider than a byte, so such labels are stored as signed ones.
        bits = UNSIGNED_BITS.get(stored.get("type"))
        return tuple(value % 2**bits if bits else value for value in stored["values"])
    text = bytes(byte % 256 for byte in stored["values"])
    if not text.isascii() and model.version < (3, 4):  # these releases cut such labels short
        return None
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))
