"""`explain` with every kind of model, of rows and of bad input."""

import sys
from typing import ClassVar

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import model_selection, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cpi_engine as cpi
from tests.support import correlated, reference_case

X, Y = correlated(600)
LABELS = pd.Series(np.where(Y > 0, "up", "down"), name="way")
OLD, NEW = slice(300), slice(300, None)


def needed(result):
    table = result.to_frame()
    return sorted(table.index[table["verdict"] == "needed"])


def held_out(model, table=X, y=Y, **options):
    return cpi.explain(model.fit(table[OLD], y[OLD]), table[NEW], y[NEW], rows="held_out", **options)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), LABELS),
        (CalibratedClassifierCV(RandomForestClassifier(10, random_state=0), cv=2), LABELS),
        (StackingRegressor([("line", Ridge()), ("near", KNeighborsRegressor())], cv=2), Y),
        (
            TransformedTargetRegressor(
                RandomForestRegressor(10, random_state=0), func=np.arcsinh, inverse_func=np.sinh
            ),
            Y,
        ),
        (make_pipeline(PCA(), RandomForestRegressor(10, random_state=0)), Y),
        (lgb.LGBMRegressor(n_estimators=30, linear_tree=True, verbose=-1), Y),
    ],
)
def test_what_the_trees_cannot_give_goes_through_predict(model, y):
    result = held_out(model, y=y)
    assert result.info["path"] == "predict" and result.info["path_reason"].endswith(".")
    assert needed(result) == ["a", "c"]
    own = (model.predict_proba(X[NEW])[:, 1] - (y[NEW] == "up")) if y is LABELS else model.predict(X[NEW]) - y[NEW]
    assert result.info["model_loss"] == pytest.approx(np.mean(own**2))


class MedianForest(RandomForestRegressor):
    def predict(self, X):
        return np.median([tree.predict(np.asarray(X)) for tree in self.estimators_], axis=0)


def test_a_subclass_is_judged_by_its_own_predict():
    model = MedianForest(10, random_state=0)
    result = held_out(model)
    assert result.info["model_loss"] == pytest.approx(np.mean((model.predict(X[NEW]) - Y[NEW]) ** 2))
    with pytest.raises(cpi.InBagError, match=r"own prediction.*held_out"):
        cpi.explain(model, X[OLD], Y[OLD])


def test_a_pipeline_goes_through_its_trees_by_raw_column():
    table = X.assign(kind=np.where(X["c"] > 0, "p", "q"), ignored=1.0).drop(columns="c")
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["a", "b", "d"]))
    model = make_pipeline(steps, RandomForestRegressor(20, random_state=0))
    result = held_out(model, table)
    by_predict = cpi.explain(lambda rows: model.predict(rows), table[NEW], Y[NEW], rows="held_out")
    assert result.info["path"] == "trees" and result.values.to_dict() == pytest.approx(by_predict.values.to_dict())
    assert needed(result) == ["a", "kind"] and result.to_frame()["verdict"]["ignored"] == "unused"


def test_a_pipeline_that_mixes_columns_is_scored_out_of_bag():
    model = make_pipeline(PCA(), RandomForestRegressor(30, oob_score=True, random_state=0)).fit(X, Y)
    result = cpi.explain(model, X, Y)
    assert needed(result) == ["a", "c"]
    assert result.info["model_loss"] == pytest.approx(np.mean((model[-1].oob_prediction_ - Y) ** 2))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_array, pl.from_pandas])
def test_a_function_gets_rows_of_xs_own_type(convert):
    table, seen = convert(X), set()

    def model(rows):
        seen.add(getattr(rows, "format", type(rows)))
        return (rows.toarray() if sparse.issparse(rows) else np.asarray(rows)) @ [2.0, 0, 1, 0]

    expected = cpi.explain(lambda rows: 2 * rows["a"] + rows["c"], X, Y, rows="held_out").values
    assert cpi.explain(model, table, Y, rows="held_out").values.tolist() == pytest.approx(expected.tolist())
    assert seen == {"csr" if sparse.issparse(table) else type(table)}


