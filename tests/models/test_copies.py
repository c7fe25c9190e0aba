"""A copy is the user's own model, or there is none."""

import joblib
import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from sklearn import base, compose, ensemble, gaussian_process, linear_model, model_selection, pipeline, preprocessing

import cpi_engine as cpi
from cpi_engine.models import estimator_to_fit
from tests.support import correlated

X, y = correlated(300)
FOLDS = model_selection.KFold(2)
SMALL = {"n_estimators": 6, "num_leaves": 2, "learning_rate": 0.8, "min_data_per_group": 5, "verbose": -1}
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def needed(model, X=X, y=y, **keywords):
    return set(cpi.explain(model, X, y, cv=3, **keywords).to_frame().query("verdict == 'needed'").index)


def booster(library):
    if library == "xgboost":
        return xgboost.XGBRegressor(n_estimators=500, max_depth=2, learning_rate=0.5, early_stopping_rounds=3)
    if library == "lightgbm":
        return lightgbm.LGBMRegressor(n_estimators=500, learning_rate=0.5, early_stopping_round=3, verbose=-1)
    return pytest.importorskip("catboost").CatBoostRegressor(500, 0.5, depth=2, early_stopping_rounds=3, **QUIET)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_copies_of_a_model_that_stopped_early_get_its_rounds(library):
    model = booster(library).fit(X, y, eval_set=[correlated(100, 1)])
    assert estimator_to_fit(model).fit(X, y).predict(X) == pytest.approx(model.predict(X), abs=1e-5)
    assert needed(model) == {"a", "c"}


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_copies_of_an_unfitted_model_stop_early_themselves(library):
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), booster(library))
    assert needed(model, sample_weight=1 + np.arange(300) % 2) == {"a", "c"}


def test_a_model_that_clone_rejects_is_fitted():
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostRegressor(30, 0.3, depth=2, cat_features=["c"], verbose=0, allow_writing_files=False)
    assert needed(model, X.assign(c=np.where(X["c"] > 0, "up", "down"))) == {"a", "c"}


def test_an_unfitted_stack_is_fitted():
    parts = [("ridge", linear_model.LogisticRegression()), ("weak", linear_model.LogisticRegression(C=0.01))]
    assert needed(ensemble.StackingClassifier(parts, cv=2), y=y > 0) == {"a", "c"}


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder])
def test_an_encoder_takes_a_level_that_its_fold_lacks(encoder):
    steps = compose.make_column_transformer((encoder(), ["d"]), remainder="passthrough")
    model = pipeline.make_pipeline(steps, linear_model.Ridge())
    assert needed(model, X.assign(d=["rare", *np.where(X["d"][1:] > 0, "up", "down")])) == {"a", "c"}


def test_every_label_counts():
    labels = (X[["a", "c"]] + 0.5 * np.random.default_rng(1).normal(size=(300, 2)) > 0).astype(int).to_numpy()
    assert needed(xgboost.XGBClassifier(n_estimators=10, max_depth=2).fit(X, labels), y=labels) == {"a", "c"}


def test_classes_fitted_one_against_the_rest_keep_their_own_shares():
    classes = np.digitize(y, [-1, 1])
    model = lightgbm.LGBMClassifier(objective="multiclassova", n_estimators=15, num_leaves=4, verbose=-1)
    model.fit(X[:150], classes[:150])
    errors = (model.predict_proba(X[150:]) - np.eye(3)[classes[150:]]) ** 2
    result = cpi.explain(model, X[150:], classes[150:], rows="held_out")
    assert result.info["model_loss"] == pytest.approx(errors.sum(axis=1).mean())


def test_threads_get_scikit_learns_configuration():
    by_name = preprocessing.FunctionTransformer(lambda rows: rows[["a", "c"]])
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), by_name, linear_model.Ridge())
    with sklearn.config_context(transform_output="pandas"):
        assert needed(model, n_jobs=2) == {"a", "c"}


def cv_loss(model, X=X, y=y, **keywords):
    return cpi.explain(model, X, y, cv=FOLDS, n_donors=2, features=[0], **keywords).info["model_loss"]


