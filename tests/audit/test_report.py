import hashlib
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

import cpi_engine as cpi
from cpi_engine.audit.accuracy import accuracy_of, calibration_of
from cpi_engine.audit.findings import about_loss
from cpi_engine.audit.fingerprint import model_fingerprint
from cpi_engine.models import open_model, resolve
from tests.benchmarks import designs
from tests.support import HOSTILE_NAMES, correlated, evidence_of, grow

X, y = correlated(500)


def finding(page, topic):
    found = re.search(f"(?s)<dt>{re.escape(topic)}</dt><dd>(.*?)</dd>", page.read_text(encoding="utf-8"))[1]
    return " ".join(re.sub("<[^>]+>", " ", found).split())


def topics(page):
    return re.findall("<dt>(.*?)</dt>", page.read_text(encoding="utf-8"))


def test_the_findings_name_the_right_features(tmp_path):
    page = cpi.report(grow("sklearn", X, y, 40, None, 1, 0.5), X, y, tmp_path / "report.html")
    assert sorted(re.findall("“(.*?)”", finding(page, "Needed"))) == ["a", "c"]
    assert finding(page, "Replaceable").startswith("“b” by “a”")
    assert "all 500 rows reach" in finding(page, "Leaves: ok")


def test_a_proxy_of_a_column_that_the_model_never_saw_is_named(tmp_path):
    table = X.assign(sex=np.where(X["c"] + np.cos(np.arange(500) ** 2) / 2 > 0, "f", "m"), town=np.arange(500) % 3)
    model = LogisticRegression().fit(X[:200], y[:200] > 0)
    page = cpi.report(model, table[200:], y[200:] > 0, tmp_path / "report.html", rows="held_out")
    assert re.search(r"predict “sex” with an AUC of 0.9.* chiefly by “c”", finding(page, "Proxy for “sex”"))
    text = page.read_text(encoding="utf-8")
    assert "“town”" not in text and "no proxy" not in text.lower() and "tree by tree" not in text
    assert "there may be more" in finding(page, "Other proxies") and "Proxies not assessed" not in topics(page)


def test_extra_columns_that_are_y_or_hold_nothing_to_compare_are_passed_over(tmp_path):
    extra = {"outcome": y > 0, "comment": pd.Series([None, np.nan] * 250), "tags": [[row % 3] for row in range(500)]}
    model = LogisticRegression().fit(X, 1 * (y > 0))
    page = cpi.report(model, X.assign(**extra), 1 * (y > 0), tmp_path / "r.html", rows="held_out", features="d")
    assert finding(page, "Proxies not assessed") and "only on 1 of the 4 features" in finding(page, "Scope")


def test_rows_of_one_class_have_no_auc():
    baseline, _ = evidence_of(LogisticRegression().fit(X, y > 0), X[y > 0], y[y > 0] > 0, rows="held_out", features="a")
    assert list(accuracy_of(baseline, 0.05)) == ["Brier score"]


@example(0.0, 0.05, 5)
@example(0.0, 0.05, 0.04)
@given(st.floats(-1, 20), st.floats(0.001, 30), st.sampled_from([0.04, 5]))
def test_the_words_on_a_loss_follow_its_interval(increase, margin, advantage):
    low, high = increase - margin, increase + margin
    text = about_loss("new", "old", increase, low, high, advantage)
    near = 0.1 if advantage > 1 else 0.01
    assert ("predicts worse than" in text, "predicts better than" in text) == (low > 0, high < 0)
    assert ("about as well" in text) == (-near <= low <= 0 <= high <= near)


@pytest.mark.slow
def test_it_opens_with_what_a_signer_needs(tmp_path):
    labels = y + 3 * np.cos(np.arange(500) ** 2) > 2
    table = X.assign(town=np.arange(500) % 3, year=np.arange(500) % 2)
    folds, options = KFold(3), {"protected": "town", "by": "year", "interactions": 2}
    page = cpi.report(LogisticRegression(), table, labels, tmp_path / "report.html", cv=folds, **options)
    auc = roc_auc_score(
        labels,
        cross_val_predict(LogisticRegression(), table.drop(columns="town"), labels, cv=folds, method="predict_proba")[
            :, 1
        ],
    )
    assert re.search(rf"AUC {auc:.3f} \(0\.\d+ to 0\.\d+\) Gini {2 * auc - 1:.3f} ", finding(page, "Accuracy"))
    assert topics(page)[:4] == ["Accuracy", "Carried by", "Protected “town”", "Needed"]
    assert "AUC of at most 0." in finding(page, "Protected “town”") and "No pair" in finding(page, "Interactions")
    assert finding(page, "Model fingerprint (SHA-256)").endswith("of its settings") and finding(page, "Segments")
    words = re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", page.read_text(encoding="utf-8"))
    assert all(
        part in words for part in ("legal finding", "Calibration", "Signature", "percent of the model's advantage")
    )
    assert not re.search(r"\de-\d\d\b", words)


