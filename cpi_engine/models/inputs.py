"""The columns that a model records, and a table in that form."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import (
    MISSING,
    UNKNOWN,
    Feature,
    align,
    default_names,
    encode_labels,
    has_names,
    is_sparse,
    own_table,
)
from cpi_engine.models.conventions import (
    recorded,
    steps_of,
)
from cpi_engine.models.plugins import registry
from cpi_engine.schema import Forest

MAX_NESTING = 12


def native_inputs(model: Any) -> tuple[Feature, ...] | None:
    """The columns that an estimator was fitted on, with the text labels that any encoder inside it knows for them.

    None if it does not record them.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from cpi_engine.testing import native_inputs
    >>> native_inputs(OneHotEncoder().fit(pd.DataFrame({"soil": ["sand", "clay"]})))[0].categories
    ('clay', 'sand')
    """
    first = next((step for _, step in steps_of(model) if not isinstance(step, str | None)), model)
    if from_plugin := registry().inputs_of(first):
        return from_plugin
    names = recorded(first, "feature_names_in_")
    if names is None:
        width = recorded(first, "n_features_in_")
        return (Feature(),) * width if isinstance(width, int | np.integer) else None
    labels = dict(_labels(model, list(names), MAX_NESTING))
    return tuple(Feature(name=name, categories=labels.get(name)) for name in names)


def _labels(part: Any, columns: list[Any], depth: int) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Yield each column's text labels. `columns` are those that the part is given, should it not know their names."""
    if not depth:
        return
    categories, transformers = recorded(part, "categories_"), recorded(part, "transformers_")
    if isinstance(categories, list) and len(categories) == len(columns):
        for name, labels in zip(getattr(part, "feature_names_in_", columns), categories, strict=True):
            if words := tuple(label for label in labels if isinstance(label, str)):
                yield name, words
    elif isinstance(transformers, list) and all(isinstance(each, tuple) and len(each) == 3 for each in transformers):
        for _, inner, chosen in transformers:
            if isinstance(chosen, list | tuple | pd.Index) and len(chosen):
                yield from _labels(inner, list(getattr(inner, "feature_names_in_", chosen)), depth - 1)
    elif isinstance(part, list | tuple) or type(part).__module__.startswith(("sklearn", "imblearn")):
        nested = (
            part
            if isinstance(part, list | tuple)
            else [each for name, each in getattr(part, "__dict__", {}).items() if name[0] != "_"]
        )
        for inner in nested:
            yield from _labels(inner, columns, depth - 1)


def as_at_training(forest: Forest, X: Any) -> Any:
    """Return X with the forest's columns only, under its names, and with its categories."""
    return as_recorded(align(X, forest.inputs)[0], forest.inputs, forest.transform is None, to_fit=False)


def as_recorded(table: Any, inputs: Sequence[Feature], takes_categories: bool, to_fit: bool) -> Any:
    """Give an aligned table the names that the model knows, or none. A table `to_fit` on keeps its new labels."""
    is_named = inputs[0].name is not None
    if is_sparse(table) or (isinstance(table, np.ndarray) and not is_named):
        return own_table(table)
    frame = pd.DataFrame(table).infer_objects() if isinstance(table, np.ndarray) else table.copy()
    for index, feature in enumerate(inputs if takes_categories else ()):
        if feature.categories is not None:
            frame.isetitem(index, _with_labels(frame.iloc[:, index], feature.categories, keep_new=to_fit))
        elif feature.labels_lost and to_fit:  # a copy must not take a category for a number
            frame.isetitem(index, frame.iloc[:, index].astype("category"))
    if is_named:
        return frame.set_axis(default_names(inputs), axis=1)
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes):
        return frame.set_axis(range(len(inputs)), axis=1)
    return frame.to_numpy() if has_names(frame) else frame


def _with_labels(column: pd.Series, labels: Sequence[Any], keep_new: bool) -> pd.Categorical:
    """Spell a column's labels as the model does. Those that it does not know come last, or become missing."""
    codes, new_labels = encode_labels(column, labels)
    if not keep_new:
        return pd.Categorical.from_codes(np.maximum(codes, MISSING), labels)
    new_labels.sort(key=str)
    codes[codes == UNKNOWN] = len(labels) + pd.Index(new_labels).get_indexer(column[codes == UNKNOWN])
    return pd.Categorical.from_codes(codes, [*labels, *new_labels], ordered=getattr(column.dtype, "ordered", False))
