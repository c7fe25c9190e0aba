"""A ranker is judged by its order within each query."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from sklearn.metrics import ndcg_score

import cpi_engine as cpi
from cpi_engine.data import described_sample
from cpi_engine.losses.order import NDCG, Concordance
from tests.support import seeds

QUERY = np.repeat(np.arange(80), 8)


def searches(seed):
    """`thrifty` and `evening` belong to the query. The first turns the effect of the price; the second adds clicks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(len(QUERY), 3)), columns=["match", "price", "noise"])
    X = X.assign(thrifty=rng.choice([-1.0, 1.0], 80)[QUERY], evening=rng.normal(size=80)[QUERY])
    return X, np.digitize(appeal(X) + 0.5 * rng.normal(size=len(X)), [0, 1, 2])


def appeal(rows):
    return rows["match"] - rows["price"] * rows["thrifty"] + rows["evening"]


OLD, (X, Y) = searches(0), searches(1)


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


def ranker(library):
    if library == "lightgbm":
        return lightgbm.LGBMRanker(n_estimators=40, num_leaves=8, verbose=-1).fit(*OLD, group=[8] * 80)
    if library == "xgboost":
        return xgboost.XGBRanker(objective="rank:ndcg", n_estimators=40, max_depth=4).fit(*OLD, qid=QUERY)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostRanker(60, 0.3, depth=4, **quiet).fit(*OLD, group_id=QUERY)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_ranker_needs_what_orders_its_queries(library):
    model = ranker(library)
    result = cpi.explain(model, X, Y, rows="held_out", clusters=QUERY)
    y, scores = Y.reshape(-1, 8), model.predict(X).reshape(-1, 8)
    differs = np.ptp(y, axis=1) > 0
    assert result.info["model_loss"] == pytest.approx(1 - ndcg_score(y[differs], scores[differs]))
    assert needed(result) == {"match", "price", "thrifty"} and "80 queries" in str(result)
    shuffled = np.random.default_rng(0).permutation(len(Y))
    table = X.assign(query=QUERY).iloc[shuffled]
    assert needed(cpi.explain(model, table, Y[shuffled], cv=3, clusters="query")) == {"match", "price", "thrifty"}


@pytest.mark.parametrize("loss", ["ndcg", "concordance"])
def test_what_lifts_a_whole_query_changes_no_order(loss):
    table = cpi.explain(appeal, X, Y, rows="held_out", clusters=QUERY, loss=loss).to_frame()
    assert table.loc["evening", ["importance", "marginal"]].tolist() == pytest.approx([0, 0])
    assert table.loc["evening", "verdict"] == "used" and table.loc["thrifty", "ci_low"] > 0


def test_the_queries_are_asked_for(tmp_path):
    model = ranker("lightgbm")
    cpi.load_forest(model).save(tmp_path / "model.cpi")
    for given_model in (model, tmp_path / "model.cpi"):
        with pytest.raises(cpi.CPIError, match="query as clusters="):
            cpi.explain(given_model, X, Y, rows="held_out")
    with pytest.warns(UserWarning, match="no better|y averages|resemble"):
        as_values = cpi.explain(model, X, Y, rows="held_out", loss="squared_error", features="match")
    assert as_values.info["model_loss"] == pytest.approx(np.mean((model.predict(X) - Y) ** 2))


def tied_rows(seed, target):
    rng = np.random.default_rng(seed)
    time, is_seen, scores, sets = rng.integers(0, [[5], [2], [6], [3]], (4, 40))
    is_seen[:5], time[:6], sets[:6] = 1, [0, 0, 0, 1, 1, 4], [0, 1, 2, 1, 2, 0]
    y = np.column_stack([time + 3, is_seen]) if target.task == "survival" else time
    sample = described_sample(np.zeros((40, 1)), ["x"], [target], y, rng.integers(1, 4, 40), True)
    return sample, scores.astype(float), sets


@given(seeds)
def test_the_concordance_and_each_rows_influence_are_those_of_all_pairs(seed):
    sample, scores, sets = tied_rows(seed, cpi.Target(score="risk"))
    time, is_seen = sample.y
    is_first = np.less.outer(time, time) | (np.equal.outer(time, time) & (is_seen == 0))
    comparable = is_first & (is_seen[:, None] > 0) & np.equal.outer(sets, sets)

    def loss_under(weight):
        return np.average(
            (1 - np.sign(np.subtract.outer(scores, scores))) / 2, weights=comparable * np.outer(weight, weight)
        )

    by_row = Concordance(sets).of_rows(sample, np.arange(40), scores[:, None, None])[:, 0]
    whole, total = loss_under(sample.weight), sample.weight.sum()
    influences = [(loss_under(sample.weight + 1e-6 * row) - whole) * total / 1e-6 for row in np.eye(40)]
    assert by_row == pytest.approx(whole + np.array(influences), abs=1e-4)


@given(seeds)
def test_the_ndcg_is_scikit_learns(seed):
    sample, scores, sets = tied_rows(seed, cpi.Target(score="rank"))
    by_query = [ndcg_score([sample.y[0, sets == query]], [scores[sets == query]]) for query in range(3)]
    weights = [sample.weight[sets == query].mean() for query in range(3)]
    by_row = NDCG(sets).of_rows(sample, np.arange(40), scores[:, None, None])[:, 0]
    assert np.average(by_row, weights=sample.weight) == pytest.approx(1 - np.average(by_query, weights=weights))


def test_scores_in_the_same_order_give_the_same_p_values():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    grade = pd.qcut(X["a"] + 0.5 * X["b"] + rng.normal(size=400), 4, labels=False)
    keywords = {"loss": "ndcg", "clusters": np.arange(400) // 10, "rows": "held_out"}
    plain = cpi.explain(lambda rows: rows["a"] + 0.5 * rows["b"], X, grade, **keywords)
    raised = cpi.explain(lambda rows: np.exp(4 * (rows["a"] + 0.5 * rows["b"])), X, grade, **keywords)
    columns = ["gain", "p_value", "verdict"]
    assert raised.to_frame()[columns].equals(plain.to_frame()[columns]) and raised.info["missed"] == []
    assert plain.to_frame()["verdict"].tolist() == ["needed", "needed", "unused"]


def test_what_a_feature_shares_within_a_query_adds_nothing_to_its_importance():
    def importance(spread):
        shifted = X.assign(match=X["match"] + spread * X["evening"] ** 3 + spread * np.sin(QUERY))
        result = cpi.explain(appeal, shifted, Y, rows="held_out", clusters=QUERY, loss="ndcg", features="match")
        return result.to_frame().loc["match", ["importance", "marginal"]].tolist()

    assert importance(10) == pytest.approx(importance(0), rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3, 10])
def test_a_null_that_a_ranker_leans_on_is_spared_in_small_queries(size):
    p_values = []
    for seed in range(20):
        rng, queries = np.random.default_rng(seed), np.arange(1200) // size
        rows = pd.DataFrame({"real": rng.normal(size=1200)})
        rows["number"] = rows["real"] + rng.normal(size=1200) + rng.normal(size=1200)[queries]
        rows["flag"] = 1.0 * (rows["real"] + rng.normal(size=1200) > 0)
        y = np.digitize(rows["real"] + rng.normal(size=1200), [0, 1])
        result = cpi.explain(lambda rows: rows.sum(axis=1), rows, y, rows="held_out", clusters=queries, loss="ndcg")
        assert "real" in needed(result)
        p_values += result.to_frame()["p_value"][["number", "flag"]].tolist()
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