@pytest.mark.parametrize("as_classes", [False, True])
def test_the_calibration_and_accuracy_are_scikit_learns(as_classes):
    model, outcome = (LogisticRegression(), y > 1) if as_classes else (Ridge(), y)
    baseline, _ = evidence_of(model.fit(X, outcome), X, outcome, rows="held_out", features="a")
    table, accuracy = calibration_of(baseline, 0.05).table, accuracy_of(baseline, 0.05)
    if as_classes:
        shares = model.predict_proba(X)[:, 1]
        expected = calibration_curve(outcome, shares, n_bins=10, strategy="quantile")
        assert accuracy["Brier score"][0] == pytest.approx(brier_score_loss(outcome, shares))
    else:
        bins = pd.qcut(model.predict(X), 10, labels=False)
        expected = [pd.Series(values).groupby(bins).mean() for values in (y, model.predict(X))]
        assert accuracy["R²"][0] == pytest.approx(model.score(X, y))
    assert pytest.approx(np.array(expected)) == table[["observed", "predicted"]].to_numpy().T


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["quantile", "survival", "ranking", "classes"])
def test_each_outcome_is_reported_in_its_fields_terms(outcome, tmp_path):
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()
    model, target, keywords, measure = {
        "quantile": (QuantileRegressor(quantile=0.8, alpha=0), y, {}, r"Share of y below the quantile 0.8 0\.[78]"),
        "survival": (
            cox,
            np.column_stack([np.exp(np.cos(np.arange(500) ** 2) - y), np.arange(500) % 4 > 0]),
            {},
            r"Concordance 0\.[89]",
        ),
        "ranking": (
            Ridge(),
            np.digitize(y + np.cos(np.arange(500) ** 2), [0, 2]),
            {"clusters": np.arange(500) // 5, "loss": "ndcg"},
            r"NDCG 0\.9",
        ),
        "classes": (LogisticRegression(), np.digitize(y, [-1, 1]), {}, r"AUC 0\.9"),
    }[outcome]
    table = X.assign(sex=X["c"] > 0)
    page = cpi.report(model, table, target, tmp_path / "report.html", cv=2, protected="sex", **keywords)
    assert re.search(measure, finding(page, "Accuracy")) and "chiefly by “c”" in finding(page, "Protected “sex”")
    assert ("Calibration" in page.read_text(encoding="utf-8")) == (outcome != "ranking")


def test_the_models_fingerprint_follows_the_model(regression, tmp_path):
    def fingerprint(model):
        return model_fingerprint(resolve(open_model(model), X, y, "held_out"), y)

    cpi.load_forest(regression.model).save(path := tmp_path / "model.cpi")
    assert fingerprint(path) == f"{hashlib.sha256(path.read_bytes()).hexdigest()}, of the file model.cpi"
    assert fingerprint(regression.model) == fingerprint(cpi.load_forest(path)) != fingerprint(grow("sklearn", X, y, 2))
    assert fingerprint(Ridge().fit(X, y)) == fingerprint(Ridge().fit(X, y)) != fingerprint(Ridge(2).fit(X, y))


@pytest.mark.slow
def test_dependent_rows_are_the_first_thing_said(tmp_path):
    table, outcome, *_ = designs.clustered(480, 0)
    with pytest.warns(UserWarning, match="clusters="):
        page = cpi.report(grow("sklearn", table, outcome, 10, 3), table, outcome, tmp_path / "report.html")
    assert len(re.findall('class="caution">[^<]*clusters=', page.read_text(encoding="utf-8"))) == 1


@pytest.mark.slow
def test_what_collapsed_is_among_the_findings(deep, tmp_path):
    assert "“x1”" in finding(cpi.report(*deep, tmp_path / "report.html"), "Collapsed")


@pytest.mark.slow
def test_a_disagreement_is_among_the_findings(tmp_path):
    models = {"all": grow("sklearn", X, y), "less": grow("lightgbm", X.drop(columns="c"), y)}
    page = cpi.report(models, X, y, tmp_path / "report.html")
    assert re.match("“c” has .* in “all”, but 0% in “less”", finding(page, "Disagreement"))
    assert topics(page)[0] == "Loss"


@pytest.mark.slow
def test_the_fingerprint_follows_the_values_and_nothing_else(regression, tmp_path):
    def fingerprint(X, y):
        page = cpi.report(regression.model, X, y, tmp_path / "report.html", rows="held_out")
        return finding(page, "Data fingerprint (SHA-256)")

    X, y = correlated(60, seed=5)
    first = fingerprint(X, y)
    assert fingerprint(X[X.columns[::-1]].assign(extra=1).convert_dtypes(), y.to_numpy()) == first
    assert fingerprint(X.assign(d=np.nextafter(X["d"], 9)), y) != first


def test_a_failed_report_leaves_the_old_one(regression, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")
    with pytest.raises(cpi.DataMismatchError):
        cpi.report(regression.model, X, y, page)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_in_a_browser_it_loads_nothing_fits_the_screen_and_keeps_names_as_text(tmp_path):
    from playwright.sync_api import sync_playwright

    named = X.set_axis(HOSTILE_NAMES, axis=1)
    models = {name: grow("sklearn", named, y, 10, seed=seed) for seed, name in enumerate(HOSTILE_NAMES[:2])}
    url = cpi.report(models, named, y.rename(HOSTILE_NAMES[0]), tmp_path / "report.html").as_uri()
    with sync_playwright() as playwright:
        page, requests, complaints = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        assert [each for each in requests if not each.startswith("data:")] == [url] and not complaints
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 23
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert set(HOSTILE_NAMES) <= set(page.locator("th").all_inner_texts())
        for media, width in (("screen", 1280), ("screen", 720), ("screen", 360), ("print", 718)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(
                "[...document.querySelectorAll('table')].every(t => t.scrollWidth <= document.body.clientWidth)"
            )
