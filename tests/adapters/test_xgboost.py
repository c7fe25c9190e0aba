import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.adapters.oracles import assert_leaves_are_in_bag_means, mixed_frame, through_every_door
from tests.support import correlated, seeds

pytestmark = pytest.mark.thorough

xgb = pytest.importorskip("xgboost")
RELEASE = tuple(map(int, xgb.__version__.split(".")[:2]))
FOREST = {
    "n_estimators": 1,
    "num_parallel_tree": 5,
    "learning_rate": 1,
    "reg_lambda": 1e-5,
    "subsample": 0.632,
    "tree_method": "hist",
    "enable_categorical": True,
    "n_jobs": 1,
}


def regressor(**changes):
    return xgb.XGBRegressor(**FOREST | changes)


def classifier(**changes):
    return xgb.XGBClassifier(**FOREST | changes)


def saved(model, path):
    model.get_booster().save_model(path)
    return path


@st.composite
def trained_models(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    method = pick("hist", "hist", "approx", "exact")
    X, signal = mixed_frame(pick(200, 1100), draw(seeds), categories=method != "exact" and pick(True, False))
    options = {
        "tree_method": method,
        "enable_categorical": method != "exact",
        "random_state": draw(seeds),
        "subsample": pick(0.632, 0.3, 0.9),
        "max_depth": pick(1, 3, 8),
        "colsample_bytree": pick(1, 0.7),
        "colsample_bylevel": pick(1, 0.7),
        "colsample_bynode": 1 if method == "exact" else pick(1, 0.8),
        "learning_rate": pick(1, 0.3),
        "reg_lambda": pick(1e-5, 1),
    } | pick({}, {}, {"gamma": 3}, {"reg_alpha": 1}, {"missing": 0.0}, {"max_leaves": 6}, {"booster": "dart"})
    task, weight = pick("number", "numbers", "two", "three"), pick(None, None, np.arange(len(X)) % 4 / 2)
    if task == "number":
        names = ("reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie", "reg:pseudohubererror")
        model, y = regressor(**options, objective=pick(*names)), np.exp(signal / 3)
    elif task == "numbers":
        model, y = regressor(**options), np.column_stack([signal, X["day"] % 100])
    elif task == "two":
        model, y = classifier(**options, scale_pos_weight=pick(1, 3)), (signal > 1).astype(int)
    else:
        model, y = classifier(**options), np.digitize(signal, [-1, 1])
    return model.fit(X, y, sample_weight=weight), X, y, weight


@given(trained_models())
@settings(max_examples=80)
@pytest.mark.filterwarnings("ignore:.*(dart|max_leaves)")
def test_leaves_are_xgboosts_and_bags_reproduce_every_nodes_cover(trained):
    model, X, y, weight = trained
    forest = cpi.load_forest(model, X, y, fit_weight=weight)
    leaves = model.get_booster().predict(xgb.DMatrix(X, missing=model.missing, enable_categorical=True), pred_leaf=True)
    assert np.array_equal(forest.apply(X), leaves)
    if model.objective in ("reg:gamma", "reg:tweedie", "reg:pseudohubererror"):
        return  # their hessians vary by row
    booster = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    weight = (1 if weight is None else weight) * (
        np.where(y == 1, model.scale_pos_weight, 1) if model.scale_pos_weight else 1
    )
    for tree, bag, reached in zip(
        booster.get("gbtree", booster)["model"]["trees"], forest.in_bag, leaves.T, strict=True
    ):

        def total(node, tree=tree, bag=bag, reached=reached):
            children = tree["left_children"][node], tree["right_children"][node]
            found = sum(map(total, children)) if children[0] >= 0 else (bag * weight * (reached == node)).sum()
            assert found / (bag * weight).sum() == pytest.approx(
                tree["sum_hessian"][node] / tree["sum_hessian"][0], rel=1e-5
            )
            return found

        total(0)


@given(trained_models())
@settings(max_examples=25)
@pytest.mark.filterwarnings("ignore:.*(dart|max_leaves)")
def test_the_adapter_conforms(trained):
    model, X, y, weight = trained
    linear = model.objective == "reg:squarederror"
    outcomes = check_adapter("xgboost", model, X, y, fit_weight=weight, prediction=model.predict(X) if linear else None)
    assert outcomes["leaves_match_on_missing_values"] == outcomes["bags_fit_the_record"] == "passed"


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_door_gives_identical_importance(tmp_path, n_classes):
    X, y = mixed_frame(400)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    kind = xgb.XGBRFClassifier if n_classes else xgb.XGBRFRegressor
    model = kind(n_estimators=5, random_state=42, tree_method="hist", enable_categorical=True).fit(X, y)
    files = [saved(model, tmp_path / name) for name in ("model.json", "model.ubj")]
    result = through_every_door([model, model.get_booster(), *files], X, y, tmp_path)
    assert result.info["leaves"] == ("shares" if n_classes else "native") and result.info["notes"] == []


@pytest.mark.parametrize(("method", "seed"), [("hist", 2024), ("hist", 12345), ("exact", 123), ("approx", 7)])
def test_a_small_seed_and_an_odd_rate_are_found_without_being_stored(tmp_path, method, seed):
    X, y = correlated(500)
    model = regressor(tree_method=method, random_state=seed, subsample=0.63212, enable_categorical=False).fit(X, y)
    forest = cpi.load_forest(saved(model, tmp_path / "model.json"), X, y)
    assert_leaves_are_in_bag_means(forest, X, y.to_numpy()[:, None], tolerance=1e-4)


def test_a_large_seed_is_asked_for(tmp_path, run_cpi):
    X, y = correlated(300)
    model = regressor(random_state=987654321).fit(X, y)
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    path, bags = saved(model, tmp_path / "model.json"), cpi.load_forest(model, X, y).in_bag
    with pytest.raises(cpi.InBagError, match=r"seed=.*in_bag=.*held_out"):
        cpi.importance(path, X, y)
    assert np.array_equal(cpi.load_forest(path, X, y, seed=987654321).in_bag, bags)
    assert np.array_equal(cpi.load_forest(path, X, y, in_bag=bags).in_bag, bags)
    with pytest.raises(cpi.InBagError, match="given bags"):
        cpi.load_forest(path, X, y, in_bag=bags[::-1])
    arguments = (path, tmp_path / "data.csv", "--target", "y", "--option", "seed=987654321")
    assert run_cpi("importance", *arguments, "--method", "marginal").code == run_cpi("check", *arguments).code == 0


def test_offsets_that_follow_no_known_layout_are_found():
    X, y = correlated(400)
    matrix = xgb.DMatrix(X, y, feature_weights=np.array([1, 2, 3, 4.0]))
    options = {
        "num_parallel_tree": 6,
        "subsample": 0.7,
        "colsample_bynode": 0.6,
        "eta": 1,
        "lambda": 0,
        "tree_method": "hist",
    }
    forest = cpi.load_forest(xgb.train(options, matrix, 1), X, y)
    assert_leaves_are_in_bag_means(forest, X, y.to_numpy()[:, None], tolerance=1e-4)


def windows_bag(word, n_rows, n_threads, rate):
    """The sampler of the Windows builds, one draw at a time."""
    bag = []
    for thread in range(n_threads):
        state = word * pow(16807, len(bag), 2**63) % 2**63
        end = n_rows if thread == n_threads - 1 else (thread + 1) * (n_rows // n_threads)
        while len(bag) < end:
            state = state * 16807 % 2**63
            if state - 1 < 1023 * 2**53:
                bag.append((state - 1) // 1023 / 2**53 < rate)
    return np.array(bag)


@pytest.mark.parametrize(("n_threads", "seed"), [(1, 0), (3, 0), (8, 42)])
def test_the_windows_sampler_is_recognized(tmp_path, n_threads, seed):
    # Each tree is grown with its bag as weights, and then they are put into one model.
    X, y = correlated(3000)
    words = np.random.RandomState(seed).randint(0, 2**32, 6, np.uint32)[1:].tolist()
    bags = [windows_bag(word, 3000, n_threads, np.float32(0.8)) for word in words]
    models = [regressor(subsample=1, base_score=0).fit(X, y, sample_weight=bag * 1.0) for bag in bags]
    documents = [json.loads(model.get_booster().save_raw("json")) for model in models]
    trees = [document["learner"]["gradient_booster"]["model"]["trees"] for document in documents]
    trees[0][:] = [each[0] for each in trees]
    (tmp_path / "model.json").write_text(json.dumps(documents[0]))
    assert np.array_equal(cpi.load_forest(tmp_path / "model.json", X, y).in_bag, bags)


@pytest.mark.parametrize(
    ("cuts", "options"),
    [([2], {}), ([0], {"learning_rate": 0.7, "reg_lambda": 1}), ([-1, 1], {}), ([1], {"scale_pos_weight": 3})],
)
def test_leaves_hold_class_shares_with_the_training_data_or_without(tmp_path, cuts, options):
    X, y = mixed_frame(600, categories=False)
    y = np.digitize(y, cuts)
    model = classifier(**options).fit(X, y)
    forest, alone = cpi.load_forest(model, X, y), cpi.load_forest(saved(model, tmp_path / "model.json"))
    assert_leaves_are_in_bag_means(
        forest, X, np.eye(len(cuts) + 1)[y], np.where(y, options.get("scale_pos_weight", 1), 1)
    )
    assert alone.leaves == "shares" and alone.predict_trees(X) == pytest.approx(
        forest.predict_trees(X), abs=2e-5, nan_ok=True
    )


@pytest.mark.parametrize("options", [{"reg_alpha": 1}, {"max_delta_step": 0.5}])
def test_steps_that_cannot_be_inverted_ask_for_the_data_or_for_native_leaves(tmp_path, options):
    X, y = correlated(400)
    model = classifier(**options).fit(X, y > 0)
    path = saved(model, tmp_path / "model.json")
    with pytest.raises(cpi.InBagError, match=r'training data.*leaves="native"'):
        cpi.load_forest(path)
    shares = cpi.load_forest(path, leaves="native").predict_trees(X)
    margins = np.log(shares[:, :, 1] / shares[:, :, 0]).mean(axis=0)
    assert margins == pytest.approx(model.predict(X, output_margin=True), abs=1e-5)


def test_an_absent_sparse_entry_is_missing():
    X = sparse.random(400, 6, density=0.5, format="csr", random_state=0)
    X.data -= 0.5
    y = X.toarray()[:, 0] + (X.toarray()[:, 1] == 0)
    model = regressor().fit(X, y)
    assert check_adapter("xgboost", model, X, y, prediction=model.predict(X))["leaves_match"] == "passed"


def test_a_lost_missing_value_can_be_given(tmp_path):
    X, y = mixed_frame(300, categories=False)
    X = X.fillna(-999.1)
    model = regressor(missing=-999.1).fit(X, y)
    forest = cpi.load_forest(saved(model, tmp_path / "model.json"), X, y, missing=-999.1)
    assert cpi.importance(forest, X, y).values.equals(cpi.importance(model, X, y).values)


def test_labels_of_any_kind_are_matched_in_any_order():
    X, y = mixed_frame(400)
    X = X.assign(
        soil=X["soil"].astype(object).replace("z", "é").astype("category"),
        grade=pd.Categorical(X["grade"].cat.codes * 5),
    )
    model = regressor().fit(X, y)
    turned = X.assign(
        **{name: X[name].cat.reorder_categories(X[name].cat.categories[::-1]) for name in ("soil", "grade")}
    )
    assert cpi.importance(model, turned, y).values.equals(cpi.importance(model, X, y).values)


@pytest.mark.skipif(RELEASE < (2, 0), reason="trees with several outputs came with 2.0")
@pytest.mark.parametrize("classes", [False, True])
def test_trees_with_several_outputs(classes):
    X, y = correlated(300)
    y = np.digitize(y, [-1, 1]) if classes else np.column_stack([y, X["d"]])
    model = (classifier if classes else regressor)(multi_strategy="multi_output_tree").fit(X, y)
    if RELEASE < (3, 2):
        with pytest.raises(cpi.InBagError, match="stores no counts"):
            cpi.load_forest(model, X, y)
    else:
        assert_leaves_are_in_bag_means(cpi.load_forest(model, X, y), X, np.eye(3)[y] if classes else y, tolerance=1e-4)


def test_targets_with_their_own_trees_get_their_own_values():
    X, _ = correlated(300)
    for model, y in ((regressor(), X[["c", "d"]]), (classifier(), (X[["c", "d"]] > 0).astype(int))):
        result = cpi.importance(model.fit(X, y), X, y, "marginal")
        assert result.per_output.idxmax(axis=1).to_dict() == {"c": "c", "d": "d"}
        assert result.values.to_numpy() == pytest.approx(result.per_output.mean())


def test_approx_shares_one_bag_and_is_warned_of():
    X, y = correlated(200)
    with pytest.warns(UserWarning, match="share one bag"):
        cpi.importance(regressor(tree_method="approx").fit(X, y), X, y)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_estimators": 3}, cpi.UnsupportedModelError, "boosted.*explain"),
        ({"n_estimators": 5, "num_parallel_tree": 1}, cpi.UnsupportedModelError, "boosted.*explain"),
        ({"objective": "survival:cox"}, cpi.UnsupportedModelError, "survival:cox"),
        ({"subsample": 1}, cpi.InBagError, r"subsample=1.*never saw"),
    ],
)
def test_what_cannot_be_scored_is_refused_by_name(options, error, message):
    X, y = correlated(200)
    with pytest.raises(error, match=message):
        cpi.importance(regressor(**options).fit(X, y), X, y)


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.3, "reg_lambda": 20}, {"base_score": 0}]
    + [{"multi_strategy": "multi_output_tree"}] * (RELEASE >= (3, 2)),
)
@pytest.mark.parametrize(("factor", "shift"), [(1.1, 0), (1, 0.5), (0.01, 50)])
def test_y_on_another_scale_is_refused(tmp_path, options, factor, shift):
    X, y = correlated(300)
    y = np.column_stack([y, X["d"]]) if "multi_strategy" in options else y
    model = regressor(**options).fit(X, y)
    for door in (model, saved(model, tmp_path / "model.json")):
        assert not [note for note in cpi.load_forest(door, X, y).notes if "learning rate" not in note]
        with pytest.raises(cpi.DataMismatchError, match="another scale"):
            cpi.load_forest(door, X, factor * y + shift)


