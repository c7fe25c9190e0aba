import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.adapters.oracles import assert_leaves_are_in_bag_means, mixed_frame, through_every_door
from tests.support import correlated, seeds

pytestmark = pytest.mark.thorough

lgb = pytest.importorskip("lightgbm")
FOREST = {"boosting_type": "rf", "n_estimators": 6, "subsample": 0.632, "subsample_freq": 1, "verbose": -1, "n_jobs": 1}


def regressor(**changes):
    return lgb.LGBMRegressor(**FOREST | changes)


def classifier(**changes):
    return lgb.LGBMClassifier(**FOREST | changes)


@st.composite
def trained_models(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    X, signal = mixed_frame(pick(300, 1100, 2048), draw(seeds), categories=pick(True, False))
    options = {
        "random_state": pick(None, draw(seeds)),
        "subsample": pick(0.632, 0.3, 0.63208011, 0.9),
        "subsample_freq": pick(1, 1, 4),
        "colsample_bytree": pick(1, 0.6),
        "num_leaves": pick(2, 12),
        "reg_lambda": pick(0, 3),
        "reg_alpha": pick(0, 0, 0.5),
        "min_data_per_group": 10,
    } | pick({}, {"zero_as_missing": True}, {"use_missing": False}, {"extra_trees": True})
    task, weight = pick("number", "two", "three"), pick(None, None, np.arange(len(X)) % 4 / 2)
    if task == "number":
        objective = pick({}, {}, {"reg_sqrt": True}, *({"objective": name} for name in ("l1", "poisson", "huber")))
        model, y = regressor(**options | objective), np.exp(signal / 2)
    elif task == "two":
        extra = pick(
            {}, {"is_unbalance": True}, {"pos_bagging_fraction": 0.9, "neg_bagging_fraction": 0.4}, {"sigmoid": 2}
        )
        model, y = classifier(**options | extra), np.where(signal > 1, "yes", "no")
    else:
        extra = pick({}, {"objective": "multiclassova"}, {"class_weight": "balanced"}, {"boost_from_average": False})
        model, y = classifier(**options | extra), np.array([9, 1, 5])[np.digitize(signal, [-1, 1])]
    return model.fit(X, y, sample_weight=weight), X, y, weight


@given(trained_models())
@settings(max_examples=60)
def test_leaves_are_lightgbms_and_bags_reproduce_every_nodes_count(trained):
    model, X, y, weight = trained
    forest, leaves = cpi.load_forest(model, X, y, fit_weight=weight), model.predict(X, pred_leaf=True)
    assert np.array_equal(forest.apply(X), leaves)

    def count(node, reached):
        if "split_index" not in node:
            found = np.count_nonzero(reached == node["leaf_index"])
        else:
            found = count(node["left_child"], reached) + count(node["right_child"], reached)
        assert found == node.get("internal_count", node.get("leaf_count"))
        return found

    for tree, bag, reached in zip(model.booster_.dump_model()["tree_info"], forest.in_bag, leaves.T, strict=True):
        if tree["num_leaves"] > 1:
            count(tree["tree_structure"], reached[bag])


@given(trained_models())
@settings(max_examples=25)
def test_the_adapter_conforms(trained):
    model, X, y, weight = trained
    outcomes = check_adapter("lightgbm", model, X, y, fit_weight=weight)
    assert outcomes["leaves_match_on_missing_values"] == outcomes["bags_fit_the_record"] == "passed"


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_every_door_gives_identical_importance(tmp_path, n_classes):
    X, y = mixed_frame(400)
    y = np.array(list("abc"))[pd.qcut(y, n_classes, labels=False)] if n_classes else y
    model = (classifier() if n_classes else regressor()).fit(X, y)
    model.booster_.save_model(tmp_path / "model.txt")
    (tmp_path / "windows.txt").write_bytes((tmp_path / "model.txt").read_bytes().replace(b"\n", b"\r\n"))
    result = through_every_door(
        [model, model.booster_, tmp_path / "model.txt", tmp_path / "windows.txt"], X, y, tmp_path
    )
    assert result.values.index.tolist() == X.columns.tolist() and result.info["notes"] == []
    assert (result.info["leaves"], result.info["loss"]) == {
        0: ("native", "squared_error"),
        2: ("shares", "error_rate"),
        3: ("shares", "brier"),
    }[n_classes]


@pytest.mark.parametrize(
    ("cuts", "options"),
    [
        ([2], {}),
        ([-2], {"sigmoid": 2, "reg_lambda": 5}),
        ([0.4], {"boost_from_average": False}),
        ([1, 2], {"min_data_per_group": 5}),
        ([-1, 1], {"objective": "multiclassova"}),
    ],
)
def test_leaves_hold_class_shares_with_the_training_data_or_without(cuts, options):
    X, y = mixed_frame(600)
    y = np.digitize(y, cuts)
    model = classifier(**options).fit(X, y)
    forest = cpi.load_forest(model, X, y)
    assert_leaves_are_in_bag_means(forest, X, np.eye(len(cuts) + 1)[y])
    assert np.array_equal(cpi.load_forest(model).predict_trees(X), forest.predict_trees(X), equal_nan=True)


def test_native_leaves_are_what_lightgbm_predicts_from_each_tree():
    X, y = mixed_frame(400)
    model = classifier().fit(X, y > 2)
    forest = cpi.load_forest(model, leaves="native")
    for index, predicted in enumerate(forest.predict_trees(X)):
        assert predicted == pytest.approx(model.predict_proba(X, start_iteration=index, num_iteration=1))
    assert cpi.importance(forest, mixed_frame(99, 1)[0], np.arange(99) % 2, rows="held_out").info["leaves"] == "native"
    model = regressor().fit(X, y)
    check_adapter("lightgbm", model, X, y, prediction=model.predict(X))


def test_weights_reach_the_shares_and_their_absence_is_never_silent():
    X, y = mixed_frame(400)
    y, weight = y > 0, np.random.default_rng(0).random(400)
    model = classifier(scale_pos_weight=3).fit(X, y, sample_weight=weight)
    forest = cpi.load_forest(model, X, y, fit_weight=weight)
    assert_leaves_are_in_bag_means(forest, X, np.eye(2)[y.astype(int)], weight * np.where(y, 3, 1))
    assert "unweighted class shares" in cpi.importance(model, X, y).info["notes"][0]
    with pytest.raises(cpi.InBagError, match=r'training data.*leaves="native"'):
        cpi.load_forest(model)


def test_integer_arrays_are_rounded_as_lightgbm_rounds_them_and_frames_are_not():
    X = 20180101 + np.random.default_rng(0).integers(0, 60, (500, 2))
    for table in (X, pd.DataFrame(X, columns=["a", "b"])):
        model = regressor().fit(table, X[:, 0] % 30)
        assert np.array_equal(
            cpi.load_forest(model, table, X[:, 0] % 30).apply(table), model.booster_.predict(table, pred_leaf=True)
        )


def test_integer_codes_are_routed_like_lightgbms_even_when_new_or_negative():
    X = np.random.default_rng(0).integers(0, 40, (900, 1)).astype(float)
    model = regressor(min_data_per_group=5).fit(X, X[:, 0] % 3, categorical_feature=[0])
    rows = np.append(np.arange(-2, 70, 0.5), np.nan)[:, None]
    assert np.array_equal(cpi.load_forest(model).apply(rows), model.booster_.predict(rows, pred_leaf=True))


def test_an_ordered_category_that_cannot_be_told_from_a_number_is_asked_about():
    X, y = mixed_frame(300)
    X["count"] = X["grade"].cat.codes[::-1].to_numpy()
    X = X[["size", "count", "grade"]]
    model = regressor().fit(X, y)
    with pytest.raises(cpi.InBagError, match="categorical="):
        cpi.load_forest(model)
    for forest in (cpi.load_forest(model, X, y), cpi.load_forest(model, categorical="grade")):
        assert np.array_equal(forest.apply(X), model.predict(X, pred_leaf=True))


def test_bags_that_cannot_be_verified_raise_and_given_ones_are_checked():
    X, y = correlated(300)
    model = regressor().fit(X, y)
    bags = cpi.load_forest(model, X, y).in_bag
    text = model.booster_.model_to_string().replace("[bagging_seed: ", "[bagging_seed: 1")

    class Reseeded(lgb.Booster):
        def model_to_string(self):
            return text

    reseeded = Reseeded(model_str=text)
    with pytest.raises(cpi.InBagError, match=r"in_bag=.*held_out"):
        cpi.load_forest(reseeded, X, y)
    assert np.array_equal(cpi.load_forest(reseeded, X, y, in_bag=bags).in_bag, bags)
    with pytest.raises(cpi.InBagError, match="given bags"):
        cpi.load_forest(model, X, y, in_bag=bags[::-1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"boosting_type": "gbdt"}, cpi.UnsupportedModelError, "boosted.*explain"),
        ({"linear_tree": True}, cpi.UnsupportedModelError, "linear"),
        ({"subsample_freq": 0, "colsample_bytree": 0.5}, cpi.InBagError, r"subsample_freq=1.*never saw"),
    ],
)
def test_what_cannot_be_scored_is_refused_by_name(options, error, message):
    X, y = correlated(200)
    with pytest.raises(error, match=message):
        cpi.importance(regressor(**options).fit(X, y), X, y)


