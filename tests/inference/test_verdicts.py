"""The gain test and the verdicts, on designs in which the truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.data.description import described_sample
from cpi_engine.inference import holm, variance_over_rows
from cpi_engine.verify.dependent_rows import suspicions_of
from tests.benchmarks import designs
from tests.support import correlated, grow, seeds


def verdict_of(result):
    return result.to_frame()["verdict"].to_dict()


def test_the_four_verdicts():
    X, y = correlated(1000)
    X = X.assign(e=np.cos(np.arange(1000) ** 2))
    result = cpi.explain(lambda rows: rows["a"] + 0.8 * rows["b"] + rows["c"] + 0.05 * rows["d"], X, y, rows="held_out")
    assert verdict_of(result) == {"a": "needed", "b": "replaceable", "c": "needed", "d": "used", "e": "unused"}
    table = result.to_frame()
    assert table["p_adjusted"].to_numpy() == pytest.approx(holm(table["p_value"].to_numpy()))
    assert table.loc["e"].drop("verdict").tolist() == [0, 0, 0, 0, 0, 1, 1, 0]


def test_copies_are_replaceable_and_their_group_is_needed():
    X, y = correlated(500)
    X = X.assign(b=np.exp(X["a"]))
    model = grow("sklearn", X, y, features=0.5)
    assert [verdict_of(cpi.explain(model, X, y))[name] for name in "ab"] == ["replaceable"] * 2
    grouped = cpi.explain(model, X, y, groups={"both": ["a", "b"]})
    assert verdict_of(grouped)["both"] == "needed" and grouped.groups == {"both": ["a", "b"]}


@pytest.mark.slow
def test_noisy_copies_of_the_signal_pass_no_more_often_than_chance():
    """One of these nulls has p = 0.017 in the exact F test of the true model."""
    p_values = []
    for design in ("square", "product", "ratio", "spread", "categorical", "step", "three"):
        for seed in range(2):
            X, y, *_ = getattr(designs, design)(500, seed)
            table = cpi.explain(grow("lightgbm", X, y, 30, 8, features=0.4), X, y, features=["x3", "x8"]).to_frame()
            assert table["p_adjusted"]["x3"] < 0.05
            p_values.append(table["p_value"]["x8"])
    assert min(p_values) > 0.01 and sorted(p_values)[1] > 0.05


@pytest.mark.parametrize("design", ["clustered", "drifting"])
def test_shared_noise_is_not_needed_and_a_shared_signal_is(design):
    X, y, nulls, _ = getattr(designs, design)(720, 0)
    model = RandomForestRegressor(20, random_state=0)
    table = cpi.explain(model, X, y, cv=5, **designs.keywords(design, 720)).to_frame()
    assert set(table.index[table["verdict"] == "needed"]) == {"x1", "x2"} and table["p_value"][nulls].min() > 0.05


@pytest.mark.parametrize(("design", "keyword"), [("clustered", "clusters="), ("drifting", "order=")])
def test_dependent_rows_are_named_wherever_there_is_a_test(design, keyword):
    X, y, *_ = getattr(designs, design)(480, 0)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match=keyword):
        cpi.explain(model, X, y, features="x1")
    result = cpi.importance(model, X, y, "marginal", per_row=True)
    with pytest.warns(UserWarning, match=keyword):
        result.inference()
    with pytest.raises(cpi.InBagError, match=r"relatives in the bag.*cv=5"):
        cpi.explain(model, X, y, **designs.keywords(design, 480))


def signs(X, y):
    sample = described_sample(X, list(X), [cpi.Target()], y, None, True)
    return [suspicion.note.text for suspicion in suspicions_of(sample, list(X))]


def test_clusters_show_in_shuffled_rows_too():
    X, y, *_ = designs.clustered(720, 0)
    rows = np.random.default_rng(0).permutation(720)
    assert "clusters=" in signs(X.iloc[rows].reset_index(drop=True), y[rows])[0]


@pytest.mark.parametrize("sort_by", [None, "y", "x1", "age"])
@pytest.mark.parametrize("design", ["square", "step", "categorical", "skewed"])
def test_independent_rows_show_no_sign(design, sort_by):
    X, y, *_ = getattr(designs, design)(1000, 0)
    table = X.assign(age=(X["x1"].rank() // 20) * 1.5, y=y)
    table = table if sort_by is None else table.sort_values(sort_by, ignore_index=True)
    assert signs(table.drop(columns="y"), table["y"]) == []


def test_bags_of_whole_clusters_are_scored_out_of_bag():
    X, y, *_ = designs.clustered(480, 0)
    clusters, rng, trees = np.arange(480) // 12, np.random.default_rng(0), []
    for bag in (rng.random((20, 40)) < 0.6)[:, clusters]:
        single = RandomForestRegressor(1, bootstrap=False, min_samples_leaf=3, random_state=0).fit(X[bag], y[bag])
        trees.append(cpi.load_forest(single).trees[0].replace(in_bag=bag))
    forest = cpi.load_forest(single).replace(trees=trees)
    result = cpi.explain(forest, X, y, clusters=clusters)
    assert result.info["n_clusters"] == 40 and verdict_of(result)["x1"] == "needed"


def test_few_clusters_get_a_warning():
    X, y = correlated(300)
    with pytest.warns(UserWarning, match="only 6 clusters"):
        cpi.explain(Ridge(), X, y, cv=3, clusters=np.arange(300) % 6)


def test_dates_in_any_one_spelling_give_the_same_numbers():
    X, y = correlated(200)
    days = pd.Series(pd.date_range("2021-01-01", periods=200)).sample(frac=1, random_state=0, ignore_index=True)
    spellings = [
        days,
        days.rank(),
        *(days.dt.strftime(each) for each in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y")),
    ]
    first, *others = (cpi.explain(Ridge(), X, y, cv=3, order=each, features="a").to_frame() for each in spellings)
    assert all(first.equals(other) for other in others)


@given(seeds)
def test_the_variance_over_sets_is_that_of_their_means(seed):
    rng = np.random.default_rng(seed)
    values, sets = rng.normal(size=(12, 5)) + rng.normal(size=(12, 1)), np.repeat(np.arange(12), 5)
    variance, n_sets = variance_over_rows([values.ravel()], np.ones(60), True, [sets])
    assert (variance.item(), n_sets) == pytest.approx((values.mean(axis=1).var(ddof=1) / 12, 12))
    assert variance_over_rows([values.ravel()], np.ones(60), True, [sets, np.arange(60)])[0] >= variance * 0.999
