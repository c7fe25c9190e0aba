"""How large a file may be. Each check is made before the memory is spent."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path
from typing import Any

from cpi_engine.errors import CPIError

GIB = 1 << 30
MAX_TEXT_BYTES, MAX_FILE_BYTES = 2 * GIB, 64 * GIB
# Any file may expand to the first size. Beyond that, only by this factor.
FREE_EXPANSION, MAX_EXPANSION = GIB // 2, 200
MAX_SHEET_CELLS = 50_000_000
OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def require_size(path: Path, limit: int, advice: str, error: type[CPIError] = CPIError) -> None:
    if (size := path.stat().st_size) > limit:
        raise error(f"{path} has {size / GIB:.1f} GiB, and the limit for such a file is {limit // GIB} GiB. {advice}")


def room_to_expand(packed: int) -> int:
    return min(max(FREE_EXPANSION, MAX_EXPANSION * packed), MAX_FILE_BYTES)


def too_expanded(path: Path, limit: int, advice: str, error: type[CPIError] = CPIError) -> CPIError:
    return error(f"{path} expands past {limit / GIB:.1f} GiB, which is the limit for a file of its size. {advice}")


def require_expansion(path: Path, expanded: int, advice: str, error: type[CPIError] = CPIError) -> None:
    if expanded > (limit := room_to_expand(path.stat().st_size)):
        raise too_expanded(path, limit, advice, error)


def unzipped_size(archive: zipfile.ZipFile) -> int:
    """As the archive claims. Python reads no more than that."""
    return sum(member.file_size for member in archive.infolist())


def require_unpacked_size(path: Path, start: bytes, advice: str, error: type[CPIError] = CPIError) -> None:
    """For a compressed stream, which does not say how long it is. `start` is the file's first bytes."""
    limit = min(room_to_expand(path.stat().st_size), MAX_TEXT_BYTES)
    for opener in (opener for magic, opener in OPENERS.items() if start.startswith(magic)):
        with opener(path) as file:
            while file.read(1 << 20):
                if file.tell() > limit:
                    raise too_expanded(path, limit, advice, error)
