"""Telling how far the work is. Unless it was asked for, a bar appears only if someone watches and must wait."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")
PATIENCE_SECONDS, SECONDS_PER_LINE = 2, 10


def with_bar(results: Iterator[Result], total: int, what: str, progress: bool | None) -> Iterator[Result]:
    return iter(_bar(results, total, what, progress)) if _has_bar(progress) else results


@contextmanager
def counting(most: int, what: str, progress: bool | None) -> Iterator[Callable[[int], Any]]:
    """Yield a function that counts work which may take minutes. Where nobody watches, it writes lines for a log."""
    if not _has_bar(progress):
        yield _Lines(most, what).update if progress is None else lambda _: None
        return
    with _bar(None, most, what, progress) as bar:
        yield bar.update
        bar.update(most - bar.n)


def _has_bar(progress: bool | None) -> bool:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return is_watched if progress is None else progress


def _bar(results: Iterator[Any] | None, total: int, what: str, progress: bool | None) -> Any:
    from tqdm import tqdm

    return tqdm(results, what, total, delay=0 if progress else PATIENCE_SECONDS)


class _Lines:
    def __init__(self, most: int, what: str) -> None:
        self.most, self.what, self.n_done = most, what, 0
        self.start = self.last = time.monotonic()

    def update(self, n_new: int) -> None:
        self.n_done += n_new
        if (now := time.monotonic()) - self.last >= SECONDS_PER_LINE:
            self.last = now
            print(f"{self.what}: {self.n_done} of at most {self.most}, after {now - self.start:.0f} s", file=sys.stderr)
