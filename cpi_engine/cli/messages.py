"""What the command says on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cpi_engine.text import printable

CHECK_FAILED, BAD_INPUT = 1, 2
WARNED: set[str] = set()


def say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def show_warning(message: object, *_: Any, **__: Any) -> None:
    """Stand in for `warnings.showwarning`, and say each warning once, without a source line."""
    if str(message) not in WARNED:
        WARNED.add(str(message))
        say(f"Warning: {message}")


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait if numba finds no compiled code on disk."""
    from numba.core import event

    once = cache(say)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once("Compiling for this machine. That takes some seconds, once if the code can be stored.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
