import re
import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import cpi_engine as cpi
from tests.benchmarks import designs
from tests.support import HOSTILE_NAMES, correlated, grow

X, y = correlated(500)


def finding(page, topic):
    return re.search(f"<dt>{re.escape(topic)}</dt><dd>(.*?)</dd>", page.read_text(encoding="utf-8"))[1]


def test_the_findings_name_the_right_features(tmp_path):
    page = cpi.report(grow("sklearn", X, y, 40, None, 1, 0.5), X, y, tmp_path / "report.html")
    assert sorted(re.findall("“(.*?)”", finding(page, "Needed"))) == ["a", "c"]
    assert finding(page, "Replaceable").startswith("“b” by “a”")
    assert "all 500 rows reach" in finding(page, "Leaves: ok")


def test_a_proxy_of_a_column_that_the_model_never_saw_is_named(tmp_path):
    table = X.assign(sex=np.where(X["c"] + np.cos(np.arange(500) ** 2) / 2 > 0, "f", "m"), town=np.arange(500) % 3)
    model = LogisticRegression().fit(X[:200], y[:200] > 0)
    page = cpi.report(model, table[200:], y[200:] > 0, tmp_path / "report.html", rows="held_out")
    assert re.search(r"not given “sex”.* through “c” \(needed\)", finding(page, "Proxy"))
    assert "“town”" in finding(page, "No proxy found") and "tree by tree" not in page.read_text(encoding="utf-8")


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
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 19
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert set(HOSTILE_NAMES) <= set(page.locator("th").all_inner_texts())
        for media, width in (("screen", 1280), ("screen", 720), ("screen", 360), ("print", 718)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(
                "[...document.querySelectorAll('table')].every(t => t.scrollWidth <= document.body.clientWidth)"
            )
