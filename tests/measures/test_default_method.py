"""With no method named, `importance` is the published grid where that works."""

import pytest

import cpi_engine as cpi


def test_a_grid_that_works_is_kept(regression):
    shallow = regression.model.__class__(10, max_depth=2, random_state=0).fit(regression.X, regression.y)
    result = cpi.importance(shallow, regression.X, regression.y)
    assert result.values.equals(cpi.importance(shallow, regression.X, regression.y, "grid").values)
    assert "grid_failed_for" not in result.info and "matched" not in str(result)


@pytest.mark.filterwarnings("error")
def test_a_collapsed_grid_gives_way_to_the_matched_method(deep):
    result = cpi.importance(*deep)
    assert result.values.equals(cpi.importance(*deep, "matched").values)
    assert {"x1", "x2"} <= set(result.info["grid_failed_for"])
    assert "matched" in str(result).splitlines()[0].lower()


def test_asking_for_some_features_does_not_change_the_method(deep):
    assert cpi.importance(*deep, features=["x6"]).values["x6"] == cpi.importance(*deep).values["x6"]


@pytest.mark.parametrize("method", ["grid", cpi.Grid()])
def test_a_named_grid_keeps_its_numbers_and_its_warning(deep, method):
    with pytest.warns(cpi.CollapsedGridWarning):
        result = cpi.importance(*deep, method)
    assert result.values["x1"] < 0.2 * cpi.importance(*deep).values["x1"]


@pytest.mark.parametrize(("flags", "method"), [([], "matched"), (["--threshold", "0.95"], "grid")])
def test_the_grids_flags_name_the_grid(deep, run_cpi, tmp_path, flags, method):
    cpi.load_forest(*deep).save(tmp_path / "forest.cpi")
    deep.X.assign(y=deep.y).to_csv(tmp_path / "rows.csv", index=False)
    files = tmp_path / "forest.cpi", tmp_path / "rows.csv", "--target", "y", "--output", tmp_path / "result.json"
    assert run_cpi("importance", *files, "--format", "json", *flags).code == 0
    assert cpi.load_result(tmp_path / "result.json").info["method"] == method
