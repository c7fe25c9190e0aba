"""Columns of text as numbers, to the last bit, with either decimal mark."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cpi_engine.data import MISSING_WORDS, meaning
from cpi_engine.errors import CPIError
from cpi_engine.text import unknown_choice

OTHER_MARK = {".": ",", ",": "."}
# A number written with each decimal mark, and perhaps with its digits in groups.
WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+|\d+|(?=[{mark}]\d))([{mark}]\d*)?([eE][-+]?\d+)?"  # noqa: RUF001
    )
    for mark, other in OTHER_MARK.items()
}


def parse_columns(
    columns: Mapping[int, Sequence[str]], decimal: str | None, *, may_group: bool = False
) -> dict[int, np.ndarray]:
    """Return each column as numbers if all its cells are numbers, TRUE, FALSE or missing, and otherwise as text.

    In a file that `may_group` thousands by points, as one with semicolons may, some cell must show that it does not.
    """
    if decimal not in (None, *OTHER_MARK):
        raise unknown_choice("decimal mark", decimal, OTHER_MARK)
    if not decimal and not any("," in "".join(cells) for cells in columns.values()):
        dotted = (cell for cells in columns.values() for cell in cells if "." in cell)
        if not may_group or any(_examples([cell]).keys() == {"."} for cell in dotted):
            decimal = "."
    if decimal:
        return {key: _parse(cells, decimal) for key, cells in columns.items()}
    examples = {key: _examples(cells) for key, cells in columns.items()}
    in_table = {marks for found in examples.values() for marks in found}
    return {key: _parse(cells, _decimal_mark(examples[key], in_table, may_group)) for key, cells in columns.items()}


def _examples(cells: Sequence[str]) -> dict[str, str]:
    """A cell that only a decimal point explains, one that only a comma does, and one that either does."""
    found: dict[str, str] = {}
    for cell in cells:
        if "." in cell or "," in cell:
            found.setdefault("".join(mark for mark, form in WRITTEN_WITH.items() if form.fullmatch(cell.strip())), cell)
    return found


def _decimal_mark(examples: dict[str, str], in_table: set[str], may_group: bool) -> str:
    """A column's own cells decide, or else the rest of the table."""
    own, general = examples.keys() & OTHER_MARK, in_table & OTHER_MARK.keys()
    if len(own) > 1:
        raise CPIError(f"A column mixes decimal marks, as in {examples['.']!r} and {examples[',']!r}. Use only one.")
    if own or len(general) == 1:
        return (own or general).pop()
    if ".," in examples and (general or may_group or "," in examples[".,"]):
        raise CPIError(
            f"The mark in {examples['.,']!r} may be a decimal mark or may group thousands. "
            "Name the decimal mark with --decimal , or --decimal ."
        )
    return "."


def _parse(cells: Sequence[str], mark: str) -> np.ndarray:
    if mark == ".":
        try:
            return np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            pass
    values = {cell: _value(cell, mark) for cell in set(cells)}
    numeric = not any(isinstance(value, str) for value in values.values())
    return np.array([values[cell] for cell in cells], np.float64 if numeric else object)


def _value(cell: str, mark: str) -> float | str:
    word = cell.strip().replace("−", "-")
    if WRITTEN_WITH[mark].fullmatch(word):
        return float(re.sub(rf"[^-+\deE{mark}]", "", word).replace(mark, "."))
    value = meaning(word)
    return np.nan if value in MISSING_WORDS else cell if isinstance(value, str) else value
