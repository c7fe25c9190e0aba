import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.support import correlated, reference_case

PATH, X, Y, _ = reference_case("survival")


def lives(n, seed=0):
    """Censored and tied times that follow a and c, in scikit-survival's form."""
    (X, signal), rng = correlated(n, seed), np.random.default_rng(seed)
    death, leaving = np.ceil(rng.exponential(30 * np.exp(signal / 2))), np.ceil(rng.exponential(80, n))
    return X, np.rec.fromarrays([death <= leaving, np.minimum(death, leaving)], names="dead,days").view(np.ndarray)


def survival_forest(kind="RandomSurvivalForest", **settings):
    return getattr(pytest.importorskip("sksurv.ensemble"), kind)(5, min_samples_leaf=8, random_state=0, **settings)


def test_the_rise_is_that_of_scikit_survivals_metric():
    metrics = pytest.importorskip("sksurv.metrics")
    (X, y), (new_X, new_y) = lives(200), lives(40, 1)
    model = survival_forest().fit(X, y)
    result = cpi.importance(model, new_X, new_y, "marginal", rows="held_out", features=["a"])
    times = np.array(result.info["times"])

    def score(tree, table):
        curves = np.c_[np.ones(len(table)), tree.predict_survival_function(table.to_numpy(), return_array=True)]
        return metrics.integrated_brier_score(
            new_y, new_y, curves[:, np.searchsorted(model.unique_times_, times, "right")], times
        )

    # Every row takes every donor's value once.
    rises = [
        np.mean([score(tree, new_X.assign(a=value)) for value in new_X["a"]]) - score(tree, new_X) for tree in model
    ]
    np.testing.assert_allclose(result.per_tree["a"], rises)

    scaled = cpi.importance(model, new_X, new_y, "marginal", rows="held_out", features=["a"], scale=True)
    levels = np.linspace(0, 1, 101)
    by_level = [metrics.brier_score(new_y, new_y, np.full((40, len(times)), each), times)[1] for each in levels]
    best = np.trapezoid(np.min(by_level, axis=0), times) / np.ptp(times)
    assert result.values["a"] / scaled.values["a"] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "weighted"),
    [("RandomSurvivalForest", False), ("RandomSurvivalForest", True), ("ExtraSurvivalTrees", False)],
)
def test_scikit_survivals_forests_conform(kind, weighted):
    X, y = lives(150)
    weight = 1 + X["d"].abs() if weighted else None
    model = survival_forest(kind).fit(X, y, weight)
    prediction = model.predict_survival_function(X, return_array=True)
    assert "passed" in check_adapter("sksurv", model, X, y, prediction=prediction, fit_weight=weight).values()
    assert cpi.importance(cpi.load_forest(model, X, y, fit_weight=weight), X, y).info["notes"] == []


@pytest.mark.slow
def test_the_real_features_are_found_and_reported(tmp_path):
    X, y = lives(2000)
    model = survival_forest().set_params(n_estimators=15, min_samples_leaf=20).fit(X, y)
    tests = cpi.importance(model, X, y, "matched", per_row=True).inference()
    assert (tests["p_value"] < 0.01).tolist() == [True, False, True, False]
    assert "integrated_brier" in cpi.report({"a": model, "b": model}, X, y, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "y",
    [
        Y.to_numpy(),
        Y.to_numpy()[:, ::-1],
        Y[["status", "time"]],
        pd.DataFrame({"t": Y["time"], "e": Y["status"] == 1}),
        Y.assign(status=Y["status"] + 1),
        np.rec.fromarrays([Y["status"] == 1, Y["time"]], names="event,days"),
    ],
)
def test_every_form_of_y_gives_one_result(y):
    assert cpi.importance(PATH, X, y).values.equals(cpi.importance(PATH, X, Y).values)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y["time"], {}, "two columns"),
        (Y.assign(status=Y["status"] * 3), {}, "1 or true"),
        (Y.assign(status=1 - Y["status"]), {}, "y does not|another target"),
        (Y, {"loss": "squared_error"}, "integrated_brier"),
        (Y, {"rows": "held_out"}, "training rows"),
    ],
)
def test_mistakes_are_named(y, options, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.importance(PATH, X, y, **options)


@pytest.mark.filterwarnings("default")
def test_the_command_finds_the_columns_also_after_converting(run_cpi, tmp_path):
    data, renamed = PATH.with_name("data.csv"), tmp_path / "renamed.csv"
    X.assign(t=Y["time"], e=Y["status"]).to_csv(renamed, index=False)
    expected = run_cpi("importance", PATH, data).out
    assert "integrated_brier" in expected
    assert run_cpi("importance", PATH, renamed, "--time", "t", "--event", "e").out == expected
    assert run_cpi("convert", PATH, tmp_path / "forest.cpi", "--time", "t", "--event", "e").code == 0
    assert run_cpi("importance", tmp_path / "forest.cpi", renamed).out == expected
