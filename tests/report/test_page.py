import os
import re
import shutil

import numpy as np
import pytest

import kembo
from kembo.report import to_html

MARKUP = '"><img src=x onerror=alert(1)>{{ 7*7 }} 中\x1b'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def test_the_page_states_the_recommendation_and_its_interval_in_words(make_study):
    study = make_study(objective=kembo.CVaR(tail=0.2))
    page, found = to_html(study, value_name="cost"), study.recommend()
    assert "Expected average cost in the worst 20% of runs" in page
    assert f"90% sure that the true figure lies between <b>{found.lower:.2f}</b> and <b>{found.upper:.2f}</b>" in page
    assert "most common where x is 0.8" in page
    assert "Not shown" not in page


def test_a_policy_that_cannot_predict_single_runs_loses_only_those_plots(make_study):
    page = to_html(make_study(30, explains=False))
    assert page.count("left out, because this study&#39;s policy does not predict single runs") == 2
    assert "<h2>What each control does</h2>" in page


@pytest.mark.parametrize("values", [[], [1.0], [3.0] * 12, [1e9 + i % 5 for i in range(12)], [np.nan] * 3])
def test_the_default_policy_gives_a_page_for_scant_or_odd_results(values):
    study = kembo.Study({"rate": kembo.Real(1e-4, 1, log=True), "n": kembo.Int(1, 2)}, direction="maximize", seed=0)
    for number, value in enumerate(values):
        study.add({"rate": 0.5**number, "n": 1 + number % 2}, value, state={"level": 1})
    words = re.sub(r'src="[^"]*"', "", to_html(study))
    assert not re.search(r"\b(nan|inf)\b", words.replace("the value was nan", ""))
    if len(values) != 1:
        assert ("Recommended setting" in words) == (len(values) == 12)


def test_a_browser_shows_users_text_as_text_with_no_error_no_request_and_no_sideways_scroll(make_study, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH")
    assert chromium, "CI needs chromium on PATH"
    from playwright.sync_api import sync_playwright

    study = make_study(30, names=[f"{letter}{MARKUP}" for letter in "abc"], options=[MARKUP, None], reason=MARKUP)
    path = tmp_path / "report.html"
    path.write_text(to_html(study, title=f"</title>{MARKUP}", value_name=MARKUP), encoding="utf-8")
    faults, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--no-first-run"]).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(str(fault)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), timeout=120_000)
        assert page.locator("h1").text_content() == f"</title>{MARKUP}"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
