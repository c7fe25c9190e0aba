"""Parting rows by a column: into its own levels, or into bands of a number."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data.dates import with_dates_read
from cpi_engine.data.labels import Label
from cpi_engine.errors import DataMismatchError

N_BANDS = 5
MISSING_LEVEL, OTHER_LEVELS = "missing", "all others"


class Levels(NamedTuple):
    """Holds the `labels`, and each row's position among them. They `are_bands` if a number was cut."""

    labels: list[Label]
    codes: Ints
    are_bands: bool = False


def levels_of(given: Any, n_rows: int, name: str, *, max_numbers: int, max_labels: int) -> Levels:
    """Cut numbers or dates with more than `max_numbers` values into bands, and pool the rarest of many labels."""
    if np.shape(given) != (n_rows,):
        raise DataMismatchError(
            f"{name} needs a column's name, or one value for each of {n_rows} rows, not shape {np.shape(given)}."
        )
    column = (given if isinstance(given, pd.Series) else pd.Series(np.asarray(given))).reset_index(drop=True)
    column = with_dates_read(column.infer_objects()) if column.nunique() > max_numbers else column.infer_objects()
    is_ordered = column.dtype.kind in "iufmM"
    if is_ordered and column.nunique() > max_numbers:
        levels = _bands(column)
    else:
        has_order = is_ordered or column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype)
        codes, labels = pd.factorize(column if has_order else column.map(str, na_action="ignore"), sort=True)
        # A table file or a missing value turns whole numbers into floats.
        whole = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels.tolist()]
        levels = _pooled(Levels(list(map(plain_label, whole)), codes), max_labels)
    if (levels.codes < 0).any():
        codes = np.where(levels.codes < 0, len(levels.labels), levels.codes)
        return Levels([*levels.labels, MISSING_LEVEL], codes, levels.are_bands)
    return levels


def plain_label(cell: Any) -> Label:
    """Return a cell in a type that JSON has."""
    return cell if isinstance(cell, bool | int | float) and abs(cell) < np.inf else str(cell)


def _bands(column: pd.Series) -> Levels:
    """Cut at the quantiles. Equal values stay together, and each band is named by its least and greatest."""
    shares = (column.rank(method="average") - 0.5) / column.count()
    codes = pd.factorize(np.floor(N_BANDS * shares.to_numpy(float, na_value=np.nan)), sort=True)[0]
    ends = column[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"]).to_numpy(object)
    for digits in range(3, 18):
        labels: list[Label] = [" to ".join(dict.fromkeys(_short(end, digits) for end in pair)) for pair in ends]
        if len({_short(end, digits) for end in ends.ravel()}) == len(set(ends.ravel())):
            break
    return Levels(labels, codes, are_bands=True)


def _short(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, max(digits, len(f"{abs(value):.0f}")), fractional=False, trim="-")
    return str(value).removesuffix(" 00:00:00")


def _pooled(levels: Levels, most: int) -> Levels:
    if len(levels.labels) <= most:
        return levels
    kept = np.sort(np.argsort(-np.bincount(levels.codes[levels.codes >= 0]), kind="stable")[: most - 1])
    new_codes = np.full(len(levels.labels) + 1, len(kept))
    new_codes[kept], new_codes[-1] = np.arange(len(kept)), -1
    return Levels([*(levels.labels[code] for code in kept), OTHER_LEVELS], new_codes[levels.codes])
