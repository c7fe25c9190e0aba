"""The loop over the whole model, against a slow twin and known truth."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.inspection import permutation_importance

import cpi_engine as cpi
from cpi_engine.engine.whole_model import exchange, perturb
from tests.benchmarks import designs
from tests.support import correlated, grow, random_forest, seeds, unchecked

NUMBERS = ["importance", "ci_low", "ci_high", "marginal", "gain", "influence"]


def donors_of(patch):
    """Collects, for each feature, every row's donors: the conditional ones, then the free ones, and moved values."""
    found, real = {}, exchange.Exchange._donors

    def spy(self, rows):
        donors, sources = real(self, rows)
        for tables in (each for each in donors.tables if len(each) == 1):  # the others are for families
            for feature, table in tables.items():
                moved = donors.values.get(table, np.full(donors.rows[table].shape, np.nan))
                draws = zip(donors.rows[table], moved, strict=True)
                found.setdefault(feature, {}).update(zip(rows.tolist(), draws, strict=True))
        return donors, sources

    patch.setattr(exchange.Exchange, "_donors", spy)
    return found


def slow_rises(forest, X, y, row, feature, draws, out_of_bag):
    """The rise in the row's loss under each donor, tree by tree."""
    donors, moved = draws
    table = np.tile(X[row], (len(donors) + 1, 1))
    table[1:, feature] = np.where(np.isnan(moved), X[donors, feature], moved)
    trees = ~forest.in_bag[:, row] if out_of_bag else slice(None)
    predicted = forest.predict_trees(table)[trees].mean(axis=0)
    truth = y[row] if forest.classes is None else np.eye(forest.n_outputs)[y[row]]
    losses = ((predicted - truth) ** 2).sum(axis=1) / (2 if forest.n_outputs == 2 else 1)
    return losses[1:] - losses[0]


@given(seeds, st.sampled_from([None, 2, 3, 20]), st.booleans(), st.sampled_from([2, 16, 20]))
@settings(max_examples=25)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_rows_rise_equals_the_slow_twins(seed, n_classes, out_of_bag, n_donors):
    forest, X, y = random_forest(seed, n_classes, n_trees=6)
    with pytest.MonkeyPatch.context() as patch:
        donors = donors_of(patch)
        model, rows = (unchecked(forest, y), "oob") if out_of_bag else (forest, "held_out")
        result = cpi.explain(model, X, y, rows=rows, n_donors=n_donors)
    scored = ~forest.in_bag.all(axis=0) | (not out_of_bag)
    assert result.per_row.notna().all(axis=1).tolist() == scored.tolist()
    for feature, by_row in donors.items():
        rises = np.array([slow_rises(forest, X, y, row, feature, by_row[row], out_of_bag) for row in sorted(by_row)])
        assert result.per_row.iloc[scored, feature].to_numpy() == pytest.approx(rises[:, :n_donors].mean(axis=1))
        assert result.to_frame()["marginal"][f"x{feature}"] == pytest.approx(rises[:, n_donors:].mean())
    assert not result.values.drop([f"x{feature}" for feature in donors]).any()


def mixed_table(n_rows, seed):
    X, y = correlated(n_rows, seed)
    rng = np.random.default_rng(seed)
    X["kind"] = pd.Categorical.from_codes(np.digitize(X["c"] + rng.normal(size=n_rows), [-1, 0, 1]), list("wxyz"))
    X["b"] = X["b"].mask(rng.random(n_rows) < 0.1)
    return X, y + 2 * (X["kind"] == "x")


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "sklearn"])
@pytest.mark.filterwarnings("ignore:.*stores no labels")  # XGBoost before 3.1
def test_the_trees_and_predict_give_the_same_numbers(library, n_classes):
    X, y = mixed_table(500, 0)
    y = y if n_classes is None else pd.qcut(y, n_classes, labels=False)
    numbers, classes, settings = {
        "xgboost": (
            xgb.XGBRegressor,
            xgb.XGBClassifier,
            {"n_estimators": 15, "enable_categorical": True, "tree_method": "hist"},
        ),
        "lightgbm": (lgb.LGBMRegressor, lgb.LGBMClassifier, {"n_estimators": 15, "verbose": -1}),
        "sklearn": (
            HistGradientBoostingRegressor,
            HistGradientBoostingClassifier,
            {"max_iter": 15, "categorical_features": ["kind"]},
        ),
    }[library]
    model = (classes if n_classes else numbers)(**settings).fit(X[:300], y[:300])
    function = model.predict_proba if n_classes else model.predict
    options = {"rows": "held_out", "groups": {"b and kind": ["b", "kind"]}}
    trees, predict = (cpi.explain(each, X[300:], y[300:], **options) for each in (model, lambda rows: function(rows)))
    assert (trees.info["path"], predict.info["path"]) == ("trees", "predict")
    ours, theirs = (each.to_frame().sort_index() for each in (trees, predict))
    assert ((ours[NUMBERS] - theirs[NUMBERS]).abs() <= 1e-4 * theirs[NUMBERS].abs().max()).all(axis=None)
    assert ours["verdict"].equals(theirs["verdict"])


def linear(X):
    return X.to_numpy()[:, :7] @ [5.0, 5, 2, 0, -5, -5, -2]


