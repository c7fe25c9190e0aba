"""One reading of a column into levels serves protected columns, segments and interactions."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from cpi_engine.data import levels_of

AGES = pd.Series(np.arange(200) % 50 + 20)


def levels(cells):
    return levels_of(pd.Series(cells), len(cells), "column", max_numbers=10, max_labels=20)


@pytest.mark.parametrize("spelt", [Decimal, str, " {} ".format, float])
def test_numbers_of_any_type_get_the_same_bands(spelt):
    found, plain = levels(AGES.map(spelt)), levels(AGES)
    assert found.labels == plain.labels == ["20 to 29", "30 to 39", "40 to 49", "50 to 59", "60 to 69"]
    assert np.array_equal(found.codes, plain.codes) and np.array_equal(found.numbers, AGES)


def test_stray_texts_among_numbers_stay_levels():
    found = levels([*AGES, "?", "90+", "?", "NA", None])
    assert found.labels[5:] == ["90+", "?", "missing"] and found.codes[200:].tolist() == [6, 5, 6, 7, 7]
    assert np.isnan(found.numbers[200:]).all()


def test_codes_with_leading_zeros_are_labels():
    assert levels([f"{code:03}" for code in range(15)] * 3).labels[7] == "007"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_letter_case_spaces_and_unicode_forms_make_no_level(dtype):
    cells = pd.Series(
        ["São Paulo", "São Paulo", "SÃO PAULO", "Sa\u0303o  Paulo ", "Rio", "Rio", "rio", " "], dtype=dtype
    )
    found = levels(cells)
    assert [found.labels[code] for code in found.codes] == [*["São Paulo"] * 4, *["Rio"] * 3, "missing"]


def test_a_level_may_be_called_missing():
    found = levels(["missing", "known", None])
    assert found.labels == ["known", "missing", "(missing)"] and found.is_known.tolist() == [True, True, False]


def test_lists_are_labels():
    assert levels([[1, 2], [1, 2], [3]]).codes.tolist() == [0, 0, 1]
