"""The values in an .rds or .RData file. The library rdata parses it, and nothing in it is run."""

import bz2
import gzip
import lzma
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.advice import Preprocessing, export_line

SUFFIXES = (".rds", ".rdata", ".rda")
OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZSTD = b"\x28\xb5\x2f\xfd"
HEADER = re.compile(rb"(RD[XAB][23]\r?\n)?(X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n|B\n[\2\3]\0\0\0)")
# R stores 1:n as three numbers, so the limits on a file's size do not bound it.
LONGEST_SEQUENCE = 10**7
TEXT_IS_LATIN_1, TEXT_IS_UTF_8 = 1 << 2, 1 << 3
C_LOCALE = "ANSI_X3.4-1968"


def is_r_file(model: Any) -> bool:
    if not isinstance(model, Path) or not model.is_file():
        return False
    if model.suffix.lower() in SUFFIXES:
        return True
    with _opened(model) as file:
        return bool(HEADER.match(file.read(16)))


def _opened(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        start = file.read(8)
    return next((opener for magic, opener in OPENERS.items() if start.startswith(magic)), open)(path, "rb")


def read_r_file(path: Path) -> "RValue":
    """The saved object. A workspace is a list of its objects."""
    try:
        from rdata.parser import parse_data
    except ImportError as error:
        raise cpi.CPIError(
            "Reading R's files needs rdata, from the extra cpi-engine[r]. Install it with: pip install rdata"
        ) from error
    with _opened(path) as file:
        content = file.read()
    if content.startswith(ZSTD):
        raise cpi.UnsupportedModelError(f"{path} is compressed with zstd, which only R reads. {export_line(path)}")
    if not (header := HEADER.match(content)):
        raise cpi.InvalidModelError(f"{path} was not written by R's saveRDS or save. Save the model again.")
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parse_data(content, expand_altrep=False, extension=".RData" if header[1] else ".rds")
    except (ValueError, NotImplementedError) as error:
        raise _unparsed(path, content) from error
    return RValue(parsed.object, parsed.extra.encoding or "utf-8")


def _unparsed(path: Path, content: bytes) -> cpi.CPIError:
    """rdata cannot parse R's base namespace, nor a promise. The names in the file still tell what it holds."""
    if b"knnSummary" in content:  # a field of every preProcess, which holds base::mean
        return Preprocessing.of_caret([]).refusal(path)
    if b"cforest" in content or b"RandomForest" in content:
        return cpi.UnsupportedModelError(f"{path} holds a cforest, whose files only R reads. {export_line(path)}")
    return cpi.InvalidModelError(
        f"{path} is damaged, or holds something that only R reads, such as the frame of the function that fitted the "
        f"model. {export_line(path)}"
    )


@dataclass(frozen=True)
class RValue:
    """One R object, converted only as far as it is asked for. A part that is absent is NULL, and false."""

    parsed: Any
    encoding: str

    def __post_init__(self) -> None:
        if self.parsed is not None and self.parsed.referenced_object is not None:
            object.__setattr__(self, "parsed", self.parsed.referenced_object)

    @property
    def kind(self) -> str:
        """R's own name of the type."""
        return "NILVALUE" if self.parsed is None else self.parsed.info.type.name

    def __bool__(self) -> bool:
        return self.kind not in ("NILVALUE", "NIL")

    def __getitem__(self, name: str) -> "RValue":
        return next((part for key, part in self.parts() if key == name), self._value(None))

    def attribute(self, name: str) -> "RValue":
        if not self:
            return self
        return self._value(self.parsed.value[2] if self.kind == "ALTREP" else self.parsed.attributes)[name]

    def inherits(self, name: str) -> bool:
        return name in self.attribute("class").texts()

    def parts(self) -> Iterator[tuple[str | None, "RValue"]]:
        """The names and members of a list, a call or an environment."""
        if self.kind == "VEC":
            names = self.attribute("names").texts() or [None] * len(self.parsed.value)
            yield from zip(names, map(self._value, self.parsed.value), strict=True)
        elif self.kind == "ENV":
            yield from self._value(self.parsed.value.frame).parts()
            for _, bucket in self._value(self.parsed.value.hash_table).parts():
                yield from bucket.parts()
        elif self.kind in ("LIST", "LANG"):
            link = self
            while link.kind in ("LIST", "LANG"):
                tag, (first, rest) = self._value(link.parsed.tag), link.parsed.value
                yield tag.symbol if tag else None, self._value(first)
                link = self._value(rest)

    def members(self) -> list["RValue"]:
        return [part for _, part in self.parts()]

    @property
    def symbol(self) -> str | None:
        return self._text(self.parsed.value) if self.kind == "SYM" else None

    def texts(self) -> list[Any]:
        """A character vector, with None for NA. Any other object has no texts."""
        values = self._vector()
        return values if isinstance(values, list) else []

    def numbers(self) -> np.ndarray:
        """A numeric or logical vector or array, with NaN for NA. Any other object has no numbers."""
        values = self._vector()
        if not isinstance(values, np.ndarray):
            return np.empty(0)
        shape = self.attribute("dim").numbers().astype(int)
        return values.reshape(shape, order="F") if len(shape) else values

    def number(self) -> float | None:
        values = self.numbers()
        return values.item() if values.size == 1 and np.isfinite(values).all() else None

    def plain(self) -> Any:
        """Data as jsonlite would write it, with arrays for numbers: a factor as its labels, one value as a scalar."""
        if self.kind == "VEC":
            if self.attribute("names"):
                return {name: part.plain() for name, part in self.parts()}
            return [part.plain() for part in self.members()]
        values = self._vector()
        if isinstance(values, np.ndarray) and self.parsed.info.object and (levels := self.attribute("levels").texts()):
            values = [None if np.isnan(code) else levels[int(code) - 1] for code in values]
        elif isinstance(values, np.ndarray) and self.parsed.info.attributes:
            values = self.numbers()
        if values is None:
            return {}
        return values[0] if len(values) == 1 and np.ndim(values) == 1 else values

    def _vector(self) -> np.ndarray | list[Any] | None:
        kind = self.kind
        if kind in ("REAL", "INT", "LGL"):
            values = self.parsed.value
            return values if kind == "REAL" else np.ma.filled(values.astype(np.float64), np.nan)
        if kind == "STR":
            return [self._text(each) for each in self.parsed.value]
        return self._expanded() if kind == "ALTREP" else None

    def _expanded(self) -> np.ndarray | list[Any] | None:
        """A vector that R stored in a compact form."""
        form, state = self._value(self.parsed.value[0]).members()[0].symbol, self._value(self.parsed.value[1])
        if form in ("compact_intseq", "compact_realseq"):
            length, start, step = state.numbers()
            if length > LONGEST_SEQUENCE:
                raise cpi.InvalidModelError(
                    f"The file claims a sequence of {length:.0f} numbers. Save the model again."
                )
            return start + step * np.arange(length)
        source = self._value(state.parsed.value[0])
        return [f"{each:.15g}" for each in source.numbers()] if form == "deferred_string" else source._vector()

    def _text(self, parsed: Any) -> str | None:
        if parsed.value is None:
            return None
        if parsed.info.gp & TEXT_IS_LATIN_1:
            return parsed.value.decode("latin-1")
        is_marked = parsed.info.gp & TEXT_IS_UTF_8 or self.encoding == C_LOCALE
        return parsed.value.decode("utf-8" if is_marked else self.encoding)

    def _value(self, parsed: Any) -> "RValue":
        return RValue(parsed, self.encoding)
