"""onnxruntime is the oracle for the trees, and the exported model for the verdicts."""

import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn import compose, ensemble, linear_model, neural_network, pipeline, preprocessing, svm

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.support import correlated, seeds

onnx, onnxruntime, skl2onnx, onnxmltools = map(pytest.importorskip, ["onnx", "onnxruntime", "skl2onnx", "onnxmltools"])
graphs = pytest.importorskip("tests.adapters.onnx_graphs")
pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]

X, Y = correlated(300)
NEW, NEW_Y = correlated(300, seed=1)
ROWS = X.to_numpy(np.float32)
OUTCOMES = {
    "number": lambda y: y + 10,
    "two": lambda y: (y > 0).astype(int),
    "three": lambda y: pd.cut(y, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"]).astype(str),
}
FEW = {"n_estimators": 10, "random_state": 0}
LIGHT = {**FEW, "verbose": -1}


def exported(model, outcome, rows=ROWS, **options):
    model.fit(rows, OUTCOMES[outcome](Y))
    types = [("X", onnxmltools.convert.common.data_types.FloatTensorType([None, rows.shape[1]]))]
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=types)
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=types)
    return skl2onnx.to_onnx(model, rows[:1], **options)


def from_runtime(proto, rows):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    answer = session.run(None, {session.get_inputs()[0].name: rows})[-1]
    return pd.DataFrame(answer).to_numpy()


def saved(proto, folder, **options):
    onnx.save(proto, folder / "model.onnx", **options)
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("model", "outcome", "is_boosted"),
    [
        (ensemble.RandomForestRegressor(**FEW), "number", False),
        (ensemble.RandomForestClassifier(**FEW, min_samples_leaf=3), "two", False),
        (ensemble.ExtraTreesClassifier(**FEW), "three", False),
        (ensemble.GradientBoostingRegressor(**FEW), "number", True),
        (ensemble.GradientBoostingClassifier(**FEW), "two", True),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), "three", True),
        (lightgbm.LGBMRegressor(**LIGHT), "number", True),
        (lightgbm.LGBMRegressor(**LIGHT, objective="poisson"), "number", True),
        # The exporter divides by 100, however many trees there are.
        (lightgbm.LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, verbose=-1), "number", False),
        (lightgbm.LGBMClassifier(**LIGHT), "two", True),
        (lightgbm.LGBMClassifier(**LIGHT), "three", True),
        (xgboost.XGBRegressor(**FEW), "number", True),
        (xgboost.XGBRegressor(**FEW, objective="count:poisson"), "number", True),
        (xgboost.XGBClassifier(**FEW), "two", True),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else str(value),
)
def test_exported_trees_conform(model, outcome, is_boosted, tmp_path):
    proto = exported(model, outcome)
    path = saved(proto, tmp_path)
    outcomes = check_adapter("onnx", path, ROWS, OUTCOMES[outcome](Y), prediction=from_runtime(proto, ROWS))
    assert outcomes["leaves_match_on_thresholds"] == outcomes["leaves_match_on_missing_values"] == "passed"
    assert cpi.load_forest(path).is_boosted == is_boosted


@pytest.mark.parametrize("loss", ["RMSE", "Logloss", "MultiClass"])
def test_catboosts_export_conforms(loss, tmp_path):
    catboost, y = pytest.importorskip("catboost"), OUTCOMES[{"RMSE": "number", "Logloss": "two"}.get(loss, "three")](Y)
    model = catboost.CatBoost({"loss_function": loss, "iterations": 5, "verbose": 0, "allow_writing_files": False})
    model.fit(ROWS, y).save_model(str(tmp_path / "model.onnx"), format="onnx")
    own = model.predict(ROWS, prediction_type="RawFormulaVal" if loss == "RMSE" else "Probability")
    check_adapter("onnx", tmp_path / "model.onnx", ROWS, y, prediction=own)


def test_lightgbms_categories_become_sets():
    rows = np.column_stack([ROWS, np.digitize(Y, np.arange(-3, 4)) * 5 % 8]).astype(np.float32)
    model = lightgbm.LGBMRegressor(**LIGHT, min_data_per_group=5, cat_smooth=1).fit(rows, Y, categorical_feature=[4])
    types = [("X", onnxmltools.convert.common.data_types.FloatTensorType([None, 5]))]
    forest = cpi.load_forest(onnxmltools.convert_lightgbm(model, initial_types=types))
    assert forest.features[4].coded and forest.predict(rows)[:, 0] == pytest.approx(model.predict(rows), abs=1e-5)


