"""Exports that went wrong. Those that went right are in test_reference.py."""

import json

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from tests.support import reference_case


def rewritten(folder, name, change=lambda fit: None, parse_float=float):
    case = reference_case(name)
    fit = json.loads(case.path.read_text(), parse_float=parse_float)
    change(fit)
    (folder / "forest.json").write_text(json.dumps(fit))
    return folder / "forest.json", case.X, case.y


@pytest.mark.parametrize("name", ["airquality", "iris", "probability"])
def test_four_digits_are_refused_with_the_right_line(tmp_path, name):
    with pytest.raises(cpi.InvalidModelError, match=r"digits = I\(17\)"):
        cpi.importance(*rewritten(tmp_path, name, parse_float=lambda text: round(float(text), 4)))


def test_fifteen_digits_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match=r"digits = I\(17\)"):
        cpi.importance(*rewritten(tmp_path, "strobl", parse_float=lambda text: float(f"{float(text):.15g}")))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            lambda fit: fit.pop("inbag.counts") and fit.update(replace=False),
            cpi.InBagError,
            r"keep.inbag = TRUE.*never saw",
        ),
        (lambda fit: fit.pop("forest"), cpi.InvalidModelError, "write.forest"),
        (lambda fit: fit["forest"].update(treetype=["Regression"]), cpi.InvalidModelError, "auto_unbox"),
        (lambda fit: fit["forest"]["split.values"].pop(), cpi.InvalidModelError, "damaged"),
        (lambda fit: fit["forest"]["child.nodeIDs"][0][0].reverse(), cpi.InvalidModelError, "Node"),
    ],
)
def test_an_incomplete_export_is_explained(tmp_path, change, error, message):
    with pytest.raises(error, match=message):
        cpi.importance(*rewritten(tmp_path, "airquality", change))


def as_before_0_12(fit, outcome_ids):
    """The layout in which the ids of features count the outcome's columns."""
    forest = fit["forest"]
    ids = np.delete(np.arange(len(forest["is.ordered"]) + len(outcome_ids)), list(outcome_ids.values()))
    for tree, (left, *_) in enumerate(forest["child.nodeIDs"]):
        forest["split.varIDs"][tree] = np.where(left, ids[forest["split.varIDs"][tree]], 0).tolist()
    for position in sorted(outcome_ids.values()):
        forest["is.ordered"].insert(position, True)
    forest.update(outcome_ids)


@pytest.mark.parametrize(
    ("name", "outcome_ids"),
    [("factors_partition", {"dependent.varID": 0}), ("survival", {"dependent.varID": 2, "status.varID": 3})],
)
def test_old_layouts_give_the_same_result(tmp_path, name, outcome_ids):
    path, X, y, _ = reference_case(name)
    fit, old = json.loads(path.read_text()), tmp_path / "old.json"
    as_before_0_12(fit, outcome_ids)
    levels = {column: labels for column, labels in fit["forest"].pop("covariate.levels").items() if labels}
    old.write_text(json.dumps(fit))
    expected = cpi.importance(path, X, y).values
    assert cpi.importance(cpi.load_forest(old, levels=levels), X, y).values.equals(expected)
    factors = X.astype({column: pd.CategoricalDtype(labels) for column, labels in levels.items()})
    assert cpi.importance(old, factors, y).values.equals(expected)
    with pytest.raises(cpi.CPIError, match="level"):
        cpi.importance(old, X, y)
