"""A workbook's sheets as rows of text."""

import re
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from cpi_engine.errors import CPIError, import_extra
from cpi_engine.limits import MAX_SHEET_CELLS, MAX_TEXT_BYTES, require_expansion, require_size, unzipped_size
from cpi_engine.text import unknown_choice

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
AS_CSV = "Save the table alone, as CSV."

Row = tuple[int, list[str]]  # its line number, and its cells
Reading = Callable[[], Iterator[Row]]


def sheets(path: Path, wanted: str | None) -> dict[str, Reading]:
    _require_limits(path)
    book = import_extra("python_calamine", "excel", "Reading a workbook").CalamineWorkbook.from_path(path)
    if wanted not in (None, *book.sheet_names):
        raise unknown_choice("sheet", wanted, book.sheet_names)

    def read(name: str) -> Iterator[Row]:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        texts = ([_cell_text(cell) for cell in row] for row in rows)
        return ((line, cells) for line, cells in enumerate(texts, 1) if "".join(cells).strip())

    return {name: partial(read, name) for name in book.sheet_names if wanted in (None, name)}


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _require_limits(path: Path) -> None:
    """The reader allocates the whole rectangle up to the last cell, however empty, and aborts if it cannot."""
    require_size(path, MAX_TEXT_BYTES, AS_CSV)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        require_expansion(path, unzipped_size(archive), AS_CSV)
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            text = archive.read(name)
            n_rows = n_columns = 0
            for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', text):
                n_rows, n_columns = max(n_rows, int(cell[2])), max(n_columns, _column_number(cell[1]))
            if n_rows * n_columns > MAX_SHEET_CELLS:
                raise CPIError(
                    f"A sheet of {path} spans {n_rows:,} rows by {n_columns:,} columns, and the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Clear any stray cell far from the table. {AS_CSV}"
                )


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
