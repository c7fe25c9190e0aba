"""Universal Binary JSON, as far as XGBoost writes it. Its own reader trusts the counts in a file."""

import struct
from typing import Any

import numpy as np

NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
CONSTANTS = {b"T": True, b"F": False, b"Z": None}


class Ubjson:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in NUMBERS:
            return struct.unpack(NUMBERS[marker], self._take(struct.calcsize(NUMBERS[marker])))[0]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker != b"{":
            return CONSTANTS[marker]
        entries = {}
        while not self._skips(b"}"):
            key = self._text()
            entries[key] = self.value()
        return entries

    def _array(self) -> list[Any]:
        kind = self._take(1) if self._skips(b"$") else None
        if self._skips(b"#"):
            count = self.value()
            return self._numbers(kind, count) if kind else [self.value() for _ in range(count)]
        items = []
        while not self._skips(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self.value()).decode()

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        kind = np.dtype(NUMBERS[marker])
        return np.frombuffer(self._take(count * kind.itemsize), kind).tolist()

    def _skips(self, marker: bytes) -> bool:
        found = self.content.startswith(marker, self.position)
        self.position += found
        return found

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.content) - self.position:
            raise ValueError("it ends before the data that it announces")
        self.position += size
        return self.content[self.position - size : self.position]
