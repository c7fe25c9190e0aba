"""A LightGBM model's features, and which of them its lists of categories belong to."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lightgbm.source import text_of
from cpi_adapters.lightgbm.text import ZERO, ZERO_IS_MISSING, TextModel


def recorded_features(model: Any) -> list[cpi.Feature]:
    """Return what the model alone says of its columns. One that is not fitted has none."""
    try:
        parsed = TextModel(text_of(model))
    except cpi.UnsupportedModelError:
        return []
    try:
        return read_features(parsed, None, None)
    except cpi.InBagError:  # it is open which columns the labels belong to
        return [cpi.Feature(name=name) for name in _names(parsed)]


def read_features(
    model: TextModel, training: cpi.Training | None, categorical: Sequence[str | int] | str | None
) -> list[cpi.Feature]:
    labels = dict(zip(_labelled(model, training, categorical), model.category_lists, strict=True))
    zero_is_missing = {
        feature
        for tree in model.trees
        for feature in tree.feature[(tree.missing_kind == ZERO_IS_MISSING) & ~tree.by_category].tolist()
    }
    return [
        cpi.Feature(
            name=name,
            categories=tuple(labels[index]) if index in labels else None,
            coded=model.is_categorical(index) and index not in labels,
            unknown="missing",
            missing_range=(-ZERO, ZERO) if index in zero_is_missing else None,
            rounds_integer_arrays=True,
        )
        for index, name in enumerate(_names(model))
    ]


def _names(model: TextModel) -> Sequence[str | None]:
    is_unnamed = model.names == [f"Column_{index}" for index in range(len(model.names))]
    return [None] * len(model.names) if is_unnamed else model.names


def _labelled(
    model: TextModel, training: cpi.Training | None, categorical: Sequence[str | int] | str | None
) -> list[int]:
    """The model lists the labels of each pandas category column in order, but does not say which columns."""
    if not model.category_lists:
        return []
    if categorical is not None:
        given = categorical.split(",") if isinstance(categorical, str) else np.atleast_1d(np.array(categorical, object))
        wanted = {str(name).replace(" ", "_") for name in given}
        found = [index for index, name in enumerate(model.names) if name in wanted or str(index) in wanted]
        if len(found) != len(model.category_lists):
            raise cpi.CPIError(f"categorical must name {len(model.category_lists)} of the columns {model.names}.")
        return found
    frame = training.X if training and isinstance(training.X, pd.DataFrame) else pd.DataFrame()
    holding_labels = {str(name).replace(" ", "_") for name, kind in frame.dtypes.items() if kind.kind == "O"}
    found = [index for index, name in enumerate(model.names) if name in holding_labels]
    if len(found) == len(model.category_lists):
        return found
    columns = list(range(len(model.names)))
    # Only the parameters tell of a category that is too uniform to be split.
    declared = model.parameters.get("categorical_feature", "").split(",")
    for found in (list(filter(model.is_categorical, columns)), [index for index in columns if str(index) in declared]):
        if len(found) == len(model.category_lists) and all(
            _could_hold(model, feature, labels) and not _has_rival(model, labels)
            for feature, labels in zip(found, model.category_lists, strict=True)
        ):
            return found
    # Ordered categories are split as numbers. The match is certain if the earliest and the latest agree.
    earliest, latest = (
        _first_fit(model, columns, model.category_lists),
        _first_fit(model, columns[::-1], model.category_lists[::-1]),
    )
    if earliest != latest[::-1] or len(earliest) < len(model.category_lists):
        raise cpi.InBagError(
            "The model does not say which of its columns were pandas categories. Pass the training frame to "
            "load_forest, or name them with categorical=[...] (--option categorical=A,B)."
        )
    return earliest


def _first_fit(model: TextModel, columns: list[int], lists: list[list[Any]]) -> list[int]:
    found: list[int] = []
    for column in columns:
        if len(found) < len(lists) and _could_hold(model, column, lists[len(found)]):
            found.append(column)
    return found


def _could_hold(model: TextModel, feature: int, labels: list[Any]) -> bool:
    seen = [float(number) for number in re.findall(r"[^][:]+", model.ranges[feature].replace("none", ""))]
    lowest = -1 if model.is_categorical(feature) else 0
    return all(number.is_integer() and lowest <= number < len(labels) for number in seen)


def _has_rival(model: TextModel, labels: list[Any]) -> bool:
    """Whether a numeric column may hold the codes of these labels, where mistaking the two would raise no error."""
    silent = labels != list(range(len(labels))) and not any(isinstance(label, str) for label in labels)
    return silent and f"[0:{len(labels) - 1}]" in model.ranges
