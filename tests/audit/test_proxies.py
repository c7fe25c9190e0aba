"""What a model's inputs give away of a protected column, and what that does to its decisions."""

import pickle
import re

import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from scipy import special, stats
from sklearn import compose, ensemble, linear_model, metrics, model_selection, pipeline

import cpi_engine as cpi
from cpi_engine.inference import Means, auc_interval, outcomes_by_level, with_ratios
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import sentences_on
from cpi_engine.results.proxies_text import about_outcomes
from tests.support import HOSTILE_NAMES, seeds

INPUTS = ["debt", "savings", "title"]


def applicants(seed, n_rows=1500):
    """A small group has more debt and fewer savings. `title` tells it best, but says nothing about y."""
    rng = np.random.default_rng(seed)
    member = rng.random(n_rows) < 0.12
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)) + np.outer(member, [0.9, -0.3, 1.2]), columns=INPUTS)
    y = np.where(1.5 * X["debt"] - X["savings"] + rng.logistic(size=n_rows) > 2, "refused", "granted")
    age = 45 + 6 * X["savings"] + 8 * rng.normal(size=n_rows)
    return X.assign(group=np.where(member, "few", "many"), age=age, coin=rng.integers(0, 2, n_rows)), y


(OLD, OLD_Y), (X, Y) = applicants(0), applicants(1)
MODEL = linear_model.LogisticRegression().fit(OLD[INPUTS], OLD_Y)
IS_MEMBER = X["group"] == "few"


@pytest.fixture(scope="module")
def found():
    return cpi.proxies(MODEL, X, ["group", "age", "coin"])


def test_the_inputs_predict_the_column_as_well_as_the_true_model_does(found):
    table, folds = found.predictability, model_selection.KFold(5)
    auc = model_selection.cross_val_score(linear_model.LogisticRegression(), X[INPUTS], IS_MEMBER, scoring="roc_auc")
    r_squared = model_selection.cross_val_score(linear_model.Ridge(), X[INPUTS], X["age"], cv=folds)
    assert table["measure"].tolist() == ["AUC", "R²", "AUC"]
    assert table["value"][:2].tolist() == pytest.approx([auc.mean(), r_squared.mean()], abs=0.015)
    assert table.loc["coin", "ci_low"] < 0.501 and 0.53 < table.loc["coin", "ci_high"] < 0.58


def test_the_auc_is_scikit_learns():
    means = Means(1.0 + X["coin"].to_numpy(), [], 0.05)
    auc, low, high = auc_interval(means, 1.0 * IS_MEMBER.to_numpy(), X["debt"].to_numpy())
    assert low < auc < high and auc == pytest.approx(
        metrics.roc_auc_score(IS_MEMBER, X["debt"], sample_weight=means.weight)
    )


@pytest.mark.parametrize("cutoff", [None, 0.15])
def test_rates_and_their_ratio_are_fairlearns(cutoff):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    shares = MODEL.predict_proba(X[INPUTS])[:, 1]
    decided, outcomes = (
        1 * (shares > (cutoff or 0.5)),
        cpi.proxies(MODEL, X, "group", cutoff=cutoff).outcomes.loc["group"],
    )
    arguments = {"y_true": decided, "sensitive_features": X["group"]}
    rates = fairlearn.MetricFrame(metrics=fairlearn.selection_rate, y_pred=decided, **arguments).by_group
    means = fairlearn.MetricFrame(metrics=fairlearn.mean_prediction, y_pred=shares, **arguments).by_group
    assert outcomes["rate"].to_dict() == pytest.approx(rates.to_dict())
    assert outcomes["prediction"].to_dict() == pytest.approx(means.to_dict())
    assert 1 / outcomes.loc["few", "ratio"] == pytest.approx(
        fairlearn.demographic_parity_ratio(y_pred=decided, **arguments)
    )


def test_the_interval_of_a_rate_is_wilsons(found):
    few = found.outcomes.loc[("group", "few")]
    interval = stats.binomtest(round(few["rate"] * few["rows"]), int(few["rows"])).proportion_ci(method="wilson")
    assert (few["rate_low"], few["rate_high"]) == pytest.approx(interval)


