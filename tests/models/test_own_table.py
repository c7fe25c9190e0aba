"""A model gets the user's own table. So our loss is that of its own `predict`, or of `cross_val_predict`."""

import warnings

import lightgbm as lgb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import (
    calibration,
    compose,
    ensemble,
    linear_model,
    model_selection,
    multiclass,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

import cpi_engine as cpi

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore")]
N_ROWS, FOLDS = 120, model_selection.KFold(2)
QUICK = {"n_donors": 2, "features": 0}
# Old releases of scikit-learn take a new polars frame for an array, so no model knows its columns by name.
READS_POLARS = hasattr(preprocessing.StandardScaler().fit(pl.DataFrame({"a": [1.0, 2.0]})), "feature_names_in_")


def catboost(kind="CatBoostRegressor", **settings):
    made = getattr(pytest.importorskip("catboost"), kind)
    return made(iterations=8, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def encoded(last):
    steps = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder=preprocessing.StandardScaler()
    )
    return make_pipeline(steps, last)


def forest():
    return ensemble.RandomForestRegressor(4, max_features=1, random_state=0)


FOR_NUMBERS = {
    "ridge": linear_model.Ridge,
    "logistic": linear_model.LogisticRegression,
    "neighbours": neighbors.KNeighborsRegressor,
    "svm": svm.SVR,
    "network": lambda: neural_network.MLPRegressor(hidden_layer_sizes=4, max_iter=20, random_state=0),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=3, random_state=0),
    "forest": forest,
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    "search": lambda: model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [0.1, 10.0]}, cv=2),
    "calibrated": lambda: calibration.CalibratedClassifierCV(svm.LinearSVC(dual=False), cv=2),
    "stack": lambda: ensemble.StackingRegressor([("ridge", linear_model.Ridge()), ("forest", forest())], cv=2),
    "transformed y": lambda: compose.TransformedTargetRegressor(forest(), transformer=preprocessing.StandardScaler()),
    "xgboost": lambda: xgb.XGBRegressor(n_estimators=5, colsample_bynode=0.5),
    "xgboost, linear": lambda: xgb.XGBRegressor(n_estimators=5, booster="gblinear", updater="coord_descent"),
    "lightgbm": lambda: lgb.LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1),
    "catboost": catboost,
    "catboost in a search": lambda: model_selection.GridSearchCV(catboost(), {"learning_rate": [0.5]}, cv=2),
}
FOR_CATEGORIES = {
    "encoded ridge": lambda: encoded(linear_model.Ridge()),
    "encoded forest": lambda: encoded(forest()),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(
        max_iter=5, min_samples_leaf=5, categorical_features="from_dtype"
    ),
    "xgboost": lambda: xgb.XGBRegressor(n_estimators=5, enable_categorical=True, tree_method="hist"),
    "lightgbm": lambda: lgb.LGBMRegressor(n_estimators=5, min_child_samples=5, min_data_per_group=5, verbose=-1),
    "lightgbm, roots": lambda: lgb.LGBMRegressor(n_estimators=5, min_child_samples=5, reg_sqrt=True, verbose=-1),
    "catboost": lambda: catboost("CatBoostClassifier", cat_features=["kind"]),
}
CONTAINERS = {
    "pandas": lambda X: X,
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "array": pd.DataFrame.to_numpy,
    "sparse": lambda X: sparse.csr_matrix(X.to_numpy()),
}
LEVELS = {"words": list("wxyz"), "digits": ["10", "9", "30", "2"], "numbers": [10, 9, 30, 2]}


def table(seed, levels=None, ordered=False, n_levels=4):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 3)), rng.permutation(N_ROWS), ["floor area", "b", "c"])
    y = 2 * X["floor area"].to_numpy() + X["b"].to_numpy() + 0.3 * rng.normal(size=N_ROWS)
    if levels:
        code = rng.integers(0, n_levels, N_ROWS)
        X["kind"] = pd.Categorical.from_codes(code, LEVELS[levels][:n_levels], ordered=ordered)
        y += 3 * (code % 2) - 1.5
    return X, y


def y_for(model, y):
    return (y > 0).astype(int) if is_classifier(model) or hasattr(model, "predict_proba") else y


def method_of(model):
    return "predict_proba" if hasattr(model, "predict_proba") else "predict"


def loss(predicted, y, weight=None):
    predicted = np.asarray(predicted, float)
    return np.average(((predicted[:, 1] if predicted.ndim == 2 else predicted) - y) ** 2, weights=weight)


