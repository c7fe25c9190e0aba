"""What X's columns hold, as far as X itself shows. It is the same whichever model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cpi_engine.arrays import Floats
from cpi_engine.data.alignment import is_sparse
from cpi_engine.data.dates import holds_dates, likeliest_dates
from cpi_engine.data.feature import Feature, as_numbers
from cpi_engine.data.labels import MISSING_WORDS, meaning
from cpi_engine.data.sample import Sample, make_sample
from cpi_engine.data.target import Target
from cpi_engine.data.transform import Transform

# So few distinct texts serve well as labels, whatever they say. Of more, this share or number may be stray cells.
MAX_LABELS, MAX_STRAY, FEW_STRAY = 32, 0.05, 3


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
    labels or hash them, so is a number.
    """
    inputs = inputs or [Feature()] * len(names)
    features = [Feature()] * len(names)
    has_hashes = any(feature.label_hashes is not None for feature in inputs)
    if not is_sparse(table) and (isinstance(table, pd.DataFrame) or table.dtype.kind not in "biuf" or has_hashes):
        frame = pd.DataFrame(table, copy=False)
        described = [_described(column, taken) for (_, column), taken in zip(frame.items(), inputs, strict=True)]
        features = [feature for feature, _ in described]
        table = pd.DataFrame(dict(enumerate(values for _, values in described)), frame.index, copy=False)
    sample = make_sample(Description(tuple(features), tuple(targets)), table, y, weight, held_out=held_out)
    return replace(sample, names=names)


def _described(column: pd.Series, taken_as: Feature) -> tuple[Feature, Floats]:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if taken_as.label_hashes is not None:
        taken_as.encode(column)  # which refuses labels that are spelt otherwise than in training
    only_labels = taken_as.labels_lost or taken_as.label_hashes is not None
    if is_category and column.dtype.ordered:
        return Feature(ordered=True), np.where(column.isna(), np.nan, column.cat.codes)
    if column.dtype.kind in "biuf" and not only_labels:
        return Feature(), as_numbers(column, "X")
    if (times := _times_of_type(column)) is not None:
        return Feature(time_unit="s"), _seconds(times)
    # Text also stands for cells that cannot be compared, such as lists.
    text = column.astype(object).map(str).where(column.notna())
    codes, labels = pd.factorize(text, sort=True)
    holds_labels = only_labels or (taken_as.categories and infer_dtype(column) == "string")
    if not (is_category or holds_labels) and (read := _read(pd.Series(labels, dtype=object))):
        feature, values = read
        return feature, np.append(values, np.nan)[codes]
    # Numbered in the order of their text, so that neither the order of the rows nor the dtype plays a part.
    return Feature(coded=True), np.where(codes < 0, np.nan, codes)


def _times_of_type(column: pd.Series) -> pd.Series | None:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind in "mM":
        return column
    return pd.to_timedelta(column) if infer_dtype(column) == "timedelta" else None


def _seconds(times: pd.Series) -> Floats:
    return ((times - times.min()) / pd.Timedelta(seconds=1)).to_numpy(np.float64, na_value=np.nan)


def _read(texts: pd.Series) -> tuple[Feature, Floats] | None:
    """Read a column's distinct texts as numbers or as dates, or return None if they are labels.

    Among many numbers or dates, a few stray cells count as missing.
    """
    meanings = [meaning(text) for text in texts]
    n_read = sum(word not in MISSING_WORDS for word in meanings)
    n_needed = n_read if n_read <= MAX_LABELS else n_read - max(MAX_STRAY * n_read, FEW_STRAY)
    numbers = np.array([np.nan if isinstance(number, str) else number for number in meanings], np.float64)
    if np.count_nonzero(~np.isnan(numbers)) >= n_needed:
        return Feature(), numbers
    may_be_dates = n_read > MAX_LABELS or holds_dates(texts)
    if may_be_dates and likeliest_dates(texts[:: len(texts) // 50 + 1]).notna().mean() > 0.5:
        dates = likeliest_dates(texts)
        if dates.count() >= n_needed:
            return Feature(time_unit="s"), _seconds(dates)
    return None