def test_the_interval_of_a_ratio_covers_the_truth():
    rng, codes, n_covered = np.random.default_rng(0), np.repeat([0, 1], [400, 50]), 0
    for _ in range(200):
        decided = 1.0 * (rng.random(450) < np.array([0.1, 0.2])[codes])
        table = with_ratios(outcomes_by_level(Means(np.ones(450), [], 0.05), codes, decided, decided), 0)
        n_covered += table["ratio_low"][1] < 2 < table["ratio_high"][1]
    assert 183 <= n_covered <= 197


def test_each_feature_carries_its_slope_times_its_gap():
    slopes = pd.Series([2.0, -1.0, 0.0], INPUTS)
    parts = slopes * (X[IS_MEMBER][INPUTS].mean() - X[~IS_MEMBER][INPUTS].mean())
    result = cpi.proxies(lambda rows: rows @ slopes, X[[*INPUTS, "group"]], "group")
    assert result.carriers.loc["group", "share"].to_dict() == pytest.approx((parts / parts.sum()).to_dict(), abs=0.02)
    assert result.outcomes["rate"].isna().all()


def test_an_absence_is_an_upper_bound_and_a_better_proxy_hides_none(found):
    text = " ".join(str(found).split())
    assert "predict “coin” with an AUC of at most 0.5" in text and "no proxy" not in text.lower()
    assert "carried chiefly by “debt”" in text and "None of this is a legal finding" in text


def test_a_level_of_a_few_rows_is_not_the_headline():
    group = X["group"].mask(X["debt"] == X["debt"].max())
    text = " ".join(str(cpi.proxies(MODEL, X, group)).split("By group")[0].split())
    assert "of “few” and" in text and "a ratio of" in text and "missing" not in text


def test_a_number_is_cut_into_bands(found):
    bands = found.outcomes.loc["age"]
    assert bands["rows"].tolist() == [300] * 5 and bands["prediction"].is_monotonic_decreasing
    assert float(bands.index[0].split(" to ")[0]) == pytest.approx(X["age"].min(), abs=0.1)


def test_a_small_level_does_not_hide_among_the_others():
    origin = pd.Series(np.where(IS_MEMBER, "d", np.array(list("abc"))[np.arange(len(X)) % 3]), name="origin").mask(
        X["age"] > 70
    )
    result = cpi.proxies(MODEL, X, origin)
    assert (
        result.predictability.loc["origin", "level"] in ("d", "missing") and result.predictability["value"].item() > 0.8
    )
    assert list(result.outcomes.loc["origin"].index) == [*"abcd", "missing"]


def test_a_column_that_the_model_reads_is_predicted_from_the_others():
    result = cpi.proxies(lambda rows: rows["debt"] + 3 * rows["coin"], X[[*INPUTS, "coin"]], "coin")
    assert result.carriers.index[0] == ("coin", "coin") and result.predictability["value"].item() < 0.55
    assert "given “coin” itself" in str(result)


def test_rows_of_one_person_count_once():
    person = np.arange(900) // 15
    rows = X.iloc[person].assign(person=person).reset_index(drop=True)
    result = cpi.proxies(MODEL, rows, "coin", clusters="person")
    alone = cpi.proxies(MODEL, X[:60], "coin").outcomes
    assert result.predictability["ci_low"].item() < 0.5
    assert result.outcomes["rate_high"].tolist() == pytest.approx(alone["rate_high"].tolist(), abs=0.02)


