"""CatBoost's own leaves and predictions are the oracle."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cpi_engine as cpi
from cpi_engine.data.hashed_labels import label_hash
from cpi_engine.testing import check_adapter

pytestmark = pytest.mark.thorough

catboost = pytest.importorskip("catboost")
QUIET = {"iterations": 12, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
CATEGORIES = ["soil", "zone", "wet"]


def field_data(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"soil": rng.choice(["clay", "sand", "löss"], n), "rain fall": rng.normal(size=n)})
    X = X.assign(zone=rng.choice([3, 17, 40], n), noise=rng.normal(size=n), wet=rng.random(n) < 0.5)
    y = X["rain fall"] + 2 * (X["soil"] == "sand") + 2 * (X["zone"] == 17) + X["wet"] + 0.3 * rng.normal(size=n)
    X.loc[rng.random(n) < 0.1, "rain fall"] = np.nan
    return X, y.rename("y")


X, Y = field_data()
NEW, NEW_Y = field_data(seed=1)
THIRDS = pd.qcut(Y, 3, labels=["low", "mid", "high"]).astype(str)
LOSSES = {
    "RMSE": Y,
    "MAE": Y,
    "Quantile:alpha=0.9": Y,
    "MultiQuantile:alpha=0.2,0.8": Y,
    "RMSEWithUncertainty": Y,
    "MultiRMSE": np.column_stack([Y, -Y]),
    "Poisson": Y.abs().round(),
    "Tweedie:variance_power=1.5": Y.abs(),
    "Cox": Y + 10,
    "Logloss": (Y > 1).map({True: "yes", False: "no"}),
    "CrossEntropy": (Y > 1).astype(int),
    "MultiClass": THIRDS,
    "MultiClassOneVsAll": THIRDS,
    "MultiLogloss": np.column_stack([Y > 1, Y > 2]).astype(int),
}


def fitted(loss="RMSE", y=None, **changes):
    has_classes = any(word in loss for word in ("Logloss", "Entropy", "Class"))
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = kind(loss_function=loss, **{"one_hot_max_size": 4, **QUIET, **changes})
    return model.fit(X, LOSSES[loss] if y is None else y, cat_features=CATEGORIES)


def saved(model, folder, form="cbm"):
    model.save_model(str(folder / f"model.{form}"), format=form)
    return folder / f"model.{form}"


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_conforms(loss):
    outcomes = check_adapter("catboost", fitted(loss), X, LOSSES[loss])
    routes = ["leaves_match", "leaves_match_on_thresholds", "leaves_match_on_unknown_labels", "predicts_as_the_library"]
    assert {outcomes[name] for name in routes} == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_is_read_from_both_files(loss, tmp_path):
    model = fitted(loss)
    live = cpi.load_forest(model)
    for form in ("cbm", "json"):
        forest = cpi.load_forest(saved(model, tmp_path, form))
        assert forest.targets == live.targets and forest.feature_names == list(X)
        assert forest.predict(NEW) == pytest.approx(live.predict(NEW))


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_a_file_that_is_cut_short_is_refused(form, tmp_path):
    file = saved(fitted(), tmp_path, form)
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(cpi.InvalidModelError, match="damaged"):
        cpi.load_forest(file)


@pytest.mark.parametrize("grow_policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@pytest.mark.parametrize("loss", ["RMSE", "MultiClass"])
def test_each_shape_of_tree_and_side_for_missing_values(grow_policy, nan_mode, loss):
    model = fitted(loss, grow_policy=grow_policy, nan_mode=nan_mode)
    model.set_scale_and_bias(0.5, [1.0, 0.0, -2.0][: 3 if loss == "MultiClass" else 1])
    own = model.predict_proba(X) if loss == "MultiClass" else model.predict(X)
    outcomes = check_adapter("catboost", model, X, LOSSES[loss], prediction=own)
    assert outcomes["leaves_match_on_missing_values"] == outcomes["leaves_match_on_thresholds"] == "passed"


@settings(max_examples=10)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=32), max_size=90), min_size=2, unique=True))
def test_labels_of_any_length_hash_as_in_catboost(tmp_path_factory, labels):
    labels = [
        *labels,
        *("abcdefg" * 30)[: len(labels)],
        *(("xyz" * 70)[:size] for size in (8, 16, 32, 64, 65, 128, 200)),
    ]
    pool = catboost.Pool(pd.DataFrame({"label": labels, "x": range(len(labels))}), np.arange(len(labels)), ["label"])
    path = tmp_path_factory.mktemp("hashes") / "model.json"
    catboost.CatBoost({**QUIET, "iterations": 1}).fit(pool).save_model(str(path), format="json", pool=pool)
    theirs = json.loads(path.read_bytes())["features_info"]["cat_features_hash"]
    assert {each["hash"] % 2**32 for each in theirs} == set(map(label_hash, labels))


@pytest.mark.parametrize(("one_hot_max_size", "path"), [(4, "trees"), (1, "predict")])
@pytest.mark.parametrize("form", ["cbm", pytest.param("json", marks=pytest.mark.slow)])
def test_a_file_is_explained_as_the_live_model_by_call_and_command(one_hot_max_size, path, form, tmp_path, run_cpi):
    model = fitted(one_hot_max_size=one_hot_max_size, iterations=60, learning_rate=0.2)
    file = saved(model, tmp_path, form)
    result = cpi.explain(file, NEW[list(NEW)[::-1]], NEW_Y, rows="held_out")
    assert result.info["path"] == path
    assert result.info["model_loss"] == pytest.approx(np.mean((model.predict(NEW) - NEW_Y) ** 2))
    verdicts = result.to_frame()["verdict"]
    assert set(verdicts.index[verdicts == "needed"]) == set(X) - {"noise"}

    typed = NEW.assign(soil=NEW["soil"].str.upper(), zone=NEW["zone"].map("{:03}".format), y=NEW_Y)
    typed.to_csv(tmp_path / "new.csv", index=False)
    run = run_cpi("explain", file, tmp_path / "new.csv", "--target", "y", "--held-out", "--format", "json")
    assert json.loads(run.out)["info"]["model_loss"] == pytest.approx(result.info["model_loss"])
    with pytest.raises(cpi.DataMismatchError, match="never saw, but it knows"):
        cpi.explain(file, typed, NEW_Y, rows="held_out")


def test_a_category_of_whole_numbers_gets_only_its_own_labels():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": 10 * rng.integers(60, size=600)})
    rows["size"] = rows["shop"] + rng.normal(0, 30, 600)
    model = catboost.CatBoostRegressor(**QUIET).fit(rows[:300], rows["shop"][:300] % 7, cat_features=["shop"])
    seen, predict = set(), model.predict
    model.predict = lambda table: seen.update(table["shop"]) or predict(table)
    cpi.explain(model, rows[300:], rows["shop"][300:] % 7, rows="held_out")
    assert seen == set(rows["shop"][300:])


def test_text_goes_through_catboosts_own_prediction(tmp_path):
    words = X.assign(soil=X["soil"] + " and some more words")
    y = LOSSES["Logloss"]
    options = {"dictionaries": [{"dictionary_id": "w", "occurrence_lower_bound": "1"}], "feature_calcers": ["BoW"]}
    model = catboost.CatBoostClassifier(**QUIET, **options).fit(words[:150], y[:150], text_features=["soil"])
    result = cpi.explain(saved(model, tmp_path), words[150:], y[150:], rows="held_out")
    brier = np.mean((model.predict_proba(words[150:])[:, 1] - (y[150:] == "yes")) ** 2)
    assert result.info["path"] == "predict" and result.info["model_loss"] == pytest.approx(brier)


def test_the_base_class_gives_probabilities_in_the_order_of_its_classes(tmp_path):
    model = fitted("MultiClass", class_names=["mid", "low", "high"], one_hot_max_size=1)
    bare = catboost.CatBoost().load_model(str(saved(model, tmp_path)))
    y = pd.cut(NEW_Y, [-np.inf, *Y.quantile([1 / 3, 2 / 3]), np.inf], labels=["low", "mid", "high"]).astype(str)
    losses = [cpi.explain(each, NEW, y, rows="held_out").info["model_loss"] for each in (model, bare)]
    assert losses[0] == pytest.approx(losses[1])


def test_a_threshold_on_the_probability_is_kept():
    model = fitted("Logloss")
    model.set_probability_threshold(0.8)
    y = (NEW_Y > 1).map({True: "yes", False: "no"})
    for given_model in (model, cpi.load_forest(model)):
        result = cpi.explain(given_model, NEW, y, rows="held_out", loss="error_rate")
        assert result.info["model_loss"] == pytest.approx(np.mean(model.predict(NEW) != y))


def test_a_file_is_fitted_again_with_its_categories_and_rounds_in_silence(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = catboost.CatBoostRegressor(iterations=400, depth=3, learning_rate=0.5, thread_count=1, train_dir="logs")
    model.fit(X, Y, cat_features=CATEGORIES, eval_set=(NEW, NEW_Y), early_stopping_rounds=3)
    file, folder = saved(model, tmp_path), tmp_path / "elsewhere"
    folder.mkdir()
    monkeypatch.chdir(folder)
    capfd.readouterr()
    by_file, live = (cpi.explain(each, X, Y, cv=3) for each in (file, model))
    assert by_file.info["model_loss"] == pytest.approx(live.info["model_loss"])
    assert by_file.to_frame().loc["zone", "verdict"] == "needed"
    assert capfd.readouterr().out == "" and list(folder.iterdir()) == []


def test_importance_points_to_explain():
    with pytest.raises(cpi.UnsupportedModelError, match=r"boosted.*cpi\.explain"):
        cpi.importance(fitted(), NEW, NEW_Y, rows="held_out")


def loss_on_new_rows(model, y):
    return cpi.explain(model, NEW, y, rows="held_out", n_donors=2, features="noise").info["model_loss"]


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
def test_a_logarithmic_quantile_is_judged_as_a_quantile_of_y():
    model = fitted("LogLinQuantile:alpha=0.9", np.exp(Y / 3))
    gaps = np.exp(NEW_Y / 3) - model.predict(NEW, prediction_type="Exponent")
    assert loss_on_new_rows(model, np.exp(NEW_Y / 3)) == pytest.approx(np.maximum(0.9 * gaps, -0.1 * gaps).mean())


def test_a_sum_of_classifiers_gives_probabilities_and_is_not_copied(tmp_path):
    model = catboost.sum_models([fitted("CrossEntropy", random_seed=seed) for seed in (0, 1)], [0.5, 0.5])
    y = (NEW_Y > 1).astype(int)
    expected = np.mean((model.predict(NEW, prediction_type="Probability")[:, 1] - y) ** 2)
    assert [loss_on_new_rows(each, y) for each in (model, saved(model, tmp_path))] == pytest.approx([expected] * 2)
    with pytest.raises(cpi.UnsupportedModelError, match="sum of models"):
        cpi.explain(model, NEW, y, cv=2)


def test_shares_of_one_class_against_the_rest_need_no_trees():
    model, y = fitted("MultiClassOneVsAll", one_hot_max_size=1), pd.qcut(NEW_Y, 3, labels=["low", "mid", "high"])
    errors = model.predict_proba(NEW) - (y.to_numpy(str)[:, None] == model.classes_)
    assert loss_on_new_rows(model, y) == pytest.approx((errors**2).sum(axis=1).mean())