def or_skip(work):
    """The library's own answer, where it has one."""
    try:
        return work()
    except Exception as error:
        pytest.skip(f"the library refuses this itself: {error!r:.80}")


def under_cv(model, X, y, weight=None, keyword="sample_weight", **options):
    """The loss of cross_val_predict. A model that scikit-learn cannot clone is fitted by hand."""
    if "cat_features" in model.get_params():
        predicted = np.empty((len(y), 2))
        for train, test in FOLDS.split(y):
            rows = [X.take(each) if hasattr(X, "take") else X[each] for each in (train, test)]
            predicted[test] = type(model)(**model.get_params()).fit(rows[0], y[train]).predict_proba(rows[1])
        return loss(predicted, y)
    options = {"cv": FOLDS, "method": method_of(model), "params": {} if weight is None else {keyword: weight}} | options
    return loss(model_selection.cross_val_predict(model, X, y, **options), y, weight)


def our_loss(model, X, y, **options):
    return cpi.explain(model, X, y, **QUICK, **options).info["model_loss"]


def changed(X, change):
    """The same rows, with their columns as a user may hand them over."""
    if change == "reordered":
        return X[X.columns[::-1]]
    return X.assign(other=X["b"] * 100)[["other", *X]] if change == "extra" else X


def require_own_loss(model, contain, old, new, change):
    (X, y), (X_new, y_new) = old, new
    y, y_new = y_for(model, y), y_for(model, y_new)
    or_skip(lambda: model.fit(contain(X), y))
    if change == "reordered" and contain is pl.from_pandas and not READS_POLARS:
        change = ""
    rows = contain(changed(X_new, change))
    try:
        expected = loss(getattr(model, method_of(model))(contain(X_new)), y_new)
    except Exception:
        if change != "unseen" or not isinstance(model, xgb.XGBModel):
            with pytest.raises(cpi.DataMismatchError):
                our_loss(model, rows, y_new, rows="held_out")
            return
        # XGBoost refuses a new label, and routes its code.
        codes = X_new.assign(kind=X_new["kind"].cat.codes).to_numpy(float)
        matrix = xgb.DMatrix(codes, feature_types=model.get_booster().feature_types, enable_categorical=True)
        expected = loss(model.get_booster().predict(matrix, validate_features=False), y_new)
    try:
        ours = our_loss(model, rows, y_new, rows="held_out")
    except cpi.DataMismatchError:
        hides_its_names = change == "extra" and not hasattr(getattr(model, "best_estimator_", model), "coef_")
        if hides_its_names and hasattr(model, "param_grid"):
            return
        raise
    assert ours == pytest.approx(expected, rel=1e-5)
    # Copies are not given columns that the fitted model lacks.
    expected = or_skip(lambda: under_cv(model, contain(changed(X_new, change if change != "extra" else "")), y_new))
    assert our_loss(model, contain(changed(X_new, change)), y_new, cv=FOLDS) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("container", "change"),
    [
        ("pandas", "reordered"),
        ("pandas", "extra"),
        ("polars", "reordered"),
        ("arrow", ""),
        ("array", ""),
        ("sparse", ""),
    ],
)
@pytest.mark.parametrize("name", FOR_NUMBERS)
def test_the_loss_is_the_models_own_on_numbers(name, container, change):
    require_own_loss(FOR_NUMBERS[name](), CONTAINERS[container], table(0), table(1), change)


@pytest.mark.parametrize(
    ("container", "levels", "change"),
    [
        ("pandas", "words", "reordered"),
        ("pandas", "words", "ordered"),
        ("pandas", "words", "unseen"),
        ("pandas", "digits", "extra"),
        ("pandas", "numbers", "unseen"),
        ("polars", "words", "reordered"),
        ("polars", "digits", ""),
    ],
)
@pytest.mark.parametrize("name", FOR_CATEGORIES)
def test_the_loss_is_the_models_own_on_categories(name, container, levels, change):
    if container == "polars" and name.startswith(("lightgbm", "catboost")):
        pytest.skip("the library's own fit ends the process")
    old = table(0, levels, change == "ordered", 2 if change == "unseen" else 4)
    require_own_loss(FOR_CATEGORIES[name](), CONTAINERS[container], old, table(1, levels, change == "ordered"), change)