@given(
    seeds,
    st.lists(st.integers(0, 6), min_size=1, unique=True),
    st.sampled_from([(1, 0), (2, 0), (1, 2), (2, 1)]),
    st.sampled_from([0, 1]),
    st.sampled_from([np.float32, np.float64]),
)
def test_the_new_operator_in_every_mode(seed, modes, width_and_transform, aggregate, dtype):
    rng, (width, transform) = np.random.default_rng(seed), width_and_transform
    trees = graphs.random_trees(rng, modes, width, dtype)
    proto = graphs.new_ensemble(trees, width, post_transform=transform, aggregate_function=aggregate)
    edges = trees["nodes_splits"].astype(np.float64)
    rows = rng.choice([*edges, *np.nextafter(edges, 9), *np.nextafter(edges, -9), np.nan], (200, 3))
    rows[:, 2] = rng.choice([*range(7), np.nan], 200)
    assert cpi.load_forest(proto).predict(rows) == pytest.approx(from_runtime(proto, rows.astype(dtype)), abs=1e-5)


@pytest.mark.parametrize("settings", [{"aggregate_function": 2}, {"post_transform": 3}])
def test_an_ensemble_that_no_forest_can_hold_goes_through_the_runtime(settings):
    proto = graphs.new_ensemble(graphs.random_trees(np.random.default_rng(0), [0], 2, np.float32), 2, **settings)
    with pytest.raises(cpi.UnsupportedModelError, match="cannot combine its trees"):
        cpi.load_forest(proto)
    assert cpi.open_model(proto).model.predict(ROWS[:, :3]) == pytest.approx(from_runtime(proto, ROWS[:, :3]))


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_forest_has_the_importance_of_the_model_that_was_exported(outcome):
    kind = ensemble.RandomForestRegressor if outcome == "number" else ensemble.RandomForestClassifier
    model = kind(**FEW, min_samples_leaf=5)
    proto, y = exported(model, outcome), OUTCOMES[outcome](NEW_Y)
    ours, theirs = (cpi.importance(each, NEW, y, "marginal", rows="held_out").values for each in (proto, model))
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-4) and list(ours.index) == list(X)
    with pytest.raises(cpi.InBagError, match="does not store which rows"):
        cpi.importance(proto, X, OUTCOMES[outcome](Y))


def test_a_sum_is_a_random_forest_only_if_the_user_says_so():
    model = xgboost.XGBRFRegressor(**FEW, max_depth=3)
    proto = exported(model, "number")
    with pytest.raises(cpi.UnsupportedModelError, match="bagged=True"):
        cpi.importance(proto, NEW, NEW_Y + 10, rows="held_out")
    both = (cpi.open_model(proto, bagged=True), model)
    ours, theirs = (cpi.importance(each, NEW, NEW_Y + 10, "marginal", rows="held_out").values for each in both)
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "outcome", "options", "loss"),
    [
        (linear_model.Ridge(), "number", None, None),
        (linear_model.LogisticRegression(), "three", None, None),
        (linear_model.LogisticRegression(), "three", {"zipmap": False}, None),
        (neural_network.MLPClassifier(5, random_state=0), "three", {"zipmap": False}, None),
        (ensemble.BaggingRegressor(**FEW), "number", None, None),
        (svm.SVC(), "two", None, "error_rate"),
        (svm.SVC(), "two", None, "roc_auc"),
        (svm.LinearSVC(), "two", None, "roc_auc"),
        (linear_model.RidgeClassifier(), "three", None, "error_rate"),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else str(value),
)
def test_any_graph_is_explained_as_the_model_that_was_exported(model, outcome, options, loss):
    proto, y = exported(model, outcome, options=options), OUTCOMES[outcome](NEW_Y)
    ours, theirs = (cpi.explain(each, NEW, y, rows="held_out", loss=loss) for each in (proto, model))
    assert ours.info["model_loss"] == pytest.approx(theirs.info["model_loss"], rel=1e-3)
    assert ours.to_frame()["verdict"][["a", "c"]].equals(theirs.to_frame()["verdict"][["a", "c"]])


