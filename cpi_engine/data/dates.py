"""Dates, also as text."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.errors import DataMismatchError

DATE = re.compile(r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}")


def as_dates(column: pd.Series, where: str) -> pd.Series:
    """With the year first, or with the day or the month first if only one of the two fits every row."""
    text = column.astype(str).str.strip().where(column.notna())
    readings = _readings(text)
    whole = [dates for dates in readings if dates.count() == text.count()]
    if not whole:
        row = (max(readings, key=pd.Series.count).isna() & text.notna()).argmax()
        raise DataMismatchError(
            f"{where} holds {column.iloc[row]!r} in row {row + 1}, which is no date like the others. Write all dates "
            "alike, best as in 2024-01-31."
        )
    if not whole[0].equals(whole[-1]):
        row = (whole[0].ne(whole[-1]) & text.notna()).argmax()
        raise DataMismatchError(
            f"{where} holds dates such as {column.iloc[row]!r}, in which the day or the month may come first. Write "
            "them with the year first, as in 2024-01-31."
        )
    return whole[0]


def likeliest_dates(text: pd.Series) -> pd.Series:
    """Read as many of the texts as possible, with NaT for the rest.

    If the day or the month may come first, the reading with fewer days of the month is taken, as for monthly data.
    """
    return max(_readings(text.str.strip()), key=lambda dates: (dates.count(), -dates.dt.day.nunique()))


def with_dates_read(column: pd.Series) -> pd.Series:
    """Return a column of text as dates if every cell is one, and else as it is."""
    if column.dtype.kind != "O" or not holds_dates(column):
        return column
    dates = likeliest_dates(column.astype(str).where(column.notna()))
    return dates if dates.count() == column.count() else column


def _readings(text: pd.Series) -> list[pd.Series]:
    readings = [_parsed(text, format="ISO8601")]
    if readings[0].count() < text.count():
        readings += [_parsed(text, dayfirst=dayfirst) for dayfirst in (True, False)]
    return readings


def _parsed(text: pd.Series, **how: Any) -> pd.Series:
    """Times with an offset are put in UTC."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the order of day and month, which the caller checks
        return pd.to_datetime(text, errors="coerce", utc=True, **how).dt.tz_localize(None)


def holds_dates(column: Any) -> bool:
    """Judged by its type, or by its first value."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":  # a wide table asks this of every column
        return False
    series = pd.Series(column, copy=False)
    if series.dtype.kind != "O":
        return series.dtype.kind == "M"
    return any(DATE.match(str(value).strip()) for value in series.dropna().iloc[:1])


def time_since_1970(column: pd.Series, unit: str, where: str) -> Floats:
    dates = (
        as_dates(column, where) if column.dtype.kind == "O" else pd.to_datetime(column, utc=True).dt.tz_localize(None)
    )
    return (dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, unit)  # type: ignore[call-overload]