@pytest.mark.parametrize("name", ["lightgbm", "catboost"])
def test_a_library_that_dies_on_the_categories_of_polars_gets_those_of_pandas(name):
    model, (X, y) = FOR_CATEGORIES[name](), table(0, "words")
    y = y_for(model, y)
    assert our_loss(model, pl.from_pandas(X), y, cv=FOLDS) == pytest.approx(under_cv(model, X, y))
    expected = loss(getattr(model.fit(X, y), method_of(model))(X), y)
    assert our_loss(model, pl.from_pandas(X), y, rows="held_out") == pytest.approx(expected)
    assert our_loss(getattr(model, method_of(model)), pl.from_pandas(X), y, rows="held_out") == pytest.approx(expected)


@pytest.mark.skipif(not READS_POLARS, reason="scikit-learn cannot pick a column of polars")
def test_an_encoder_before_such_a_library_gets_the_nulls_of_polars():
    X, y = table(0, "words")
    X = pl.from_pandas(X.assign(kind=X["kind"].cat.remove_categories("x")))
    model = encoded(xgb.XGBRegressor(n_estimators=5)).fit(X, y)
    assert our_loss(model, X, y, rows="held_out") == pytest.approx(loss(model.predict(X), y), rel=1e-5)


def test_a_keyword_in_a_formula_is_no_column():
    statsmodels, (X, y) = pytest.importorskip("statsmodels.api"), table(0)
    fit = statsmodels.OLS.from_formula("y ~ bs(b, df=4, degree=2) + I(c == 1)", X.assign(y=y, degree=1)).fit()
    assert list(cpi.explain(fit, X, y, rows="held_out").values.index) == ["b", "c"]


@pytest.mark.parametrize("change", ["", "reordered", "extra"])
@pytest.mark.parametrize("formula", [None, "y ~ Q('floor area') + np.abs(b) + c + C(kind)"])
def test_the_loss_is_that_of_a_statsmodels_fit(formula, change):
    statsmodels = pytest.importorskip("statsmodels.api")
    (X, y), (X_new, y_new) = (table(seed, formula and "digits") for seed in (0, 1))
    fit = (statsmodels.OLS.from_formula(formula, X.assign(y=y)) if formula else statsmodels.GLM(y, X)).fit()
    result = cpi.explain(fit, changed(X_new, change), y_new, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(loss(fit.predict(X_new), y_new))
    assert list(result.values.index) == list(X)


@pytest.mark.parametrize("name", ["xgboost, linear", "lightgbm, roots"])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_booster_that_is_not_read_as_trees_has_its_own_columns(name, as_file, tmp_path):
    (X, y), (X_new, y_new) = (table(seed, "words" if name in FOR_CATEGORIES else None) for seed in (0, 1))
    model = (FOR_NUMBERS | FOR_CATEGORIES)[name]().fit(X, y)
    booster = model.booster_ if name in FOR_CATEGORIES else model.get_booster()
    booster.save_model(path := str(tmp_path / "model.json"))
    as_text = changed(X_new.astype(dict.fromkeys(X.columns[3:], str)), "extra")
    result = cpi.explain(path if as_file else booster, as_text, y_new, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(loss(model.predict(X_new), y_new), rel=1e-5)
    assert list(result.values.index) == list(X)


@pytest.mark.parametrize("name", ["forest", "xgboost", "ridge"])
def test_copies_in_another_column_order_are_explained_by_name(name):
    X, y = table(0)
    model, reordered = FOR_NUMBERS[name](), changed(X, "reordered")
    expected = cpi.explain(model, reordered, y, cv=FOLDS).to_frame()["influence"]
    ours = cpi.explain(model.fit(X, y), reordered, y, cv=FOLDS).to_frame()["influence"]
    assert ours.to_dict() == pytest.approx(expected.to_dict(), rel=0.2)


def test_a_setting_that_counts_columns_keeps_the_order_of_the_fit():
    X, y = table(0)
    model = make_pipeline(compose.make_column_transformer(("passthrough", [0])), linear_model.Ridge()).fit(X, y)
    assert our_loss(model, changed(X, "reordered"), y, cv=FOLDS) == pytest.approx(under_cv(model, X, y))


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        *((name, "sample_weight") for name in ("ridge", "forest", "search", "transformed y", "xgboost", "lightgbm")),
        ("encoded ridge", "ridge__sample_weight"),
    ],
)
def test_copies_are_fitted_with_the_weights(name, keyword):
    (X, y), weight = table(0, None if name in FOR_NUMBERS else "words"), 1.0 + np.arange(N_ROWS) % 5
    model = (FOR_CATEGORIES | FOR_NUMBERS)[name]()
    y = y_for(model, y)
    assert our_loss(model, X, y, cv=FOLDS, sample_weight=weight) == pytest.approx(
        under_cv(model, X, y, weight, keyword)
    )


