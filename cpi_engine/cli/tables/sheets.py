"""A text file or workbook as rows of text, and the search for its header."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cpi_engine.cli.tables.workbooks import WORKBOOK_SUFFIXES, Reading, Row, sheets
from cpi_engine.data import UNKNOWN, meaning, name_finder
from cpi_engine.errors import CPIError
from cpi_engine.limits import MAX_TEXT_BYTES, require_size, room_to_expand, too_expanded
from cpi_engine.text import listing, unknown_choice

SEPARATORS = (",", ";", "\t", "|", " ")
ROWS_SEARCHED = 60
AS_PARQUET = "Save the table as Parquet, or pass it in Python."


@dataclass(frozen=True)
class Dialect:
    """What the user says about a table file. None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


def read_rows(path: Path, names: Sequence[str], dialect: Dialect) -> tuple[list[Row], str | None]:
    """Return the header and the rows below it, without blank ones, and the separator of a text file.

    The header is the row with most of `names`.
    """
    workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    readings = sheets(path, dialect.sheet) if workbook else _separations(path, dialect)
    headers = {key: _find_header(list(islice(read(), ROWS_SEARCHED)), names) for key, read in readings.items()}
    best = max(headers, key=lambda key: headers[key][0])
    rivals = [key for key, (merit, _) in headers.items() if merit[0] == headers[best][0][0]]
    if workbook and len(rivals) > 1:
        raise CPIError(f"The sheets {listing(rivals)} of {path} fit the model equally. Choose one with --sheet.")
    rows = list(islice(readings[best](), headers[best][1], None))
    if len(rows) < 2:
        raise CPIError(f"{path} needs a header with the column names, and rows of data below it.")
    return rows, None if workbook else best


def _find_header(rows: list[Row], names: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best row does as a header, and its position."""
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0

    def merit(cells: list[str]) -> tuple[int, int]:
        find = name_finder(list(dict.fromkeys(cells)))
        words = sum(isinstance(meaning(cell), str) for cell in cells if cell.strip())
        return sum(find(name) != UNKNOWN for name in names), words if len(cells) >= usual - 1 else 0

    merits = [merit(cells) for _, cells in rows] or [(0, 0)]
    return max(merits), merits.index(max(merits))


def _separations(path: Path, dialect: Dialect) -> dict[str, Reading]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    require_size(path, MAX_TEXT_BYTES, AS_PARQUET)
    if opener is gzip.open:
        with gzip.open(path) as packed:  # seeking unpacks, but keeps nothing
            limit = min(room_to_expand(path.stat().st_size), MAX_TEXT_BYTES)
            if packed.seek(limit + 1) > limit:
                raise too_expanded(path, limit, AS_PARQUET)
    try:
        with opener(path, "rt", encoding=dialect.encoding, newline="") as file:
            text = file.read()
    except UnicodeError as error:
        raise CPIError(
            f"{path} is not text in {dialect.encoding.removesuffix('-sig')}. If it is a table, name its encoding: "
            "--encoding cp1252 for Excel's CSV on Windows, or --encoding utf-16 for its Unicode text. "
            "Save a data frame of R with write.csv."
        ) from error
    except LookupError as error:
        raise unknown_choice("encoding", dialect.encoding, ("utf-8", "cp1252", "latin-1", "utf-16")) from error
    given = {"tab": "\t", "\\t": "\t"}.get(dialect.separator or "", dialect.separator)
    if given is not None and len(given) != 1:
        raise CPIError(f"--separator takes one character, or the word tab, not {given!r}.")
    return {separator: partial(_split, text, separator) for separator in given or SEPARATORS}


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
