"""A model as the user gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import row_weights
from cpi_engine.errors import UnsupportedModelError
from cpi_engine.models.classes import with_labels
from cpi_engine.models.hooks import Training
from cpi_engine.models.loading import adapt
from cpi_engine.models.native import held_against_own_prediction
from cpi_engine.models.opening import open_model
from cpi_engine.models.plugins import USE_EXPLAIN
from cpi_engine.schema import Forest


@dataclass(frozen=True)
class Source:
    """Holds an opened model, and the keywords of `load_forest` for it. `path` is the file that it came from."""

    model: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fit_weight: Any = None
    path: Path | None = None

    def adapted(self, X: Any, y: Any, held_out: bool) -> Forest:
        """Return its forest, for rows that it never saw or else for its training data, which is not yet checked."""
        if held_out:
            return with_labels(adapt(self.model, None, **self.arguments), X, y, on_record=False)
        weight = None if self.fit_weight is None else row_weights(self.fit_weight, len(y), "fit_weight")
        return adapt(self.model, Training(X, y, weight), **self.arguments)

    def __str__(self) -> str:
        given = {**self.arguments, "fit_weight": self.fit_weight}
        return ", ".join(
            f"{key}={'given' if np.ndim(value) else value}" for key, value in given.items() if value is not None
        )


def forest_for(model: Any, X: Any, y: Any, held_out: bool) -> Forest:
    """Return the forest whose single trees are to score these rows."""
    source = as_source(model)
    forest = source.adapted(X, y, held_out)
    require_separate_trees(forest)
    return held_against_own_prediction(forest, source.model, X, **source.arguments)


def require_separate_trees(forest: Forest) -> None:
    if forest.is_boosted:
        raise UnsupportedModelError(
            "This is a boosted model: each tree corrects the ones before it, so none can be scored alone. "
            + USE_EXPLAIN
        )


def as_source(model: Any) -> Source:
    if isinstance(model, Source):
        return model
    return Source(
        open_model(model, trust=False), path=Path(model).expanduser() if isinstance(model, str | PathLike) else None
    )
