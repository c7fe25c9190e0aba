"""A feature, and how its column becomes the numbers that trees compare."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data.dates import holds_dates, time_since_1970
from cpi_engine.data.hashed_labels import hashed_codes
from cpi_engine.data.labels import MISSING, MISSING_WORDS, UNKNOWN, Label, encode_labels, meaning, plain_labels
from cpi_engine.errors import DataMismatchError, InvalidModelError, warn
from cpi_engine.pickles import public
from cpi_engine.text import first_row, listing


@public
@dataclass(frozen=True, kw_only=True)
class Feature:
    """One input column of a forest.

    Attributes
    ----------
    name
        None if the model was fitted without names. Columns are then taken by position.
    categories
        The labels of a categorical feature. A label's code is its position here, from 0.
    ordered
        The categories have an order, as those of an ordered factor do.
    coded
        The feature is categorical, but the model knows no labels: the column holds the codes.
    unknown
        What a label outside `categories` is: an ``"error"``, ``"missing"``, or an ``"extra"`` code
        after the known ones.
    missing_range
        Numbers in this closed interval count as missing, as NaN always does.
    refuses_missing
        The library has no rule for a missing value that a split can hold, so one is an error.
    absent_is_missing
        An entry that a sparse matrix does not store is missing, rather than 0.
    labels_lost
        The feature is `coded`, but was fitted on labels that the model did not keep. Numbers in new rows may be such
        labels, so they are refused unless they are 0, 1, ... without a gap.
    label_hashes
        The feature is categorical, and the model knows a label only by the low 32 bits of its text's CityHash64, in
        version 1.0. A label's code is the position of its hash here, and all other labels share the next code.
    time_unit
        If the column holds dates, the library counts them from 1970 in this unit: ``"D"``, ``"s"``, ``"ms"``, ``"us"``
        or ``"ns"``. With None, dates are an error.
    rounds_integer_arrays
        The library casts an integer array to float32, though not the integer columns of a frame.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> soil = cpi.Feature(name="soil", categories=("clay", "sand"))
    """

    name: str | None = None
    categories: tuple[Label, ...] | None = None
    ordered: bool = False
    coded: bool = False
    unknown: Literal["error", "missing", "extra"] = "error"
    missing_range: tuple[float, float] | None = None
    refuses_missing: bool = False
    absent_is_missing: bool = False
    rounds_integer_arrays: bool = False
    labels_lost: bool = False
    label_hashes: tuple[int, ...] | None = None
    time_unit: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.name is not None:
            object.__setattr__(self, "name", str(self.name))
        if self.categories is not None:
            object.__setattr__(self, "categories", plain_labels(self.categories, f"feature {self.name!r}"))
        if self.label_hashes is not None:
            object.__setattr__(self, "label_hashes", tuple(map(int, self.label_hashes)))
        if self.missing_range is not None:
            low, high = self.missing_range
            object.__setattr__(self, "missing_range", (float(low), float(high)))
        flags = (self.ordered, self.coded, self.refuses_missing, self.absent_is_missing, self.rounds_integer_arrays)
        if any(flag not in (True, False, None) for flag in flags):
            raise InvalidModelError(f"The flags of feature {self.name!r} must be True or False, not {listing(flags)}.")
        if self.time_unit not in (None, "D", "s", "ms", "us", "ns"):
            raise InvalidModelError(f"time_unit must be None, 'D', 's', 'ms', 'us' or 'ns', not {self.time_unit!r}.")
        if self.unknown not in ("error", "missing", "extra"):
            raise InvalidModelError(f"unknown must be 'error', 'missing' or 'extra', not {self.unknown!r}.")

    @property
    def is_categorical(self) -> bool:
        return self.coded or self.categories is not None or self.label_hashes is not None

    def encode(self, column: Any, name: str | None = None) -> Floats:
        """The column as float64 values or category codes, with NaN for missing. `name` is for messages.

        Examples
        --------
        >>> soil.encode(["sand", None, "clay"]).tolist()
        [1.0, nan, 0.0]
        """
        where = f"Column {name or self.name!r}"
        if self.categories is not None:
            values = self._label_codes(column, self.categories, where)
        elif self.label_hashes is not None:
            values = hashed_codes(column, self.label_hashes, where)
        elif self.coded and isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
            warn(
                f"{where} is categorical, but the model stores no labels for it. Its categories are taken "
                "in their present order, which must be the order they had in training."
            )
            values = np.where(column.isna(), np.nan, column.cat.codes)
        elif self.time_unit and holds_dates(column):
            values = time_since_1970(pd.Series(column, copy=False), self.time_unit, where)
        else:
            if self.rounds_integer_arrays and isinstance(column, np.ndarray) and column.dtype.kind in "iu":
                column = column.astype(np.float32)
            values = as_numbers(column, where)
        if self.missing_range is not None:
            low, high = self.missing_range
            values = np.where((low <= values) & (values <= high), np.nan, values)
        if self.refuses_missing and np.isnan(values).any():
            raise DataMismatchError(
                f"{where} has missing values, first in {first_row(np.isnan(values))}, and this model has no fixed side "
                "for them at its splits. Leave out or impute them as at training; or refit with a rule for them, and "
                "without surrogate splits."
            )
        return np.trunc(values) if self.coded else values

    def _label_codes(self, column: Any, categories: tuple[Label, ...], where: str) -> Floats:
        codes, unknown = encode_labels(column, categories)
        if unknown:
            problem = (
                f"{where} holds {listing(unknown)}, first in {first_row(codes == UNKNOWN)}, but the model knows only "
                f"{listing(categories)}."
            )
            if self.unknown == "error" or (categories and codes.max() < 0):
                raise DataMismatchError(f"{problem} Use the labels that the model was fitted with.")
            warn(f"{problem} These rows are routed as the library routes a new label.")
        if (codes == MISSING).any():
            words = [at for at, label in enumerate(categories) if meaning(label) in MISSING_WORDS]
            if lost := [categories[at] for at in words if not (codes == at).any()]:
                warn(
                    f"{where} has missing values, but never the model's label {listing(lost)}. If pandas took that "
                    "label for missing, read the file with keep_default_na=False."
                )
        stand_in = len(categories) if self.unknown == "extra" else np.nan
        return np.select([codes == MISSING, codes == UNKNOWN], [np.nan, stand_in], codes)


def as_numbers(column: Any, where: str) -> Floats:
    """A column of any dtype as float64, with NaN for missing. It may share memory with the column."""
    series = column if isinstance(column, np.ndarray | pd.Series) else pd.Series(column, copy=False)
    if series.dtype.kind in "biuf":
        if isinstance(series, np.ndarray):
            return np.asarray(series, dtype=np.float64)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    codes, found = pd.factorize(pd.Series(series, copy=False))
    numbers = [meaning(value) for value in found.tolist()]
    words = [number for number in numbers if isinstance(number, str) and number not in MISSING_WORDS]
    if words:
        first = numbers.index(words[0])
        way_on = "Turn dates into the numbers" if series.dtype.kind in "mM" else "Pass the values"
        raise DataMismatchError(
            f"{where} must hold numbers, but holds {listing([found[first]])} in {first_row(codes == first)}. "
            f"{way_on} that the model was fitted on."
        )
    return np.array([np.nan if isinstance(number, str) else number for number in numbers] + [np.nan])[codes]
