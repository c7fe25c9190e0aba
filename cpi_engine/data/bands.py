"""Parting rows by a column: into its own levels, or into bands of a number."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data.dates import with_dates_read
from cpi_engine.data.labels import MISSING_WORDS, Label
from cpi_engine.errors import DataMismatchError

N_BANDS = 5
MISSING_LEVEL, OTHER_LEVELS = "missing", "all others"
# Among many numbers, so many other texts may stand, such as "?" and "90+". Each stays a level.
MAX_STRAY = 5
CODE = re.compile(r"0\d")  # as in 007, which is a label and no number


class Levels(NamedTuple):
    """Holds the `labels`, each row's position among them, and whether it has a value.

    Where a number was cut into bands, `numbers` has its values, with NaN for none. Dates count by their ranks.
    """

    labels: list[Label]
    codes: Ints
    is_known: Bools
    numbers: Floats | None = None


def levels_of(given: Any, n_rows: int, name: str, *, max_numbers: int, max_labels: int) -> Levels:
    """Cut numbers or dates with more than `max_numbers` values into bands, and pool the rarest of many labels.

    Texts that differ only in letter case, spaces or Unicode form are one level, under their most frequent spelling.
    """
    if np.shape(given) != (n_rows,):
        raise DataMismatchError(
            f"{name} needs a column's name, or one value for each of {n_rows} rows, not shape {np.shape(given)}."
        )
    column = (given if isinstance(given, pd.Series) else pd.Series(np.asarray(given))).reset_index(drop=True)
    column = column.infer_objects()
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    strays = pd.Series(None, column.index, object)
    if is_category:
        column = _respelt(column.astype(object), column.cat.categories.tolist())
    elif column.dtype.kind not in "biufmM":
        column, strays = _read(_respelt(column.astype(object).map(str, na_action="ignore")), max_numbers)
    if column.dtype.kind in "iufmM" and column.nunique() > max_numbers:
        labels, codes = _bands(column)
        numbers = (column.rank() if column.dtype.kind in "mM" else column).to_numpy(float, na_value=np.nan)
    else:
        (labels, codes), numbers = _pooled(*_labels(column), max_labels), None
    stray_codes, stray_labels = pd.factorize(strays, sort=True)
    labels, codes = [*labels, *stray_labels], np.where(stray_codes < 0, codes, len(labels) + stray_codes)
    if (is_known := codes >= 0).all():
        return Levels(labels, codes, is_known, numbers)
    return Levels([*labels, _unused(MISSING_LEVEL, labels)], np.where(is_known, codes, len(labels)), is_known, numbers)


def crossed(one: Levels, other: Levels) -> Levels:
    """Make a level of each pair that occurs."""
    pairs, codes = np.unique(one.codes * len(other.labels) + other.codes, return_inverse=True)
    labels: list[Label] = [
        f"{one.labels[first]} × {other.labels[second]}"
        for first, second in zip(*divmod(pairs, len(other.labels)), strict=True)
    ]
    return Levels(labels, codes, one.is_known & other.is_known)


def is_missing_level(label: Label) -> bool:
    """Tell whether a level, or a part of a crossed one, stands for rows without a value."""
    return any(part.strip("()") == MISSING_LEVEL for part in str(label).split(" × "))


def _unused(name: str, labels: Sequence[Label]) -> str:
    return _unused(f"({name})", labels) if name in labels else name


def _respelt(column: pd.Series, in_order: Sequence[Any] | None = None) -> pd.Series:
    """Give each text its level's most frequent spelling, and return a category. Blank text is missing."""
    usual: dict[Any, Any] = {"": None}
    spellings = {}
    for cell in column.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist():
        tidy = " ".join(unicodedata.normalize("NFC", cell).split()) if isinstance(cell, str) else cell
        key = unicodedata.normalize("NFKC", tidy).casefold() if isinstance(cell, str) else cell
        spellings[cell] = usual.setdefault(key, tidy)
    labels = dict.fromkeys(spellings.get(cell) for cell in (sorted(spellings) if in_order is None else in_order))
    categories = pd.Index([label for label in labels if label is not None], object)
    return pd.Series(pd.Categorical(column.map(spellings).astype(object), categories))


def _read(texts: pd.Series, max_numbers: int) -> tuple[pd.Series, pd.Series]:
    """Read many texts as numbers or dates if they are such. Also return the stray ones among numbers."""
    labels, no_strays = texts.cat.categories.to_series(), pd.Series(None, texts.index, object)
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.count() > max_numbers and numbers.isna().sum() <= MAX_STRAY and not any(map(CODE.match, labels)):
        values = texts.astype(object).map(numbers).astype(float)
        is_stray = values.isna() & ~texts.astype(str).str.casefold().isin(MISSING_WORDS)
        return values, texts.astype(object).where(is_stray)
    if len(labels) > max_numbers and (dates := with_dates_read(texts.astype(object))).dtype.kind == "M":
        return dates, no_strays
    return texts, no_strays


def _labels(column: pd.Series) -> tuple[list[Label], Ints]:
    codes, labels = pd.factorize(column, sort=True)
    # A table file or a missing value turns whole numbers into floats.
    whole = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels.tolist()]
    return list(map(plain_label, whole)), codes


def plain_label(cell: Any) -> Label:
    """Return a cell in a type that JSON has."""
    return cell if isinstance(cell, bool | int | float) and abs(cell) < np.inf else str(cell)


def plain_cells(column: pd.Series) -> list[Label | None]:
    """Return a column's cells in types that JSON has, with None for the missing ones."""
    cells = zip(column.tolist(), column.isna(), strict=True)
    return [None if is_missing else plain_label(cell) for cell, is_missing in cells]


def _bands(column: pd.Series) -> tuple[list[Label], Ints]:
    """Cut at the quantiles. Equal values stay together, and each band is named by its least and greatest."""
    shares = (column.rank(method="average") - 0.5) / column.count()
    codes = pd.factorize(np.floor(N_BANDS * shares.to_numpy(float, na_value=np.nan)), sort=True)[0]
    ends = column[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"]).to_numpy(object)
    for digits in range(3, 18):
        labels: list[Label] = [" to ".join(dict.fromkeys(_short(end, digits) for end in pair)) for pair in ends]
        if len({_short(end, digits) for end in ends.ravel()}) == len(set(ends.ravel())):
            break
    return labels, codes


def _short(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, max(digits, len(f"{abs(value):.0f}")), fractional=False, trim="-")
    return str(value).removesuffix(" 00:00:00")


def _pooled(labels: list[Label], codes: Ints, most: int) -> tuple[list[Label], Ints]:
    if len(labels) <= most:
        return labels, codes
    kept = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[: most - 1])
    new_codes = np.full(len(labels) + 1, len(kept))
    new_codes[kept], new_codes[-1] = np.arange(len(kept)), -1
    return [*(labels[code] for code in kept), _unused(OTHER_LEVELS, labels)], new_codes[codes]
