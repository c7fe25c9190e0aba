import json

import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import cpi_engine as cpi
from tests.support import correlated, reference_case


def test_the_table_is_ranked_and_the_values_are_not(regression):
    result = cpi.importance(*regression)
    assert result.values.index.tolist() == list("abcd") and result.to_frame()["importance"].is_monotonic_decreasing


@pytest.mark.parametrize("name", ["airquality", "iris", "root_only"])
@pytest.mark.filterwarnings("ignore:No tree has a split")
def test_a_saved_result_comes_back_whole(tmp_path, name):
    result = cpi.importance(*reference_case(name)[:3])
    result.save(tmp_path / "result.json")
    loaded = cpi.load_result(tmp_path / "result.json")
    for table in ("values", "mc_error", "per_tree", "per_output", "diagnostics", "conditioning"):
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(getattr(each, table)) for each in (loaded, result)), check_exact=True
        )
    assert loaded.info == result.info and repr(loaded) == repr(result)


def test_a_newer_or_damaged_result_file_is_refused(tmp_path, regression):
    path = tmp_path / "result.json"
    cpi.importance(*regression).save(path)
    text = path.read_text()
    for content, message in (
        (json.dumps(json.loads(text) | {"format_version": 99}), "Upgrade"),
        (text[:500], "damaged"),
    ):
        path.write_text(content)
        with pytest.raises(cpi.InvalidModelError, match=message):
            cpi.load_result(path)


def test_names_stay_text():
    X, y = correlated(100)
    X.columns = ["<script>", "[red]", "\x1b[2J", "$x$"]
    result = cpi.importance(RandomForestRegressor(5, random_state=0).fit(X, y), X, y)
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert "[red]" in repr(result) and "\x1b" not in repr(result)