def test_a_linear_model_meets_the_closed_form():
    X, y, *_ = designs.strobl(5000, 0)
    table = cpi.explain(linear, X, y, rows="held_out").to_frame().loc[X.columns]
    squares = np.array([25, 25, 4, 0, 25, 25, 4, 0, 0, 0, 0, 0])
    left = np.array([1 - 3 * 0.81 / 2.8] * 4 + [1] * 8)  # of each variance, given the others
    assert table["importance"].to_numpy() == pytest.approx(2 * squares * left, rel=0.06)
    assert table["influence"].to_numpy() == pytest.approx(np.sqrt(squares * 4 / np.pi), rel=0.04)
    assert table["verdict"].tolist() == ["needed" if square else "unused" for square in squares]


@pytest.mark.slow
def test_the_interval_covers_the_truth():
    covered = []
    for seed in range(60):
        X, y, *_ = designs.strobl(300, seed)
        row = cpi.explain(linear, X, y, rows="held_out", features="x5").to_frame().iloc[0]
        covered.append(row["ci_low"] < 50 < row["ci_high"])
    assert np.mean(covered) >= 0.88 and row["ci_high"] - row["ci_low"] < 25


def test_marginal_is_scikit_learns_permutation_importance(regression):
    X, y = correlated(600, seed=1)
    theirs = permutation_importance(
        regression.model, X, y, scoring="neg_mean_squared_error", n_repeats=16, random_state=0
    )
    ours = cpi.explain(regression.model, X, y, rows="held_out").to_frame()["marginal"][X.columns]
    assert (abs(ours - theirs.importances_mean) <= 4 * theirs.importances_std * np.sqrt(2 / 16)).all()


def test_nothing_but_the_data_and_the_seed_decides_the_numbers(regression, monkeypatch):
    X, y = mixed_table(400, 1)
    model = lgb.LGBMRegressor(n_estimators=10, verbose=-1)
    expected = cpi.explain(model, X, y, cv=3).to_frame()
    assert cpi.explain(model, X, y, cv=3, n_jobs=2).to_frame().equals(expected)
    assert not cpi.explain(model, X, y, cv=3, random_state=1).to_frame().equals(expected)
    alone = cpi.explain(model, X, y, cv=3, features="b").to_frame()
    assert alone[NUMBERS].equals(expected.loc[["b"], NUMBERS])
    rows = np.random.default_rng(0).permutation(len(X))
    pd.testing.assert_frame_equal(cpi.explain(model, X.iloc[rows], y.iloc[rows], cv=3).to_frame(), expected)
    monkeypatch.setattr(perturb, "BATCH_NUMBERS", 1)
    monkeypatch.setattr(perturb, "MAX_BLOCK_ROWS", 37)
    pd.testing.assert_frame_equal(cpi.explain(model, X, y, cv=3).to_frame(), expected)


@pytest.mark.parametrize("least", [0, 1])
def test_weights_weight_the_rows_losses(regression, least):
    weight = least + np.arange(200) % 3
    # Rows of weight 0 train no score model. No other weight changes a donor.
    plain, weighted = (
        cpi.explain(*regression, sample_weight=each) for each in (weight > 0 if least == 0 else None, weight)
    )
    assert weighted.per_row.equals(plain.per_row)
    scored = plain.per_row.dropna()
    assert weighted.values.to_numpy() == pytest.approx(np.average(scored, axis=0, weights=weight[scored.index]))


def test_predict_is_asked_in_blocks_of_bounded_size(monkeypatch):
    from cpi_engine.engine.whole_model import through_predict

    monkeypatch.setattr(through_predict, "MAX_CELLS", 5000)
    sizes, (X, y) = [], correlated(600)
    cpi.explain(lambda rows: sizes.append(rows.size) or 2 * rows["a"], X, y, rows="held_out")
    assert 2500 < max(sizes) <= 5000


def test_ctrl_c_stops_it(ctrl_c):
    calls, (X, y) = [], correlated(5000)

    def model(rows):
        calls.append(len(rows))
        if len(calls) == 6:
            ctrl_c()
        return 2 * rows["a"]

    with pytest.raises(KeyboardInterrupt):
        cpi.explain(model, X, y, rows="held_out")
    assert len(calls) == 6


def test_progress_is_shown_when_asked_for(regression, capsys):
    cpi.explain(*regression, progress=True)
    assert "rows: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
def test_out_of_bag_with_trees_for_each_class(backend):
    X, y = correlated(400)
    labels = pd.qcut(y, 3, labels=False)
    result = cpi.explain(grow(backend, X, labels), X, labels)
    assert result.info["rows"] == "oob" and result.info["path"] == "trees"
    assert result.to_frame()["verdict"][["a", "c"]].tolist() == ["needed"] * 2


@pytest.mark.parametrize(("n_rows", "n_donors"), [(3000, 16), (25_000, 6)])
def test_a_large_table_gets_fewer_draws_and_nearly_the_same_answer(n_rows, n_donors):
    X, y = correlated(n_rows)
    default, full = (
        cpi.explain(lambda rows: rows @ [2, 0, 1, 0.1], X, y, rows="held_out", features=["a", "d"], n_donors=number)
        for number in (None, 16)
    )
    assert (default.info["n_donors"], full.info["n_donors"]) == (n_donors, 16)
    few, many = default.to_frame(), full.to_frame()
    width = many["ci_high"] - many["ci_low"]
    widening = np.sqrt((1 + 2 / n_donors) / (1 + 2 / 16))
    assert ((few["ci_high"] - few["ci_low"]) / width).max() == pytest.approx(widening, abs=0.02)
    assert ((few["importance"] - many["importance"]).abs() < width / 2).all()
    assert few.loc["a", ["marginal", "influence"]].tolist() == pytest.approx(
        many.loc["a", ["marginal", "influence"]].tolist(), rel=0.02
    )
