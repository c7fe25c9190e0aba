"""Inputs that have broken similar tools, on each library that can be fitted from here."""

import shutil

import joblib
import numpy as np
import pandas as pd
import polars
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi
from cpi_engine.testing import native_leaves
from tests.benchmarks.forests import forest_of
from tests.support import correlated, grow

X, y = correlated(200)
IN_PYTHON = ["sklearn", "xgboost", "lightgbm"]
RANGER = pytest.param(
    "ranger", marks=[pytest.mark.slow, pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")]
)
in_python = pytest.mark.parametrize("backend", IN_PYTHON)
everywhere = pytest.mark.parametrize("backend", [*IN_PYTHON, RANGER])


def fit(backend, X=X, y=y, n_trees=10, depth=4):
    return (
        forest_of(backend, X, y, n_trees, depth, 5, 1.0) if backend == "ranger" else grow(backend, X, y, n_trees, depth)
    )


def marginal(model, X=X, y=y, **options):
    return cpi.importance(model, X, y, "marginal", **options)


@everywhere
def test_every_form_and_order_of_x_and_any_worker_count_give_one_result(backend, tmp_path):
    model = fit(backend)
    np.save(tmp_path / "X.npy", X)
    forms = [
        X.iloc[:, ::-1].assign(extra="x"),
        X.astype("Float64"),
        X.astype("float64[pyarrow]"),
        polars.from_pandas(X),
    ]
    for form in [*forms, np.load(tmp_path / "X.npy", mmap_mode="r"), sparse.csr_matrix(X)]:
        assert cpi.importance(model, form, y, n_jobs=4).values.equals(cpi.importance(model, X, y).values)
    drawn = [marginal(model, n_repeats=2, random_state=3, n_jobs=n_jobs).values for n_jobs in (1, 4)]
    assert drawn[0].equals(drawn[1])


@everywhere
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X.drop(columns="c"), y), {}, "lacks 'c'"),
        ((X, y.mask(y.index == 7)), {}, "missing .* row 8"),
        ((X[::-1], y[::-1]), {}, "order"),
        ((X, y), {"rows": "held_out"}, "training rows"),
    ],
    ids=["column", "NaN in y", "reversed", "held out"],
)
def test_data_that_does_not_fit_is_refused(backend, data, options, message):
    with pytest.raises(cpi.DataMismatchError, match=message):
        marginal(fit(backend), *data, **options)


@everywhere
def test_reversed_training_rows_are_warned_of_as_held_out(backend):
    with pytest.warns(UserWarning, match="overlap with the training rows"):
        marginal(fit(backend), X[::-1], y[::-1], rows="held_out")


@pytest.mark.parametrize("backend", ["sklearn", "lightgbm"])
@pytest.mark.parametrize("labels", [[False, True], [1, 5, 9], ["10", "None", "é"]], ids=str)
def test_relabelling_classes_changes_nothing_and_an_unknown_label_is_named(backend, labels):
    codes = pd.qcut(y, len(labels), labels=False).to_numpy()
    model, named = fit(backend, y=np.array(labels)[codes]), np.array(labels)[codes]
    assert marginal(model, y=named).values.equals(marginal(fit(backend, y=codes), y=codes).values)
    with pytest.raises(cpi.DataMismatchError, match="'other'"):
        marginal(model, y=np.array(["other", *named[1:]], object))


@everywhere
def test_missingness_that_predicts_y_is_found(backend):
    gaps = X.assign(d=X["d"].mask(X.index % 2 == 0))
    outcome = y + 10 * gaps["d"].isna()
    assert marginal(fit(backend, gaps, outcome), gaps, outcome).values.idxmax() == "d"


@in_python
def test_dates_written_as_integers_reach_the_librarys_leaves(backend):
    dated = X.assign(a=20180101 + X["a"].rank().astype(int))
    model = fit(backend, dated)
    assert (cpi.load_forest(model, dated, y).apply(dated) == native_leaves(model, dated)).all()


@pytest.mark.parametrize(
    ("backend", "settings", "advice"),
    [
        ("sklearn", {"bootstrap": False}, "bootstrap=True"),
        ("xgboost", {"subsample": 1}, "subsample below 1"),
        ("lightgbm", {"subsample_freq": 0, "colsample_bytree": 0.5}, "subsample_freq"),
    ],
)
def test_no_bags_names_the_setting(backend, settings, advice):
    with pytest.raises(cpi.InBagError, match=f"{advice}.*never saw"):
        marginal(fit(backend).set_params(**settings).fit(X, y))


@in_python
def test_weights_at_fitting_leave_the_bags_right(backend):
    weight = 0.5 + X["d"].abs()
    forest = cpi.load_forest(fit(backend).fit(X, y, sample_weight=weight), X, y, fit_weight=weight)
    result = marginal(forest, sample_weight=weight)
    assert result.values.idxmax() == "a" and result.info["notes"] == []


@everywhere
def test_three_trees_and_one_feature_give_finite_values(backend):
    result = marginal(fit(backend, X[["a"]], n_trees=3), X[["a"]], per_row=True)
    assert result.per_row["a"].isna().any() and result.inference()["ci_low"]["a"] > 0