def test_a_fit_without_weights_is_noted():
    result = cpi.explain(neighbors.KNeighborsRegressor(), *table(0), cv=2, sample_weight=np.arange(N_ROWS), **QUICK)
    assert any("fit does not take it" in note for note in result.info["notes"])


def test_a_splitter_gets_the_clusters_as_they_were_given():
    (X, y), clusters, cv = table(0), np.arange(N_ROWS) // 5, model_selection.GroupKFold(3)
    expected = under_cv(linear_model.Ridge(), X, y, cv=cv, groups=clusters)
    assert our_loss(linear_model.Ridge(), X, y, cv=cv, clusters=clusters) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", [xgb.XGBClassifier(n_estimators=5), multiclass.OneVsRestClassifier(linear_model.LogisticRegression())]
)
def test_every_label_counts(model):
    X, _ = table(0)
    labels = (X[["b", "c"]].to_numpy() + np.random.default_rng(0).normal(size=(N_ROWS, 2)) > 0).astype(int)
    predicted = np.empty(labels.shape)
    for train, test in FOLDS.split(X):
        predicted[test] = model.fit(X.iloc[train], labels[train]).predict_proba(X.iloc[test])
    assert our_loss(model, X, labels, cv=FOLDS) == pytest.approx(np.mean((predicted - labels) ** 2), rel=1e-5)


@pytest.mark.parametrize("last", [linear_model.Ridge, forest])
@pytest.mark.parametrize("written_for", ["polars", "pandas"])
def test_a_step_gets_polars_unless_it_was_written_for_pandas(written_for, last):
    steps = {"polars": lambda X: X.with_columns(pl.col("c").abs()), "pandas": lambda X: X.assign(c=X["c"].abs())}
    contain, (X, y), (X_new, y_new) = CONTAINERS[written_for], table(0), table(1)
    model = make_pipeline(preprocessing.FunctionTransformer(steps[written_for]), last()).fit(contain(X), y)
    ours = our_loss(model, pl.from_pandas(X_new), y_new, rows="held_out")
    assert ours == pytest.approx(loss(model.predict(contain(X_new)), y_new))
    assert our_loss(model, pl.from_pandas(X), y, cv=FOLDS) == pytest.approx(under_cv(model, contain(X), y))


@pytest.mark.parametrize("contain", [*CONTAINERS.values()][:3])
def test_a_function_sees_the_names_order_and_dtypes_of_x(contain):
    X, y = table(0, "digits")
    X, seen = contain(X.astype({"c": "float32"}).assign(day=pd.date_range("2020", periods=N_ROWS))), set()

    def described(rows):
        return type(rows), str(rows.dtypes.to_dict() if isinstance(rows, pd.DataFrame) else nw.from_native(rows).schema)

    cpi.explain(lambda rows: seen.add(described(rows)) or np.asarray(rows["b"]), X, y, rows="held_out")
    assert seen == {described(X)}


def test_a_function_may_look_up_the_rows_labels():
    X, y = table(0)
    offset = pd.Series(y, X.index) / 2

    def model(rows):
        return rows["b"] + offset.loc[rows.index]

    result = cpi.explain(model, X, y, rows="held_out")
    assert result.info["model_loss"] == pytest.approx(loss(model(X), y))
    assert result.to_frame()["verdict"][["floor area", "c"]].tolist() == ["unused"] * 2


def test_a_function_may_count_on_fresh_row_labels():
    X, y = table(0)
    X = X.reset_index(drop=True)

    def model(rows):
        return pd.concat([rows, pd.DataFrame({"twice": 2 * rows["b"].to_numpy()})], axis=1)["twice"]

    assert our_loss(model, X, y, rows="held_out") == pytest.approx(loss(model(X), y))


@pytest.mark.parametrize("of_b", [lambda b: b.rolling(3, min_periods=1).mean(), lambda b: b - b.mean(), pd.Series.rank])
def test_a_model_that_looks_at_other_rows_is_named(of_b):
    with pytest.warns(UserWarning, match="another order or among other rows"):
        cpi.explain(lambda rows: of_b(rows["b"]), *table(0), rows="held_out")


def test_a_model_that_was_fitted_on_an_array_takes_a_frame_by_position_and_in_silence():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 12))).add_prefix("x").sort_index(axis=1)
    y = X["x2"].to_numpy() + rng.normal(size=N_ROWS)
    model = linear_model.Ridge().fit(X.to_numpy(), y)
    with warnings.catch_warnings(action="error"):
        assert our_loss(model, X, y, rows="held_out") == pytest.approx(loss(model.predict(X.to_numpy()), y))
