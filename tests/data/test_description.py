"""Columns as users really have them mean to the score models what they mean to the user."""

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 9000, 400)
    X = pd.DataFrame({"seniority": days / 365 + rng.normal(0, 2, 400), "z": rng.normal(size=400)})
    return X, pd.Series(pd.Timestamp("1995-01-01") + pd.to_timedelta(days, "D"))


SPELLINGS = {
    "date": lambda times: times.dt.date,
    "period": lambda times: times.dt.to_period("D"),
    "iso": lambda times: times.dt.strftime("%Y-%m-%d"),
    "day first": lambda times: times.dt.strftime("%d.%m.%Y"),
    "words": lambda times: times.dt.strftime("%b %d, %Y"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_dates_in_any_type(people, spelling):
    X, hired = people
    expected = cpi.dependence(X.assign(hired=hired)).r_squared
    assert expected["hired"] > 0.85
    assert cpi.dependence(X.assign(hired=SPELLINGS[spelling](hired))).r_squared.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("cell", ["?", "<5", "see note"])
def test_a_stray_cell_among_numbers_counts_as_missing(people, cell):
    X, hired = people
    year = (hired - hired.min()).dt.days.astype(float)
    expected = cpi.dependence(X.assign(year=year.mask(year.index == 7))).r_squared
    stray = year.astype(object).mask(year.index == 7, cell)
    assert cpi.dependence(X.assign(year=stray)).r_squared.tolist() == pytest.approx(expected)


def test_a_blank_row_joins_no_columns():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({name: rng.choice(list("uvw"), 1500).astype(object) for name in "abc"})
    X[["d", "e"]] = rng.normal(size=(1500, 2))
    X.iloc[-1] = None
    assert all(len(members) == 1 for members in cpi.dependence(X).groups.values())


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["categories", "numbers"])
def test_near_copies_are_found_behind_many_other_columns(filler):
    rng = np.random.default_rng(2)
    many = rng.integers(0, 30, (600, 36)).astype(str) if filler == "categories" else rng.normal(size=(600, 1010))
    X = pd.DataFrame(many).add_prefix("c").astype("category" if filler == "categories" else float)
    X = X.assign(a=(a := rng.normal(size=600)), b=a + 0.1 * rng.normal(size=600))
    assert cpi.dependence(X, features=["a", "b"]).r_squared.min() > 0.9


def test_a_label_of_many_levels_determines_its_summary():
    rng = np.random.default_rng(3)
    town = rng.integers(0, 150, 750)
    X = pd.DataFrame({"town": [f"t{each}" for each in town], "wealth": rng.normal(size=150)[town]})
    X["z"] = rng.normal(size=750)
    y = X["wealth"] + X["z"] + rng.normal(size=750)
    result = cpi.explain(lambda rows: rows["wealth"] + rows["z"], X, y, rows="held_out")
    assert result.to_frame()["verdict"][["wealth", "z"]].eq("needed").tolist() == [False, True]
    assert result.dependence.r_squared["wealth"] > 0.9


@pytest.mark.parametrize("cell", [list, np.array, set])
def test_a_column_of_lists_is_exchanged_cell_by_cell(people, cell):
    X, _ = people
    rng = np.random.default_rng(4)
    X = X.assign(items=[cell(list(range(length))) for length in rng.integers(1, 6, len(X))])

    def model(rows):
        return rows["items"].map(len) + rows["z"]

    table = cpi.explain(model, X, model(X) + rng.normal(size=len(X)), rows="held_out").to_frame()
    assert table.loc["items", "verdict"] == "needed"
    assert table.loc["items", "importance"] == pytest.approx(2 * X["items"].map(len).var(), rel=0.2)


def test_windows_of_time_steps_are_refused_with_the_way_on():
    with pytest.raises(cpi.CPIError, match=r"(?s)reshape.*group"):
        cpi.explain(lambda rows: rows[:, 0, 0], np.zeros((60, 4, 3)), np.arange(60.0), rows="held_out")


def test_a_lazy_frame_is_refused_with_the_way_on(people):
    lazy = pytest.importorskip("polars").LazyFrame(people[0].to_dict("list"))
    with pytest.raises(cpi.CPIError, match="collect"):
        cpi.dependence(lazy)
