"""Files written by a release open, whole, in every later one. A sample of each format version stays here."""

import json

import numpy as np
import pytest

import cpi_engine as cpi
from tests.adapters.oracles import mixed_frame
from tests.support import SAMPLES, reference_case


@pytest.mark.parametrize("name", ["factors_order", "factors_partition"])
def test_a_forest_of_format_1_opens(name):
    path, X, y, expected = reference_case(name)
    stored, fresh = cpi.load_forest(SAMPLES / f"{name}.v1.cpi"), cpi.load_forest(path)
    assert np.array_equal(stored.predict_trees(X), fresh.predict_trees(X))
    assert (stored.features, stored.targets, stored.adapter) == (fresh.features, fresh.targets, "ranger")
    assert stored.link is None and "format 1" in stored.prediction_note
    assert cpi.importance(stored, X, y, "grid").values.tolist() == pytest.approx(
        expected["importance"]["0.95"]["exact_in_bag"]
    )


def test_a_result_of_format_1_opens():
    stored, fresh = cpi.load_result(SAMPLES / "result.v1.json"), cpi.importance(*reference_case("iris")[:3])
    for table in ("values", "mc_error", "per_tree", "per_output", "conditioning"):
        assert getattr(stored, table).to_numpy() == pytest.approx(getattr(fresh, table).to_numpy())
    assert repr(stored) == repr(fresh)


def test_a_survival_forest_of_format_1_opens():
    path, X, y, _ = reference_case("survival")
    stored = cpi.load_forest(SAMPLES / "survival.v1.cpi")
    assert stored.targets == cpi.load_forest(path).targets
    assert cpi.importance(stored, X, y).values.to_numpy() == pytest.approx(cpi.importance(path, X, y).values.to_numpy())


def test_a_result_of_format_1_keeps_its_rows():
    stored = cpi.load_result(SAMPLES / "result_with_rows.v1.json")
    fresh = cpi.importance(*reference_case("airquality")[:3], "marginal", per_row=True, features=["Temp", "Day"])
    assert stored.inference().to_numpy() == pytest.approx(fresh.inference().to_numpy())
    assert stored.per_row.to_numpy() == pytest.approx(fresh.per_row.to_numpy(), nan_ok=True)


def test_an_r_export_of_format_1_opens():
    forest = cpi.load_forest(SAMPLES / "cforest.v1.json")
    assert (forest.adapter, forest.classes, forest.in_bag.shape) == ("cforest", ["b", "a", "c"], (3, 70))
    assert [feature.ordered for feature in forest.features] == [False, False, True, False, False]


def test_boosted_trees_of_format_2_open():
    """The predictions beside the sample are LightGBM's own."""
    stored = cpi.load_forest(SAMPLES / "boosted.v2.cpi")
    expected = json.loads((SAMPLES / "boosted.v2.json").read_text())
    assert (stored.is_boosted, stored.link, stored.adapter, stored.classes) == (True, "softmax", "lightgbm", [0, 1, 2])
    assert stored.features[3].categories == tuple(mixed_frame(1)[0]["soil"].cat.categories)
    assert stored.prediction_note is None and all(tree.row_count.any() for tree in stored.trees)
    assert stored.predict(expected["X"]) == pytest.approx(np.array(expected["predictions"]), abs=1e-12)


def test_a_forest_of_format_2_keeps_its_leaves_beside_its_raw_scores():
    path, X, _, _ = reference_case("survival")
    stored, fresh = cpi.load_forest(SAMPLES / "survival.v2.cpi"), cpi.load_forest(path)
    assert (stored.link, stored.is_boosted, stored.targets) == ("exp", False, fresh.targets)
    n_trees = len(stored.trees)
    curves = fresh.predict_trees(X)[:n_trees]
    assert np.array_equal(stored.in_bag, fresh.in_bag[:n_trees])
    assert stored.predict_trees(X) == pytest.approx(curves)
    assert stored.predict(X) == pytest.approx(np.exp(np.log(curves).mean(axis=0)))


def test_an_explanation_and_a_dependence_of_format_1_open():
    stored, content = (
        cpi.load_result(SAMPLES / "explanation.v1.json"),
        json.loads((SAMPLES / "explanation.v1.json").read_text()),
    )
    assert stored.to_frame().to_dict("index") == content["features"] and stored.per_row.shape == (111, 4)
    assert stored.groups == {"date": ["Month", "Day"]} and stored.effects("Temp")["effect"].iloc[-1] > 0
    assert stored.families.empty and "lowered the squared error" in stored.methods() and "Oster" not in stored.methods()
    assert stored.to_sklearn().importances.shape == (4, 16)
    assert str(cpi.load_result(SAMPLES / "dependence.v1.json")) == str(stored.dependence)


def test_an_explanation_of_format_1_is_saved_again_with_its_old_text(tmp_path):
    stored = cpi.load_result(SAMPLES / "explanation.v1.json")
    stored.save(tmp_path / "again.json")
    assert cpi.load_result(tmp_path / "again.json").methods() == stored.methods()


def test_an_explanation_of_format_2_opens():
    stored, content = cpi.load_result(path := SAMPLES / "explanation.v2.json"), json.loads(path.read_text())
    assert content["format_version"] == 2 and stored.to_frame().to_dict("index") == content["features"]
    assert stored.families.to_dict("records") == content["families"] and "Oster" in stored.methods()
    assert stored.families["members"].tolist() == [["a", "b"]] and stored.info["missed"] == ["d"]


