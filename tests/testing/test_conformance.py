"""The example plugin passes every check, and each check fails on an adapter broken on purpose."""

import importlib
import itertools

import joblib
import numpy as np
import pytest

import cpi_engine as cpi
from cpi_adapters.sklearn.forests import SklearnAdapter
from cpi_engine.testing import check_adapter
from cpi_engine.testing.conformance import CHECKS
from tests.support import EXAMPLES, correlated, reference_case


@pytest.fixture
def stumps(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "cpi-stumps")
    X, y = (part.to_numpy().copy() for part in correlated(100))
    model = importlib.import_module("stumps").BaggedStumps().fit(X, y)
    return importlib.import_module("cpi_stumps").StumpsAdapter(), model, X, y


def each_tree(change):
    return lambda forest, _: forest.replace(trees=[tree.replace(**change(tree)) for tree in forest.trees])


def scribble(forest, training):
    if training:
        training.X[0, 0] += 1e-9
    return forest


drift = itertools.count(1)
FAULTS = {
    "accepts_its_model": {"accepts": lambda model: False},
    "declines_others": {"accepts": lambda model: True},
    "loads": {"load": lambda forest, _: 1 / 0},
    "leaves_data_untouched": {"load": scribble},
    "loads_the_same_twice": {"load": each_tree(lambda tree: {"value": tree.value + 1e-12 * next(drift)})},
    "loads_without_data": {"load": lambda forest, training: training.X is not None and forest},
    "leaves_match": {"load": each_tree(lambda tree: {"node_ids": None})},
    "leaves_match_on_thresholds": {"load": each_tree(lambda tree: {"threshold": np.nextafter(tree.threshold, 9)})},
    "leaves_match_on_missing_values": {"load": each_tree(lambda tree: {"missing_left": [True] * 3})},
    "predicts_as_the_library": {"load": each_tree(lambda tree: {"value": 2 * tree.value})},
    "holds_class_shares": {
        "load": lambda forest, _: forest.replace(
            trees=[tree.replace(value=np.tile(tree.value, 2)) for tree in forest.trees],
            targets=[cpi.Target(classes=(0, 1))],
        )
    },
    "bags_fit_the_record": {"load": each_tree(lambda tree: {"in_bag": tree.in_bag[::-1]})},
    "refuses_shuffled_y": {
        "load": lambda forest, _: each_tree(lambda tree: {"value": tree.value * 0})(forest, _).replace(record=None)
    },
    "survives_a_forest_file": {"load": lambda forest, _: forest.replace(leaves=object())},
}


def test_every_check_has_a_fault():
    assert CHECKS.keys() - FAULTS.keys() == {"leaves_match_on_unknown_labels"}  # which the plugin for YDF has


@pytest.mark.parametrize("check", FAULTS)
def test_each_check_fails_on_its_fault(stumps, check):
    adapter, model, X, y = stumps
    fault, load = FAULTS[check], adapter.load
    adapter.accepts = fault.get("accepts", adapter.accepts)
    if "load" in fault:
        adapter.load = lambda model, training: fault["load"](load(model, training), training)
    with pytest.raises(AssertionError, match=f"\n{check}: "):
        check_adapter(adapter, model, X, y, prediction=model.predict(X))


def test_the_example_passes(stumps):
    outcomes = check_adapter(*stumps, prediction=stumps[1].predict(stumps[2]))
    assert [name for name, outcome in outcomes.items() if outcome != "passed"] == [
        "leaves_match_on_unknown_labels",
        "holds_class_shares",
    ]


@pytest.mark.parametrize("name", ["characters", "factors_order", "factors_partition", "probability", "missing"])
def test_ranger_conforms(name):
    assert check_adapter("ranger", *reference_case(name)[:3])["refuses_shuffled_y"] == "passed"


def test_cpi_check_passes_a_sound_model_and_exits_one_on_other_leaves_or_rows(
    run_cpi, regression, tmp_path, monkeypatch
):
    model, X, y = regression
    joblib.dump(model, tmp_path / "model.joblib")
    X.assign(y=y).to_csv(tmp_path / "train.csv")
    X.assign(y=y)[::-1].to_csv(tmp_path / "reversed.csv")

    def outcomes(data):
        run = run_cpi("check", tmp_path / "model.joblib", tmp_path / data, "--trust", "--target", "y")
        return run.code, [line.split()[0] for line in run.out.splitlines() if line[0] != " "]

    assert outcomes("train.csv") == (0, ["ok", "ok", "ok"])
    assert outcomes("reversed.csv") == (1, ["ok", "ok", "FAILED"])
    monkeypatch.setattr(SklearnAdapter, "native_leaves", lambda self, model, X: model.apply(X + 0.1))
    assert outcomes("train.csv") == (1, ["FAILED", "ok", "ok"])
    monkeypatch.setattr(SklearnAdapter, "native_predict", lambda self, model, X: model.predict(X) + 0.001)
    assert outcomes("train.csv") == (1, ["FAILED", "FAILED", "ok"])


def test_native_predict_is_the_oracle_where_no_prediction_is_given(stumps):
    adapter, model, X, y = stumps
    assert check_adapter(*stumps)["predicts_as_the_library"].startswith("skipped")
    adapter.native_predict = lambda model, X: model.predict(X)
    assert check_adapter(*stumps)["predicts_as_the_library"] == "passed"
    adapter.native_predict = lambda model, X: model.predict(X) + 0.001
    with pytest.raises(AssertionError, match="predicts_as_the_library"):
        check_adapter(adapter, model, X, y)


def refusing(error):
    def ask(model, X):
        raise error

    return ask


@pytest.mark.parametrize(
    "fault",
    [
        {"accepts": lambda model: False},
        {"load": refusing(KeyError("trees"))},
        {"native_leaves": refusing(ValueError("a slip"))},
        {"native_leaves": lambda model, X: 1 - model.sides(X)},
    ],
)
def test_one_cause_is_reported_once(stumps, fault):
    vars(stumps[0]).update(fault)
    with pytest.raises(AssertionError, match=r"failed 1 of .* more can be judged") as caught:
        check_adapter(*stumps)
    assert len(str(caught.value).splitlines()) == 2


def test_an_error_on_missing_values_is_a_failure_unless_the_features_refuse_them(stumps):
    adapter, load = stumps[0], stumps[0].load
    adapter.native_leaves = lambda model, X: model.sides(np.asarray_chkfinite(X))
    with pytest.raises(AssertionError, match=r"missing_values: ValueError.*refuses_missing"):
        check_adapter(*stumps)
    adapter.load = lambda *given: load(*given).replace(features=[cpi.Feature(refuses_missing=True)] * 4)
    assert check_adapter(*stumps)["leaves_match_on_missing_values"].startswith("skipped")


def test_an_oracle_that_fills_gaps_in_place_is_caught_and_spoils_nothing(stumps):
    adapter, model, X, y = stumps
    before = X.copy()
    adapter.native_leaves = lambda model, X: model.sides(np.nan_to_num(X, copy=False, nan=9))
    with pytest.raises(AssertionError, match=r"failed 1 of .*\nleaves_data_untouched: native_leaves changed X"):
        check_adapter(adapter, model, X, y)
    assert (before == X).all()