@in_python
def test_a_rare_class_that_is_never_predicted_suggests_brier(backend):
    rare = (np.arange(len(X)) % 20 == 0).astype(int)
    with pytest.warns(UserWarning, match='loss="brier"'):
        marginal(grow(backend, X, rare, 10, 2, 20 if backend != "xgboost" else 4), y=rare)


@everywhere
def test_zeros_in_wide_data_explain_themselves(backend):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 1000))).add_prefix("g")
    result = cpi.importance(fit(backend, wide, wide["g0"], 4, 3), wide, wide["g0"], cpi.Grid(1))
    assert result.diagnostics["status"][result.values == 0].eq("unused").sum() > 950


@everywhere
def test_a_duplicated_column_explains_its_zero(backend):
    doubled = X.assign(d=X["a"])
    status = cpi.importance(fit(backend, doubled, depth=8), doubled, y, "matched").diagnostics["status"]
    assert set(status[["a", "d"]]) - {"unused"} == {"determined"}


@in_python
def test_wrappers_are_seen_through(backend):
    raw = X.assign(c=pd.qcut(X["c"], 3, labels=list("uvw")).astype(str))
    encoder = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    result = cpi.importance(make_pipeline(encoder, fit(backend)).fit(raw, y), raw, y)
    assert list(result.values.index) == list(X) and result.conditioning["c"]["c"] == 0 < result.values["c"]
    search = GridSearchCV(fit(backend), {"max_depth": [4]}, cv=2).fit(X, y)
    assert marginal(search).values.equals(marginal(fit(backend)).values)
    halved = TransformedTargetRegressor(fit(backend), func=lambda y: y / 2, inverse_func=lambda y: 2 * y).fit(X, y)
    np.testing.assert_allclose(marginal(halved).values, marginal(fit(backend)).values, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", ["grid", "matched", "party"])
@pytest.mark.parametrize("kind", ["number", "reversed", "category"])
def test_a_copy_is_determined(kind, method):
    levels = pd.Categorical(X["a"].rank().astype(int) // 4)
    a, twin = {
        "number": (X["a"], X["a"]),
        "reversed": (X["a"], -np.exp(X["a"])),
        "category": (levels, levels.rename_categories(str)),
    }[kind]
    table = X.assign(a=a, b=twin)
    model = grow("xgboost", table, y, 10, 2, features=0.5)
    status = cpi.importance(model, table, y, method).diagnostics["status"]
    assert set(status[["a", "b"]]) <= {"determined", "collapsed", "shrunk"} and status["c"] != "determined"
    explained = cpi.explain(model, table, y).to_frame().loc[["a", "b"]]
    assert not explained["importance"].any() and "needed" not in set(explained["verdict"])


def test_a_bad_cell_is_named_by_its_row():
    with pytest.raises(cpi.DataMismatchError, match=r"'c'.*'3 kg' in row 42"):
        marginal(fit("sklearn"), X.assign(c=X["c"].astype(object).mask(X.index == 41, "3 kg")))
    with pytest.raises(cpi.DataMismatchError, match="in row 42"):
        marginal(fit("sklearn"), sample_weight=np.where(X.index == 41, -1, 1))


@pytest.mark.slow
def test_joblibs_processes_give_the_same_values():
    model = fit("sklearn")
    with joblib.parallel_config(backend="multiprocessing"):
        found = marginal(model, n_jobs=2).values, cpi.explain(model, X, y, n_jobs=2).values
        parts = cpi.contributions(model, X[:3], background=X, n_donors=4, n_jobs=2).values
    assert parts.equals(cpi.contributions(model, X[:3], background=X, n_donors=4).values)
    assert found[0].equals(marginal(model).values) and found[1].equals(cpi.explain(model, X, y).values)


def test_without_the_compiler_there_is_one_message(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    with pytest.raises(cpi.CPIError, match="NUMBA_DISABLE_JIT"):
        marginal(fit("sklearn"))


def test_a_step_that_cannot_repeat_itself_is_named():
    from sklearn.decomposition import PCA

    wide = np.random.default_rng(0).random((200, 40))
    model = make_pipeline(
        PCA(2, svd_solver="randomized", iterated_power=1, random_state=0), RandomForestRegressor(5, random_state=0)
    )
    with pytest.raises(cpi.InBagError, match=r"PCA.*held_out"):
        marginal(model.fit(wide, y), wide)


def test_an_extra_label_may_be_among_the_training_rows():
    codes = X.assign(a=np.digitize(X["a"], [-1, 1]))
    forest = cpi.load_forest(fit("sklearn", codes))
    pooled = forest.replace(
        features=[cpi.Feature(name="a", categories=("low", "mid"), unknown="extra"), *forest.features[1:]]
    )
    with pytest.warns(UserWarning, match="'rare'"):
        found = marginal(pooled, codes.assign(a=np.array(["low", "mid", "rare"])[codes["a"]]))
    assert found.values.equals(marginal(forest, codes).values)


def test_a_pickle_of_another_scikit_learn_names_the_versions(tmp_path):
    (tmp_path / "old.pkl").write_bytes(b"\x80\x02csklearn.ensemble.forest\nRandomForestRegressor\n.")
    with pytest.raises(cpi.InvalidModelError, match="versions"):
        cpi.load_forest(tmp_path / "old.pkl", trust=True)
    model = fit("sklearn")
    del model._n_samples
    with pytest.raises(cpi.UnsupportedModelError, match="another version"):
        marginal(model)
