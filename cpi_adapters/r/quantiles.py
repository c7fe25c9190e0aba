"""Quantile regression by ranger or quantregForest, in which each leaf keeps the y of one of its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.jsonlite import numbers


@dataclass(frozen=True)
class QuantileLeaves:
    """`node_values` holds those values of y, nodes by trees."""

    level: float
    node_values: np.ndarray

    def __post_init__(self) -> None:
        if np.isnan(self.level) or not self.node_values.size:
            raise cpi.UnsupportedModelError(
                "This learner is set to predict quantiles, but R cannot predict with it either. Set its "
                "quantile_response, train it with that predict_type, and save it again."
            )

    def noted_in(self, forest: cpi.Forest) -> cpi.Forest:
        """Return the forest with the record that the mean of its trees is not the model's prediction."""
        note = (
            f"The model predicts the {self.level:g} quantile of y, but its trees hold means. cpi.explain scores that "
            'quantile if it is given the model as saved in R, and new rows with rows="held_out" (--held-out).'
        )
        # mlr3 also allows the least and the greatest value, for which no loss is meant.
        target = replace(forest.targets[0], quantile=None if self.level in (0, 1) else self.level)
        return forest.replace(targets=[target], prediction_note=note, notes=[*forest.notes, note])

    def predict(self, forest: cpi.Forest, X: Any) -> np.ndarray:
        values = self.node_values[forest.apply(X), np.arange(len(forest.trees))]
        # A leaf of randomForest may have no rows. Passing over it takes far longer.
        return (np.nanquantile if np.isnan(values).any() else np.quantile)(values, self.level, axis=1)


def exported_quantile(export: Mapping[str, Any]) -> QuantileLeaves | None:
    if "cpi_quantile" not in export:
        return None
    return QuantileLeaves(numbers(export["cpi_quantile"])[0], numbers(export.get("random.node.values")))


class QuantilePredictor:
    """Predicts from a model's file. It keeps the last model, since `explain` asks many times."""

    def __init__(self, read: Callable[..., tuple[cpi.Forest, QuantileLeaves | None]]) -> None:
        self._read, self._lock = read, Lock()
        self._key: tuple[Any, ...] = ()
        self._model: tuple[cpi.Forest, QuantileLeaves] | None = None

    def __call__(self, path: Path, X: Any, **options: Any) -> np.ndarray | None:
        """Return the quantile for each row, or None if the model predicts none."""
        status = path.stat()
        key = (path.resolve(), status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size, repr(options))
        with self._lock:
            if key != self._key:
                forest, quantile = self._read(path, **options)
                self._key, self._model = key, (forest, quantile) if quantile else None
            model = self._model
        return None if model is None else model[1].predict(model[0], X)
