"""Effects against known curves, and against dalex's accumulated profiles."""

import io

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.plots.canvas import new_figure

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    np.sqrt(0.9) * RNG.normal(size=(3000, 1)) + np.sqrt(0.1) * RNG.normal(size=(3000, 3)), columns=list("abc")
)


def model(rows):
    return 3 * rows["a"] - rows["b"] + np.sin(2 * rows["c"])


Y = model(X) + RNG.normal(size=3000)


def test_slopes_and_curves_are_recovered_under_strong_correlation():
    result = cpi.explain(model, X, Y, rows="held_out")
    assert X["b"].corr(Y) > 0.6
    for name, truth in {"a": lambda x: 3 * x, "b": np.negative, "c": lambda x: np.sin(2 * x)}.items():
        effects = result.effects(name)
        expected = truth(effects["value"]) - truth(X[name]).mean()
        assert np.ptp(effects["effect"] - expected) < 1e-9 and abs(effects["effect"] - expected).max() < 0.05
        assert list(effects) == ["value", "effect", "rows"] and effects["rows"].sum() == 3000


def test_they_agree_with_dalex_which_also_gives_the_model():
    dalex = pytest.importorskip("dalex")
    rows, y = X[:600], Y[:600]
    explainer = dalex.Explainer(
        Ridge(),
        rows,
        y,
        lambda _, rows: (model(rows) + rows["a"] * rows["b"]).to_numpy(),
        model_type="regression",
        verbose=False,
    )
    ours = cpi.explain(explainer, rows="held_out").effects("b")[2:-2]
    theirs = explainer.model_profile("accumulated", N=None, variables=["b"], span=0.05, verbose=False).result
    gap = ours["effect"] - np.interp(ours["value"], theirs["_x_"], theirs["_yhat_"])
    assert np.ptp(gap) < 0.05 * np.ptp(ours["effect"])


def test_categories_missing_values_and_dates():
    levels, day = (
        {"x": 0.0, "y": 2.0, "z": -1.0},
        pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(3000) * 7 % 300, "D"),
    )
    table = X.assign(
        a=X["a"].mask(X["c"] > 1), kind=pd.cut(X["b"], [-9, -1, 1, 9], labels=list(levels)).astype(str), day=day
    )

    def predict(rows):
        return rows["a"].fillna(5) + rows["kind"].map(levels) + rows["day"].dt.month

    result = cpi.explain(predict, table, predict(table) + Y / 9, rows="held_out", groups={"both": ["a", "kind"]})
    by_level, by_number = (result.effects(name).set_index("value")["effect"] for name in ("kind", "a"))
    assert (by_level - by_level["x"]).to_dict() == pytest.approx(levels)
    assert np.isnan(by_number.index[-1]) and by_number.iloc[-1] - by_number.iloc[0] == pytest.approx(
        5 - table["a"].min()
    )
    assert result.effects("day")["value"][0].startswith("2020-01-01") and result.effects("c")["effect"].abs().max() == 0
    for name in table:
        result.plot("effects", feature=name, ax=new_figure()).figure.savefig(io.BytesIO())
    with pytest.raises(cpi.CPIError, match="member"):
        result.effects("both")


def test_each_class_has_a_curve_and_the_trees_give_the_same():
    labels = pd.qcut(Y, 3, labels=["low", "mid", "high"]).astype(str)
    fitted = lgb.LGBMClassifier(n_estimators=10, verbose=-1).fit(X[:2000], labels[:2000])
    ours, theirs = (
        cpi.explain(each, X[2000:], labels[2000:], rows="held_out").effects("a")
        for each in (fitted, fitted.predict_proba)
    )
    pd.testing.assert_frame_equal(ours, theirs)
    curves = ours.pivot(index="value", columns="output", values="effect")
    assert curves["high"].iloc[-1] > 0 > curves["low"].iloc[-1] and curves.sum(axis=1).abs().max() < 1e-9
