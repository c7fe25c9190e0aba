"""What X's columns hold, as far as X itself shows. It is the same whichever model reads them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cpi_engine.arrays import Floats
from cpi_engine.data.alignment import is_sparse
from cpi_engine.data.feature import Feature, as_numbers
from cpi_engine.data.sample import Sample, make_sample
from cpi_engine.data.target import Target
from cpi_engine.data.transform import Transform
from cpi_engine.errors import DataMismatchError


@dataclass
class Description:
    """A `Signature` that needs no model."""

    features: tuple[Feature, ...]
    targets: tuple[Target, ...]
    transform: Transform | None = None


def described_sample(
    table: Any,
    names: list[str],
    targets: Sequence[Target],
    y: Any,
    weight: Any,
    held_out: bool,
    inputs: Sequence[Feature] = (),
) -> Sample:
    """Code a table of just the model's input columns, which are reported under `names`.

    Where the model's `inputs` have labels, text is a label even if it reads as a number. Where they have lost their
    labels, so is a number.
    """
    inputs = inputs or [Feature()] * len(names)
    features = [Feature()] * len(names)
    if not is_sparse(table) and (isinstance(table, pd.DataFrame) or table.dtype.kind not in "biuf"):
        frame = pd.DataFrame(table, copy=False)
        described = [_described(column, taken) for (_, column), taken in zip(frame.items(), inputs, strict=True)]
        features = [feature for feature, _ in described]
        table = pd.DataFrame(dict(enumerate(values for _, values in described)), frame.index, copy=False)
    sample = make_sample(Description(tuple(features), tuple(targets)), table, y, weight, held_out=held_out)
    return replace(sample, names=names)


def _described(column: pd.Series, taken_as: Feature) -> tuple[Feature, Floats]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return Feature(), np.where(column.isna(), np.nan, column.cat.codes)
    if column.dtype.kind in "mM":
        return Feature(), ((column - column.min()) / pd.Timedelta(seconds=1)).to_numpy(np.float64, na_value=np.nan)
    holds_labels = taken_as.labels_lost or (taken_as.categories and infer_dtype(column) == "string")
    if not (isinstance(column.dtype, pd.CategoricalDtype) or holds_labels):
        with suppress(DataMismatchError):
            return Feature(), as_numbers(column, "X")
    # Numbered in the order of their text, so that neither the order of the rows nor the dtype plays a part.
    codes, _ = pd.factorize(column.astype(str).where(column.notna()), sort=True)
    return Feature(coded=True), np.where(codes < 0, np.nan, codes)
