"""What carries a model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import cpi_engine as cpi
from cpi_engine.measures import shares as assembly
from cpi_engine.plots.canvas import new_figure
from tests.twins import shapley_values

SLOPES = np.array([3, 2, 1, 0])
OF_A_LINE = SLOPES**2 / (SLOPES**2).sum()


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd")), rng


def line(rows):
    return rows[list("abcd")] @ SLOPES


def holds(shares, expected):
    """Tell whether each lies within one and a half times its interval."""
    found = shares.loc[list("abcd")]
    return (abs(found["share"] - expected) <= 1.5 * (found["ci_high"] - found["share"]) + 1e-9).all()


@pytest.mark.parametrize("keywords", [{"rows": "held_out"}, {"cv": 3}])
def test_a_line_has_the_shares_of_its_variance(keywords):
    X, rng = table(3000)
    model = LinearRegression().fit(X, line(X))
    shares = cpi.explain(model, X, line(X) + 2 * rng.normal(size=len(X)), **keywords).shares
    assert shares.index.tolist() == list("abcd") and shares["members"].tolist() == [["a"], ["b"], ["c"], ["d"]]
    assert shares["share"].sum() == pytest.approx(1) and holds(shares, OF_A_LINE)
    assert (shares["ci_high"] - shares["ci_low"]).max() < 0.12


def test_they_are_the_shapley_values_of_the_loss():
    X, rng = table(300)

    def predict(rows):
        return np.asarray(rows["a"] * rows["b"] + np.maximum(rows["a"], rows["c"]) + 0 * rows["d"])

    y = predict(X) + 0.3 * rng.normal(size=len(X))
    own, given = X.iloc[np.repeat(range(300), 300)].reset_index(), X.iloc[np.tile(range(300), 300)].reset_index()

    def accuracy(players):
        return -np.abs(predict(given.assign(**own[list(players)])) - np.repeat(y, 300)).mean()

    exact = shapley_values(accuracy, list("abcd"))
    result = cpi.explain(predict, X, y, rows="held_out", loss="absolute_error", n_donors=64)
    assert result.shares["share"][list("abcd")].to_numpy() == pytest.approx(exact / exact.sum(), abs=0.04)


def test_what_a_forest_has_memorized_of_a_donor_gives_noise_no_share():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    y = X[:, 0] + 1.5 * rng.normal(size=2000)
    forest = RandomForestRegressor(40, max_features=3, random_state=0).fit(X, y)
    assert cpi.explain(forest, X, y).shares["share"].drop("x0").sum() == pytest.approx(0, abs=0.1)


def test_a_rare_event_has_narrow_intervals():
    X, rng = table(40_000)
    y = rng.random(len(X)) < 0.003 * np.exp(line(X) / 4)
    shares = cpi.explain(LogisticRegression().fit(X, y), X, y, rows="held_out", loss="log_loss").shares
    assert holds(shares, OF_A_LINE) and (shares["ci_high"] - shares["share"]).max() < 0.13


def test_weights_count_as_rows_do():
    X, rng = table(3000)
    weight = np.where(X["a"].abs() < 0.5, 20, 1)
    y = line(X) + rng.normal(size=len(X))
    variances = SLOPES**2 * np.average(X**2, axis=0, weights=weight)
    assert holds(cpi.explain(line, X, y, rows="held_out", sample_weight=weight).shares, variances / variances.sum())


@pytest.fixture(scope="module")
def leaking():
    X, rng = table(2000)
    y = X["a"] + 0.7 * X["b"] + 2 * rng.normal(size=2000)
    X["score"] = y + 0.5 * rng.normal(size=2000)
    X["band"], X["rescaled"] = X["score"].round(), 100 * X["score"] + 3
    return HistGradientBoostingRegressor(max_iter=50, max_depth=4).fit(X[:1000], y[:1000]), X[1000:], y[1000:]


def test_a_leak_in_three_forms_comes_first_and_is_asked_about(leaking, tmp_path):
    result = cpi.explain(*leaking, rows="held_out")
    assert result.shares["members"].iloc[0] == ["score", "band", "rescaled"] and result.shares["share"].iloc[0] > 0.9
    text = str(result)
    assert text.index("Possible leak") < text.index("What carries the model") < text.index("verdict")
    page = cpi.report(*leaking, tmp_path / "report.html", rows="held_out").read_text("utf-8")
    assert page.index("Possible leak") < page.index("Carried by") < page.index("<dt>Needed")
    assert "known at the time of prediction" in page
    bars = result.plot("shares", ax=new_figure()).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(100 * result.shares["share"].to_numpy())


def test_the_users_groups_and_features_are_kept(leaking):
    shares = cpi.explain(*leaking, rows="held_out", groups={"own": ["a", "band"]}).shares
    assert shares["members"][["own", "score + rescaled"]].tolist() == [["a", "band"], ["score", "rescaled"]]
    shares = cpi.explain(*leaking, rows="held_out", features=["band", "a"]).shares
    assert set(shares.index) == {"score + band + rescaled", "a", "3 other columns"}
    assert shares["share"].sum() == pytest.approx(1)


def test_a_model_of_noise_has_nothing_to_share():
    X, rng = table(300)
    with pytest.warns(UserWarning, match="no better than a constant"):
        result = cpi.explain(line, X, rng.normal(size=300), rows="held_out")
    text = str(result)
    assert result.shares.empty and "nothing to share" in text and text.index("Warning:") < text.index("verdict")
    with pytest.raises(cpi.CPIError, match="nothing to share"):
        result.plot("shares")


def test_the_weakest_of_many_groups_count_as_one_and_the_page_stays_short(monkeypatch):
    monkeypatch.setattr(assembly, "MAX_GROUPS", 10)
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.normal(size=(800, 45)) * (rng.random((800, 45)) < 0.3))
    y = X[:, -2:] @ [2, 1] + 0.3 * rng.normal(size=800)
    result = cpi.explain(Ridge().fit(X[:400], y[:400]), X[400:], y[400:], rows="held_out")
    assert result.shares["share"][:2].to_dict() == pytest.approx({"x43": 0.8, "x44": 0.2}, abs=0.08)
    assert len(result.shares["members"]["35 other columns"]) == 35 and "15 more features" in str(result)


def test_an_order_of_survival_times_is_shared():
    X, rng = table(1500)
    time = rng.exponential(np.exp(-line(X) / 2))
    y = pd.DataFrame({"time": time.clip(max=2), "event": time < 2})
    shares = cpi.explain(line, X, y, rows="held_out").shares["share"]
    assert shares.index.tolist() == list("abcd") and shares.sum() == pytest.approx(1) and shares["d"] == 0


def test_what_lifts_a_whole_query_has_no_share_but_what_turns_its_order_has():
    X, rng = table(1600)
    query = np.arange(1600) // 8
    X = X.assign(c=np.sign(X["c"].to_numpy())[query], d=X["d"].to_numpy()[query])

    def appeal(rows):
        return rows["a"] + rows["b"] * rows["c"] + 3 * rows["d"]

    y = np.digitize(appeal(X) - 3 * X["d"] + 0.5 * rng.normal(size=1600), [0, 1])
    shares = cpi.explain(appeal, X, y, rows="held_out", clusters=query, loss="ndcg").shares
    assert shares["share"]["d"] == pytest.approx(0, abs=1e-9) and shares["ci_low"][list("abc")].min() > 0.1


@pytest.mark.slow
def test_the_intervals_cover():
    covered = []
    for seed in range(150):
        X, rng = table(400, seed)
        shares = cpi.explain(line, X, line(X) + 3 * rng.normal(size=400), rows="held_out", random_state=seed).shares
        covered += (abs(shares["share"] - pd.Series(OF_A_LINE, X.columns)) <= shares["ci_high"] - shares["share"])[
            :3
        ].tolist()
    assert np.mean(covered) > 0.9
