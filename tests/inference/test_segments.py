"""Importance by segment."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure


def sales(seed, n_rows=900):
    """The price counts only in the north, and the season everywhere."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["price", "season", "noise"])
    X["region"] = rng.choice(["east", "north", "west"], n_rows)
    return X, model(X) + rng.normal(size=n_rows)


def model(rows):
    return rows["price"] * (rows["region"] == "north") + rows["season"]


X, Y = sales(0)


@pytest.fixture(scope="module")
def result():
    return cpi.explain(model, X, Y, rows="held_out", by="region")


def test_each_segment_has_the_mean_of_its_rows(result):
    table = result.segments.set_index(["segment", "feature"])
    assert table["importance"].to_dict() == pytest.approx(result.per_row.groupby(X["region"]).mean().stack().to_dict())
    assert table.loc[("north", "price"), "ci_low"] < 2 < table.loc[("north", "price"), "ci_high"]
    p_values = table.loc["east", "p_differs"]
    assert p_values["price"] < 1e-6 and min(p_values["season"], p_values["noise"]) > 0.05
    assert "The importance differs for these" in str(result)


def test_it_takes_no_further_predictions_and_changes_nothing_else(result):
    counts = []

    def counting(rows):
        counts[-1] += len(rows)
        return model(rows)

    for by in (None, X["region"]):
        counts.append(0)
        pd.testing.assert_frame_equal(cpi.explain(counting, X, Y, rows="held_out", by=by).to_frame(), result.to_frame())
    assert counts[0] == counts[1]


def test_a_named_column_stays_a_feature_and_a_number_is_cut():
    table = X.drop(columns="region").assign(size=np.arange(len(X)) / 7, year=2020 + np.arange(len(X)) % 3)
    by_size = cpi.explain(Ridge(), table.drop(columns="year"), Y, cv=2, by="size")
    assert (
        list(by_size.values.index) == ["price", "season", "noise", "size"]
        and by_size.segments["segment"].nunique() == 5
    )
    by_year = cpi.explain(LogisticRegression(), table.drop(columns="size"), Y > 0, cv=2, by="year", loss="f1")
    assert by_year.segments["segment"].unique().tolist() == [2020, 2021, 2022] and "segments are in brier" in str(
        by_year
    ).replace("\n ", "")


def test_clusters_widen_the_intervals(result):
    copied = np.repeat(np.arange(len(X)), 3)
    rows, y = X.iloc[copied].reset_index(drop=True), Y.to_numpy()[copied]
    segments = cpi.explain(model, rows, y, rows="held_out", by="region", clusters=copied).segments
    widths = [
        (table["ci_high"] - table["ci_low"])[table["feature"] == "season"].mean()
        for table in (segments, result.segments)
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


@pytest.mark.filterwarnings("ignore:The data counts as only")
def test_segments_that_are_single_clusters_are_not_tested():
    result = cpi.explain(model, X, Y, rows="held_out", by="region", clusters="region", features="price")
    assert result.segments["p_differs"].isna().all() and "cannot be tested" in result.info["notes"][-1]


def test_they_are_saved_and_drawn(result, tmp_path):
    result.save(tmp_path / "result.json")
    stored = cpi.load_result(tmp_path / "result.json")
    pd.testing.assert_frame_equal(stored.segments, result.segments, check_dtype=False)
    assert stored.plot("segments", ax=new_figure()).get_yticklabels()[0].get_text() == "price (differs)"
    with pytest.raises(cpi.CPIError, match="by="):
        cpi.explain(model, X, Y, rows="held_out", features="noise").plot("segments")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_segment_of_a_few_rows_proves_nothing_by_one_far_rise(result, size):
    by = np.arange(len(X)) % 2
    by[[result.per_row["season"].argmax(), *range(size - 1)]] = 2
    segments = cpi.explain(model, X, Y, rows="held_out", by=by, features="season").segments
    assert segments["p_differs"].min() > 0.05
    assert np.isnan(segments["ci_low"].iloc[2]) if size == 1 else segments["ci_low"].iloc[2] < 2


def test_dates_as_text_are_cut_like_dates():
    days = pd.Series(pd.date_range("2020-01-01", periods=len(X)))
    as_dates, as_text = (
        cpi.explain(model, X, Y, rows="held_out", by=by, features="season").segments
        for by in (days, days.dt.strftime("%d/%m/%Y"))
    )
    pd.testing.assert_frame_equal(as_text, as_dates)
