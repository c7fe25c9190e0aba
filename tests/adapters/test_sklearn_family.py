"""Bagging, single trees, native categories and the balanced forest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, tree

import cpi_engine as cpi
from cpi_adapters.sklearn.bags import release
from cpi_engine.testing import check_adapter
from tests.adapters.oracles import mixed_frame
from tests.support import correlated, seeds

pytestmark = pytest.mark.thorough

HAS_CATEGORIES = "categorical_features" in ensemble.RandomForestRegressor().get_params()


def conforms(model, X, y, **options):
    prediction = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    outcomes = check_adapter("sklearn", model, X, y, prediction=prediction, **options)
    return outcomes["leaves_match"] == outcomes["bags_fit_the_record"] == "passed"


def test_forests_conform(regression, classification):
    assert conforms(*regression) and conforms(*classification)


@given(seeds, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([1.0, 0.6]), st.booleans())
@pytest.mark.filterwarnings("ignore:.*(feature names|bootstrap)")
def test_bagged_trees_with_feature_subsets_conform(seed, classes, bootstrap, repeats, max_features, weighted):
    X, y = correlated(120, seed)
    kind, y = (ensemble.BaggingClassifier, np.digitize(y, [-1, 4])) if classes else (ensemble.BaggingRegressor, y)
    weight = np.arange(120) % 3 / 2 + 0.5 if weighted else None
    model = kind(
        None,
        4,
        max_samples=0.7,
        max_features=max_features,
        bootstrap=bootstrap,
        bootstrap_features=repeats,
        random_state=seed,
    )
    assert conforms(model.fit(X, y, sample_weight=weight), X, y, fit_weight=weight)


def test_bagging_that_cannot_be_scored_is_explained():
    X, y = correlated(60)
    with pytest.raises(cpi.UnsupportedModelError, match="Ridge"):
        cpi.load_forest(ensemble.BaggingRegressor(linear_model.Ridge()).fit(X, y))
    grown = ensemble.BaggingRegressor(n_estimators=3, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    if len(grown.estimators_samples_) < 5:
        with pytest.raises(cpi.InBagError, match="warm_start"):
            cpi.importance(grown, X, y)


@pytest.mark.parametrize("sizes", [(0.5, 0.9), (None, 0.5), (40, 40)])
@pytest.mark.parametrize("weight", [None, np.arange(100) % 3])
def test_warm_starts_keep_the_bags_that_their_trees_grew_on(sizes, weight):
    if weight is not None and sizes[0] != sizes[1] and release() < (1, 9):
        pytest.skip("Weights multiply the draws there, which hides their number.")
    (X, y), drawn = correlated(100), []
    model = ensemble.RandomForestRegressor(warm_start=True, random_state=0)
    for size in sizes:
        model.set_params(n_estimators=len(drawn) + 4, max_samples=size).fit(X, y, sample_weight=weight)
        drawn += model.estimators_samples_[-4:]
    bags = [tree.in_bag for tree in cpi.load_forest(model).trees]
    np.testing.assert_array_equal(bags, [np.bincount(rows, minlength=100) for rows in drawn])


def test_a_single_tree_is_scored_on_held_out_rows_only():
    X, y = correlated(200)
    model = tree.DecisionTreeRegressor(max_depth=2, random_state=0).fit(X, y)
    assert conforms(model, X, y)
    with pytest.raises(cpi.InBagError, match="single tree"):
        cpi.importance(model, X, y)
    with pytest.raises(cpi.DataMismatchError, match="training rows"):
        cpi.importance(model, X[::-1], y[::-1], rows="held_out")
    X, y = correlated(50, seed=1)
    shuffled = [((model.predict(X.assign(a=value)) - y) ** 2).mean() for value in X["a"]]
    expected = np.mean(shuffled) - ((model.predict(X) - y) ** 2).mean()
    assert cpi.importance(model, X, y, "marginal", rows="held_out").values["a"] == pytest.approx(expected)


@pytest.mark.skipif(not HAS_CATEGORIES, reason="native categories came with scikit-learn 1.10")
@pytest.mark.parametrize("kind", ["RandomForestRegressor", "RandomForestClassifier", "ExtraTreesRegressor"])
def test_native_categories_are_routed_by_label(kind):
    X, y = mixed_frame(300)
    y = y > 0 if "Classifier" in kind else y
    model = getattr(ensemble, kind)(5, bootstrap=True, categorical_features="from_dtype", random_state=0).fit(X, y)
    forest = cpi.load_forest(model)
    assert conforms(model, X, y) and forest.trees[0].left_categories
    X["soil"] = X["soil"].cat.rename_categories({"z": "new"})
    with pytest.warns(UserWarning, match="'new'"):
        assert np.array_equal(forest.apply(X), model.apply(X))


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("class_weight", [None, {False: 1, True: 3}])
@pytest.mark.parametrize("share", [None, 0.4])
@pytest.mark.filterwarnings("ignore:Hardly any row of the class")
def test_the_balanced_forest_has_its_true_bags(bootstrap, replacement, class_weight, share):
    try:
        from imblearn.ensemble import BalancedRandomForestClassifier
    except ImportError:
        pytest.skip("no imbalanced-learn that runs on this scikit-learn")
    X, y = correlated(300)
    model = BalancedRandomForestClassifier(
        5, bootstrap=bootstrap, replacement=replacement, class_weight=class_weight, min_samples_leaf=3, random_state=0
    )
    model.set_params(max_samples=share if bootstrap else None).fit(X, y > 2)
    assert conforms(model, X, y > 2) and cpi.importance(model, X, y > 2, "marginal").info["notes"] == []
    with pytest.raises(cpi.DataMismatchError):
        cpi.importance(model, X[::-1], (y > 2)[::-1])


@pytest.mark.parametrize("bootstrap", [False, True])
def test_the_balanced_forest_may_have_rows_without_weight(bootstrap):
    ensemble = pytest.importorskip("imblearn.ensemble", exc_type=ImportError)
    (X, y), weight = correlated(300), np.arange(300) % 2
    model = ensemble.BalancedRandomForestClassifier(10, bootstrap=bootstrap, replacement=True, random_state=0)
    forest = cpi.load_forest(model.fit(X, y > 1, weight), X, y > 1, fit_weight=weight)
    assert cpi.importance(forest, X, y > 1, "marginal").values.idxmax() == "a"
