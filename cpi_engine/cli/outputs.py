"""Where a command's result goes, and in which format."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from cpi_engine.cli.messages import WARNED
from cpi_engine.cli.options import Format, OutputFlags
from cpi_engine.errors import CPIError
from cpi_engine.files import replacing, require_writable
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import Content, Page, Result, as_json, main_table, page_of
from cpi_engine.text import printable

FORMAT_OF_ENDING = {".csv": Format.csv, ".json": Format.json}


class Outputs:
    """Checks a command's outputs before its work, so that none fails after it or replaces one of the `inputs`."""

    def __init__(self, flags: OutputFlags, *inputs: Path | None) -> None:
        require_writable(flags.output, *inputs)
        require_writable(flags.plot, flags.output, *inputs)
        if flags.plot is not None:
            _require_drawable(flags.plot)
        self.output, self.plot = flags.output, flags.plot
        self.form = flags.form or FORMAT_OF_ENDING.get(flags.output.suffix.lower() if flags.output else "")

    def write(self, result: Result, draw: Callable[..., Any]) -> None:
        self.draw(draw)
        self.write_one_of(page_of(result), main_table(result), result.__getstate__())

    def draw(self, draw: Callable[..., Any]) -> None:
        if self.plot is not None:
            figure = draw(ax=new_figure()).figure
            with replacing(self.plot) as file:
                figure.savefig(file, format=self.plot.suffix.lower()[1:], dpi=150)

    def write_one_of(self, page: Page, table: pd.DataFrame, content: Content) -> None:
        if self.form is Format.json:
            text = as_json(content)
        elif self.form is Format.csv:
            text = as_csv(table)
        else:
            # Warnings have gone to stderr. A file keeps them too.
            notes = [note for note in page.notes if self.output or note not in WARNED]
            warnings = [warning for warning in page.warnings if self.output or warning not in WARNED]
            text = page._replace(notes=notes, warnings=warnings).text() + "\n"
        if self.output is None:
            sys.stdout.write(text)
        else:
            with replacing(self.output) as file:
                file.write(text.encode())


def as_csv(table: pd.DataFrame) -> str:
    inert = table.rename(index=_inert, columns=_inert).apply(lambda column: column.map(_inert))
    return inert.to_csv(lineterminator="\n")


def _inert(name: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if not isinstance(name, str):
        return name
    return f"'{printable(name)}" if name.lstrip().startswith(("=", "+", "-", "@")) else printable(name)


def _require_drawable(plot: Path) -> None:
    figure, ending = new_figure(), plot.suffix.lower()[1:]
    if ending not in figure.canvas.get_supported_filetypes():
        raise CPIError(f"--plot tells the format from the ending, such as .png, .svg or .pdf, not from {plot}.")
    figure.text(0, 0, "trial")
    try:
        figure.savefig(io.BytesIO(), format=ending, dpi=10)
    except Exception as error:  # some formats need another program, as PGF needs TeX
        raise CPIError(f"{plot} cannot be drawn here ({error}). Use .png, .svg or .pdf.") from error
