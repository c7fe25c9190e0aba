"""What results share in how they are shown: as text, as a notebook table, and in a plot."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.cells import cell_len

from cpi_engine.errors import CPIError
from cpi_engine.text import listing, printable, unknown_choice

WIDTH = 100
TOP = 30  # features in a plot
MAX_DECIMALS = MAX_LISTED = 12
LOSS_WORDS = {
    "auc": "1 - AUC",
    "concordance": "1 - concordance",
    "ndcg": "1 - NDCG",
    "pinball": "pinball loss",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
}


def describe_quantity(info: dict[str, Any]) -> str:
    loss = LOSS_WORDS.get(info["loss"], printable(info["loss"]))
    if power := info.get("tweedie_power"):
        loss += f" of power {power:g}"
    return f"scaled {loss}" if info.get("scale") else loss


def class_in_words(label: Any, target: str | None, classes: Sequence[Any]) -> str:
    """Name a class that is a number or a truth value by its target, so that 1 becomes "default"."""
    if isinstance(label, str) or not classes or not target:
        return str(label)
    if set(classes) == {0, 1} and target != "y":
        return target if label else f"not {target}"
    return f"{target} = {label}"


class Page(NamedTuple):
    """A page has a heading, then any warnings, tables by their titles, and notes."""

    heading: str
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    warnings: Sequence[str] = ()

    def text(self) -> str:
        tables = [f"{title}\n{text_table(table)}".lstrip("\n") for title, table in self.tables.items()]
        warnings = "\n".join(wrap(f"Warning: {warning}") for warning in self.warnings)
        return "\n\n".join(filter(None, [self.heading, warnings, *tables, "\n".join(map(wrap, self.notes))]))

    def html(self) -> str:
        heading = escape(self.heading).replace("\n", "<br>")
        tables = "".join(
            (f"<p>{escape(title)}</p>" if title else "") + table.map(format_cell).to_html(border=0)
            for title, table in self.tables.items()
        )
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        warnings = "".join(f"<p><strong>Warning:</strong> {escape(warning)}</p>" for warning in self.warnings)
        # The class keeps Jupyter from reading a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>{warnings}{tables}{notes}</div>'


def wrap(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def format_cell(value: object) -> str:
    if not isinstance(value, float):
        return printable(value)
    return "-" if value != value else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def plain_number(value: float, size: float | None = None) -> str:
    """Write a number without an exponent, to the third digit of itself or of a `size` that it stands beside."""
    size = abs(value) if size is None else size
    if not np.isfinite(value):
        return "-"
    decimals = 2 - int(np.floor(np.log10(size))) if 0 < size < np.inf else 0
    return f"{round(value, decimals) + 0.0:,.{min(max(decimals, 0), MAX_DECIMALS)}f}"


def text_table(table: pd.DataFrame) -> str:
    """Words to the left and numbers to the right, however wide their characters."""
    columns = []
    for name, column in [(table.index.name or "", table.index), *table.items()]:
        cells = [printable(name), *map(format_cell, column.tolist())]
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        numeric = pd.api.types.is_numeric_dtype(column)
        columns.append([gap + cell if numeric else cell + gap for gap, cell in zip(gaps, cells, strict=True)])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def group_notes(groups: Mapping[str, Sequence[str]]) -> list[str]:
    """For the groups whose names do not already list their members."""
    unlisted = {name: members for name, members in groups.items() if name != " + ".join(members)}
    return [f"The group {name!r} is {listing(members, MAX_LISTED, str)}." for name, members in unlisted.items()]


def leading(values: pd.Series, top: int | None) -> pd.Index:
    """The features with the largest values, in that order."""
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise CPIError(f"top must be None for all features, or a whole number from 1, not {top!r}.")
    return values.sort_values(ascending=False, kind="stable").index[:top]


def require_kind(kind: str, kinds: tuple[str, ...]) -> None:
    if kind not in kinds:
        raise unknown_choice("kind of plot", kind, kinds)
