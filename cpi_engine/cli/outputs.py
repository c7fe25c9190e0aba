"""Results as text, and where they go."""

import io
import json
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cpi_engine.errors import CPIError
from cpi_engine.files import replacing, require_writable
from cpi_engine.plots.canvas import new_figure
from cpi_engine.text import printable

if TYPE_CHECKING:
    import pandas as pd


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def as_csv(table: "pd.DataFrame") -> str:
    return (
        table.rename(index=_inert, columns=_inert).apply(lambda column: column.map(_inert)).to_csv(lineterminator="\n")
    )


def _inert(name: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if not isinstance(name, str):
        return name
    return f"'{printable(name)}" if name.lstrip().startswith(("=", "+", "-", "@")) else printable(name)


def as_json(kind: str, **parts: Any) -> str:
    """Frames become objects by row and column, and NaN becomes null."""

    def plain(part: Any) -> Any:
        if not hasattr(part, "to_dict"):
            return part
        part = part.astype(object).where(part.notna(), None)
        return part.to_dict() if part.ndim == 1 else part.to_dict("index")

    content = {"format": kind, "format_version": 1, **{name: plain(part) for name, part in parts.items()}}
    return json.dumps(content, allow_nan=False) + "\n"


def require_plottable(plot: Path | None, *others: Path | None) -> None:
    require_writable(plot, *others)
    if plot is None:
        return
    figure, ending = new_figure(), plot.suffix.lower()[1:]
    if ending not in figure.canvas.get_supported_filetypes():
        raise CPIError(f"--plot tells the format from the ending, such as .png, .svg or .pdf, not from {plot}.")
    figure.text(0, 0, "trial")
    try:
        figure.savefig(io.BytesIO(), format=ending, dpi=10)
    except Exception as error:  # some formats need another program, as PGF needs TeX
        raise CPIError(f"{plot} cannot be drawn here ({error}). Use .png, .svg or .pdf.") from error


def save_plot(draw: Callable[..., Any], plot: Path | None) -> None:
    if plot is not None:
        figure = draw(ax=new_figure()).figure
        with replacing(plot) as file:
            figure.savefig(file, format=plot.suffix.lower()[1:], dpi=150)


def emit(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text.encode())
