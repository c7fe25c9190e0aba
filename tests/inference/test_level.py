"""Each split of alpha shows in the p-values of a whole call, in which every single test gives the same p-value."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import cpi_engine as cpi
from cpi_engine.engine.whole_model import need

P = 1e-4


@pytest.fixture
def fixed_p_values(monkeypatch):
    def fix(of_direct=1.0, of_gain=1.0):
        monkeypatch.setattr(need, "direct_test", lambda *_: of_direct)
        monkeypatch.setattr(need, "gain_test", lambda *_: of_gain)

    return fix


def rows(n_columns=1):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, n_columns)), columns=list("abc")[:n_columns])
    return X, X.sum(axis=1) + rng.normal(size=400)


def p_values(X, y, model=None, column="p_value"):
    return cpi.explain(model or LinearRegression(), X, y, cv=2).to_frame()[column]


def test_the_two_tests_share_a_units_level(fixed_p_values):
    X, y = rows()
    fixed_p_values(of_direct=P)
    assert p_values(X > 0, y)["a"] == pytest.approx(P / 0.65 / 0.95)
    fixed_p_values(of_gain=P)
    assert p_values(X > 0, y)["a"] == pytest.approx(P / 0.35 / 0.95)


def test_the_directions_share_the_direct_tests_level(fixed_p_values):
    X, y = rows()
    fixed_p_values(of_direct=P)
    of_one = p_values(X > 0, y)["a"]
    assert p_values(X, y)["a"] == pytest.approx(of_one / 0.5)
    result = cpi.explain(lambda table: table["a"].fillna(0), X.mask(X.abs() < 0.1), y, rows="held_out")
    assert result.to_frame()["p_value"]["a"] == pytest.approx(of_one * 1.15 / 0.5)


@pytest.mark.parametrize("test", ["of_direct", "of_gain"])
def test_classes_and_targets_share_it_too(fixed_p_values, test):
    X, y = rows()
    fixed_p_values(**{test: P})
    of_one = p_values(X, y)["a"]
    assert p_values(X, np.column_stack([y, y + X["a"]]))["a"] == pytest.approx(2 * of_one)
    assert p_values(X, y > 0, LogisticRegression())["a"] == pytest.approx(of_one)
    assert p_values(X, np.digitize(y, [-1, 1]), LogisticRegression())["a"] == pytest.approx(3 * of_one)


def test_the_features_share_alpha(fixed_p_values):
    X, y = rows(3)
    fixed_p_values(of_gain=P)
    assert p_values(X, y, column="p_adjusted").min() == pytest.approx(3 * p_values(X, y).min())


def test_what_a_family_spends_is_taken_from_its_members(fixed_p_values):
    X, y = rows(3)
    X["b"] = X["a"] + 0.01 * X["b"]
    p_need = 0.012
    fixed_p_values(of_gain=p_need * 0.35 * 0.95)
    result = cpi.explain(lambda table: table.sum(axis=1), X, y, rows="held_out")
    assert result.to_frame()["p_value"][["a", "b", "c"]].tolist() == pytest.approx(
        [p_need / 0.4, p_need / 0.4, p_need], rel=0.01
    )
    # c is needed, so a and b hold half of alpha each.
    assert result.families["p_adjusted"].tolist() == pytest.approx([p_need / 0.6], rel=0.01)


def test_all_features_together_get_what_the_others_have_left(monkeypatch):
    X, y = rows(3)
    monkeypatch.setattr(need.NeedTest, "run", lambda _, unit, __: need.Need(p_need=P if unit.features[1:] else 1.0))
    families = cpi.explain(LinearRegression(), X, y, cv=2).families
    assert families["members"].tolist() == [["a", "b", "c"]] and families["p_adjusted"][0] == pytest.approx(P / 0.05)
