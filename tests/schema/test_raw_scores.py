"""Forests whose trees are summed and pass through a link."""

import numpy as np
import pytest

import cpi_engine as cpi
from tests.schema.test_forest import STUMP, stump_forest

ROWS = [[0], [1]]
TWO, THREE = cpi.Target(classes=("a", "b")), cpi.Target(classes=("a", "b", "c"))
SUMMED = {"link": "identity", "base_score": 0}


def test_boosted_trees_are_summed_from_the_base_score():
    forest = stump_forest(link="identity", base_score=10, trees=[cpi.Tree(**STUMP)] * 2)
    assert forest.is_boosted and forest.predict(ROWS).tolist() == [[12], [14]]
    assert forest.replace(link="exp").predict(ROWS) == pytest.approx(np.exp([[12], [14]]))


def test_two_classes_share_a_logit_and_more_take_a_raw_score_each():
    shares = stump_forest(link="logistic", base_score=-1, targets=[TWO]).predict(ROWS)
    assert shares == pytest.approx(np.array([[1, 1], [1, np.e]]) / [[2], [1 + np.e]])
    shares = stump_forest({"outputs": [2]}, link="softmax", base_score=[1, 1, 0], targets=[THREE]).predict(ROWS)
    assert shares == pytest.approx(np.array([[1, 1, 1], [1, 1, np.e]]) / [[3], [2 + np.e]])


def test_raw_values_leave_the_single_trees_as_they_are_and_survive_a_file(tmp_path):
    raw = {"raw_value": [0, 3, 0.5], "in_bag": [1, 0]}
    stump_forest(raw, link="identity", base_score=[0], prediction_note="Noted.").save(tmp_path / "forest.cpi")
    forest = cpi.load_forest(tmp_path / "forest.cpi")
    assert not forest.is_boosted and forest.prediction_note == "Noted."
    assert forest.predict(ROWS).tolist() == [[3], [0.5]] and forest.predict_trees(ROWS).tolist() == [[[1], [2]]]


@pytest.mark.parametrize(
    ("tree", "changes", "message"),
    [
        ({}, {"link": "identity"}, "both a link and"),
        ({}, {"base_score": 0}, "both a link and"),
        ({"raw_value": [0, 1, 2]}, {}, "both a link and"),
        ({}, SUMMED | {"base_score": np.inf}, "finite base_score"),
        ({}, SUMMED | {"base_score": [[0]]}, "shape"),
        ({}, SUMMED | {"link": "probit"}, "link must be"),
        ({}, SUMMED | {"link": ["exp"]}, "link must be"),
        ({}, SUMMED | {"link": "softmax"}, "cannot turn"),
        ({}, SUMMED | {"link": "exp", "base_score": [0, 0]}, "cannot turn"),
        ({}, SUMMED | {"link": "logistic", "targets": [THREE]}, "cannot turn"),
        ({"outputs": [1]}, SUMMED, "adjacent raw scores"),
        ({"outputs": []}, SUMMED, "adjacent raw scores"),
        ({"raw_value": [0, 1, 2], "raw_outputs": [-1]}, SUMMED, "adjacent raw scores"),
        ({"raw_value": [0, np.nan, 2]}, SUMMED, "finite value"),
        ({"raw_value": [0, 1]}, SUMMED, "shape"),
        ({"raw_outputs": [0]}, SUMMED, "needs a raw_value"),
        ({"in_bag": [1, 0]}, SUMMED, "none may have an in_bag"),
        ({}, SUMMED | {"trees": [cpi.Tree(**STUMP), cpi.Tree(**STUMP, raw_value=[0, 1, 2])]}, "all trees"),
        ({}, {"prediction_note": 0}, "must be text"),
    ],
)
def test_invalid_raw_scores_are_refused(tree, changes, message):
    with pytest.raises(cpi.InvalidModelError, match=message):
        stump_forest(tree, **changes)