def by_hand(fit, X=X, y=y):
    errors = [y.iloc[new] - fit(X.iloc[old], y.iloc[old]).predict(X.iloc[new]) for old, new in FOLDS.split(X)]
    return np.mean(np.concatenate(errors) ** 2)


def with_shops():
    """Whole numbers that are labels, of which the odd ones raise y."""
    shop = np.random.default_rng(0).integers(12, size=len(X))
    return X.assign(shop=shop), y + 5 * (shop % 2)


@pytest.mark.parametrize("wrapper", ["none", "search", "pipeline"])
def test_lightgbms_copies_get_the_categories_that_its_fit_was_given(wrapper):
    def fit(X, y):
        model = lightgbm.LGBMRegressor(**SMALL)
        if wrapper == "pipeline":
            steps = pipeline.Pipeline([("same", preprocessing.FunctionTransformer()), ("last", model)])
            return steps.fit(X, y, last__categorical_feature=["shop"])
        if wrapper == "search":
            model = model_selection.GridSearchCV(model, {"reg_lambda": [0.0]}, cv=2)
        return model.fit(X, y, categorical_feature=["shop"])

    table, sales = with_shops()
    assert cv_loss(fit(table, sales), table[table.columns[::-1]], sales) == pytest.approx(by_hand(fit, table, sales))


def test_such_categories_move_with_their_columns_when_others_are_dropped():
    table, sales = with_shops()
    model = lightgbm.LGBMRegressor(**SMALL).fit(table, sales, categorical_feature=["shop"])
    selection = cpi.select(model, table, sales, cv=2, tolerance=0.05)
    assert "shop" in selection.kept and selection.dropped and abs(selection.cost) < 0.05 and not selection.info["notes"]


def loaded_xgboost(folder):
    xgboost.XGBRegressor(n_estimators=100, max_depth=1).fit(X, y).save_model(folder / "model.json")
    model = xgboost.XGBRegressor()
    model.load_model(folder / "model.json")
    return model


class WithRounds(base.BaseEstimator):
    def fit(self, X, y, rounds=1):
        self.inner_ = linear_model.Ridge(100 / rounds).fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def searched_catboost(_):
    model = pytest.importorskip("catboost").CatBoostRegressor(3, **QUIET)
    search = model_selection.GridSearchCV(model, {"depth": [2]}, cv=2, scoring="r2")
    return search.fit(X.assign(d=X["d"].round().astype(int)), y, cat_features=["d"])


def continued(kind, keyword, **settings):
    first = kind(n_estimators=3, **settings).fit(X, y)
    return kind(n_estimators=3, **settings).fit(X, y, **{keyword: first})


INCOMPLETE = {
    "loaded": loaded_xgboost,
    "xgboost, trained on": lambda _: continued(xgboost.XGBRegressor, "xgb_model"),
    "lightgbm, trained on": lambda _: continued(lightgbm.LGBMRegressor, "init_model", verbose=-1),
    "a falling rate": lambda _: lightgbm.LGBMRegressor(**SMALL).fit(
        X, y, callbacks=[lightgbm.reset_parameter(learning_rate=lambda number: 0.5 / (1 + number))]
    ),
    "a keyword of fit": lambda _: WithRounds().fit(X, y, rounds=50),
    "in a pipeline": lambda _: pipeline.make_pipeline(preprocessing.StandardScaler(), WithRounds()).fit(X, y),
    "passed on by a search": searched_catboost,
    "a function": lambda _: linear_model.Ridge().fit(X, y).predict,
}


@pytest.mark.parametrize("kind", INCOMPLETE)
def test_a_model_that_may_owe_more_than_its_settings_to_its_fit_is_refused(kind, tmp_path):
    model = INCOMPLETE[kind](tmp_path)
    for call in (cpi.explain, cpi.select):
        with pytest.raises(cpi.UnsupportedModelError, match=r"cpi\.FunctionEstimator\(lambda X, y"):
            call(model, X, y, cv=2)