def test_named_inputs_of_numbers_and_text_are_found_by_name(tmp_path, run_cpi):
    def with_more(rows, y):
        return rows.assign(soil=np.where(y > 0, "07", "Sand"), count=(3 * rows["d"]).astype(int)).rename(
            columns={"a": "rain fall"}
        )

    rows, new = with_more(X, Y), with_more(NEW, NEW_Y)
    steps = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["soil"]),
        (preprocessing.StandardScaler(), ["rain fall", "b", "c"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["count"]),
    )
    model = pipeline.make_pipeline(steps, linear_model.Ridge()).fit(rows, Y)
    path = saved(skl2onnx.to_onnx(model, rows[:1].astype({"soil": object})), tmp_path)
    expected = np.mean((model.predict(new) - NEW_Y) ** 2)
    result = cpi.explain(path, new[list(new)[::-1]].assign(other=1), NEW_Y, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(expected, rel=1e-4) and set(result.values.index) == set(new)

    new.assign(y=NEW_Y, soil=new["soil"].str.lower()).to_csv(tmp_path / "new.csv", sep=";", index=False)
    run = run_cpi("explain", path, tmp_path / "new.csv", "--target", "y", "--held-out", "--format", "json")
    assert json.loads(run.out)["info"]["model_loss"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(cpi.DataMismatchError, match="'count' takes int64, but X holds fractions"):
        cpi.explain(path, new.assign(count=new["count"] + 0.5), NEW_Y, rows="held_out")


def test_a_forest_behind_named_inputs_keeps_their_names_and_order():
    steps = compose.make_column_transformer(("passthrough", ["c", "a", "d"]))
    model = pipeline.make_pipeline(steps, ensemble.RandomForestRegressor(**FEW)).fit(X, Y)
    forest = cpi.load_forest(skl2onnx.to_onnx(model, X[:1].astype(np.float32)))
    assert forest.feature_names == list(X) and not forest.is_boosted
    assert forest.predict(NEW[list("dcba")])[:, 0] == pytest.approx(model.predict(NEW), abs=1e-5)


@pytest.mark.parametrize("shape", [[1, 4], [7, 4], [4], [None, 2, 2], [None, None], [None, 1, 4]], ids=str)
def test_any_shape_of_input_gives_the_same(shape):
    weights = [2, 0, 1, 0]
    result = cpi.explain(graphs.linear(weights, shape), NEW[:100], NEW_Y[:100], rows="held_out", n_donors=2)
    assert result.info["model_loss"] == pytest.approx(np.mean((NEW @ weights - NEW_Y)[:100] ** 2), rel=1e-4)


@pytest.mark.parametrize("weights", [[4, 0, 2, 0], [[0, 4], [0, 0], [0, 2], [0, 0]]])
def test_logits_become_probabilities(weights):
    y = NEW_Y > 0
    result = cpi.explain(cpi.open_model(graphs.linear(weights), logits=True), NEW, y, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(np.mean((1 / (1 + np.exp(-NEW @ [4, 0, 2, 0])) - y) ** 2), 1e-4)


def test_one_of_several_outputs_must_be_named():
    proto = graphs.linear([2, 0, 1, 0])
    proto.graph.node.append(onnx.helper.make_node("Abs", ["y"], ["spread"]))
    proto.graph.output.append(onnx.helper.make_tensor_value_info("spread", graphs.FLOAT, None))
    with pytest.raises(cpi.CPIError, match="--option output=y"):
        cpi.explain(proto, NEW, NEW_Y, rows="held_out")
    assert cpi.explain(cpi.open_model(proto, output="y"), NEW, NEW_Y, rows="held_out").info["model_loss"] < 0.12


def test_a_graph_that_gives_only_a_position_has_classes():
    proto = graphs.linear([[0, 2], [0, 0], [0, 1], [0, 0]])
    proto.graph.node.append(onnx.helper.make_node("ArgMax", ["y"], ["label"], axis=1))
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", onnx.TensorProto.INT64, None))
    result = cpi.explain(proto, NEW, (NEW_Y > 0).astype(int), rows="held_out", loss="error_rate")
    assert result.info["model_loss"] == pytest.approx(np.mean((NEW @ [2, 0, 1, 0] > 0) != (NEW_Y > 0)))


def test_an_opened_graph_survives_the_way_to_another_process():
    model = cpi.open_model(graphs.linear([2, 0, 1, 0])).model
    assert pickle.loads(pickle.dumps(model)).predict(ROWS) == pytest.approx(model.predict(ROWS))


@pytest.mark.parametrize("location", ["weights", "../weights", "absolute", "link"])
def test_tensors_are_read_only_from_the_files_own_folder(location, tmp_path):
    folder, proto = tmp_path / "model", graphs.linear([2, 0, 1, 0])
    folder.mkdir()
    tensor = proto.graph.initializer[0]
    for place in (folder, tmp_path):
        (place / "weights").write_bytes(tensor.raw_data)
    (folder / "link").symlink_to(tmp_path / "weights")
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=str(tmp_path / "weights") if location == "absolute" else location)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    if location == "weights":
        assert cpi.open_model(folder / "model.onnx").model.predict(np.eye(4))[:, 0].tolist() == [2, 0, 1, 0]
    else:
        with pytest.raises(cpi.InvalidModelError, match="no file inside its own folder"):
            cpi.open_model(folder / "model.onnx")
    with pytest.raises(cpi.InvalidModelError, match="keeps tensors in other files"):
        cpi.open_model(proto)


def test_a_custom_operator_is_refused_with_a_way_on():
    proto = graphs.linear([2, 0, 1, 0])
    proto.graph.node[-1].domain = "com.example"
    proto.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    with pytest.raises(cpi.InvalidModelError, match=r"custom operators.*function of the rows"):
        cpi.open_model(proto)


def test_a_damaged_file_is_refused(tmp_path):
    trees = graphs.random_trees(np.random.default_rng(0), [0], 1, np.float32)
    (tmp_path / "cut.onnx").write_bytes(graphs.new_ensemble(trees, 1).SerializeToString()[:-99])
    trees["nodes_featureids"][3] = 9
    for path in (tmp_path / "cut.onnx", saved(graphs.new_ensemble(trees, 1), tmp_path)):
        with pytest.raises(cpi.InvalidModelError, match="damaged"):
            cpi.explain(path, NEW.iloc[:, :3], NEW_Y, rows="held_out")


@pytest.mark.parametrize(("listed", "cell"), [(np.nan, np.nan), (None, None), (np.nan, None), ("7.0", 7)], ids=str)
def test_a_cell_is_spelt_as_the_encoder_lists_it(listed, cell):
    kinds = np.arange(300) % 3
    y = X["a"] + 3 * (kinds == 2)
    fitted_on, rows = (
        X[["a"]].astype("float32").assign(kind=pd.Series(np.array(["p", "q", last], object)[kinds], dtype=object))
        for last in (listed, cell)
    )
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough"
    )
    model = pipeline.make_pipeline(encoder, linear_model.Ridge()).fit(fitted_on, y)
    result = cpi.explain(skl2onnx.to_onnx(model, fitted_on[:1]), rows, y, rows="held_out", n_donors=2)
    assert result.info["model_loss"] == pytest.approx(np.mean((model.predict(fitted_on) - y) ** 2), abs=1e-4)


def test_a_classifiers_raw_scores_of_two_classes_are_one_logit():
    model = linear_model.LogisticRegression()
    graph = cpi.open_model(exported(model, "two", options={"raw_scores": True, "zipmap": False}), logits=True)
    rows, y = NEW.to_numpy(np.float32), 1 * (NEW_Y > 0)
    expected = np.mean((model.predict_proba(rows)[:, 1] - y) ** 2)
    assert cpi.explain(graph, rows, y, rows="held_out").info["model_loss"] == pytest.approx(expected, rel=1e-4)


def test_only_skl2onnxs_own_name_for_a_node_is_the_sign_of_a_forest():
    graph = exported(ensemble.RandomForestRegressor(**FEW), "number")
    assert not cpi.load_forest(graph).is_boosted
    graph.graph.node[0].name = "AliasOfAnotherConverter"
    assert cpi.load_forest(graph).is_boosted


def test_a_graph_goes_by_its_file_and_not_by_a_class_of_ours(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    graph = skl2onnx.to_onnx(linear_model.Ridge().fit(rows, rows[:, 0]), rows)
    (tmp_path / "price.onnx").write_bytes(graph.SerializeToString())
    names = [cpi.contributions(model, rows).info["model"] for model in (tmp_path / "price.onnx", graph)]
    assert names == ["price.onnx", "An ONNX model"]