def test_sparse_rows_keep_absent_apart_from_zero():
    table = sparse.csr_matrix(X.mask(X.abs() < 0.5, 0))
    model = xgb.XGBRegressor(n_estimators=10)
    result = held_out(model, table)
    expected = cpi.explain(lambda rows: model.predict(rows), table[NEW], Y[NEW], rows="held_out").values
    assert result.info["path"] == "trees" and result.values.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_function_may_change_its_rows_and_the_inputs_stay():
    def model(rows):
        rows["a"] *= 2
        return rows["a"] + rows["c"]

    table = X.copy()
    assert needed(cpi.explain(model, table, Y, rows="held_out")) == ["a", "c"] and table.equals(X)


def test_probabilities_in_any_of_their_forms():
    model = LogisticRegression().fit(X[OLD], LABELS[OLD])
    forms = [
        model,
        model.predict_proba,
        lambda rows: model.predict_proba(rows)[:, 1],
        lambda rows: pd.DataFrame(model.predict_proba(rows), columns=model.classes_)[["up", "down"]],
    ]
    first, *others = (cpi.explain(each, X[NEW], LABELS[NEW], rows="held_out").to_frame() for each in forms)
    for other in others:
        pd.testing.assert_frame_equal(other, first, rtol=1e-3, atol=1e-6)  # the rival works in float32
    with pytest.warns(UserWarning, match="classes in this order"):
        cpi.explain(lambda rows: model.predict_proba(rows)[:, 0], X[NEW], LABELS[NEW], rows="held_out")


def test_a_classifier_without_probabilities():
    for loss in ("accuracy", "roc_auc", "f1_macro"):
        assert held_out(svm.LinearSVC(dual=False), y=LABELS, loss=loss).to_frame()["marginal"].idxmax() == "a"
    with pytest.raises(cpi.DataMismatchError, match=r"returns labels.*error_rate"):
        held_out(svm.LinearSVC(dual=False), y=LABELS)


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.9) * 1]


def test_a_tuned_threshold_is_followed_by_a_loss_on_labels():
    model = Cautious()
    result = held_out(model, y=LABELS, loss="error_rate")
    assert result.info["model_loss"] == pytest.approx(np.mean(model.predict(X[NEW]) != LABELS[NEW]))
    assert held_out(model, y=LABELS).info["own_decisions"]


def test_several_targets_count_alike():
    both = pd.DataFrame({"first": Y, "second": 3 * X["d"] + Y / 10})
    each = [cpi.explain(LinearRegression(), X, both[name], cv=3).values for name in both]
    assert cpi.explain(LinearRegression(), X, both, cv=3).values.to_numpy() == pytest.approx(np.mean(each, axis=0))
    model = RandomForestClassifier(20, random_state=0).fit(X, both > 0)
    assert needed(cpi.explain(model, X, both > 0)) == ["a", "c", "d"]


@pytest.mark.filterwarnings("ignore:.*no better than a constant")  # it has few trees
def test_survival_has_an_interval_and_a_verdict():
    path, table, y, _ = reference_case("survival")
    result = cpi.explain(path, table, y)
    top = result.to_frame().iloc[0]
    assert top.name == "karno" and top["ci_low"] < top["importance"] < top["ci_high"]
    assert top["verdict"] == "needed"


def test_survival_models_under_cv():
    linear, ensemble = (pytest.importorskip(f"sksurv.{name}") for name in ("linear_model", "ensemble"))
    y = pd.DataFrame({"time": np.exp(Y / 3), "event": np.arange(600) % 4 > 0})[OLD]
    for model in (linear.CoxPHSurvivalAnalysis(), ensemble.RandomSurvivalForest(5)):
        result = cpi.explain(model, X[OLD], y, cv=2, n_donors=2)
        assert (
            result.to_frame()["marginal"].idxmax() == "a"
            and result.info["model_loss"] < result.info["constant_loss"] / 2
        )


def test_a_booster_and_its_file(tmp_path):
    model = xgb.XGBClassifier(n_estimators=10).fit(X[OLD], (LABELS[OLD] == "up") * 1)
    model.save_model(tmp_path / "model.json")
    each = (model, model.get_booster(), tmp_path / "model.json", cpi.load_forest(model))
    first, *others = (cpi.explain(one, X[NEW], LABELS[NEW], rows="held_out").values for one in each)
    assert sorted(first.nlargest(2).index) == ["a", "c"] and all(first.equals(other) for other in others)