def test_the_same_estimator_is_copied_if_it_is_not_fitted():
    assert cv_loss(base.clone(WithRounds().fit(X, y))) == pytest.approx(by_hand(lambda X, y: WithRounds().fit(X, y)))


@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm", "catboost", "statsmodels"])
def test_no_call_alters_the_model(library):
    classes = (y > 0).astype(int)
    if library == "statsmodels":
        sm = pytest.importorskip("statsmodels.api")
        model = sm.GLM(classes, X, sm.families.Binomial()).fit()
        model.summary()
    elif library == "catboost":
        model = pytest.importorskip("catboost").CatBoostClassifier(5, depth=2, **QUIET).fit(X, classes)
    else:
        model = {
            "sklearn": pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
            "xgboost": xgboost.XGBClassifier(n_estimators=5, max_depth=2),
            "lightgbm": lightgbm.LGBMClassifier(**SMALL),
        }[library].fit(X, classes)
    new_X, new_y = correlated(200, 1)
    model.predict(new_X)  # a library may fill its own caches
    before = joblib.hash(model)
    for keywords in ({"cv": 2}, {"rows": "held_out"}):
        cpi.explain(model, new_X, 1 * (new_y > 0), n_donors=2, **keywords)
    cpi.select(model, new_X, 1 * (new_y > 0), cv=2, keep=["a", "b", "c"])
    assert joblib.hash(model) == before


@pytest.mark.parametrize("setting", ["1:-1", {1: -1}, [0, -1, 0, 0]], ids=str)
def test_a_setting_by_position_stays_with_its_column(setting):
    model = pytest.importorskip("catboost").CatBoostRegressor(10, 0.5, 2, monotone_constraints=setting, **QUIET)
    as_fitted = X[["d", "a", "b", "c"]]
    assert cv_loss(model.fit(as_fitted, y), X) == pytest.approx(cv_loss(model, as_fitted))


def test_catboosts_base_class_is_copied_as_the_class_of_its_loss():
    assert needed(pytest.importorskip("catboost").CatBoost({"iterations": 30, "depth": 2, **QUIET})) == {"a", "c"}


def test_a_model_that_predicts_its_prior_before_any_fit_is_not_frozen():
    model = gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.DotProduct(1, "fixed"), alpha=1)
    assert cv_loss(model) == pytest.approx(by_hand(lambda X, y: base.clone(model).fit(X, y)))


def test_a_search_over_groups_gets_the_clusters():
    search = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [1]}, cv=model_selection.GroupKFold(2))
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), search)
    assert needed(model, clusters=np.arange(300) // 5) == {"a", "c"}


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("kind", [xgboost.XGBRanker, lightgbm.LGBMRanker])
def test_an_unfitted_ranker_stops_early_on_whole_queries(kind):
    model = kind(
        n_estimators=30, max_depth=2, early_stopping_rounds=3, verbosity=0 if kind is xgboost.XGBRanker else -1
    )
    assert "a" in needed(model, y=np.digitize(y, [-1, 1]), clusters=np.arange(300) // 10)


def test_an_ensemble_passes_no_offset_on():
    exposure = np.exp(X["d"].to_numpy())
    claims = np.random.default_rng(0).poisson(exposure * np.exp(1 + X["a"] / 2))
    model = ensemble.BaggingRegressor(lightgbm.LGBMRegressor(objective="poisson", **SMALL), 3)
    assert "a" in needed(model, y=claims, exposure=exposure)


def test_segments_do_not_change_the_model(run_cpi, tmp_path):
    table = X.assign(a=X["a"].round().clip(-1, 1))
    assert cv_loss(linear_model.Ridge(), table, by="a") == cv_loss(linear_model.Ridge(), table)
    joblib.dump(linear_model.Ridge(), tmp_path / "model.pkl")
    table.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    command = "explain", tmp_path / "model.pkl", tmp_path / "data.csv", "--trust", "--target", "y", "--cv", 2
    assert run_cpi(*command, "--by", "a").out.splitlines()[0] == run_cpi(*command).out.splitlines()[0]
