"""Rows must be what they are said to be."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cpi_engine as cpi
from tests.support import correlated, grow, reference_case, seeds

SETTINGS = [{}, {"min_samples_leaf": 10}, {"max_depth": 1}]
RANGER = ["airquality", "iris", "probability", "factors_order", "missing"]


def fitted(settings, classes=False, weighted=False):
    X, y = (part.to_numpy() for part in correlated(300))
    kind, y = (RandomForestClassifier, y > 0) if classes else (RandomForestRegressor, y)
    weight = np.random.default_rng(0).exponential(size=300) if weighted else None
    return kind(20, random_state=0, **settings).fit(X, y, sample_weight=weight), X, y


def ranger(name):
    path, X, y, _ = reference_case(name)
    return cpi.load_forest(path), X.to_numpy(), y.to_numpy()


@pytest.fixture(
    scope="module",
    params=[(settings, classes, weighted) for settings in SETTINGS for classes in (0, 1) for weighted in (0, 1)]
    + RANGER,
    ids=str,
)
def trained(request):
    return ranger(request.param) if isinstance(request.param, str) else fitted(*request.param)


@pytest.mark.parametrize("fault", ["both shuffled", "X shuffled", "y shuffled", "filtered", "one column shuffled"])
def test_anything_but_the_training_data_in_its_order_is_refused(trained, fault):
    model, X, y = trained
    order, altered = np.random.default_rng(0).permutation(len(y)), X.copy()
    root = cpi.load_forest(model).trees[0].feature[0]
    altered[:, root] = X[order, root]
    wrong = {
        "both shuffled": (X[order], y[order]),
        "X shuffled": (X[order], y),
        "y shuffled": (X, y[order]),
        "filtered": (X[1:], y[1:]),
        "one column shuffled": (altered, y),
    }
    with pytest.raises(cpi.DataMismatchError, match="training"):
        cpi.importance(model, *wrong[fault])


def test_two_swapped_rows_are_noticed(regression):
    model, X, y = regression
    order = [1, 0, *range(2, len(y))]
    with pytest.raises(cpi.DataMismatchError, match="original order") as caught:
        cpi.importance(model, X.iloc[order], y.iloc[order])
    assert "held_out" not in str(caught.value)


def test_another_split_is_offered_held_out_scoring(regression):
    with pytest.raises(cpi.DataMismatchError, match='never saw these rows, use rows="held_out"'):
        cpi.importance(regression.model, *correlated(200, seed=1))


def test_trees_added_later_on_other_data_are_noticed():
    (X, y), other = correlated(100), correlated(100, seed=1)
    model = RandomForestRegressor(30, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=31).fit(*other)
    with pytest.raises(cpi.DataMismatchError):
        cpi.importance(model, X, y)


def test_training_rows_are_refused_as_held_out(trained):
    # Before 1.9, scikit-learn does not keep the weights, so its leaves' means prove nothing.
    forest = cpi.load_forest(trained[0])
    has_proof = forest.record.weights_known or forest.adapter != "sklearn"
    with pytest.raises(
        cpi.DataMismatchError if has_proof else (cpi.DataMismatchError, UserWarning), match="training rows"
    ):
        cpi.importance(*trained, rows="held_out")


def test_shuffled_training_rows_never_pass_as_held_out_without_a_word(trained):
    model, X, y = trained
    order = np.random.default_rng(0).permutation(len(y))
    # Leaves of one row prove it. Larger ones cannot tell these rows from the same X with a new y.
    with pytest.raises((cpi.DataMismatchError, UserWarning), match="training rows") as caught:
        cpi.importance(model, X[order], y[order], "marginal", rows="held_out")
    if getattr(model, "max_depth", 0) is None and model.min_samples_leaf == 1:
        assert caught.type is cpi.DataMismatchError


@pytest.mark.parametrize("leaf", [1, 10])
@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
@pytest.mark.filterwarnings("ignore:.*may overlap")
def test_a_repeated_experiment_is_held_out_and_the_first_run_is_not(backend, classes, leaf):
    X, signal = correlated(300)
    first, second = (signal + np.random.default_rng(seed).normal(size=300) for seed in (1, 2))
    first, second = ((y > 0) * 1 if classes else y for y in (first, second))
    model = grow(backend, X, first, 10, None, leaf)
    assert cpi.importance(model, X, second, "marginal", rows="held_out").values.idxmax() == "a"
    with pytest.raises(cpi.DataMismatchError, match="training rows"):
        cpi.importance(model, X, first, "marginal", rows="held_out")


def test_all_the_data_is_refused_as_held_out_and_a_part_is_warned_of():
    X, y = correlated(400)
    model = RandomForestRegressor(20, random_state=0).fit(X[:300], y[:300])
    with pytest.raises(cpi.DataMismatchError, match="include"):
        cpi.importance(model, X, y, rows="held_out")
    with pytest.warns(UserWarning, match="overlap"):
        cpi.importance(model, X[250:], y[250:], "marginal", rows="held_out")


@given(seeds, st.sampled_from(SETTINGS[:2]), st.booleans(), st.sampled_from([20, 300, 3000]), st.sampled_from([0, 9]))
def test_new_rows_pass_as_held_out_without_a_warning(seed, settings, classes, n_new, digits):
    X, y = (part.to_numpy().round(digits) for part in correlated(300 + n_new, seed))
    kind, y = (RandomForestClassifier, y > 0) if classes else (RandomForestRegressor, y)
    model = kind(10, random_state=seed, **settings).fit(X[:300], y[:300])
    assert cpi.importance(model, X[300:], y[300:], "marginal", rows="held_out").info["warnings"] == []


def test_a_forest_without_bags_names_the_setting_and_scores_new_rows():
    X, y = correlated(200)
    model = ExtraTreesRegressor(10, random_state=0).fit(X, y)
    with pytest.raises(cpi.InBagError, match=r"bootstrap=False.*never saw"):
        cpi.importance(model, X, y)
    with pytest.raises(cpi.DataMismatchError, match="training rows"):
        cpi.importance(model, X[::-1], y[::-1], rows="held_out")
    assert cpi.importance(model, *correlated(200, seed=1), "marginal", rows="held_out").values.idxmax() == "a"


def test_given_bags_are_checked(regression):
    forest = cpi.load_forest(regression.model)
    bare = forest.replace(trees=[tree.replace(in_bag=None) for tree in forest.trees])
    restored = cpi.load_forest(bare, *regression[1:], in_bag=forest.in_bag)
    assert cpi.importance(restored, *regression[1:]).values.equals(cpi.importance(*regression).values)
    with pytest.raises(cpi.DataMismatchError):
        cpi.load_forest(bare, *regression[1:], in_bag=forest.in_bag[::-1])
    with pytest.raises(cpi.InBagError, match="trees by rows"):
        cpi.load_forest(bare, in_bag=forest.in_bag.T)


@pytest.mark.parametrize("column", ["a", "c", "y"])
def test_a_changed_cell_is_named(regression, column):
    table = regression.X.assign(y=regression.y)
    row = table[column].abs().idxmax()
    table.loc[row, column] *= -1
    with pytest.raises(cpi.DataMismatchError, match=rf"{column}'? seems to differ in row {row + 1} "):
        cpi.importance(regression.model, table.drop(columns="y"), table["y"], "marginal")


class MedianForest(RandomForestRegressor):
    def predict(self, X):
        return np.median([tree.predict(np.asarray(X)) for tree in self.estimators_], axis=0)


def test_trees_that_are_not_the_model_that_predicts_are_named():
    X, y = correlated(200)
    model = MedianForest(10, random_state=0).fit(X, y)
    for each in (model, make_pipeline(FunctionTransformer().fit(X), model), cpi.load_forest(model, X, y)):
        with pytest.warns(UserWarning, match="does not predict the mean"):
            cpi.importance(each, X, y, "marginal")


def test_a_class_that_is_always_in_the_bag_is_named(classification):
    model, X, y = classification
    bags = (np.random.default_rng(0).random((8, 200)) < 0.5) | (y == "mid").to_numpy()
    trees = [RandomForestClassifier(1, bootstrap=False, random_state=0).fit(X[bag], y[bag]) for bag in bags]
    forest = cpi.load_forest(model).replace(
        trees=[cpi.load_forest(tree).trees[0].replace(in_bag=bag) for tree, bag in zip(trees, bags, strict=True)]
    )
    for measure in (partial(cpi.importance, method="marginal"), cpi.explain):
        with pytest.warns(UserWarning, match="class 'mid'"):
            measure(forest, X, y)