@pytest.mark.parametrize("model", [Ridge(), HistGradientBoostingRegressor(max_iter=3), lgb.LGBMRegressor(verbose=-1)])
def test_the_rows_are_never_guessed(model):
    with pytest.raises(cpi.InBagError, match=r"held_out.*cv=5"):
        cpi.explain(model.fit(X, Y), X, Y)
    with pytest.raises(cpi.UnsupportedModelError, match="explain"):
        cpi.importance(model, X, Y)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(20, random_state=0),
        lgb.LGBMRegressor(n_estimators=20, verbose=-1),
        xgb.XGBRegressor(n_estimators=20),
        HistGradientBoostingRegressor(max_iter=20),
        GradientBoostingRegressor(n_estimators=20),
    ],
)
@pytest.mark.parametrize("as_classes", [False, True])
def test_training_rows_that_are_called_held_out_are_refused_or_warned_of(model, as_classes):
    y = (Y + 2 * np.sin(1000 * Y) > 0) * 1 if as_classes else Y
    if as_classes:
        twin = getattr(sys.modules[type(model).__module__], type(model).__name__.replace("Regressor", "Classifier"))
        model = twin(**{name: value for name, value in model.get_params().items() if name in SHARED_SETTINGS})
    model.fit(X[OLD], y[OLD])
    is_proven = hasattr(model, "bootstrap")  # only a forest's leaves give back y
    expect, kind = (pytest.raises, cpi.DataMismatchError) if is_proven else (pytest.warns, UserWarning)
    with expect(kind, match="training rows"):
        cpi.explain(model, X[OLD][::-1], y[OLD][::-1], rows="held_out", features="a")
    assert not cpi.explain(model, X[NEW], y[NEW], rows="held_out", features="a").info["warnings"]


SHARED_SETTINGS = ("n_estimators", "max_iter", "random_state", "verbose")


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
        model_selection.TimeSeriesSplit(3),
    ],
)
def test_any_splitter_gives_the_loss_of_its_folds(cv):
    errors = [
        (Ridge().fit(X.iloc[old], Y.iloc[old]).predict(X.iloc[new]) - Y.iloc[new]) ** 2 for old, new in cv.split(X)
    ]
    by_row, result = pd.concat(errors).groupby(level=0).mean(), cpi.explain(Ridge(), X, Y, cv=cv)
    assert result.info["model_loss"] == pytest.approx(by_row.mean()) and needed(result) == ["a", "c"]
    assert result.per_row.dropna().index.tolist() == by_row.index.tolist()


class Recorded(LogisticRegression):
    fits: ClassVar = []

    def fit(self, X, y):
        self.fits.append((X, y))
        return super().fit(X, y)


def test_folds_keep_the_classes_shares_and_the_model_stays_unfitted():
    rare, model = pd.Series(Y.rank() > 570), Recorded()
    model.fits.clear()
    cpi.explain(model, X, rare, cv=5)
    assert [y.sum() for _, y in model.fits] == [24] * 5 and not hasattr(model, "coef_")


