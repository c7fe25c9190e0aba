"""What files of other releases hold, and what they lack."""

import json
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.datasets import load_iris

import cpi_engine as cpi
from cpi_adapters.xgboost import bags
from tests.support import correlated, grow

X, Y = correlated(300)


def graded(labels):
    codes = np.arange(300) % len(labels)
    table, y = X.assign(grade=pd.Categorical.from_codes(codes, labels)), Y + 4 * (codes == 1)
    return grow("xgboost", table[:200], y[:200], 10), table, y


def saved(model, path, change):
    document = json.loads(model.get_booster().save_raw("json"))
    change(document, document["learner"]["gradient_booster"]["model"])
    path.write_text(json.dumps(document))
    return path


def without_labels(document, body):
    body.pop("cats", None)
    document["version"] = min(document["version"], [3, 0, 0])


@pytest.mark.filterwarnings("ignore:.*stores no labels")
def test_whole_numbers_are_not_taken_for_xgboosts_codes(tmp_path):
    model, table, y = graded([1, 2, 5])
    path, plain = saved(model, tmp_path / "old.json", without_labels), table.astype({"grade": int})
    expected = cpi.importance(model, table[200:], y[200:], "marginal", rows="held_out").values
    for measure in (cpi.importance, cpi.explain):
        with pytest.raises(cpi.DataMismatchError, match=r"'grade'.*labels"):
            measure(path, plain[200:], y[200:], rows="held_out")
    for forest in (cpi.load_forest(path, labels={"grade": [1, 2, 5]}), cpi.load_forest(path, plain[:200], y[:200])):
        assert cpi.importance(forest, plain[200:], y[200:], "marginal", rows="held_out").values.equals(expected)


def test_xgboosts_unsigned_labels_may_be_stored_as_signed(tmp_path):
    def as_ubjson_has_them(document, body):
        body["cats"] = {"enc": [*[{"offsets": [], "values": []}] * 4, {"type": 12, "values": [1, 2, -536]}]}

    path = saved(graded([1, 2, 5])[0], tmp_path / "new.json", as_ubjson_has_them)
    assert cpi.load_forest(path).features[4].categories == (1, 2, 65000)


def test_a_learning_rate_below_1_is_named(tmp_path):
    model = xgb.XGBRegressor(n_estimators=1, num_parallel_tree=10, subsample=0.6, learning_rate=0.4).fit(X, Y)
    for each in (model, saved(model, tmp_path / "model.json", lambda *_: None)):
        assert "learning rate is 0.4" in cpi.importance(each, X, Y, "marginal").info["notes"][0]


def test_the_search_for_a_seed_has_a_budget(monkeypatch):
    table, y = load_iris(return_X_y=True)
    model, order, trials = (
        xgb.XGBRFClassifier(n_estimators=20).fit(table, y),
        np.random.default_rng(0).permutation(150),
        [],
    )
    real = bags.Covers.narrowed
    monkeypatch.setattr(bags, "MAX_TRIALS", 1000)
    monkeypatch.setattr(bags.Covers, "narrowed", lambda *arguments: trials.append(1) or real(*arguments))
    with pytest.raises(cpi.InBagError, match="original order"):
        cpi.importance(model, table[order], y[order])
    assert 0 < len(trials) <= 1500 + 2 * 60 * bags.TRIALS_PER_TREE


@pytest.mark.parametrize("has_parameters", [False, True])
@pytest.mark.parametrize("boosting", ["gbdt", "rf"])
def test_a_file_of_lightgbm_2_is_read(boosting, has_parameters, tmp_path):
    model = lgb.LGBMRegressor(boosting_type=boosting, n_estimators=5, subsample=0.6, subsample_freq=1, verbose=-1).fit(
        X, Y
    )
    text = re.sub(r"\n(leaf_weight|internal_weight|is_linear)=.*", "", model.booster_.model_to_string())
    text = re.sub(r"version=v\d", "version=v2", text).replace("feature_importances:", "feature importances:")
    if not has_parameters:
        text = text.replace("end of trees\n", "").partition("\nparameters:")[0]
    (tmp_path / "old.txt").write_text(text)
    assert cpi.load_forest(tmp_path / "old.txt", X, Y).predict(X)[:, 0] == pytest.approx(model.predict(X))
    (tmp_path / "old.txt").write_text(text[: len(text) // 3])
    with pytest.raises(cpi.InvalidModelError, match="cut short"):
        cpi.load_forest(tmp_path / "old.txt")
