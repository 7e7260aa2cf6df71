import base64
import html
import re

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo.report import charts, layout, posterior_to_html

MARKUP = '"><img src=x onerror=alert(1)>{{ 7*7 }}$\\oops$'


def simulate(params, seed, bias=0):
    if params["count"] == 4:
        raise kembo.Failed(MARKUP)
    noise = np.random.default_rng(seed).normal(0, 0.3, 3)
    return {MARKUP: np.log(params[MARKUP]) + noise[:2], "total": params["count"] + noise[2] + bias}


@pytest.fixture(scope="module")
def posterior():
    prior = {MARKUP: stats.loguniform(0.01, 100), "count": stats.randint(1, 5), "size": 7}
    return kembo.infer(simulate, prior, {MARKUP: [0.1, np.nan], "total": 2.0}, budget=70, seed=0, progress=False)


def test_a_misfit_is_named_and_users_text_stays_text(posterior):
    check = posterior.check(lambda params, seed: simulate(params, seed, 5), draws=60, seed=0, progress=False)
    page = posterior_to_html(posterior, check=check, title=MARKUP)
    cells = [html.unescape(cell) for cell in re.findall(r"<td.*?<span[^>]*>(.*?)</span>", page)]
    assert "The data stand out from 60 new runs" in page and "7 (fixed)" in cells
    assert cells[cells.index("count") + 1] == "2" and cells[cells.index("total") + 1] == "2.00"
    assert cells.count(MARKUP) == 2 and "<img src=x" not in page  # the parameter, and the reason for failing
    images = [base64.b64decode(each).decode() for each in re.findall(r"base64,([^\"]+)", page)]
    assert len(images) == 4 and not any("<img" in image for image in images)


def test_each_reading_is_drawn_at_its_own_position_whichever_are_missing(monkeypatch):
    def series(params, seed):
        return np.random.default_rng(seed).normal(params["level"], 1, 5)

    panels, quiet = [], {"seed": 0, "progress": False}
    monkeypatch.setattr(layout, "image", lambda panel, small: panels.append(panel))
    fitted = kembo.infer(series, {"level": stats.norm()}, [np.nan, np.nan, 0.2, np.nan, 0.4], budget=20, **quiet)
    posterior_to_html(fitted, check=fitted.check(series, draws=10, **quiet))
    (axes,) = charts.figure(panels[-1:]).axes
    (observed,) = [each for each in axes.collections if each.get_label() == "observed"]
    assert observed.get_offsets().tolist() == [[2, 0.2], [4, 0.4]]


def test_another_table_is_not_taken_for_the_check(posterior):
    with pytest.raises(ValueError, match="this posterior's `check`"):
        posterior_to_html(posterior, check=posterior.summary())
