"""The user's rows, coded for one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data.alignment import align, default_names
from cpi_engine.data.columns import Columns, sort_columns
from cpi_engine.data.feature import Feature, as_numbers
from cpi_engine.data.offset import Offset
from cpi_engine.data.outcome import Outcome
from cpi_engine.data.survival import Censoring, censoring_weights
from cpi_engine.data.target import Target
from cpi_engine.data.transform import Transform
from cpi_engine.errors import CPIError, DataMismatchError, InvalidModelError
from cpi_engine.text import first_row, listing


class Signature(Protocol):
    """What a model takes and predicts. A `Forest` is one."""

    features: tuple[Feature, ...]
    targets: tuple[Target, ...]
    transform: Transform | None


@dataclass(frozen=True)
class Sample:
    """`columns` holds the model's `features`, and `names` are those of the input columns. The rows are `held_out`
    if the model never saw them, and otherwise its training data."""

    columns: Columns
    features: tuple[Feature, ...]
    names: list[str]
    outcome: Outcome
    weight: Floats
    weighted: bool
    held_out: bool
    offset: Offset | None = None

    @property
    def n_rows(self) -> int:
        return self.columns.n_rows

    @property
    def y(self) -> Floats:
        return self.outcome.values

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.outcome.targets

    @property
    def is_survival(self) -> bool:
        return self.targets[0].task == "survival"

    def with_offset(self, rows: Ints, predictions: Floats) -> Floats:
        """Turn what the model returns for these rows into its prediction of their y."""
        has_classes = self.targets[0].classes is not None
        return predictions if self.offset is None else self.offset.added(rows, predictions, has_classes)

    @cached_property
    def censoring(self) -> Censoring:
        return censoring_weights(self.y)

    @cached_property
    def tolerance(self) -> Floats:
        """Per output, how far a recorded value may be off. y may have been float32 at training."""
        size, spread = np.abs(self.outcome.by_output).max(axis=1), self.outcome.by_output.std(axis=1)
        return np.minimum(2e-7 * size, 1e-3 * spread) + 1e-6 * spread + 1e-11 * size


def make_sample(model: Signature, X: Any, y: Any, sample_weight: Any = None, *, held_out: bool = False) -> Sample:
    if X is None or y is None:
        raise CPIError("Both X and y are needed.")
    columns, names = code_columns(model, X)
    if held_out and model.transform is None:
        _require_codes(model.features, X, columns, names)
    outcome = Outcome(model.targets, y)
    if outcome.values.shape[1] != columns.n_rows:
        raise DataMismatchError(f"X has {columns.n_rows} rows, but y has {outcome.values.shape[1]}.")
    require_same_order(X, y, "y")
    require_same_order(X, sample_weight, "sample_weight", y)
    weight = row_weights(sample_weight, columns.n_rows, "sample_weight")
    return Sample(columns, model.features, names, outcome, weight, sample_weight is not None, held_out)


def code_columns(model: Signature, X: Any) -> tuple[Columns, list[str]]:
    """X as the model's features, and the names under which its input columns are reported."""
    features, transform = model.features, model.transform
    table, names = align(X, features if transform is None else transform.inputs)
    if transform is None:
        return sort_columns(table, features, names), names
    made = transform.apply(X)
    if made.shape != (table.shape[0], len(features)):
        raise InvalidModelError(f"The pipeline's steps gave shape {made.shape}, not {len(features)} values per row.")
    return sort_columns(made, features, default_names(features)), names


def _require_codes(features: Sequence[Feature], X: Any, columns: Columns, names: list[str]) -> None:
    for index in (index for index, feature in enumerate(features) if feature.labels_lost):
        table, found = align(X, features)[0], np.unique(columns.dense(index))
        if isinstance(table, pd.DataFrame) and isinstance(table.dtypes.iloc[index], pd.CategoricalDtype):
            continue
        if (found := found[~np.isnan(found)]).tolist() != list(range(len(found))):
            raise DataMismatchError(
                f"Column {names[index]!r} holds {listing(found.astype(int).tolist())}, but the model kept only the "
                "codes 0, 1, ... of its labels. Pass it as a category like the training data's, or give the labels in "
                f"their order to load_forest (--option 'labels={{\"{names[index]}\": [...]}}')."
            )


def row_weights(given: Any, n_rows: int, name: str) -> Floats:
    if given is None:
        return np.ones(n_rows)
    if np.shape(given) != (n_rows,):
        raise DataMismatchError(f"{name} needs one number for each of {n_rows} rows, not shape {np.shape(given)}.")
    weight = np.array(as_numbers(given if isinstance(given, pd.Series) else np.asarray(given), name))
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.max() > 0):
        bad = ~(np.isfinite(weight) & (weight >= 0))
        found = f", but is {weight[bad][0]} in {first_row(bad)}" if bad.any() else ""
        raise DataMismatchError(f"{name} must be finite, not negative, and not 0 in every row{found}.")
    return weight


def require_same_order(X: Any, values: Any, name: str, y: Any = None) -> None:
    """Refuse `values` whose index says that they are in another order than the rows.

    A y that was renumbered goes by position, as it did in the fit. Other values may share its index.
    """
    if not isinstance(values, pd.Series | pd.DataFrame):
        return
    indexes = {
        label: table.index for label, table in (("X", X), ("y", y)) if isinstance(table, pd.Series | pd.DataFrame)
    }
    if any(index.equals(values.index) for index in indexes.values()):
        return
    for label, index in indexes.items():
        is_renumbered = any(each.equals(pd.RangeIndex(len(each))) for each in (index, values.index))
        if name == "y" and is_renumbered:
            return
        if len(index) == len(values) and index.isin(values.index).all() and values.index.isin(index).all():
            raise DataMismatchError(
                f"{label} and {name} have the same index in another order, but rows are paired by position. Pass "
                f"{name}.loc[{label}.index] to pair them by their index, or {name}.to_numpy() if they are in order."
            )
