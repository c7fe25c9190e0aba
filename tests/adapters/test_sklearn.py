import pickle

import joblib
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.base import is_classifier

import cpi_engine as cpi
from tests.support import correlated, seeds

KINDS = [
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
]


@st.composite
def trained_models(draw):
    rng, n = np.random.default_rng(draw(seeds)), draw(st.sampled_from([12, 150]))
    model = draw(st.sampled_from(KINDS))(
        4,
        bootstrap=True,
        random_state=draw(seeds),
        max_depth=draw(st.sampled_from([None, 1, 4])),
        min_samples_leaf=draw(st.sampled_from([1, 4])),
        max_samples=draw(st.sampled_from([None, 0.5])),
        ccp_alpha=draw(st.sampled_from([0, 0.01])),
    )
    X = np.column_stack([rng.normal(size=n), rng.integers(0, 3, n), 20180101 + rng.integers(0, 30, n)])
    y = X[:, :1] + rng.normal(size=(n, draw(st.sampled_from([1, 1, 2]))))
    if is_classifier(model):
        y = np.digitize(y, draw(st.sampled_from([[0], [-0.5, 0.5]])))
        model.set_params(class_weight=draw(st.sampled_from([None, "balanced", "balanced_subsample"])))
    else:
        y = y * draw(st.sampled_from([1, 1e-3, 1e6])) + draw(st.sampled_from([0, 1e4]))
        model.set_params(criterion=draw(st.sampled_from(["squared_error", "absolute_error"])))
    if y.shape[1] == 1 and not is_classifier(model):
        model.set_params(monotonic_cst=draw(st.sampled_from([None, None, [1, 0, -1]])))
    if draw(st.booleans()):
        X[(rng.random(n) < 0.4) & (y[:, 0] > np.median(y)), 0] = np.nan
    weight = draw(st.sampled_from([None, rng.exponential(size=n), rng.choice([0, 1, 1, 1, 2, 3], n)]))
    y = y[:, 0] if y.shape[1] == 1 else y
    try:
        model.fit(X, y, sample_weight=weight).predict(X)
    except ValueError as error:  # not every release takes NaN with every setting
        assume("NaN" not in str(error))
        raise
    return model, X, y, weight


def on_thresholds(model, X):
    """Rows on, and next to, each threshold in both precisions."""
    tree, rows = model.estimators_[0].tree_, []
    for node in np.flatnonzero((tree.children_left >= 0) & np.isfinite(tree.threshold)):
        near = np.float32(tree.threshold[node])
        neighbours = [float(np.nextafter(near, np.float32(end))) for end in (-np.inf, np.inf)]
        for centre in (tree.threshold[node], float(near), *((float(near) + each) / 2 for each in neighbours)):
            for value in (centre, np.nextafter(centre, -np.inf), np.nextafter(centre, np.inf)):
                rows.append(np.where(np.arange(X.shape[1]) == tree.feature[node], value, X[node % len(X)]))
    return np.vstack([X, *rows])


@given(trained_models())
def test_leaves_and_predictions_are_scikit_learns(trained):
    model, X, _, _ = trained
    forest, rows = cpi.load_forest(model), on_thresholds(model, X)
    assert np.array_equal(forest.apply(rows), model.apply(rows))
    expected = model.predict_proba(rows) if is_classifier(model) else model.predict(rows).reshape(len(rows), -1)
    expected = np.hstack(expected) if isinstance(expected, list) else expected
    assert forest.predict_trees(rows).mean(axis=0) == pytest.approx(expected)


@given(trained_models())
def test_an_ordinary_forest_passes_the_check_of_its_training_data(trained):
    model, X, y, weight = trained
    for fit_weight in (None, weight):
        forest = cpi.load_forest(model, X, y, fit_weight=fit_weight)
        for tree, drawn in zip(forest.trees, model.estimators_samples_, strict=True):
            assert np.array_equal(tree.in_bag, np.bincount(drawn, minlength=len(X)))


def test_integers_beyond_float32_reach_the_same_leaves():
    X = 20180101 + np.random.default_rng(0).integers(0, 60, (200, 2))
    model = ensemble.RandomForestRegressor(5, random_state=0).fit(X, X[:, 0] % 7)
    assert np.array_equal(cpi.load_forest(model).apply(X), model.apply(X))


def test_y_that_was_float32_may_come_back_as_decimals():
    X, y = correlated(200)
    model = ensemble.RandomForestRegressor(5, random_state=0).fit(X, y.astype("float32"))
    assert cpi.importance(model, X, y).info["notes"] == []


@pytest.mark.parametrize("name", ["model.joblib", "model.joblib.gz", "model.pkl", "model"])
def test_a_pickle_needs_trust(regression, tmp_path, name):
    path = tmp_path / name
    joblib.dump(regression.model, path) if "joblib" in name else path.write_bytes(pickle.dumps(regression.model))
    with pytest.raises(cpi.CPIError, match="trust=True"):
        cpi.importance(path, *regression[1:])
    forest = cpi.load_forest(path, trust=True)
    assert cpi.importance(forest, *regression[1:]).values.equals(cpi.importance(*regression).values)


def test_a_skops_file_needs_no_trust(regression, tmp_path):
    pytest.importorskip("skops.io").dump(regression.model, tmp_path / "model.skops")
    assert cpi.importance(tmp_path / "model.skops", *regression[1:]).values.equals(cpi.importance(*regression).values)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble.RandomForestRegressor(), "RandomForestRegressor is not fitted"),
        (ensemble.GradientBoostingRegressor(), "GradientBoostingRegressor is not fitted"),
        (ensemble.HistGradientBoostingClassifier(), "HistGradientBoostingClassifier is not fitted"),
        (ensemble.AdaBoostClassifier(), "boosted.*explain"),
        (ensemble.IsolationForest(), "IsolationForest"),
    ],
)
def test_other_models_are_refused_by_name(model, message):
    with pytest.raises(cpi.UnsupportedModelError, match=message):
        cpi.load_forest(model)


@pytest.mark.parametrize("kind", [ensemble.GradientBoostingRegressor, ensemble.HistGradientBoostingRegressor])
@pytest.mark.parametrize("rows", ["oob", "held_out"])
def test_importance_refuses_boosted_trees_and_names_explain(regression, kind, rows):
    _, X, y = regression
    with pytest.raises(cpi.UnsupportedModelError, match=r"boosted.*cpi\.explain"):
        cpi.importance(kind().fit(X[:30], y[:30]), X, y, rows=rows)
