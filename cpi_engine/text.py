"""Users' words in our messages."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

from cpi_engine.errors import CPIError


def listing(items: Iterable[object], most: int = 8, spell: Callable[[object], str] = repr, between: str = ", ") -> str:
    """The first few items, quoted, and how many more there are."""
    every = list(items)
    shown = between.join(map(spell, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most} more"


def unknown_choice(kind: str, given: object, choices: Iterable[str]) -> CPIError:
    """The error for a misspelt name."""
    valid = list(choices)
    guess = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(given), valid, n=1))
    return CPIError(f"Unknown {kind} {given!r}.{guess} Choose from {listing(valid, 12)}.")


def printable(text: object) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def quoted(name: object) -> str:
    return f"“{printable(name)}”"


def first_row(marked: Any) -> str:
    """The first of the marked rows, counted from 1."""
    return f"row {int(marked.argmax()) + 1}"
