"""The columns that a model records in scikit-learn's manner."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cpi_engine.data import Feature

MOST_NESTING = 12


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
    first = next((step for _, step in getattr(model, "steps", ()) if not isinstance(step, str | None)), model)
    names, width = getattr(first, "feature_names_in_", None), getattr(first, "n_features_in_", None)
    if names is None:
        return None if width is None else (Feature(),) * width
    labels = dict(_labels(model, list(names), MOST_NESTING))
    return tuple(Feature(name=name, categories=labels.get(name)) for name in names)


def _labels(part: Any, columns: list[Any], depth: int) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """`columns` are those that the part is given, should it not know their names."""
    if not depth:
        return
    if len(getattr(part, "categories_", ())) == len(columns):
        for name, labels in zip(getattr(part, "feature_names_in_", columns), part.categories_, strict=True):
            if words := tuple(label for label in labels if isinstance(label, str)):
                yield name, words
    elif hasattr(part, "transformers_"):
        for _, inner, chosen in part.transformers_:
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
