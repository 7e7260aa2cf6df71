import html
import re

import numpy as np
import pytest

import kembo
from kembo.report import layout, to_html


@pytest.fixture
def read(monkeypatch):
    """A study's page as the words that a reader sees. The plots, which take most of the time, are not drawn."""
    monkeypatch.setattr(layout, "image", lambda panel, small: "")

    def read(study, **options):
        body = to_html(study, **options).partition("<body>")[2]
        return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", re.sub(r"</?(wbr|span)[^>]*>", "", body)).split()))

    return read


def _react(params, seed):
    rng, x = np.random.default_rng(seed), params["x"]
    return kembo.Outcome(20 + 10 * x + rng.normal(0, 0.3 + 0.2 * x), state={"waste": 2 * x + rng.normal(0, 0.05)})


@pytest.fixture(scope="session")
def react():
    """A simulator whose value averages 20 + 10 x, and whose waste averages 2 x."""
    return _react


@pytest.fixture(scope="session")
def reactor():
    """Makes a study of that simulator, by the default policy, with runs at 0, 0.1 and so on."""

    def make(runs=22, *, waste=None, **more):
        limits = [] if waste is None else [kembo.OutcomeConstraint(kembo.Mean(of="waste"), at_most=waste)]
        study = kembo.Study({"x": kembo.Real(0, 1, step=0.1)}, direction="maximize", constraints=limits, seed=0, **more)
        for run in range(runs):
            params = {"x": run % 11 / 10}
            study.add(params, _react(params, run))
        return study

    return make
