"""Families: where no single feature is needed, but at least one of a few is."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge

import cpi_engine as cpi
from cpi_engine.inference import Estimates, FamilySearch, clusters_of
from cpi_engine.plots.canvas import new_figure
from tests.support import EXAMPLES, HOSTILE_NAMES, grow


def with_copies(names=("a", "a2", "b", "b2", "c", "d", "d2")):
    """a and b are real and related, and each has a near copy. c is real and alone. d and its copy are noise."""
    rng = np.random.default_rng(0)
    a, b, c, d, noise = rng.normal(size=(5, 500))
    b += a
    X = pd.DataFrame(np.column_stack([a, a, b, b, c, d, d]) + 0.01 * rng.normal(size=(500, 7)), columns=list(names))
    return X, a + b + c + noise


def members(result):
    return sorted(result.families["members"])


def needed(result):
    return set(result.to_frame().query("verdict == 'needed'").index)


@pytest.fixture(scope="module")
def result():
    return cpi.explain(Ridge(), *with_copies(), cv=3)


def test_the_smallest_sets_are_found(result):
    assert needed(result) == {"c"} and members(result) == [["a", "a2"], ["b", "b2"]]
    assert (
        list(result.families) == ["members", "importance", "p_adjusted"]
        and (result.families["p_adjusted"] < 0.05).all()
    )
    grouped = cpi.explain(Ridge(), *with_copies(), cv=3, groups={"g": result.families["members"][0]})
    assert result.families["importance"][0] == pytest.approx(grouped.values["g"])


def test_groups_and_categories_can_be_members():
    X, y = with_copies()
    X = X.assign(c=pd.Categorical(np.sign(X["c"])), c2=np.sign(X["c"]), e=np.cos(np.arange(500) ** 2))
    result = cpi.explain(
        lambda rows: rows["a"] + rows["b"] + 0.8 * rows["c2"], X, y, rows="held_out", groups={"g": ["a", "e"]}
    )
    assert members(result) == [["b", "b2"], ["c", "c2"], ["g", "a2"]]


def test_a_product_of_features_with_copies_is_found_by_the_gain_test():
    X, _ = with_copies()
    y = X["a"] * X["d"] + 0.3 * np.random.default_rng(1).normal(size=500)
    result = cpi.explain(lambda rows: rows["a"] * rows["d"], X[["a", "a2", "d", "d2"]], y, rows="held_out")
    assert members(result) == [["a", "a2"], ["d", "d2"]]


def test_the_search_goes_down_only_where_it_passes_and_spends_only_what_was_set_aside():
    related = np.kron([[1, 0.3], [0.3, 1]], np.ones((2, 2))) * 0.9
    asked, shares = [], [0.5, 0.5, 0.2, 0.2, *[0] * 6]
    table = pd.DataFrame({"verdict": "used", "p_relied_on": 0.0, "family_share": shares}, list("abcdefghij"))

    def search(p_values, table=table):
        """The p-values are those at the 95% of the level that all features together leave."""
        asked.clear()
        searching = FamilySearch(table, clusters_of(1 - related, np.arange(4)), 0.05)
        while sets := list(map(tuple, searching.next_sets())):
            asked.extend(sets)
            searching.record([Estimates(p_need=0.95 * p_values.get(members, 1)) for members in sets])
        return {"".join(family.members): family.p_adjusted for family in searching.families()}

    assert search({(0, 1, 2, 3): 0.008}) == {} and asked == [(0, 1, 2, 3), tuple(range(10))]
    assert search({(0, 1, 2, 3): 0.0014, (0, 1): 0.006, (2, 3): 0.003}) == pytest.approx({"abcd": 0.01})
    assert search({(0, 1, 2, 3): 0.0014, (0, 1): 1e-9, (2, 3): 0.001}) == pytest.approx({"ab": 0.01, "cd": 0.025})
    with_needed = table.assign(verdict=["needed", *["used"] * 9])
    assert search({(2, 3): 1e-4}, with_needed) == pytest.approx({"cd": 1e-4 * 9 / 0.4})
    assert search({}, with_needed) == {} and asked == [(2, 3)]


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
def test_an_accurate_model_of_many_weak_features_needs_them_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 100))
    result = cpi.explain(lambda rows: rows.sum(axis=1), X, X.sum(axis=1) + 14 * rng.normal(size=150), rows="held_out")
    assert not needed(result) and list(map(len, result.families["members"])) == [100]
    noise = cpi.explain(lambda rows: rows.sum(axis=1) / 100, X, rng.normal(size=150), rows="held_out")
    assert noise.families.empty


def test_families_show_everywhere_and_their_names_stay_text(tmp_path):
    X, y = with_copies([*HOSTILE_NAMES, "c", "d", "d2"])
    result = cpi.explain(Ridge(), X, y, cv=3)
    assert "At least one of these is needed" in str(result) and "<script>" not in result._repr_html_()
    assert f"At least one of {HOSTILE_NAMES[2]}, {HOSTILE_NAMES[3]} is needed" in result.methods()
    ax = result.plot(ax=new_figure())
    ax.figure.savefig(tmp_path / "plot.png")
    assert [text.get_text() for text in ax.texts].count("family") == 2
    page = cpi.report(Ridge(), X, y, tmp_path / "report.html", cv=3).read_text("utf-8")
    assert page.count("At least one of these is needed") == 3 and "<script>" not in page
    assert "at least one of these is needed" in str(cpi.compare({"a": Ridge(), "b": Ridge(2)}, X, y, cv=2))


def test_the_command_prints_and_stores_them(run_cpi, tmp_path):
    X, y = with_copies()
    cpi.load_forest(grow("sklearn", X, y, 20, features=0.5), X, y).save(tmp_path / "forest.cpi")
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    arguments = "explain", tmp_path / "forest.cpi", tmp_path / "rows.csv", "--target", "y"
    assert "\nb, b2 " in run_cpi(*arguments).out
    run_cpi(*arguments, "--format", "json", "--output", tmp_path / "result.json")
    assert members(cpi.load_result(tmp_path / "result.json")) == [["a", "a2"], ["b", "b2"]]


def test_ozone_and_diabetes():
    air = pd.read_csv(EXAMPLES / "airquality.csv")
    assert needed(cpi.explain(EXAMPLES / "airquality.json", air, air["Ozone"])) == {"Temp", "Wind"}
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    result = cpi.explain(RandomForestRegressor(30, random_state=0).fit(X, y), X, y)
    assert needed(result) == {"bmi", "bp", "sex"} and "s5" in result.families["members"][0]


@pytest.mark.slow
def test_breast_cancer():
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    size, texture = members(cpi.explain(RandomForestClassifier(random_state=0).fit(X, y), X, y))
    assert texture == ["mean texture", "worst texture"] and {"worst radius", "worst area"} <= set(size)


def test_out_of_bag_the_family_of_all_owes_nothing_to_what_the_trees_recall_of_a_donor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60)) + 0.25 * rng.normal(size=(300, 1))
    y = X.sum(axis=1) / X.sum(axis=1).std() + 1.6 * rng.normal(size=300)
    forest = RandomForestRegressor(100, max_features=0.3, oob_score=True, random_state=0).fit(X, y)
    (members,), (importance,) = cpi.explain(forest, X, y).families[["members", "importance"]].to_numpy().T
    assert len(members) == 60 and importance == pytest.approx(2 * np.cov(y, forest.oob_prediction_)[0, 1], rel=0.25)
