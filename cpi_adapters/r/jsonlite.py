"""R's vectors as jsonlite writes them. From a saved file they come alike, but with arrays for numbers."""

import mmap
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi

# Of Date and POSIXct.
TIME_UNITS = ("D", "s")


def file_mentions(model: Any, *keys: str) -> bool:
    """Whether the model is a JSON file that holds one of the keys."""
    if not isinstance(model, Path) or not model.is_file():
        return False
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return b"{" in text[:16] and any(text.find(f'"{key}"'.encode()) >= 0 for key in keys)


def vector(value: Any) -> list[Any]:
    """An R vector. jsonlite writes one of length 1 as a scalar, and NULL as {}."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return (
        list(value)
        if isinstance(value, list | tuple)
        else []
        if value is None or (isinstance(value, dict) and not value)
        else [value]
    )


def numbers(value: Any) -> np.ndarray:
    """A numeric vector or matrix, in which jsonlite spells NA, NaN and Inf as words."""
    if isinstance(value, np.ndarray):
        return value
    try:
        return np.array(vector(value), dtype=np.float64)
    except ValueError:
        words = np.array(vector(value), dtype=object)
        return np.where(words == "NA", np.nan, words).astype(np.float64)


def require_all_digits(
    path: Path, text: bytes, values: np.ndarray, export: str, *, asked_for_all: bool = False
) -> None:
    """Notice an export that rounded the trees' `values`, which silently moves rows to other leaves."""
    finite = values[np.isfinite(values)]
    unharmed = np.all((finite * 16 % 1 == 0) & (np.abs(finite) < 2**31))  # four decimals hold these exactly
    if unharmed or re.search(rb"[\[,:\s-]0?\.?0*[1-9](\.?\d){15}", text):
        return
    if not re.search(rb"[\[,:\s-]0?\.?0*[1-9](\.?\d){13}", text):
        if asked_for_all:  # then the numbers are simply short
            return
        raise cpi.InvalidModelError(
            f"The numbers in {path} were rounded, as jsonlite does to 4 digits by default. That changes splits "
            f"and leaves. Export the forest again with:\n  {export}"
        )
    warnings.warn(
        f"The numbers in {path} were rounded to 15 digits, which can move a row that lies on a split. jsonlite before "
        f"1.8.5 never writes more. Update it if need be, and export the forest again with:\n  {export}",
        stacklevel=2,
    )


def factor_levels(value: Any) -> tuple[Any, ...]:
    """addNA() makes NA a level of its own, which R prints as <NA>."""
    return tuple("<NA>" if level is None else level for level in vector(value))


def set_bits(mask: float) -> list[int]:
    return [bit for bit in range(int(mask).bit_length()) if int(mask) >> bit & 1]
