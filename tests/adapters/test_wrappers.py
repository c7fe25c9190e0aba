"""Pipelines, searches and transformed targets."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler, TargetEncoder

import cpi_engine as cpi
from cpi_engine.testing import check_adapter
from tests.adapters.oracles import mixed_frame
from tests.support import correlated

pytestmark = pytest.mark.thorough

LAST_STEPS = {
    "sklearn": lambda: RandomForestRegressor(8, min_samples_leaf=10, random_state=0),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBRegressor(n_estimators=1, num_parallel_tree=8, subsample=0.6),
    "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMRegressor(
        boosting_type="rf", n_estimators=8, subsample=0.6, subsample_freq=1, verbose=-1
    ),
}
forest = LAST_STEPS["sklearn"]


def raw_frame(n=300, seed=0):
    X, y = mixed_frame(n, seed)
    return X.assign(soil=X["soil"].astype(object).fillna("b"), grade=X["grade"].astype(object)), y


def encoder(**options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    labels = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((labels, ["soil", "grade"]), (numbers, ["size", "rain mm"]), **options)


@pytest.mark.parametrize("last", LAST_STEPS)
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_a_pipeline_gives_each_raw_column_the_value_of_permuting_it(last, sparse_threshold):
    X, y = raw_frame()
    model = make_pipeline(encoder(sparse_threshold=sparse_threshold), LAST_STEPS[last]()).fit(X, y)
    assert check_adapter("sklearn-wrapper", model, X, y, prediction=model.predict(X))["leaves_match"] == "passed"
    assert cpi.importance(model, X.iloc[:, ::-1], y).diagnostics.loc["day", "status"] == "unused"
    X, y = raw_frame(25, seed=1)
    loaded, result = cpi.load_forest(model), cpi.importance(model, X, y, "marginal", rows="held_out")
    assert result.values.index.tolist() == X.columns.tolist() and result.info["adapter"] == last
    for name in ("soil", "size"):
        every_pair = pd.concat([X.assign(**{name: value}) for value in X[name]])
        after = ((loaded.predict_trees(every_pair)[:, :, 0] - np.tile(y, len(X))) ** 2).mean()
        assert result.values[name] == pytest.approx(after - ((loaded.predict_trees(X)[:, :, 0] - y) ** 2).mean())


def test_dummies_move_as_a_group_and_never_condition_on_each_other():
    X, y = raw_frame()
    model = make_pipeline(encoder(sparse_threshold=0).set_output(transform="default"), forest()).fit(X, y)
    names, dummies = model[0].get_feature_names_out(), model[0].transform(X)
    groups = {raw: [at for at, name in enumerate(names) if raw in name] for raw in ("soil", "grade", "size")}
    piped, by_hand = cpi.importance(model, X, y), cpi.importance(model[-1], dummies, y, groups=groups)
    assert piped.values[list(groups)].equals(by_hand.values[list(groups)]) and not np.diag(piped.conditioning).any()


@pytest.mark.parametrize(
    ("step", "names"), [(PCA(2), ["pca__pca0", "pca__pca1"]), (Normalizer(), ["normalizer__a", "normalizer__b"])]
)
def test_mixed_columns_are_reported_as_transformed_features_and_it_is_said(step, names):
    X, y = correlated(200)
    model = make_pipeline(make_column_transformer((step, ["a", "b"]), remainder="passthrough"), forest()).fit(X, y)
    with pytest.warns(UserWarning, match="mixes the columns 'a', 'b'"):
        result = cpi.importance(model, X, y)
    assert result.values.index.tolist() == ["c", "d", *names] and "transformed features" in repr(result)


def test_a_step_of_the_users_own_is_traced_and_cannot_change_x():
    def double_in_place(X):
        X["a"] *= 2
        return X[["c", "a"]].assign(square=X["c"] ** 2)

    X, y = correlated(200)
    model, before = (
        make_pipeline(FunctionTransformer(double_in_place), make_pipeline(StandardScaler(), forest())),
        X.copy(),
    )
    status = cpi.importance(model.fit(X.copy(), y), X, y, "marginal").diagnostics["status"]
    assert status.to_dict() == {"a": "ok", "b": "unused", "c": "ok", "d": "unused"} and X.equals(before)


def test_a_target_encoder_allows_held_out_rows_only():
    X, y = raw_frame()
    model = make_pipeline(make_column_transformer((TargetEncoder(), ["soil", "grade"])), forest()).fit(X, y)
    with pytest.raises(cpi.InBagError, match="TargetEncoder"):
        cpi.importance(model, X, y)
    assert cpi.importance(model, *raw_frame(seed=1), rows="held_out").values["soil"] > 0


def test_another_librarys_encoder_of_y_allows_held_out_rows_only():
    class MeanEncoder(FunctionTransformer):
        def fit(self, X, y):
            return super().fit(X)

    X, y = correlated(100)
    with pytest.raises(cpi.InBagError, match="MeanEncoder"):
        cpi.importance(make_pipeline(MeanEncoder(), forest()).fit(X, y), X, y)


def test_a_selection_by_y_earns_a_note():
    X, y = correlated(100)
    model = make_pipeline(VarianceThreshold(), SelectKBest(f_regression, k=2), forest()).fit(X, y)
    (note,) = cpi.importance(model, X, y).info["notes"]
    assert "SelectKBest was given the y" in note


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((OneHotEncoder(), []), remainder="passthrough"),
        FunctionTransformer(lambda frame: frame.fillna(0)),
    ],
)
@pytest.mark.parametrize("names", [list("abcd"), range(4)])
def test_steps_that_change_nothing_change_no_value(step, names):
    X, y = correlated(100)
    X = X.set_axis(names, axis=1)
    piped, plain = (cpi.importance(model.fit(X, y), X, y) for model in (make_pipeline(step, forest()), forest()))
    assert piped.values.tolist() == plain.values.tolist()


def test_a_pipeline_on_texts_is_refused():
    texts, y = pd.Series(["red sky", "blue sky", "red sea"] * 20), np.arange(60.0)
    with pytest.raises(cpi.UnsupportedModelError, match="texts"):
        cpi.importance(make_pipeline(CountVectorizer(), forest()).fit(texts, y), texts, y)


def test_the_command_keeps_a_pipelines_labels(run_cpi, tmp_path):
    X, y = raw_frame()
    model = make_pipeline(encoder(), forest()).fit(X, y)
    joblib.dump(model, tmp_path / "model.joblib")
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    arguments = (tmp_path / "model.joblib", tmp_path / "data.csv", "--trust", "--target", "y")
    assert run_cpi("importance", *arguments, "--group", "site=soil,grade").out.startswith(
        str(cpi.importance(model, X, y, groups={"site": ["soil", "grade"]}))[:400]
    )
    assert run_cpi("check", *arguments).code == 0


def test_a_search_is_unwrapped():
    X, y = correlated(120)
    search = GridSearchCV(forest(), {"max_depth": [2, 4]}, cv=2)
    with pytest.raises(cpi.UnsupportedModelError, match="GridSearchCV is not fitted"):
        cpi.load_forest(search)
    assert cpi.importance(search.fit(X, y), X, y).values.equals(cpi.importance(search.best_estimator_, X, y).values)
    with pytest.raises(cpi.UnsupportedModelError, match="refit=True"):
        cpi.load_forest(search.set_params(refit=False))


def test_a_transformed_target_is_scored_on_its_original_scale_and_says_so():
    X, y = correlated(200)
    scaled = TransformedTargetRegressor(forest(), func=lambda y: y / 8, inverse_func=lambda y: y * 8).fit(X, y)
    result = cpi.importance(scaled, X, y)
    assert result.values.to_numpy() == pytest.approx(cpi.importance(forest().fit(X, y), X, y).values)
    assert len(result.info["notes"]) == 1 and "original scale" in repr(result)
    logged = TransformedTargetRegressor(forest(), func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    assert check_adapter("sklearn-wrapper", logged, X, np.exp(y))["refuses_shuffled_y"] == "passed"


def test_a_float32_target_is_transformed_as_in_fit():
    X, y = correlated(200)
    y = np.float32(y + 1000)
    model = TransformedTargetRegressor(forest(), transformer=StandardScaler()).fit(X, y)
    assert cpi.importance(model, X, y, "marginal").values["a"] > 0


def test_held_out_rows_with_y_on_another_scale_earn_a_warning():
    (X, y), (new_X, new_y) = correlated(200), correlated(100, seed=1)
    with pytest.warns(UserWarning, match="transformed y"):
        cpi.importance(forest().fit(X, y / 5), new_X, np.exp(new_y / 5), rows="held_out")
