"""What the command says on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from cpi_engine.text import printable

CHECK_FAILED, BAD_INPUT = 1, 2


def say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def show_warning() -> Callable[..., None]:
    """A stand-in for `warnings.showwarning` that says each warning once, without a source line."""
    once = cache(say)
    return lambda message, *_: once(f"Warning: {message}")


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
