"""R's objects in Python."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

import cpi_engine as cpi

# R stores 1:n as three numbers, so the limits on a file's size do not bound it.
MAX_SEQUENCE_LENGTH = 10**7


class Kind(IntEnum):
    """R's types have these numbers in a file."""

    SYMBOL = 1
    PAIRLIST = 2
    CLOSURE = 3
    ENVIRONMENT = 4
    PROMISE = 5
    CALL = 6
    SPECIAL = 7
    BUILTIN = 8
    STRING = 9
    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    COMPLEX = 15
    CHARACTER = 16
    DOTS = 17
    LIST = 19
    EXPRESSION = 20
    BYTE_CODE = 21
    POINTER = 22
    WEAK_REFERENCE = 23
    RAW = 24
    S4 = 25
    COMPACT = 238
    BASE_ENVIRONMENT = 241
    EMPTY_ENVIRONMENT = 242
    PERSISTENT = 247
    PACKAGE = 248
    NAMESPACE = 249
    BASE_NAMESPACE = 250
    MISSING_ARGUMENT = 251
    UNBOUND = 252
    GLOBAL_ENVIRONMENT = 253
    NULL = 254
    REFERENCE = 255


@dataclass(slots=True, eq=False, repr=False)
class RValue:
    """Holds one R object. A part that is absent is NULL, and false.

    `content` is an array for numbers, and a list for text, lists and calls. An environment has its frame and its hash
    table there, and a compact vector its form and its state.
    """

    kind: Kind
    content: Any = None
    attributes: "RValue | None" = None

    def __bool__(self) -> bool:
        return self.kind is not Kind.NULL

    def __getitem__(self, name: str) -> "RValue":
        return next((part for key, part in self.parts() if key == name), NULL)

    def attribute(self, name: str) -> "RValue":
        return NULL if self.attributes is None else self.attributes[name]

    def inherits(self, name: str) -> bool:
        return name in self.attribute("class").texts()

    def parts(self) -> Iterator[tuple[str | None, "RValue"]]:
        """Yield the names and members of a list, a call or an environment."""
        if self.kind is Kind.LIST:
            yield from zip(self.attribute("names").texts() or [None] * len(self.content), self.content, strict=True)
        elif self.kind is Kind.ENVIRONMENT:
            frame, hash_table = self.content
            for bucket in (frame, *hash_table.members()):
                yield from bucket.content if bucket.kind is Kind.PAIRLIST else ()
        elif self.kind in (Kind.PAIRLIST, Kind.CALL):
            yield from self.content

    def members(self) -> list["RValue"]:
        return [part for _, part in self.parts()]

    @property
    def symbol(self) -> str | None:
        return self.content if self.kind is Kind.SYMBOL else None

    def texts(self) -> list[Any]:
        """Return a character vector, with None for NA. Any other object has no texts."""
        values = self._vector()
        return values if isinstance(values, list) else []

    def numbers(self) -> np.ndarray:
        """Return a numeric or logical vector or array, with NaN for NA. Any other object has no numbers."""
        values = self._vector()
        if not isinstance(values, np.ndarray):
            return np.empty(0)
        shape = self.attribute("dim")
        return values.reshape(shape.numbers().astype(int), order="F") if shape else values

    def number(self) -> float | None:
        values = self.numbers()
        return values.item() if values.size == 1 and np.isfinite(values).all() else None

    def plain(self) -> Any:
        """Return the data as jsonlite would write it, with arrays for numbers, and labels for a factor."""
        if self.attributes is None and type(self.content) is np.ndarray:  # as most of a forest is
            return self.content[0] if len(self.content) == 1 else self.content
        if self.kind is Kind.LIST:
            if self.attribute("names"):
                return {name: part.plain() for name, part in self.parts()}
            return [part.plain() for part in self.content]
        values = self._vector()
        if isinstance(values, np.ndarray) and self.inherits("factor"):
            levels = self.attribute("levels").texts()
            values = [None if np.isnan(code) else levels[int(code) - 1] for code in values]
        elif isinstance(values, np.ndarray):
            values = self.numbers()
        if values is None:
            return {}
        return values[0] if len(values) == 1 and np.ndim(values) == 1 else values

    def _vector(self) -> np.ndarray | list[Any] | None:
        if self.kind in (Kind.DOUBLE, Kind.INTEGER, Kind.LOGICAL, Kind.CHARACTER):
            return self.content
        return self._expanded() if self.kind is Kind.COMPACT else None

    def _expanded(self) -> np.ndarray | list[Any] | None:
        description, state = self.content
        form = description.members()[0].symbol
        if form in ("compact_intseq", "compact_realseq"):
            length, start, step = state.numbers()
            if length > MAX_SEQUENCE_LENGTH:
                raise cpi.InvalidModelError(
                    f"The file claims a sequence of {length:.0f} numbers. Save the model again."
                )
            return start + step * np.arange(length)
        source = state.members()[0]
        if form != "deferred_string":
            return source._vector()
        write = number_text if source.kind is Kind.DOUBLE else "{:.0f}".format
        return [None if np.isnan(each) else write(each) for each in source.numbers().ravel("F")]


NULL = RValue(Kind.NULL)


def number_text(number: float) -> str:
    """Write up to 15 digits, with an exponent only where that is shorter: 1e+05, but 123456."""
    if not np.isfinite(number):
        return "NA" if np.isnan(number) else "Inf" if number > 0 else "-Inf"
    rounded = float(f"{number:.15g}")
    fixed = np.format_float_positional(rounded, trim="-")
    return min(fixed, np.format_float_scientific(rounded, trim="-", exp_digits=2), key=len)
