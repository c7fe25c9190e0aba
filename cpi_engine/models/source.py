"""A model as the user gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import Feature
from cpi_engine.errors import InvalidModelError
from cpi_engine.pickles import public


@public
@dataclass(frozen=True)
class Source:
    """An opened model, with what is known of it from outside. Every call takes one in place of a model.

    `open_model` returns one, and so does a plugin's ``cpi_open_model``.

    Attributes
    ----------
    model
        The object, or the `Path` of a file for an adapter.
    arguments, fit_weight
        The keywords of `load_forest` for it.
    path
        The file that it came from.
    columns
        The names of its columns in their order, for a model that does not record them itself.
    notes
        Sentences that every result should carry.
    name
        What results call it. By default that is its class, which suits no wrapper that the user has never heard of.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor().fit([[1, 5], [2, 5]], [0, 1])
    >>> cpi.load_forest(cpi.Source(model, columns=["age", "dose"])).feature_names
    ['age', 'dose']
    """

    model: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fit_weight: Any = None
    path: Path | None = None
    columns: Sequence[str] = ()
    notes: Sequence[str] = ()
    name: str | None = None

    def __str__(self) -> str:
        given = {**self.arguments, "fit_weight": self.fit_weight}
        return ", ".join(
            f"{key}={'given' if np.ndim(value) else value}" for key, value in given.items() if value is not None
        )


def with_names(inputs: Sequence[Feature], source: Source) -> tuple[Feature, ...]:
    """Give the source's names to inputs that have none."""
    if not source.columns or any(feature.name is not None for feature in inputs):
        return tuple(inputs)
    if inputs and len(inputs) != len(source.columns):
        raise InvalidModelError(
            f"The model reads {len(inputs)} columns, but its signature names {len(source.columns)}. Mend the "
            "signature, or pass the model's own file."
        )
    pairs = zip(inputs or [Feature()] * len(source.columns), source.columns, strict=True)
    return tuple(replace(feature, name=name) for feature, name in pairs)
