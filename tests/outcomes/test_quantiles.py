"""Models of a quantile are judged by the pinball loss, and need what sets the spread."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from packaging.version import Version
from scipy.stats import norm
from sklearn import ensemble, linear_model, metrics, pipeline, preprocessing

import cpi_engine as cpi


def deliveries(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"level": rng.normal(size=600), "spread": rng.random(600), "noise": rng.normal(size=600)})
    return X, (X["level"] + (0.2 + 4 * X["spread"]) * rng.normal(size=600)).rename("delay")


OLD, (X, Y) = deliveries(0), deliveries(1)


def truth(rows, level=0.9):
    return rows["level"] + (0.2 + 4 * rows["spread"]) * norm.ppf(level)


def boosted(library, levels):
    if library == "catboost":
        loss = f"{'Multi' * (np.size(levels) > 1)}Quantile:alpha={','.join(map(str, np.ravel(levels)))}"
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return pytest.importorskip("catboost").CatBoostRegressor(60, 0.2, depth=2, loss_function=loss, **quiet)
    pytest.importorskip("xgboost", "2.0")
    return xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=levels, n_estimators=20, max_depth=2)


MODELS = {
    "linear": lambda: pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.QuantileRegressor(quantile=0.9, alpha=0)
    ),
    "classic": lambda: ensemble.GradientBoostingRegressor(
        loss="quantile", alpha=0.9, n_estimators=25, max_depth=2, learning_rate=0.3
    ),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(
        loss="quantile", quantile=0.9, max_iter=30, max_depth=2, learning_rate=0.3
    ),
    "lightgbm": lambda: lightgbm.LGBMRegressor(
        objective="quantile", n_estimators=30, num_leaves=4, learning_rate=0.3, verbose=-1
    ),
    "xgboost": partial(boosted, "xgboost", 0.9),
    "catboost": partial(boosted, "catboost", 0.9),
}


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


@pytest.mark.parametrize("library", [*MODELS, "statsmodels"])
def test_the_quantile_is_read_from_the_model(library):
    if library == "statsmodels":
        api = pytest.importorskip("statsmodels.formula.api")
        model = api.quantreg("delay ~ level + spread + noise", OLD[0].join(OLD[1])).fit(q=0.9)
    else:
        model = MODELS[library]().fit(*OLD)
    result = cpi.explain(model, X, Y, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(metrics.mean_pinball_loss(Y, model.predict(X), alpha=0.9), 1e-5)
    assert needed(result) == {"level", "spread"} and not result.info["warnings"]
    assert needed(cpi.explain(model, X, Y, cv=2)) == {"level", "spread"}


def test_the_best_constant_is_the_quantile_of_y():
    result = cpi.explain(truth, X, Y, rows="held_out", loss="pinball:0.9")
    least = min(metrics.mean_pinball_loss(Y, np.full(len(Y), value), alpha=0.9) for value in Y.nlargest(100))
    assert result.info["constant_loss"] == pytest.approx(least) and "(quantile 0.9)" in str(result).splitlines()[0]


@pytest.mark.parametrize(
    "loss",
    [
        metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
        partial(metrics.d2_pinball_score, alpha=0.9),
        lambda y, predicted: np.where(y > predicted, 9, -1) * (y - predicted),
    ],
)
def test_the_quantile_is_read_from_the_loss(loss):
    result = cpi.explain(truth, X, Y, rows="held_out", loss=loss)
    assert result.info["quantiles"] == [0.9] and needed(result) == {"level", "spread"}


@pytest.mark.parametrize("loss", ["absolute_error", metrics.mean_absolute_error, metrics.r2_score])
def test_a_symmetric_loss_leaves_the_verdicts_alone(loss):
    result = cpi.explain(partial(truth, level=0.5), X, Y, rows="held_out", loss=loss, features="level")
    assert "quantiles" not in result.info


def test_the_spread_does_not_move_the_median():
    result = cpi.explain(linear_model.QuantileRegressor(alpha=0), X, Y, cv=2)
    assert needed(result) == {"level"} and not result.info["missed"]


@pytest.mark.parametrize("library", ["xgboost", "catboost", "function"])
def test_several_quantiles_count_alike(library, tmp_path):
    levels, loss = [0.1, 0.5, 0.9], None
    if library == "function":
        model = predict = lambda rows: np.column_stack([truth(rows, level) for level in levels])
        loss = "pinball:0.1,0.5,0.9"
    else:
        model = boosted(library, levels).fit(*OLD)
        predict = model.predict
        assert needed(cpi.explain(model, X, Y, cv=2)) == {"level", "spread"}
    result = cpi.explain(model, X, Y, rows="held_out", loss=loss)
    losses = [
        metrics.mean_pinball_loss(Y, column, alpha=level) for column, level in zip(predict(X).T, levels, strict=True)
    ]
    assert result.info["model_loss"] == pytest.approx(np.mean(losses), 1e-5) and needed(result) == {"level", "spread"}
    result.save(tmp_path / "result.json")
    effects = cpi.load_result(tmp_path / "result.json").effects("spread").groupby("output")["effect"].last()
    assert effects["delay, quantile 0.1"] < 0 < effects["delay, quantile 0.9"]


def test_files_keep_the_quantile(run_cpi, tmp_path):
    MODELS["lightgbm"]().fit(*OLD).booster_.save_model(path := tmp_path / "model.txt")
    X.join(Y).to_csv(table := tmp_path / "rows.csv", index=False)
    assert run_cpi("convert", path, tmp_path / "model.cpi", "--target", "delay").code == 0
    assert (
        "(quantile 0.9) on 600 held-out rows: pinball loss"
        in run_cpi("explain", tmp_path / "model.cpi", table, "--held-out").out
    )


def test_models_of_other_quantiles_are_not_compared():
    models = {str(level): linear_model.QuantileRegressor(quantile=level, alpha=0) for level in (0.5, 0.9)}
    with pytest.raises(cpi.DataMismatchError, match=r"quantile 0\.5"):
        cpi.compare(models, X, Y, cv=2, features="level")


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("pinball", "pinball:0.9"),
        ("pinball:90", "between 0 and 1"),
        ("pinball:0.1,0.9", "1 number"),
        ("pinball:high", "numbers after"),
    ],
)
def test_a_wrong_level_is_named(loss, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.explain(truth, X, Y, rows="held_out", loss=loss)


@pytest.mark.skipif(Version(xgboost.__version__) >= Version("3.4"), reason="XGBoost refuses unsorted levels")
def test_levels_that_the_model_records_are_matched_in_any_order():
    model = boosted("xgboost", [0.9, 0.1]).fit(*OLD)
    own, named = (cpi.explain(model, X, Y, rows="held_out", loss=loss) for loss in (None, "pinball:0.1,0.9"))
    assert named.info["model_loss"] == own.info["model_loss"]
    assert ", quantile 0." in str(cpi.proxies(model, X.assign(far=X["spread"] > 0.5), "far")).replace("\n ", "")
