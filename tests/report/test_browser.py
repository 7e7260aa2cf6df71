"""The page in Chromium. Without one on PATH these tests are skipped, except in CI, where they fail."""

import os
import shutil

import numpy as np
import pytest

import kembo
from kembo.report import to_html

MARKUP = '"><img src=x onerror=alert(1)>{{ 7*7 }} _<b>中\x1b'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WIDTHS = (320, 390, 768, 1280)
LAID_OUT = """elements => elements.map(element => {
    const range = document.createRange();
    range.selectNodeContents(element);
    const boxes = [...range.getClientRects()], card = element.closest("section").getBoundingClientRect();
    return {
        text: element.innerText,
        lines: new Set(boxes.map(box => Math.round(box.bottom))).size,
        inside: boxes.every(box => card.left <= box.left && box.right <= card.right),
    };
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH")
    assert chromium, "CI needs chromium on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--no-first-run"])


def test_users_text_shows_as_text_with_no_error_no_request_and_no_sideways_scroll(browser, make_study, tmp_path):
    study = make_study(30, names=[f"{letter}{MARKUP}" for letter in "abc"], options=[MARKUP, None], reason=MARKUP)
    path, baseline = tmp_path / "report.html", {f"a{MARKUP}": 0.5, f"b{MARKUP}": None}
    path.write_text(to_html(study, title=f"</title>{MARKUP}", value_name=MARKUP, baseline=baseline), encoding="utf-8")
    page, faults, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(str(fault)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri(), timeout=120_000)
    assert page.locator("h1").text_content() == f"</title>{MARKUP}"
    assert page.locator("dt").all_text_contents() == list(baseline)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_no_recommended_value_wraps_or_is_rounded_to_another_setting(browser, monkeypatch):
    monkeypatch.setattr("kembo.report.layout.image", lambda panel, small: "data:,")
    space = {
        "reactor_jacket_inlet_temperature": kembo.Real(90, 100, step=0.1),
        "wavelengthofthetunablepumplaserinnanometres": kembo.Real(1550, 1551, step=0.0005),
        "反应釜夹套入口温度设定值与冷却水流量的比例系数": kembo.Int(9192631700, 9192631800),
        "offset of the probe from the centre line": kembo.Choice([-1.23456789012e-05, -1.23456789013e-05]),
        "the solvent that is used for the second wash": kembo.Choice(["2-methyl THF", "1,1,1-trifluoroethyl ether"]),
    }
    objectives = [kembo.Mean(), kembo.Mean(of="waste", direction="minimize")]
    limit = kembo.OutcomeConstraint(kembo.Mean(of="waste"), at_most=100)
    study = kembo.Study(space, direction="maximize", objective=objectives, constraints=[limit], seed=0)
    rng = np.random.default_rng(0)
    for run in range(6):
        others = (list(space.values())[3].options[run % 2], list(space.values())[4].options[run // 3])
        values = (round(98.9 - run, 1), round(1550.1255 + run / 10, 4), 9192631750 + run, *others)
        study.add(dict(zip(space, values, strict=True)), 5 * run + rng.normal(), state={"waste": run + rng.random()})
    front = [list(each.params.values()) for each in study.pareto_front()]
    assert len(front) > 2

    page = browser.new_page()
    page.set_content(to_html(study), timeout=120_000)
    chosen = front[page.locator("tr.marked").evaluate("row => row.sectionRowIndex")]
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        for selector, expected in (("dd", chosen), (".pair b", sum(front, []))):
            shown = page.locator(selector).evaluate_all(LAID_OUT)
            assert [type(value)(each["text"]) for each, value in zip(shown, expected, strict=True)] == expected
            assert [each for each in shown if each["lines"] != 1 or not each["inside"]] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
