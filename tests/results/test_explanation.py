import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import as_json
from tests.support import HOSTILE_NAMES, correlated


@pytest.fixture(scope="module")
def result():
    X, y = correlated(200)
    return cpi.explain(Ridge(), X.set_axis(HOSTILE_NAMES, axis=1), y, cv=3, groups={"<b>": [2, 3]})


def test_the_first_line_says_what_was_scored_and_how_well_it_predicts(result):
    own, constant = (f"{result.info[name]:.4g}" for name in ("model_loss", "constant_loss"))
    expected = f"Ridge on 200 rows, cross-validated in 3 folds: squared_error {own} (best constant: {constant})"
    assert str(result).splitlines()[0] == expected
    assert "<script>" not in result._repr_html_() and "<b>" not in result._repr_html_()


def test_it_survives_its_file_and_a_pickle(result, tmp_path):
    result.save(tmp_path / "result.json")
    for loaded in (cpi.load_result(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
        pd.testing.assert_frame_equal(loaded.per_row, result.per_row)
        assert (loaded.info, loaded.groups, str(loaded)) == (result.info, result.groups, str(result))
    assert b"sklearn" not in pickle.dumps(result) and b"cpi_engine." not in pickle.dumps(result)


@pytest.mark.parametrize("part", ["info", "features", "groups", "per_row", "format_version"])
def test_a_damaged_file_is_refused(result, part, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(json.loads(as_json(result.__getstate__())) | {part: [7]}))
    with pytest.raises(cpi.InvalidModelError):
        cpi.load_result(tmp_path / "result.json")


@pytest.mark.parametrize("kind", ["bar", "dot", "marginal"])
def test_the_plot_names_each_verdict_beside_its_feature(result, kind):
    ax, table = result.plot(kind, ax=new_figure()), result.to_frame()
    ax.figure.savefig(io.BytesIO())
    assert [each.get_text() for each in ax.get_yticklabels()] == table.index.tolist()
    assert [each.get_text() for each in ax.texts] == table["verdict"].tolist() and "squared_error" in ax.get_xlabel()


def test_the_methods_paragraph_says_what_was_done(result):
    assert all(part in result.methods() for part in ("Ridge", "3 folds", "Holm", "16 values", cpi.__version__))


def test_other_tools_draw_it(result):
    import matplotlib.pyplot as plt
    import shap

    bunch = result.to_sklearn()
    assert bunch.importances.mean(axis=1) == pytest.approx(result.values) and (bunch.importances_std > 0).all()
    by_row = result.to_shap(result.per_row)
    assert result.to_shap().values == pytest.approx(result.values) == by_row.mean(0).values
    plt.figure()
    shap.plots.bar(result.to_shap(), show=False)
    assert sorted(bar.get_width() for bar in plt.gca().patches) == pytest.approx(sorted(result.values))
    plt.figure()
    shap.plots.beeswarm(by_row, show=False)
    plt.gcf().savefig(io.BytesIO())
    for no_prediction in (result.to_shap(), by_row[0]):
        with pytest.raises(TypeError):
            shap.plots.waterfall(no_prediction, show=False)
    plt.close("all")
    pytest.importorskip("dalex")
    assert sorted(result.to_dalex().plot(show=False).data[0].x) == pytest.approx(sorted(result.values))


def test_dalex_draws_ours_beside_its_own_and_shaps_explainer_is_no_model():
    dalex, shap = map(pytest.importorskip, ["dalex", "shap"])
    rows, outcome = correlated(100)
    model = Ridge().fit(rows, outcome)
    theirs = dalex.Explainer(model, rows, outcome, label="dalex", verbose=False).model_parts(B=2)
    ours = cpi.explain(model, rows, outcome, rows="held_out").to_dalex()
    assert len(theirs.plot(ours, show=False).data) == len(ours.plot(theirs, show=False).data) == 2
    with pytest.raises(cpi.UnsupportedModelError, match="model that it was made from"):
        cpi.explain(shap.Explainer(model, rows), rows, outcome, rows="held_out")


def test_a_picture_of_the_top_features_keeps_a_needed_one_however_small():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 1)).repeat(2, axis=1), columns=["a", "copy"]).assign(
        small=rng.normal(size=3000)
    )
    y = 2 * X["a"] + 0.2 * X["small"] + rng.normal(size=3000)
    result = cpi.explain(lambda rows: rows["a"] + rows["copy"] + 0.2 * rows["small"], X, y, rows="held_out")
    assert result.plot(top=1).get_yticklabels()[0].get_text() == "small"
