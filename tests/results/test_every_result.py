"""What all results share."""

import json
import pickle

import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.results import Result
from tests.support import correlated, grow

X, Y = correlated(150)
FOREST = grow("sklearn", X, Y, 30, 3)
OTHER = grow("sklearn", X[["b", "c"]], Y, 30, 3)
MAKERS = {
    "importance": lambda: cpi.importance(FOREST, X, Y, per_row=True),
    "explanation": lambda: cpi.explain(FOREST, X, Y, interactions=1),
    "contributions": lambda: cpi.contributions(FOREST, X[:3], background=X),
    "dependence": lambda: cpi.dependence(X),
    "proxies": lambda: cpi.proxies(FOREST, X, "d"),
    "selection": lambda: cpi.select(Ridge(), X[["a", "d"]], Y, cv=2),
    "sweep": lambda: cpi.threshold_sweep(FOREST, X, Y, [1, 0.5, 0]),
    "comparison of forests": lambda: cpi.compare({"all": FOREST, "some": OTHER}, X, Y),
    "comparison of models": lambda: cpi.compare({"a": Ridge(), "b": Ridge(1e3)}, X, Y, cv=2, per_row=False),
}


def assert_same(one, other):
    assert type(one) is type(other)
    if isinstance(one, Result):
        assert (repr(one), one._repr_html_()) == (repr(other), other._repr_html_())
        assert_same(*({name: part for name, part in vars(each).items() if name[0] != "_"} for each in (one, other)))
    elif isinstance(one, dict):
        assert list(one) == list(other)
        for key in one:
            assert_same(one[key], other[key])
    elif isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, check_exact=True, check_dtype=False, check_index_type=False)
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(one, other, check_exact=True, check_index_type=False)
    else:
        assert one == other or (one != one and other != other)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_a_result_comes_back_whole_from_its_file_and_its_pickle(kind, tmp_path):
    result = MAKERS[kind]()
    result.save(tmp_path / "result.json")
    loaded = cpi.load_result(tmp_path / "result.json")
    assert_same(loaded, result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    assert loaded.plot(ax=Figure().subplots()).has_data()


def test_every_public_result_is_tried_above():
    public = {name for name in cpi.__all__ if isinstance(kind := getattr(cpi, name), type) and issubclass(kind, Result)}
    assert {name.lower() for name in public} == {kind.split()[0] for kind in MAKERS}


@pytest.mark.parametrize(
    ("file_format", "version", "message"),
    [("cpi-sweep", 99, "reads up to 2. Upgrade"), ("cpi-forest", 1, "no result that this release knows")],
)
def test_only_a_later_version_asks_for_an_upgrade_outright(file_format, version, message, tmp_path):
    (tmp_path / "file.json").write_text(json.dumps({"format": file_format, "format_version": version}))
    with pytest.raises(cpi.InvalidModelError, match=message):
        cpi.load_result(tmp_path / "file.json")
