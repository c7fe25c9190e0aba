"""The strongest pairs, and one feature's effect by the other's levels."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure


def rows(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1000, 5)), columns=list("abcde"))
    X["e"] = X["d"] + 0.3 * X["e"]
    return X, truth(X) + 0.5 * rng.normal(size=1000)


def truth(X):
    return 1.5 * X["a"] * X["b"] + X["c"] + X["d"] ** 2 + X["e"]


OLD, (X, Y) = rows(0), rows(1)


def pairs(model, y=Y, **keywords):
    return cpi.explain(model, X, y, rows="held_out", interactions=3, **keywords)


def test_the_strength_is_the_products_share_of_the_variance():
    first, *others = pairs(truth).interactions.to_dict("records")
    assert {first["feature"], first["other"]} == {"a", "b"} and [pair["strength"] for pair in others] == [0, 0]
    assert first["strength"] == pytest.approx((1.5 * X["a"] * X["b"]).var() / truth(X).var(), rel=0.15)


@pytest.mark.filterwarnings("ignore:By ")
@pytest.mark.parametrize("kind", ["logistic", "three classes", "poisson", "stumps", "forest of stumps"])
def test_a_model_that_adds_on_its_link_has_none(kind):
    model, coded = {
        "logistic": (linear_model.LogisticRegression(), lambda y: y > 1),
        "three classes": (linear_model.LogisticRegression(), lambda y: np.digitize(y, [0, 2])),
        "poisson": (linear_model.PoissonRegressor(), np.abs),
        "stumps": (lightgbm.LGBMClassifier(num_leaves=2, verbose=-1), lambda y: y > 1),
        "forest of stumps": (ensemble.RandomForestClassifier(20, max_depth=1, random_state=0), lambda y: y > 1),
    }[kind]
    assert pairs(model.fit(OLD[0], coded(OLD[1])), coded(Y)).interactions["strength"].tolist() == [0, 0, 0]


def test_correlation_does_not_pass_for_interaction():
    """Far from the data, this model multiplies the two near copies. Near it, that is hardly more than a square."""

    def model(X):
        return truth(X) - X["d"] ** 2 + X["d"] * X["e"]

    strengths = pairs(model, groups={"d": ["d"], "e": ["e"]}).interactions["strength"]
    assert strengths[0] > 0.25 and 0 < strengths[1] < 0.005
    assert pairs(model).interactions["strength"][1] == 0  # by default the copies count as one


def test_the_trees_and_predict_find_the_same():
    model = lightgbm.LGBMRegressor(n_estimators=40, num_leaves=8, learning_rate=0.3, verbose=-1).fit(*OLD)
    by_trees, by_predict = (pairs(given).interactions for given in (model, lambda X: model.predict(X)))
    pd.testing.assert_frame_equal(by_trees, by_predict)
    assert set(by_trees.iloc[0, :2]) == {"a", "b"}


def test_an_effect_follows_the_other_features_level(tmp_path):
    pairs(truth).save(tmp_path / "result.json")
    result = cpi.load_result(tmp_path / "result.json")
    effects = result.effects("a", by="b")
    slopes = [
        np.polyfit(level["value"][1:-1], level["effect"][1:-1], 1)[0]
        for _, level in effects.groupby("level", sort=False)
    ]
    assert slopes == pytest.approx(1.5 * X["b"].groupby(pd.qcut(X["b"], 5, labels=False)).mean().to_numpy(), abs=0.15)
    assert result.plot("effects", feature="b", by="a", ax=new_figure()).get_title("left") == "By a"
    assert result.plot("interactions", ax=new_figure()).get_legend() and "pairs that interact most" in str(result)
    with pytest.raises(cpi.CPIError, match="a by b"):
        result.effects("a", by="z")


def test_one_certain_prediction_gives_a_logistic_model_no_interaction():
    table = X[list("abc")].assign(a=np.exp(X["a"]).mask(X.index == 0, 80))
    y = np.random.default_rng(0).logistic(size=1000) + table["a"] + table["b"] > 2
    result = cpi.explain(linear_model.LogisticRegression(), table, y, cv=3, interactions=1)
    assert result.info["interaction_scale"] == "logit" and result.interactions["strength"].max() < 1e-4


def test_a_target_in_large_units_hides_no_interaction_in_another():
    def predict(table):
        return np.column_stack([table["a"] * table["b"], 1e6 * table["c"]])

    strongest = pairs(predict, predict(X) + np.random.default_rng(0).normal(size=(1000, 2))).interactions.iloc[0]
    assert set(strongest[:2]) == {"a", "b"} and strongest["strength"] == pytest.approx(0.5, abs=0.1)
