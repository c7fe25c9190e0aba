"""R's format for objects, which the manual R Internals describes under "Serialization Formats".

Each item starts with an integer that holds its type and some flags. Functions, promises and byte code are passed over.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.advice import export_line
from cpi_adapters.r.values import NULL, Kind, RValue

MISSING_INTEGER = -(2**31)
TYPE_BITS, HAS_ATTRIBUTES, HAS_TAG = 0xFF, 1 << 9, 1 << 10
TEXT_IS_LATIN_1, TEXT_IS_UTF_8 = 1 << 14, 1 << 15
C_LOCALE = "ANSI_X3.4-1968"
KINDS = {kind.value: kind for kind in Kind}
PAIRS = {Kind.PAIRLIST, Kind.CALL, Kind.CLOSURE, Kind.PROMISE, Kind.DOTS}
CONSTANTS = {
    Kind.NULL: NULL,
    **{kind: RValue(kind) for kind in (Kind.MISSING_ARGUMENT, Kind.UNBOUND, Kind.BASE_NAMESPACE)},
    **{kind: RValue(kind) for kind in (Kind.GLOBAL_ENVIRONMENT, Kind.EMPTY_ENVIRONMENT, Kind.BASE_ENVIRONMENT)},
}
# Byte code stores its calls in a way of its own, with these further types.
SHARED_CALL, CALL_AGAIN, WITH_ATTRIBUTES = 244, 243, (240, 239)
COMPILED_PAIRS = (Kind.PAIRLIST, Kind.CALL, SHARED_CALL, *WITH_ATTRIBUTES)
# A forest can have a million vectors of nothing but doubles, half of them empty, so these have a short way.
PLAIN_DOUBLES, NO_DOUBLES = Kind.DOUBLE.value, RValue(Kind.DOUBLE, np.empty(0))
SUFFIXES = (".rds", ".rdata", ".rda")
OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZSTD = b"\x28\xb5\x2f\xfd"
HEADER = re.compile(rb"(RD[XAB][23]\r?\n)?(X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n|B\n[\2\3]\0\0\0)")


class Stream(Protocol):
    """Every read raises an error if the content ends too soon."""

    def integer(self) -> int: ...

    def integers(self, count: int) -> np.ndarray: ...

    def doubles(self, count: int) -> np.ndarray: ...

    def text(self, size: int) -> bytes: ...

    def raw(self, size: int) -> bytes: ...


class BinaryStream:
    """Reads the format XDR if `order` is ">", and the native format if it is "<"."""

    def __init__(self, content: bytes, start: int, order: str) -> None:
        self._content, self._position = content, start
        self._unpack = struct.Struct(f"{order}i").unpack_from
        self._int32, self._float64 = np.dtype(f"{order}i4"), np.dtype(f"{order}f8")

    def integer(self) -> int:
        self._position += 4
        return self._unpack(self._content, self._position - 4)[0]

    def integers(self, count: int) -> np.ndarray:
        return np.frombuffer(self._content, self._int32, count, self._advance(4 * count))

    def doubles(self, count: int) -> np.ndarray:
        return np.frombuffer(self._content, self._float64, count, self._advance(8 * count)).astype(np.float64)

    def raw(self, size: int) -> bytes:
        start = self._advance(size)
        return self._content[start : start + size]

    text = raw

    def _advance(self, size: int) -> int:
        start = self._position
        if not 0 <= size <= len(self._content) - start:
            raise EOFError("it ends before the data that it claims")
        self._position += size
        return start


class TextStream:
    """Reads what R writes with ascii = TRUE: one value on each line."""

    def __init__(self, content: bytes, start: int) -> None:
        self._lines = io.BytesIO(content)
        self._lines.seek(start)

    def integer(self) -> int:
        word = self._line()
        return MISSING_INTEGER if word == b"NA" else int(word)

    def integers(self, count: int) -> np.ndarray:
        return np.array([self.integer() for _ in range(count)], np.int32)

    def doubles(self, count: int) -> np.ndarray:
        words = (self._line().decode().replace("NA", "NaN") for _ in range(count))
        return np.array([float.fromhex(word) if "x" in word else float(word) for word in words])

    def text(self, size: int) -> bytes:
        # R escapes as C does, and of those escapes Python lacks only that of the question mark.
        escaped = b"\\\\".join(part.replace(b"\\?", b"?") for part in self._line().split(b"\\\\"))
        return codecs.decode(escaped, "unicode_escape").encode("latin-1")

    def raw(self, size: int) -> bytes:
        return bytes(int(self._line(), 16) for _ in range(size))

    def _line(self) -> bytes:
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise EOFError("it ends before the data that it claims")
        return line.rstrip(b"\r\n")


def unserialize(stream: Stream) -> RValue:
    """Read one object from a stream that stands just after the two letters that name its format."""
    version, _writer, _oldest_reader = stream.integers(3)
    encoding = stream.text(stream.integer()).decode() if version == 3 else C_LOCALE
    return _Unserializer(stream, "utf-8" if encoding == C_LOCALE else encoding).item()


class _Unserializer:
    def __init__(self, stream: Stream, encoding: str) -> None:
        self.stream, self.encoding = stream, encoding
        self.references: list[RValue] = []

    def item(self, flags: int | None = None) -> RValue:
        flags = self.stream.integer() if flags is None else flags
        if flags == PLAIN_DOUBLES:
            length = self.stream.integer()
            return RValue(Kind.DOUBLE, self.stream.doubles(length)) if length else NO_DOUBLES
        kind = KINDS[flags & TYPE_BITS]
        if kind in CONSTANTS:
            return CONSTANTS[kind]
        if kind is Kind.REFERENCE:
            return self.references[(flags >> 8 or self.stream.integer()) - 1]
        if kind in PAIRS:
            return self._pairs(kind, flags)
        made = RValue(kind)
        self._fill(made, flags)
        if flags & HAS_ATTRIBUTES or kind in (Kind.ENVIRONMENT, Kind.COMPACT):
            made.attributes = self.item()
        return made

    def _fill(self, made: RValue, flags: int) -> None:
        """Read an item's content. What can be referred to again is numbered first, since it may contain itself."""
        stream = self.stream
        match made.kind:
            case Kind.DOUBLE:
                made.content = stream.doubles(self._length())
            case Kind.INTEGER | Kind.LOGICAL:
                values = stream.integers(self._length())
                made.content = np.where(values == MISSING_INTEGER, np.nan, values)
            case Kind.LIST | Kind.EXPRESSION:
                made.content = [self.item() for _ in range(self._length())]
            case Kind.CHARACTER:
                made.content = [self._text(stream.integer()) for _ in range(self._length())]
            case Kind.STRING:
                made.content = self._text(flags)
            case Kind.SYMBOL:
                self.references.append(made)
                made.content = self._text(stream.integer())
            case Kind.ENVIRONMENT:
                self.references.append(made)
                _is_locked, _parent = stream.integer(), self.item()
                made.content = [self.item(), self.item()]
            case Kind.COMPACT:
                made.content = [self.item(), self.item()]
            case _:
                self._pass_over(made)

    def _pass_over(self, made: RValue) -> None:
        stream = self.stream
        match made.kind:
            case Kind.NAMESPACE | Kind.PACKAGE | Kind.PERSISTENT:
                self.references.append(made)
                stream.integer()
                self._skip(self._length())
            case Kind.POINTER | Kind.WEAK_REFERENCE:
                self.references.append(made)
                self._skip(2 if made.kind is Kind.POINTER else 0)
            case Kind.SPECIAL | Kind.BUILTIN:
                stream.text(stream.integer())
            case Kind.COMPLEX:
                stream.doubles(2 * self._length())
            case Kind.RAW:
                stream.raw(self._length())
            case Kind.BYTE_CODE:
                stream.integer()
                self._skip_byte_code()

    def _pairs(self, kind: Kind, flags: int) -> RValue:
        """Read a linked list in a loop, since it may be longer than recursion allows."""
        made = RValue(kind, [])
        while flags & TYPE_BITS in PAIRS:
            attributes = self.item() if flags & HAS_ATTRIBUTES else NULL
            if not made.content:
                made.attributes = attributes
            tag = self.item() if flags & HAS_TAG else NULL
            made.content.append((tag.symbol, self.item()))
            flags = self.stream.integer()
        if end := self.item(flags):
            made.content.append((None, end))
        return made

    def _length(self) -> int:
        length = self.stream.integer()
        if length < 0:  # that is how R starts a vector of over 2 billion, which no file within the limits holds
            raise ValueError(f"a vector claims the length {length}")
        return length

    def _text(self, flags: int) -> Any:
        size = self.stream.integer()
        if size == -1:
            return None
        encoding = "latin-1" if flags & TEXT_IS_LATIN_1 else "utf-8" if flags & TEXT_IS_UTF_8 else self.encoding
        # Text that is never looked at, such as a function's source, need not be valid.
        return self.stream.text(size).decode(encoding, "replace")

    def _skip(self, count: int) -> None:
        for _ in range(count):
            self.item()

    def _skip_byte_code(self) -> None:
        self.item()
        for _ in range(self._length()):
            if (code := self.stream.integer()) == Kind.BYTE_CODE:
                self._skip_byte_code()
            else:
                self._skip_constant(code)

    def _skip_constant(self, code: int) -> None:
        while code in COMPILED_PAIRS:
            if code == SHARED_CALL:
                _position, code = self.stream.integers(2)
            self._skip(2 if code in WITH_ATTRIBUTES else 1)
            self._skip_constant(self.stream.integer())
            code = self.stream.integer()
        if code == CALL_AGAIN:
            self.stream.integer()
        else:
            self.item()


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


def read_r_file(path: Path) -> RValue:
    """Return the saved object. A workspace is a list of its objects."""
    with _opened(path) as file:
        content = file.read()
    if content.startswith(ZSTD):
        raise cpi.UnsupportedModelError(f"{path} is compressed with zstd, which only R reads. {export_line(path)}")
    if not (header := HEADER.match(content)):
        raise cpi.InvalidModelError(f"{path} was not written by R's saveRDS or save. Save the model again.")
    start = content.index(b"\n", header.start(2)) + 1
    if header[2].startswith(b"A"):
        return unserialize(TextStream(content, start))
    return unserialize(BinaryStream(content, start, ">" if header[2].startswith(b"X") else "<"))
