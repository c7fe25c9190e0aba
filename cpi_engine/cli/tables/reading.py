"""A table file as a frame. The forest already knows its columns, and which of them hold labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cpi_engine.cli.tables.numbers import parse_columns
from cpi_engine.cli.tables.sheets import Dialect, read_rows
from cpi_engine.cli.tables.workbooks import Row
from cpi_engine.data import CODE, MISSING, MISSING_WORDS, UNKNOWN, Label, encode_labels, known_spellings, name_finder
from cpi_engine.errors import CPIError, import_extra
from cpi_engine.limits import require_expansion

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_table(
    path: Path,
    expected: Mapping[str, Sequence[Label] | None],
    dialect: Dialect,
    *,
    only_expected: bool = False,
    as_text: Sequence[str] = (),
    as_codes: Sequence[str] = (),
    hashed: Mapping[str, Sequence[int]] | None = None,
) -> pd.DataFrame:
    """`expected` maps the names of the columns that are wanted to their labels, or to None for numbers. Those
    named in `as_text` stay text, since long identifiers would lose digits as numbers. Those in `as_codes` do if
    they have a cell such as 007. `hashed` holds the hashes of those whose labels the model knows only so."""
    path.open("rb").close()  # a missing file is reported the same way for every format
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            about = import_extra("pyarrow.parquet", "parquet", "Reading Parquet").read_metadata(path)
            require_expansion(path, 8 * about.num_rows * about.num_columns, "Pass the table in Python.")
            return pd.read_parquet(path)
        rows, separator = read_rows(path, list(expected), dialect)
    except CPIError:
        raise
    except MemoryError:
        raise
    except Exception as error:
        raise CPIError(
            f"{path} cannot be read as a table ({error}). Pass a whole CSV, Parquet or Excel file, under the "
            "usual ending of its name."
        ) from error

    header, cells = _columns(path, rows)
    find = name_finder(header)
    wanted = {find(name): labels for name, labels in expected.items() if find(name) != UNKNOWN}
    numeric = [at for at in range(len(header)) if wanted.get(at) is None and (at in wanted or not only_expected)]
    columns: dict[int, object] = dict(enumerate(cells))
    columns |= parse_columns(
        {at: cells[at] for at in numeric}, dialect.decimal, may_group=separator in (";", "\t", "|")
    )
    columns |= {at: _as_labels(cells[at], labels) for at, labels in wanted.items() if labels is not None}
    coded = [at for at in map(find, as_codes) if at != UNKNOWN and any(CODE.match(cell.strip()) for cell in cells[at])]
    for at in {*map(find, as_text), *coded} - {UNKNOWN}:
        columns[at] = [None if cell.strip().casefold() in MISSING_WORDS else cell.strip() for cell in cells[at]]
    for name, hashes in (hashed or {}).items():
        if (at := find(name)) != UNKNOWN:
            spellings = known_spellings(set(cells[at]), hashes)
            columns[at] = [spellings.get(cell, cell or None) for cell in cells[at]]
    return pd.DataFrame(columns).set_axis(header, axis=1)


def _columns(path: Path, rows: list[Row]) -> tuple[list[str], list[tuple[str, ...]]]:
    (_, header), *body = rows
    header = [name.strip() for name in header]
    if all(len(cells) == len(header) + 1 for _, cells in body) and any(cells[-1].strip() for _, cells in body):
        header.insert(0, "")  # R's write.table leaves the row names without a heading
    named = [at for at, name in enumerate(header) if name and name != "Unnamed: 0"]
    for line, cells in body:
        if len(cells) <= max(named, default=0) or "".join(cells[len(header) :]).strip():
            raise CPIError(
                f"Line {line} of {path} has {len(cells)} cells, but the header has {len(header)}. Mend or remove "
                "that line, or name the separator with --separator."
            )
    columns = list(zip(*(cells for _, cells in body), strict=False))
    return [header[at] for at in named], [columns[at] for at in named]


def _as_labels(cells: Sequence[str], labels: Sequence[Label]) -> pd.Series:
    """The model's own labels, in their own types. Other cells stay text, unless all are numbers."""
    codes, _ = encode_labels(cells, labels)
    numbers = parse_columns({0: cells}, ".")[0] if not any(isinstance(label, str) for label in labels) else None
    others = np.array(cells, object) if numbers is None or numbers.dtype == object else numbers
    known = np.array([*labels, None], object)[np.maximum(codes, MISSING)]
    known[codes == MISSING] = np.nan
    return pd.Series(np.where(codes == UNKNOWN, others, known)).infer_objects()