def test_folds_keep_clusters_and_near_times_apart():
    table, model = X.assign(town=np.arange(600) % 40, day=pd.date_range("2020-01-01", periods=600)), Recorded()
    model.fits.clear()
    result = cpi.explain(model, table, LABELS, cv=2, clusters="town", order="day")
    assert list(result.values.index) == list(X) and len(model.fits) == 4
    for rows, _ in model.fits:
        assert table["town"][rows.index].nunique() == 20 and (rows.index.max() < 285 or rows.index.min() >= 315)


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (lambda rows: np.zeros(7), Y, {}, "shape"),
        (lambda rows: 1.0, Y, {}, "shape"),
        (lambda rows: np.zeros(600), Y, {}, "shape"),
        (lambda rows: rows[["a", "b", "c"]], LABELS, {}, "3 columns"),
        (lambda rows: rows[["a", "b"]], LABELS, {}, "no class probabilities"),
        (lambda rows: rows["a"].where(rows["a"] < 2), Y, {}, "NaN"),
        (lambda rows: np.where(rows["a"] > 0, "up", "down"), LABELS, {}, "labels"),
        (lambda rows: (rows["a"] > 0) * 1, (Y > 0) * 1, {}, "labels"),
        (lambda rows: rows["e"], Y, {}, "failed on X.*KeyError"),
        (["not", "a", "path"], Y, {}, "no model"),
        (Ridge(), Y, {}, "not fitted.*cv=5"),
        (RandomForestRegressor(), Y, {"rows": None}, "not fitted.*cv=5"),
        (xgb.XGBClassifier(), LABELS, {"rows": None}, "not fitted.*cv=5"),
        (Ridge(), Y, {"cv": 5}, "one of the two"),
        (Ridge(), Y, {"rows": "test"}, "Unknown rows"),
        (Ridge(), Y, {"n_donors": 1}, "n_donors"),
        (Ridge(), Y, {"alpha": 5}, "alpha"),
    ],
)
def test_bad_models_and_arguments_are_refused(model, y, options, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.explain(model, X, y, **{"rows": "held_out", **options})


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (reference_case("iris").path, Y, {}, "file cannot be fitted"),
        (lambda rows: rows["a"], Y, {}, "function cannot be fitted"),
        (LogisticRegression(), LABELS.where(X.index > 0, "rare"), {}, "no training row of the class 'rare'"),
        (Ridge(), LABELS, {}, "numbers"),
        (Ridge(), Y, {"cv": 1}, "from 2"),
        (Ridge(), Y, {"cv": "five"}, "splitter"),
        (Ridge(), Y, {"cv": model_selection.GroupKFold()}, "clusters="),
        (Ridge(), Y, {"cv": [(np.arange(400), np.arange(300, 600))]}, "scores some"),
        (Ridge(), Y, {"cv": model_selection.KFold(), "clusters": np.arange(600) % 50}, "one cluster"),
        (Ridge(), Y, {"cv": model_selection.KFold(), "order": X["a"]}, "in time"),
        (Ridge(), Y, {"clusters": "town"}, "which X lacks"),
        (Ridge(), Y, {"clusters": [1, 2]}, "600 rows"),
        (Ridge(), Y, {"order": ["01/02/2020", "03/02/2020"] * 300}, "day or the month"),
        (Ridge(), Y, {"loss": "neg_mean_square"}, "Did you mean 'neg_mean_squared_error'"),
    ],
)
def test_bad_cross_validation_is_refused(model, y, options, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.explain(model, X, y, **{"cv": 5, **options})


def test_a_frozen_model_is_not_scored_on_its_training_rows():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator(Ridge().fit(X, Y))
    with pytest.raises(cpi.UnsupportedModelError, match="before it is fitted"):
        cpi.explain(frozen, X, Y, cv=5)


def test_y_among_the_columns_is_named():
    with pytest.warns(UserWarning, match="'y' is y itself"):
        cpi.explain(lambda rows: 2 * rows["a"], X.assign(y=Y), Y, rows="held_out")


def test_a_feature_that_does_not_vary_in_held_out_rows_is_not_passed_off_as_useless():
    table = X.assign(year=np.arange(600) >= 200)
    y = Y + 5 * table["year"]
    assert "may read 'year'" in held_out(Ridge(), table, y).info["notes"][0]
    with pytest.warns(UserWarning, match="split on 'year'"):
        held_out(RandomForestRegressor(5, random_state=0), table, y)


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2)])
def test_one_column_of_probabilities_is_for_any_two_classes(labels):
    def model(rows):
        return 1 / (1 + np.exp(-4 * rows["a"]))

    ours, expected = (cpi.explain(model, X, np.where(Y > 0, *each[::-1]), rows="held_out") for each in (labels, (0, 1)))
    assert ours.info["loss"] == "brier" and ours.values.equals(expected.values)


def test_a_targets_unit_plays_no_part_in_the_verdicts():
    assert needed(cpi.explain(Ridge(), X, np.column_stack([1000 * Y, X["d"] + Y / 10]), cv=3)) == ["a", "c", "d"]


def test_few_times_and_numbered_columns_are_named():
    with pytest.warns(UserWarning, match="only 3 blocks"):
        cpi.explain(Ridge(), X, Y, cv=3, order=np.arange(600) // 200, features="a")
    with pytest.warns(UserWarning, match="by position"):
        cpi.explain(Ridge(), X.set_axis([1, 2, 3, 4], axis=1), Y, cv=3, features=[1])


def test_a_member_stands_for_its_automatic_group():
    assert cpi.explain(Ridge(), X, Y, cv=3, groups="auto", features="b").groups == {"a + b": ["a", "b"]}
