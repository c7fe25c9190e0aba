"""Shared calls and left-out repeats, against one call for each draw."""

import zlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cpi_engine as cpi
from cpi_engine.data import with_donors, with_numbers
from cpi_engine.engine import ThroughPredict
from cpi_engine.engine.whole_model import through_predict
from cpi_engine.engine.whole_model.baseline import BLOCK_ROWS
from cpi_engine.engine.whole_model.predictor import Donors
from tests.support import seeds

N_ROWS = 24


def columns_of(rng, *choices):
    return {
        f"c{at}": [cells[each] for each in rng.integers(len(cells), size=N_ROWS)] for at, cells in enumerate(choices)
    }


def lookalikes(rng):
    """Cells that compare or read alike, though a model can tell them apart."""
    choices = ["1", "1.0", " 1", None, np.nan], [1, True, 1.0, "1"], [2**53, 2**53 + 1, None], [(1,), [1], {1: 1}]
    return pd.DataFrame(columns_of(rng, *choices, [0.0, -0.0, None]), dtype=object)


def typed(rng):
    types = ["float16", "longdouble", "Int64", "boolean", "category", "string", "datetime64[s]", "Sparse[float]"]
    frame = pd.DataFrame(columns_of(rng, *[[0, 1, None]] * len(types)))
    return frame.astype(dict(zip(frame, types, strict=True))).set_axis(rng.permutation(N_ROWS))


def signed_zeros(rng):
    types = ["float32", "float64", "Float64", "float64[pyarrow]", "Sparse[float]"]
    frame = pd.DataFrame(columns_of(rng, *[[0.0, -0.0, np.nan]] * len(types)))
    return frame.astype(dict(zip(frame, types, strict=True)))


def nullable(rng):
    return columns_of(rng, [0.5, 0.0, -0.0, None, np.nan], [2**53, 2**53 + 1, None], ["a", "b", None], [True, False])


def with_stored_zeros(rng):
    table = sparse.csr_matrix(rng.integers(1, 3, (N_ROWS, 4)) * (rng.random((N_ROWS, 4)) < 0.4), dtype=float)
    table.data -= 1
    return table


TABLES = {
    "array": lambda rng: rng.integers(0, [2, 3, 1, 1000], (N_ROWS, 4)) / 2,
    "big-endian": lambda rng: rng.choice([0.0, -0.0, 1.0], (N_ROWS, 2)).astype(">f8"),
    "long doubles": lambda rng: 1 + np.finfo(np.longdouble).eps * rng.integers(2, size=(N_ROWS, 2)),
    "signed zeros": signed_zeros,
    "array of objects": lambda rng: lookalikes(rng).to_numpy(),
    "objects": lookalikes,
    "dtypes": typed,
    "series": lambda rng: lookalikes(rng)["c0"],
    "polars": lambda rng: pl.DataFrame(nullable(rng)),
    "arrow": lambda rng: pa.table(nullable(rng)),
    "sparse": with_stored_zeros,
}


def spelling(table):
    """A model that tells apart whatever is spelt differently."""
    if sparse.issparse(table):
        rows = [sorted(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in table]
    elif isinstance(table, pd.DataFrame):
        rows = table.itertuples(index=False)
    else:
        rows = next(getattr(table, name)() for name in ("tolist", "rows", "to_pylist") if hasattr(table, name))
    return np.array([[zlib.crc32(repr(row).encode())] for row in rows], float)


def one_by_one(table, rows, donors, tables):
    def predicted(place, draw):
        givers = {column: donors.rows[each, place, [draw]] for column, each in tables.items()}
        made = with_donors(table, rows[[place]], givers)
        for column, each in tables.items():
            if each in donors.values:
                made = with_numbers(made, column, donors.values[each][place, [draw]])
        return spelling(made)[0]

    return np.array([[predicted(place, draw) for draw in range(donors.rows.shape[2])] for place in range(len(rows))])


@pytest.mark.parametrize("container", TABLES)
@given(seeds, st.sampled_from([7, 100, 10_000]))
@settings(max_examples=4)
def test_every_draw_gets_the_prediction_of_its_own_cells(container, seed, max_rows):
    rng = np.random.default_rng(seed)
    table = TABLES[container](rng)
    columns = range(table.shape[1] if len(table.shape) > 1 else 1)
    rows = rng.permutation(N_ROWS)[:3]
    # The last table is for a group, and the one before it has new values.
    units = [*({column: column} for column in columns), {0: len(columns)}, dict.fromkeys(columns[:2], len(columns) + 1)]
    values = {len(columns): np.where(rng.random((3, 12)) < 0.5, np.nan, rng.integers(9, size=(3, 12)))}
    donors = Donors(rng.integers(N_ROWS, size=(len(units), 3, 12), dtype=np.uint32), units, values)
    predictor = ThroughPredict(spelling, table, np.array(columns))
    predictor.max_rows = max_rows
    for found, tables in zip(predictor.predict_replaced(rows, donors), units, strict=True):
        assert np.array_equal(found, one_by_one(table, rows, donors, tables))


def test_dates_past_pythons_last_year_can_be_drawn():
    days = pl.DataFrame({"day": pl.Series([0, 5_000_000] * 12, dtype=pl.Int32).cast(pl.Date)})
    predictor = ThroughPredict(lambda rows: rows.cast(pl.Float64).to_numpy(), days, np.arange(1))
    donors = Donors(np.arange(N_ROWS, dtype=np.uint32)[None, None], [{0: 0}], {})
    assert next(predictor.predict_replaced(np.arange(1), donors)).ravel().tolist() == [0, 5_000_000] * 12


def sizes_of_calls(X):
    sizes = []
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=len(X))
    cpi.explain(lambda rows: sizes.append(len(rows)) or rows.sum(axis=1), X, y, rows="held_out")
    return sizes


def test_features_of_few_rows_share_their_calls():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 64))).add_prefix("x")
    sizes = sizes_of_calls(X)
    assert len(sizes) < X.shape[1]
    assert max(sizes) <= through_predict.MAX_SHARED_ROWS


def test_a_row_is_predicted_once_for_each_value_that_it_draws():
    numbers = np.random.default_rng(0).normal(size=(500, 10))
    assert sum(sizes_of_calls(1.0 * (numbers > 0))) < sum(sizes_of_calls(numbers)) / 3


@pytest.mark.parametrize("n_jobs", [2, 5])
def test_a_model_that_rounds_by_a_rows_place_gives_the_same_digits_on_any_threads(n_jobs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 21))
    y = X.sum(axis=1) + rng.normal(size=50)

    def model(rows):
        return rows.sum(axis=1) + 1e-9 * np.sin(np.arange(len(rows)) + len(rows))

    alone, together = (cpi.explain(model, X, y, rows="held_out", n_jobs=each) for each in (1, n_jobs))
    assert together.per_row.equals(alone.per_row)
    assert all(together.effects(name).equals(alone.effects(name)) for name in alone.per_row)


def test_a_function_may_squeeze_its_answer_even_if_one_row_is_left_over():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(BLOCK_ROWS + 1, 2))
    y = X[:, 0] + rng.normal(size=len(X))
    squeezed = cpi.explain(lambda rows: rows[:, :1].squeeze(), X, y, rows="held_out")
    assert squeezed.values.equals(cpi.explain(lambda rows: rows[:, 0], X, y, rows="held_out").values)
