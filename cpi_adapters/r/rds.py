"""Opening an .rds or .RData file. Nothing in it is run."""

import bz2
import gzip
import lzma
import re
from pathlib import Path
from typing import Any, BinaryIO

import cpi_engine as cpi
from cpi_adapters.r.advice import export_line
from cpi_adapters.r.serialization import unserialize
from cpi_adapters.r.streams import BinaryStream, TextStream
from cpi_adapters.r.values import RValue

SUFFIXES = (".rds", ".rdata", ".rda")
OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZSTD = b"\x28\xb5\x2f\xfd"
HEADER = re.compile(rb"(RD[XAB][23]\r?\n)?(X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n|B\n[\2\3]\0\0\0)")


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
