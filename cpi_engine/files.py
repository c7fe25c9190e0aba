"""Outputs are written whole or not at all."""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from cpi_engine.errors import CPIError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete, with its mode. A pipe or a device is written into."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():
            whole = io.BytesIO()
            yield whole
            Path(path).write_bytes(whole.getvalue())
            return
        if is_write_protected(target):  # renaming over it would ask only the folder
            raise PermissionError(errno.EACCES, "The file is write-protected")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def is_write_protected(path: Path) -> bool:
    """Tell whether the file exists and must not change. Its mode counts for the superuser too."""
    return path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def require_writable(output: Path | None, *inputs: Path | None) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise CPIError(f"{output} cannot be written. Name a file in a folder that exists.")
    if is_write_protected(output):
        raise CPIError(f"{output} is write-protected. Name another file, or allow writing to it.")
    for path in filter(None, inputs):
        if output.resolve() == path.resolve() or (output.exists() and path.exists() and output.samefile(path)):
            raise CPIError(f"{output} is one of the inputs, or another output. Name another file.")
