"""What the user must be told about a result. Code looks at a note's code and level, and never at its wording."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from cpi_engine.errors import CollapsedGridWarning, warn

Level = Literal["note", "warning"]


@dataclass(frozen=True)
class Note:
    """A note is listed with the result. One of the level "warning" is also raised as a warning."""

    code: str
    text: str
    level: Level = "note"
    model: str | None = None

    def about(self, model: str) -> "Note":
        """Say which of several models it concerns, unless it says so already."""
        return self if self.model else replace(self, text=f"Model {model!r}: {self.text}", model=model)


def warning(code: str, text: str) -> Note:
    return Note(code, text, "warning")


def texts(notes: Iterable[Note], level: Level) -> list[str]:
    """Return the text of each note of this level, once."""
    return list(dict.fromkeys(note.text for note in notes if note.level == level))


def raise_warnings(notes: Iterable[Note]) -> None:
    for note in dict.fromkeys(notes):
        if note.level == "warning":
            warn(CollapsedGridWarning(note.text) if note.code == "collapsed_grid" else note.text)
