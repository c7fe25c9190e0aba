"""Tables as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cpi_engine as cpi
from cpi_engine.cli.tables.reading import read_table
from cpi_engine.cli.tables.sheets import Dialect

EXPECTED = {"Solar.R": None, "soil type": ("007", "7", "None", "é"), "sunny": None}
CLEAN = "Solar.R,soil type,sunny\n0.1,007,TRUE\nNA,None,FALSE\n-1234.5,é,TRUE\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("0.1", "0,1").replace("1234.5", "1234,5")
LINES = CLEAN.splitlines()
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "grouped digits": SEMICOLONS.replace("1234", "1.234"),
    "quoted decimal commas": CLEAN.replace("0.1", '"0,1"').replace("-1234.5", '"-1234,5"'),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and blank rows": "Field trial, 2024\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "header case and spaces": CLEAN.replace(LINES[0], " solar r , SOIL_TYPE,Sunny"),
    "row names with a heading": "\n".join(f'"{at or ""}",{line}' for at, line in enumerate(LINES)),
    "row names without": "\n".join(f"{at},{line}" if at else line for at, line in enumerate(LINES)),
    "trailing separators": "\n".join(f"{line}," if at else line for at, line in enumerate(LINES)),
    "other words": CLEAN.replace("NA", "").replace("TRUE", "true").replace("FALSE", "False"),
}


def read(path, content=None, **dialect):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, EXPECTED, Dialect(**dialect))


def assert_is_clean(frame):
    expected = pd.DataFrame({0: [0.1, np.nan, -1234.5], 1: ["007", "None", "é"], 2: [1.0, 0.0, 1.0]})
    pd.testing.assert_frame_equal(frame.set_axis(expected.columns, axis=1), expected, check_exact=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_reads_as_the_clean_file(tmp_path, variant):
    assert_is_clean(read(tmp_path / "data.csv", VARIANTS[variant]))


def test_gzip_and_parquet(tmp_path):
    frame = read(tmp_path / "DATA.CSV.GZ", gzip.compress(CLEAN.encode()))
    frame.to_parquet(tmp_path / "data.parquet")
    assert_is_clean(read(tmp_path / "data.parquet"))


def test_a_workbook_is_searched_for_the_models_columns(tmp_path):
    frame, path = read(tmp_path / "data.csv", CLEAN), tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A field trial"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Train", startrow=3, startcol=2)
    assert_is_clean(read(path))
    with pd.ExcelWriter(path, mode="a") as book:
        frame[:1].to_excel(book, sheet_name="Test")
    with pytest.raises(cpi.CPIError, match=r"'Train', 'Test'.*--sheet"):
        read(path)
    assert_is_clean(read(path, sheet="Train"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_names_the_option_that_reads_it(tmp_path, encoding):
    with pytest.raises(cpi.CPIError, match=f"--encoding {encoding}"):
        read(tmp_path / "data.csv", CLEAN.encode(encoding))
    assert_is_clean(read(tmp_path / "data.csv", encoding=encoding))


def test_a_comma_that_may_group_thousands_is_asked_about(tmp_path):
    with pytest.raises(cpi.CPIError, match=r"'1,234'.*--decimal"):
        read(tmp_path / "data.csv", "Solar.R;sunny\n1,234;1\n")
    assert [read(tmp_path / "data.csv", decimal=mark).iloc[0, 0] for mark in ",."] == [1.234, 1234]


def test_a_point_that_may_group_thousands_is_asked_about_unless_the_file_settles_it(tmp_path):
    path = tmp_path / "data.csv"
    with pytest.raises(cpi.CPIError, match=r"'1\.200'.*--decimal"):
        read(path, "Solar.R;sunny\n1.200;1\n800;0\n")
    assert [read(path, decimal=mark).iloc[0, 0] for mark in ",."] == [1200, 1.2]
    assert read(path, "Solar.R;sunny\n1.200;0.5\n").iloc[0, 0] == 1.2
    assert read(path, "Solar.R,sunny\n1.200,1\n").iloc[0, 0] == 1.2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.csv", "", "needs a header"),
        ("data.csv", LINES[0], "rows of data"),
        ("data.csv", CLEAN + "0.3,7", "Line 5 .* 2 cells"),
        ("data.csv", CLEAN + "0,3,7,TRUE", "Line 5 .* 4 cells"),
        ("data.csv", SEMICOLONS.replace("0,1", "0.1"), "mixes decimal marks"),
        ("data.parquet", CLEAN, "cannot be read"),
        ("data.xlsx", CLEAN, "cannot be read"),
        ("data.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:30], "cannot be read"),
    ],
)
def test_a_broken_table_is_explained(tmp_path, name, content, message):
    with pytest.raises(cpi.CPIError, match=message):
        read(tmp_path / name, content)


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_numbers_lose_no_bit(tmp_path_factory, numbers, mark):
    text = "Solar.R;sunny\n" + "".join(f"{number!r};0.5\n".replace(".", mark) for number in numbers)
    assert read(tmp_path_factory.mktemp("table") / "data.csv", text)["Solar.R"].tolist() == numbers
