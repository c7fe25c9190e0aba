"""A result as text and as a notebook table."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.cells import cell_len

from cpi_engine.text import printable

WIDTH = 100
STATUS_MEANINGS = {
    "unused": "no scored tree splits on the feature.",
    "collapsed": "hardly any row could move, so the value says nothing.",
    "shrunk": "many rows could not move, so only about the share 'movable' of the value is left.",
    "determined": "the other features leave it almost no room to vary, as with a duplicated column.",
    "unconditioned": "in most trees nothing was held fixed, so the value is close to the marginal one.",
}
MOST_DECIMALS = 12
LOSS_WORDS = {
    "auc": "1 - AUC",
    "concordance": "1 - concordance",
    "ndcg": "1 - NDCG",
    "pinball": "pinball loss",
    "poisson": "Poisson deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
}


def describe_method(info: dict[str, Any]) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in info["settings"].items() if value is not None)
    return printable(f"{info['method']} ({settings})" if settings else info["method"])


def describe_quantity(info: dict[str, Any]) -> str:
    loss = LOSS_WORDS.get(info["loss"], printable(info["loss"]))
    if power := info.get("tweedie_power"):
        loss += f" of power {power:g}"
    return f"scaled {loss}" if info.get("scale") else loss


def describe_loss(info: dict[str, Any]) -> str:
    rows = "out-of-bag" if info["rows"] == "oob" else "held-out"
    drawn = "exact" if info["n_repeats"] is None else f"n_repeats={info['n_repeats']}"
    return f"Rise in {describe_quantity(info)} on {rows} rows, {drawn}"


def describe(info: dict[str, Any]) -> str:
    left_out = f" ({info['trees_left_out']} left out: no row to score)" if info["trees_left_out"] else ""
    why = ", since the grid was too fine" if info.get("grid_failed_for") else ""
    return (
        f"{'Noising' if 'rule' in info['settings'] else 'Permutation'} importance, method "
        f"{describe_method(info)}{why}\n{describe_loss(info)}, over {info['trees_scored']} trees{left_out}"
    )


def footnotes(table: pd.DataFrame, info: dict[str, Any]) -> list[str]:
    present = set(table["status"])
    legend = [f"{status}: {meaning}" for status, meaning in STATUS_MEANINGS.items() if status in present]
    if "p_value" in table:
        legend.append(
            "p_value is one-sided, for a value above 0. Under a conditional method, a feature must also pass "
            "the test of need of cpi explain. p_adjusted is Holm's correction over the features."
        )
    return list(dict.fromkeys(legend + info["notes"] + info["warnings"]))


def as_text(table: pd.DataFrame, info: dict[str, Any]) -> str:
    return Page(describe(info), {"": table}, footnotes(table, info)).text()


def as_html(table: pd.DataFrame, info: dict[str, Any]) -> str:
    return Page(describe(info), {"": table}, footnotes(table, info)).html()


class Page(NamedTuple):
    """A heading, tables by their titles, and notes."""

    heading: str
    tables: dict[str, pd.DataFrame]
    notes: list[str]

    def text(self) -> str:
        tables = [f"{title}\n{text_table(table)}".lstrip("\n") for title, table in self.tables.items()]
        return "\n\n".join(filter(None, [self.heading, *tables, "\n".join(map(wrap, self.notes))]))

    def html(self) -> str:
        heading = escape(self.heading).replace("\n", "<br>")
        tables = "".join(
            (f"<p>{escape(title)}</p>" if title else "") + table.map(format_cell).to_html(border=0)
            for title, table in self.tables.items()
        )
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        # The class keeps Jupyter from reading a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>{tables}{notes}</div>'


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
    return f"{round(value, decimals) + 0.0:,.{min(max(decimals, 0), MOST_DECIMALS)}f}"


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
    return [f"The group {name!r} is {', '.join(own)}." for name, own in groups.items() if name != " + ".join(own)]