@pytest.mark.parametrize("kind", ["file", "labels", "shares", "own decisions", "three classes", "forest"])
def test_any_model_will_do_without_y(kind, tmp_path):
    class Strict(linear_model.LogisticRegression):
        def predict(self, X):
            return self.classes_[1 * (self.predict_proba(X)[:, 1] > 0.1)]

    old = OLD[INPUTS], OLD_Y
    booster = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(*old)
    booster.booster_.save_model(tmp_path / "model.txt")
    estimator = {
        "file": booster,
        "own decisions": Strict().fit(*old),
        "three classes": linear_model.LogisticRegression().fit(old[0], np.where(OLD["savings"] > 1.5, "early", OLD_Y)),
        "forest": ensemble.RandomForestClassifier(9).fit(*old),
    }.get(kind, MODEL)
    model = {
        "file": tmp_path / "model.txt",
        "labels": lambda rows: MODEL.predict(rows[INPUTS]),
        "shares": lambda rows: MODEL.predict_proba(rows[INPUTS])[:, 1],
    }.get(kind, estimator)
    found = cpi.proxies(model, X[[*INPUTS, "group"]], "group", cutoff=0.5 if kind == "shares" else None)
    rate = found.outcomes.loc[("group", "few"), "rate"]
    assert rate == pytest.approx(np.mean(estimator.predict(X[IS_MEMBER][INPUTS]) == "refused"))


def test_a_number_between_0_and_1_makes_no_decisions_without_a_cutoff():
    def claims_a_year(rows):
        return 0.1 + 0.02 * np.tanh(rows["debt"])

    found = cpi.proxies(claims_a_year, X[[*INPUTS, "group"]], "group")
    assert found.outcomes.loc[("group", "few"), "prediction"] == pytest.approx(claims_a_year(X[IS_MEMBER]).mean())
    assert found.outcomes["rate"].isna().all() and "probability" not in str(found)


def test_it_is_saved_drawn_and_shown_with_names_as_text(found, tmp_path):
    found.save(tmp_path / "proxies.json")
    for again in (cpi.load_result(tmp_path / "proxies.json"), pickle.loads(pickle.dumps(found))):
        assert str(again) == str(found) and again.outcomes.to_dict() == found.outcomes.to_dict()
    column = pd.Series(np.where(IS_MEMBER, *HOSTILE_NAMES[:2]), name=HOSTILE_NAMES[1])
    hostile = cpi.proxies(MODEL, X, column)
    assert "<script>" not in hostile._repr_html_()
    for kind in ("outcomes", "carriers"):
        hostile.plot(kind, ax=pytest.importorskip("matplotlib.figure").Figure()).figure.savefig(tmp_path / "plot.svg")


