import io
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cpi_engine as cpi
from tests.support import correlated

DAYS = pd.Series(pd.date_range("2021-01-01", periods=200, freq="3D"))
X, Y = correlated(200)
Y = Y + 3 * (DAYS > "2022-01-01")


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_forest_of_dates_takes_them_in_any_unit_or_spelling(unit):
    counted = X.assign(day=DAYS.dt.as_unit(unit).astype("int64"))
    model = RandomForestRegressor(5, random_state=0).fit(counted, Y)
    expected = cpi.importance(model, counted, Y, "marginal").values
    for days in (DAYS.dt.as_unit("ms"), DAYS.dt.tz_localize("UTC"), DAYS.dt.strftime("%d.%m.%Y"), DAYS.dt.date):
        assert cpi.importance(model, X.assign(day=days), Y, "marginal").values.equals(expected)


def test_dates_are_refused_where_the_model_has_other_numbers():
    model = RandomForestRegressor(5, random_state=0).fit(X.assign(day=np.arange(200)), Y)
    with pytest.raises(cpi.DataMismatchError, match=r"'day'.*row 1.*Turn dates"):
        cpi.importance(model, X.assign(day=DAYS), Y)


def year(table):
    return table.apply(lambda column: column.dt.year)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%Y"])
@pytest.mark.parametrize("last", [RandomForestRegressor(10, random_state=0), Ridge()])
def test_the_command_gives_a_pipeline_its_dates(last, spelling, run_cpi, tmp_path, monkeypatch):
    monkeypatch.setattr(year, "__module__", "__main__")
    monkeypatch.setattr(sys.modules["__main__"], "year", year, raising=False)
    steps = make_column_transformer((FunctionTransformer(year), ["day"]), remainder="passthrough")
    table = X.assign(day=DAYS)
    model = make_pipeline(steps, last).fit(table[::2], Y[::2])
    joblib.dump(model, tmp_path / "model.joblib")
    table.assign(y=Y)[1::2].to_csv(tmp_path / "new.csv", index=False, date_format=spelling)
    flags = ["--target", "y", "--trust", "--held-out", "--format", "csv"]
    run = run_cpi("explain", tmp_path / "model.joblib", tmp_path / "new.csv", *flags)
    expected = cpi.explain(model, table[1::2], Y[1::2], rows="held_out").values
    assert pd.read_csv(io.StringIO(run.out), index_col=0)["importance"].to_dict() == pytest.approx(expected.to_dict())