def test_a_file_whose_trees_were_fitted_to_residuals_is_refused(tmp_path):
    X, y = correlated(300)
    for booster in (
        regressor().fit(X, y, base_margin=X["c"]).get_booster(),
        regressor(n_estimators=2).fit(X, y).get_booster()[1:2],
    ):
        booster.save_model(tmp_path / "model.json")
        with pytest.raises(cpi.CPIError, match=r"residuals|No bags"):
            cpi.load_forest(tmp_path / "model.json", X, y)


@pytest.mark.parametrize("n_rare", [7, 20, 41])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_bags_are_verified_beside_a_dominant_class(n_rare, n_classes):
    X, y = correlated(2000)
    y = np.where(y.rank() > n_rare, n_classes - 1, np.arange(2000) % (n_classes - 1))
    assert cpi.load_forest(classifier().fit(X, y), X, y).in_bag.mean() == pytest.approx(0.632, abs=0.03)


@pytest.mark.skipif(RELEASE < (2, 0), reason="quantiles came with 2.0")
@pytest.mark.parametrize(
    "options", [{"objective": "reg:absoluteerror"}, {"objective": "reg:quantileerror", "quantile_alpha": 0.8}]
)
def test_bags_are_verified_for_medians_and_quantiles(options):
    X, y = correlated(400)
    model = regressor(**options).fit(X, y + 1e4)
    assert cpi.load_forest(model, X, y + 1e4).in_bag.mean() == pytest.approx(0.632, abs=0.05)


@pytest.mark.skipif(RELEASE >= (2, 0), reason="later wrappers save no settings")
def test_an_old_wrappers_file_keeps_its_seed_and_missing_value(tmp_path):
    X, y = mixed_frame(300, categories=False)
    model = regressor(missing=-999, random_state=987654).fit(X := X.fillna(-999), y)
    model.save_model(tmp_path / "model.json")
    assert cpi.importance(tmp_path / "model.json", X, y).values.equals(cpi.importance(model, X, y).values)