@pytest.mark.parametrize(
    ("protected", "message"),
    [("gruop", "which X lacks"), ([], "at least one"), (pd.Series(1, X.index, name="one"), "the same in every row")],
)
def test_bad_input_is_named(protected, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.proxies(MODEL, X, protected)


def test_the_command_gives_the_librarys_answer(found, run_cpi, tmp_path):
    joblib.dump(MODEL, model := tmp_path / "model.joblib")
    X.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert (
        run_cpi("proxies", model, rows, "--trust", "--protected", "group,AGE", "--protected", "coin").out
        == f"{found}\n"
    )
    assert run_cpi("proxies", model, rows, "--trust", "--protected", "group", "--format", "csv").out.startswith(
        "column,level,rows,"
    )
    assert "--protected" in run_cpi("proxies", model, rows, "--trust").err


def test_dates_as_text_are_predicted_like_dates():
    born = pd.Timestamp("2020") - pd.to_timedelta((365 * X["age"]).round(), "D")
    found = cpi.proxies(MODEL, X.assign(born=born, text=born.dt.strftime("%Y-%m-%d")), ["born", "text"])
    pd.testing.assert_series_equal(*(line for _, line in found.predictability.iterrows()), check_names=False)


def test_levels_of_single_rows_give_no_bound():
    found = cpi.proxies(MODEL, X.assign(person=[f"p{row}" for row in range(len(X))]), "person")
    assert "may be up to" not in " ".join(str(found).split())


def test_a_column_that_was_withheld_from_the_copies_is_named_as_such(tmp_path):
    table, groups = X[[*INPUTS, "age"]], {"means": ["age", "savings"]}
    with pytest.raises(cpi.CPIError, match=r"protected=X\['age'\]"):
        cpi.report(
            linear_model.LogisticRegression(), table, Y, tmp_path / "r.html", cv=2, protected="age", groups=groups
        )


def words(result):
    return " ".join(str(result).split())


def test_the_figures_of_a_fair_lending_review_are_fairlearns():
    fairlearn = pytest.importorskip("fairlearn.metrics")
    result = cpi.proxies(MODEL, X, ["group", "coin"], y=Y, favourable="granted")
    measures = {
        "rate": fairlearn.selection_rate,
        "true_positive_rate": fairlearn.true_positive_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "observed": lambda y, _: np.mean(y),
    }
    rows = {"y_true": Y == "granted", "y_pred": MODEL.predict(X[INPUTS]) == "granted"}
    for name in ("group", "coin", "group × coin"):
        arguments, outcomes = {"sensitive_features": X[name.split(" × ")], **rows}, result.outcomes.loc[name]
        expected = fairlearn.MetricFrame(metrics=measures, **arguments).by_group
        assert outcomes[list(measures)].to_numpy() == pytest.approx(expected.to_numpy())
        assert outcomes["ratio"].min() == pytest.approx(fairlearn.demographic_parity_ratio(**arguments))
    chosen = cpi.proxies(MODEL, X, ["group", "coin"], favourable="granted", reference={"Group": "few", "coin": "1"})
    assert chosen.info["reference"] == {"group": "few", "coin": 1, "group × coin": "few × 1"}
    assert chosen.outcomes.loc[("group", "many"), "ratio"] == pytest.approx(
        1 / result.outcomes.loc["group", "ratio"].min()
    )


def test_a_crossing_shows_what_each_column_hides_and_no_small_cell_leads():
    sex, origin = np.arange(1500) % 2, np.minimum(np.arange(1500) // 2 % 2 + 2 * (np.arange(1500) < 8), 2)
    rows = X[INPUTS].assign(debt=X["debt"] + 2.5 * (sex == origin) + 9 * (origin == 2), sex=sex, origin=origin)
    result = cpi.proxies(MODEL, rows, ["sex", "origin"], favourable="granted")
    ratios = result.outcomes.query("rows >= 20")["ratio"]
    assert min(ratios["sex"].min(), ratios["origin"].min()) > 0.85 and ratios["sex × origin"].min() < 0.4
    sentences = " ".join(sentences_on(result, "sex × origin"))
    assert "clearly below four fifths" in sentences and "× 2" not in sentences
    assert result.outcomes.loc[("sex × origin", "0 × 2"), "rate_high"] > 0.4
    assert len(result.plot(column="sex × origin", ax=new_figure()).patches) == 4


def test_what_gives_a_column_away_is_not_what_carries_its_gap(found):
    giveaways = found.giveaways.loc["group", "value"]
    assert giveaways.index[:2].tolist() == ["title", "debt"] and found.carriers.index[0] == ("group", "debt")
    assert giveaways["title"] == pytest.approx(metrics.roc_auc_score(IS_MEMBER, X["title"]), abs=0.02)
    assert giveaways.iloc[-1] == pytest.approx(found.predictability.loc["group", "value"], abs=0.011)
    assert "given away most by “title”" in words(found) and "coin" not in found.giveaways.index


@pytest.mark.parametrize("column", ["age", "group"])
def test_rows_without_a_value_or_without_weight_hide_no_proxy(column):
    is_known = X.index < 400
    alone = cpi.proxies(MODEL, X[is_known], column).predictability
    assert cpi.proxies(MODEL, X, X[column].where(is_known)).predictability.equals(alone)
    other = X[column].where(is_known, X[column].iloc[0])
    assert cpi.proxies(MODEL, X, other, sample_weight=1.0 * is_known).predictability.equals(alone)


def test_copies_of_rows_make_no_proxy_of_a_coin():
    result = cpi.proxies(MODEL, X.iloc[np.arange(600) // 4], "coin")
    assert result.predictability["ci_low"].item() < 0.5 and "Copies count as one row" in words(result)


@pytest.mark.parametrize(
    "as_given",
    [np.asarray, list, pd.DataFrame, pl.from_pandas, lambda column: pl.from_pandas(column).to_frame(), lambda _: 3],
)
def test_protected_values_may_come_in_any_container(as_given, found):
    outcomes = cpi.proxies(MODEL, X, as_given(X["group"])).outcomes
    assert outcomes.droplevel("column").equals(found.outcomes.loc["group"])


def test_a_column_that_a_pipeline_drops_is_not_said_to_be_read():
    steps = compose.make_column_transformer(("passthrough", INPUTS))
    model = pipeline.make_pipeline(steps, linear_model.LogisticRegression()).fit(OLD, OLD_Y)
    assert cpi.proxies(model, X, ["group", "debt"]).info["read"] == ["debt"]


def test_a_target_in_large_units_hides_no_gap_in_another():
    model = linear_model.Ridge().fit(X[INPUTS], X[["title"]].assign(large=1e6 * (X["savings"] + X["debt"] / 3)))
    assert "chance could explain" not in words(cpi.proxies(model, X, "group"))


def test_a_class_is_named_by_its_target_and_a_method_by_its_model():
    y = pd.Series(1 * (Y == "refused"), name="default")
    model = linear_model.LogisticRegression().fit(X[INPUTS], y)
    assert "decides for “default”" in words(cpi.proxies(model, X, "group", y=y))
    assert "decides for “not default”" in words(cpi.proxies(model, X, "group", y=y, favourable=0))
    assert cpi.proxies(model.predict, X, "group").info["model"] == "LogisticRegression.predict"


@given(seeds)
def test_the_words_follow_the_numbers(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 15, 25, 400], rng.integers(2, 6))
    codes = np.repeat(np.arange(len(sizes)), sizes)
    shares = special.expit(rng.normal(size=len(codes)) + rng.choice([0, 0, 0.3, 2], len(sizes))[codes])
    table = outcomes_by_level(Means(np.ones(len(codes)), [], 0.05), codes, shares, 1.0 * (shares > 0.5))
    large = table[table["rows"] >= 20]
    reference = (large if len(large) else table)["rate"].idxmax()
    table = with_ratios(table, reference)
    info = {"task": "classification", "alpha": 0.05, "outputs": {"c": "yes"}, "reference": {"c": reference}}
    text = " ".join(about_outcomes("c", table, pd.Series({"f": 0.9}), info | {"is_favourable": True}))
    if len(large) < 2:
        assert "none are compared" in text
        return
    others = table.loc[large.index].drop(reference)
    assert ("is below four fifths" in text or "clearly below" in text) == (others["ratio"].min() < 0.8)
    assert ("clearly above" in text) == (others["ratio_low"].min() >= 0.8)
    assert ("carried chiefly" in text) != ("chance could explain" in text)
    for number, level in re.findall(r"([\d.]+)% for “(\d)”", text):
        assert float(number) == pytest.approx(100 * large["prediction"][int(level)], abs=0.051)
    for bound in re.findall(r"up to ([\d.]+) percentage", text):
        assert float(bound) >= 100 * np.ptp(table["prediction"]) - 0.05


def test_the_command_takes_y_the_favourable_class_and_codes(run_cpi, tmp_path):
    joblib.dump(MODEL, model := tmp_path / "model.joblib")
    rows = X.assign(area=np.where(IS_MEMBER, "007", "010"))
    rows.assign(y=Y).to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--trust", "--protected", "area", "--target", "y", "--favourable", "granted", "--reference", "area=007"]
    expected = cpi.proxies(
        MODEL, rows, "area", y=pd.Series(Y, name="y"), favourable="granted", reference={"area": "007"}
    )
    assert run_cpi("proxies", model, tmp_path / "rows.csv", *flags).out == f"{expected}\n" and "“007”" in str(expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"favourable": "grantd"}, "'granted'"),
        ({"reference": {"group": "most"}}, "'many'"),
        ({"reference": "few"}, "map"),
    ],
)
def test_an_unknown_class_or_reference_is_named(keywords, message):
    with pytest.raises(cpi.CPIError, match=message):
        cpi.proxies(MODEL, X, "group", **keywords)