def test_one_bag_for_all_trees_is_warned_of():
    X, y = correlated(200)
    with pytest.warns(UserWarning, match="share one bag"):
        cpi.importance(regressor(subsample_freq=50).fit(X, y), X, y)


@pytest.mark.parametrize("options", [{}, {"reg_lambda": 20}, {"reg_lambda": 5, "boost_from_average": False}])
@pytest.mark.parametrize(("factor", "shift"), [(1.1, 0), (1, 0.5), (0.01, 50)])
def test_y_on_another_scale_is_refused(options, factor, shift):
    X, y = mixed_frame(400)
    model = regressor(**options).fit(X, y)
    assert not cpi.load_forest(model, X, y).notes
    with pytest.raises(cpi.DataMismatchError, match="another scale"):
        cpi.load_forest(model, X, factor * y + shift)


def test_a_scale_that_cannot_be_confirmed_earns_a_note():
    X, y = correlated(300)
    (note,) = cpi.load_forest(regressor(objective="poisson").fit(X, abs(y)), X, abs(y)).notes
    assert "up to its scale" in note


def test_a_classifier_with_cross_entropy_has_classes():
    X, y = correlated(300)
    y = np.where(y > 0, 1, -1)
    entropy, binary = (classifier(objective=name).fit(X, y) for name in ("cross_entropy", "binary"))
    assert cpi.importance(entropy, X, y).values.tolist() == pytest.approx(cpi.importance(binary, X, y).values.tolist())


def test_labels_are_not_given_to_a_column_of_codes():
    X, y = correlated(400)
    X = X.assign(a=pd.Categorical(pd.qcut(X["a"], 5, labels=False) + 1, ordered=True), b=np.arange(400) % 3 + 1)
    model = regressor().fit(X, y, categorical_feature=["b"])
    with pytest.raises(cpi.InBagError, match="categorical="):
        cpi.load_forest(model)
