"""The numbers and bytes in what R has serialized, in its binary formats or as text."""

import codecs
import io
import struct
from typing import Protocol

import numpy as np

MISSING_INTEGER = -(2**31)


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
