import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpi_engine as cpi
from cpi_engine.sampling import matched
from tests import twins
from tests.benchmarks import designs
from tests.support import correlated, grow, random_forest, reference_case, seeds, unchecked


def leak(model, X, y, null, method="matched", **options):
    both = [cpi.importance(model, X, y, each, features=null, **options).values[null] for each in (method, "marginal")]
    return both[0] / both[1]


@given(seeds)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_is_the_engine_on_its_cells_and_no_row_is_its_own_donor(seed):
    forest, X, y = random_forest(seed, n_trees=1)
    tree, made, real = forest.trees[0], [], matched.labelled_cells

    def spy(labels, chosen, rows):
        made.append((rows, real(labels, chosen, rows)))
        return made[-1][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matched, "labelled_cells", spy)
        value = cpi.importance(unchecked(forest, y), X, y, cpi.Matched(cell_size=3), features=0).values.item()
    for rows, (members, starts, _) in made:
        rows, cells = rows[members], np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        changes = twins.loss_changes(tree, X[rows], y[rows], [0], cells, twins.LOSSES["squared_error"], own_donor=False)
        value -= changes.sum() / np.count_nonzero(tree.in_bag == 0)
    assert value == pytest.approx(0, abs=1e-12)


def test_it_finds_the_truth_where_the_grid_collapses():
    data = designs.strobl(2000, seed=1)
    forest = cpi.load_forest(grow("sklearn", data.X, data.y, 10, None, 1))
    result = cpi.importance(forest, data.X, data.y, "matched")
    assert designs.error(result.values, designs.true_importance(forest, data)) < 0.07
    assert result.diagnostics["r_squared"].tolist() == pytest.approx([0.87] * 4 + [0] * 8, abs=0.02)
    assert set(result.diagnostics["status"]) == {"ok"} and set(result.diagnostics["movable"]) == {1}
    with pytest.warns(cpi.CollapsedGridWarning, match='method="matched"'):
        cpi.importance(forest, data.X, data.y, "grid")


@pytest.mark.parametrize("design", ["linear", "square", "product", "spread", "categorical"])
def test_a_null_feature_loses_its_borrowed_importance(design):
    X, y, _, _ = getattr(designs, design)(3000, seed=1)
    assert abs(leak(grow("lightgbm", X, y, 20, 8, features=0.3), X, y, "x8")) < 0.05


@pytest.mark.parametrize("backend", ["sklearn", "xgboost", "lightgbm"])
def test_a_feature_that_is_missing_where_another_is_large(backend):
    X, y = correlated(1500)
    X["d"] = X["d"].mask(X["a"] > 0.5)
    assert abs(leak(grow(backend, X, y, 10, features=0.3), X, y, "d")) < 0.05


@pytest.mark.parametrize("name", ["characters", "factors_partition", "iris", "missing", "one_feature", "probability"])
def test_rangers_forests(name):
    path, X, y, _ = reference_case(name)
    loss = "brier" if cpi.load_forest(path).classes else None
    matched, marginal = (cpi.importance(path, X, y, method, loss=loss).values for method in ("matched", "marginal"))
    assert np.isfinite(matched).all() and (matched.max() > 0) == (marginal.max() > 0)


def test_a_pipelines_dummies_move_together_and_do_not_predict_each_other():
    X, y = correlated(600)
    X["kind"] = np.random.default_rng(1).choice(list("pqr"), 600)
    y = y + 2 * (X["kind"] == "q")
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestRegressor(10, random_state=0)).fit(X, y)
    assert leak(model, X, y, "kind") == pytest.approx(1, abs=0.15)


def test_copies_explain_each_other_unless_they_are_a_group():
    X, y = correlated(1000)
    X = X.assign(b=X["a"], d=3.0)
    model = grow("sklearn", X, y, 10, features=0.5)
    result = cpi.importance(model, X, y, "matched")
    assert result.diagnostics["status"].tolist() == ["determined", "determined", "ok", "unused"]
    assert abs(result.values["a"]) < 0.05 and result.diagnostics["r_squared"]["a"] > 0.99
    assert leak(model, X, y, "both", groups={"both": ["a", "b"]}) == pytest.approx(1, abs=0.1)


def test_held_out_rows():
    model = grow("sklearn", *correlated(500), 10, features=0.3)
    assert abs(leak(model, *correlated(800, seed=1), "b", rows="held_out")) < 0.05


def test_more_features_than_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 300))).add_prefix("f")
    X["f1"], y = X["f0"] + 0.3 * X["f1"], 3 * X["f0"] + 3 * X["f2"]
    model = grow("sklearn", X, y, 40, features=0.3)
    assert leak(model, X, y, "f1") < 0.2 and leak(model, X, y, "f2") > 0.8


def test_nothing_but_the_data_decides_the_values(regression):
    expected = cpi.importance(*regression, "matched").values
    assert cpi.importance(*regression, "matched", n_jobs=2, random_state=5).values.equals(expected)
    assert cpi.importance(*regression, "matched", features="b").values["b"] == expected["b"]
    drawn = cpi.importance(*regression, "matched", n_repeats=50, random_state=0).values
    assert drawn.to_numpy() == pytest.approx(expected, abs=0.05)


def test_the_users_score_model_replaces_ours():
    X, y, _, _ = designs.square(1000, seed=0)
    model, ridge = grow("sklearn", X, y, 10, features=0.3), Ridge()
    assert leak(model, X, y, "x8", cpi.Matched(score_model=ridge)) > 0.5
    assert leak(model, X, y, "x8", cpi.Matched(score_model=RandomForestRegressor(10, random_state=0))) < 0.1
    assert not hasattr(ridge, "coef_")


@pytest.mark.parametrize(
    "settings", [{"cell_size": 1}, {"score_model": "ridge"}, {"score_model": LogisticRegression()}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(cpi.CPIError, match=next(iter(settings))):
        cpi.Matched(**settings)


def test_the_order_of_held_out_rows_plays_no_part(regression):
    X, y = correlated(150, seed=1)
    X, rows = X.round(1), np.random.default_rng(0).permutation(150)
    first, second = (
        cpi.importance(regression.model, X.iloc[each], y.iloc[each], "matched", rows="held_out").values
        for each in (slice(None), rows)
    )
    assert second.to_numpy() == pytest.approx(first, abs=1e-12)


@pytest.mark.parametrize("as_codes", [False, True])
def test_no_leak_beside_a_category_of_many_levels(as_codes):
    X, y, *_ = designs.many_levels(5000, 0)
    X = X.assign(x1=X["x1"].cat.codes) if as_codes else X
    assert abs(leak(grow("lightgbm", X, y, 10, 8, features=0.6), X, y, "x2")) < 0.05


def test_few_rows_get_smaller_cells():
    errors = []
    for seed in range(3):
        data = designs.strobl(200, seed)
        forest = cpi.load_forest(grow("sklearn", data.X, data.y, 50, None, 1, 1 / 3))
        truth = designs.true_importance(forest, data, draws=50)
        errors.append(designs.error(cpi.importance(forest, data.X, data.y, "matched").values, truth))
    assert np.mean(errors) < 0.15


def test_dependence_that_shows_only_in_the_shape_is_mostly_removed():
    X, y, *_ = designs.shape(5000, 0)
    assert abs(leak(grow("lightgbm", X, y, 20, 8, features=0.3), X, y, "x8")) < 0.1
