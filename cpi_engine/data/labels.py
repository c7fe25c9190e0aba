"""Matching a user's labels and column names with a model's, which files and libraries spell differently."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.errors import InvalidModelError
from cpi_engine.text import listing

Label = str | int | float | bool
MISSING, UNKNOWN = -1, -2
MISSING_WORDS = frozenset({"", "na", "nan", "n/a", "#n/a", "null", "none", "<na>"})


def plain_labels(labels: Iterable[Any], owner: str) -> tuple[Label, ...]:
    """Distinct labels of the types that a forest file can hold."""
    values = (label.item() if isinstance(label, np.number | np.bool_) else label for label in labels)
    plain = tuple(label if isinstance(label, bool | int | float) else str(label) for label in values)
    if len(set(plain)) < len(plain) or any(label != label for label in plain):
        raise InvalidModelError(f"The labels of {owner} must be distinct and not NaN: {listing(plain)}.")
    return plain


def meaning(label: object) -> float | str:
    """What a label stands for, whether it was read as text, a number or a truth value."""
    word = str(label).strip().casefold()
    if word in ("true", "false"):
        return float(word == "true")
    try:
        return float(word) if word not in MISSING_WORDS else word
    except ValueError:
        return word


def encode_labels(column: Any, labels: Sequence[Label]) -> tuple[Ints, list[Any]]:
    """Each value's position among `labels`, or MISSING or UNKNOWN; and the unknown values."""
    codes, found = pd.factorize(pd.Series(column, copy=False))
    values = found.tolist()
    find = finder(labels, lambda label: label, str, meaning)
    positions = [find(value) for value in values]
    for index, value in enumerate(values):
        if positions[index] == UNKNOWN and str(value).strip().casefold() in MISSING_WORDS:
            positions[index] = MISSING
    unknown = [value for value, position in zip(values, positions, strict=True) if position == UNKNOWN]
    return np.array([*positions, MISSING])[codes], unknown


def finder(known: Sequence[Any], *spellings: Callable[[Any], Hashable]) -> Callable[[Any], int]:
    """A function from a value to its position in `known`, under the first spelling that singles one out."""
    tables: list[dict[Hashable, list[int]]] = [defaultdict(list) for _ in spellings]
    for spell, table in zip(spellings, tables, strict=True):
        for position, item in enumerate(known):
            table[spell(item)].append(position)

    def find(value: Any) -> int:
        matches = (table.get(spell(value), []) for spell, table in zip(spellings, tables, strict=True))
        return next((match[0] for match in matches if len(match) == 1), UNKNOWN)

    return find


def name_finder(names: Sequence[object]) -> Callable[[object], int]:
    """Find a column by its name, also in another letter case or as R or a library rewrote it.

    They put a dot or an underscore for a symbol. One symbol never stands for another: x<5 is not x>5.
    """
    known = list(names)
    find = finder(
        known,
        str,
        lambda name: re.sub(r"[\W_]", "_", str(name).strip()),
        lambda name: re.sub(r"[\W_]", "_", _plain_name(name)),
        lambda name: re.sub(r"[\s._]", "", _plain_name(name)) or str(name),
    )

    def find_without_changing_symbols(name: object) -> int:
        position = find(name)
        symbols = {
            tuple(re.findall(r"[^\w\s.]", str(each))) for each in (name, name if position < 0 else known[position])
        }
        return position if len(symbols - {()}) < 2 else UNKNOWN

    return find_without_changing_symbols


def _plain_name(name: object) -> str:
    # R puts an X before a name that does not start with a letter.
    return re.sub(r"^X(?=[\d\W_])", "", str(name).strip()).casefold()