def test_an_explanation_has_shares_from_format_3():
    stored, content = cpi.load_result(path := SAMPLES / "explanation.v3.json"), json.loads(path.read_text())
    assert stored.shares.reset_index().to_numpy().tolist() == content["shares"] and "Shapley" in stored.methods()
    assert stored.shares["members"].iloc[0] == ["debt", "arrears"]
    older = cpi.load_result(SAMPLES / "explanation.v2.json")
    assert older.shares.empty and "share:" not in str(older) and "Shapley" not in older.methods()
    with pytest.raises(cpi.CPIError, match="Explain again"):
        older.plot("shares")


def test_contributions_of_format_1_open():
    stored, content = cpi.load_result(path := SAMPLES / "contributions.v1.json"), json.loads(path.read_text())
    assert stored.values.to_numpy().tolist() == content["values"]["data"] and stored.groups == content["groups"]
    assert (stored.base + stored.values.sum(axis=1)).tolist() == pytest.approx(content["predictions"])
    assert "home = " in str(stored)


def test_a_result_of_format_2_keeps_its_test_of_need():
    stored, content = cpi.load_result(path := SAMPLES / "result.v2.json"), json.loads(path.read_text())
    p_values = stored.inference()["p_value"]
    assert content["format_version"] == 2 and (p_values >= content["p_needed"]).all() and p_values["Day"] > 0.05
    assert p_values["Temp"] < 0.05


def test_a_forest_of_format_3_keeps_what_it_predicts():
    """The predictions beside the sample are XGBoost's own."""
    stored = cpi.load_forest(SAMPLES / "quantiles.v3.cpi")
    expected = json.loads((SAMPLES / "quantiles.v3.json").read_text())
    assert [target.quantile for target in stored.targets] == [0.1, 0.9]
    assert stored.predict(expected["X"]) == pytest.approx(np.array(expected["predictions"]), abs=1e-5)


def test_an_explanation_of_format_2_keeps_its_segments_and_pairs():
    stored = cpi.load_result(path := SAMPLES / "explanation_with_segments.v2.json")
    assert stored.segments.to_numpy().tolist() == json.loads(path.read_text())["segments"]
    assert set(stored.interactions.iloc[0, :2]) == {"price", "region"}
    assert stored.effects("price", by="region")["level"].unique().tolist() == ["east", "north", "west"]


def test_a_selection_of_format_1_opens():
    stored, content = cpi.load_result(path := SAMPLES / "selection.v1.json"), json.loads(path.read_text())
    assert (stored.kept, stored.cost, stored.cost_high) == (content["kept"], content["cost"], content["cost_high"])
    assert stored.path.reset_index().to_dict("list") == content["path"] and "noise" in stored.dropped


def test_a_selection_of_format_2_keeps_the_labels_of_its_columns():
    stored = cpi.load_result(SAMPLES / "selection.v2.json")
    assert (stored.kept, stored.dropped) == ([("size", "a")], [("size", "d")])


def test_proxies_of_format_1_open():
    stored, content = cpi.load_result(path := SAMPLES / "proxies.v1.json"), json.loads(path.read_text())
    assert stored.outcomes.reset_index().to_dict("list") == content["outcomes"]
    assert stored.predictability["measure"].tolist() == ["AUC", "R²"] and stored.carriers.index[0] == ("group", "debt")
    assert stored.giveaways.empty and stored.info["reference"]["group"] == "many" and "a ratio of" in str(stored)


def test_proxies_of_format_2_keep_their_giveaways_and_crossings():
    stored, content = cpi.load_result(path := SAMPLES / "proxies.v2.json"), json.loads(path.read_text())
    assert stored.outcomes.reset_index().to_dict("list") == content["outcomes"] and len(stored.outcomes) == 8
    assert stored.giveaways.index[0] == ("group", "title") and "four fifths" in str(stored)


@pytest.mark.parametrize("name", ["comparison.v1", "comparison_without_verdicts.v1", "comparison.v2"])
def test_a_comparison_opens_with_what_it_holds(name, tmp_path):
    stored, content = cpi.load_result(path := SAMPLES / f"{name}.json"), json.loads(path.read_text())
    stored.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert {part: again[part] for part in content} == content | {"format_version": 2}
    assert stored.values.to_dict("index") == content["values"] and stored.shares.sum().tolist() == pytest.approx([1, 1])
    assert list(stored.results) == list(content.get("results", ())) and "Comparison of 2 models" in repr(stored)


@pytest.mark.parametrize("name", ["sweep.v1", "sweep.v2"])
def test_a_sweep_opens_with_what_it_holds(name, tmp_path):
    stored, content = cpi.load_result(path := SAMPLES / f"{name}.json"), json.loads(path.read_text())
    stored.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert {part: again[part] for part in content} == content | {"format_version": 2}
    assert stored.values.columns.tolist() == [1, 0.95, 0] and stored.collapses_at["Temp"] == 0
    assert repr(stored).count("*") == len(stored.values) + 1  # the last threshold of each, and the note


def test_the_structural_measures_of_format_1_open_as_their_frame():
    stored, content = cpi.load_result(path := SAMPLES / "structure.v1.json"), json.loads(path.read_text())
    assert stored.to_dict("index") == content["measures"] and stored["mdi"].to_dict() == content["values"]
