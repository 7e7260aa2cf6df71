import html
import json
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kembo import Trial
from kembo.cli.function import Function
from kembo.cli.inference_file import InferenceFile
from kembo.cli.observed import read_observed
from kembo.cli.output import Output
from kembo.inference.fitting import stored_posterior
from kembo.report import charts, layout

UNIFORM = 'level = { type = "uniform", low = 0, high = 10 }'
MODEL = """
import os
import numpy as np
from kembo import Failed

calls = []

def simulate(params, seed):
    calls.append(seed)
    if os.path.exists("outage") and len(calls) % 4 == 0:
        raise OSError("the disk is away")
    if os.path.exists("stop") and len(calls) == 15:
        raise KeyboardInterrupt
    return {"day": [1, 2, 3], "height": np.random.default_rng(seed).normal(params["level"], 0.5, 3)}

def growth(params, seed):
    return np.random.default_rng(seed).normal(params["level"] * np.arange(1, 5), 0.2)

def either(params, seed):
    if params["level"] > 9 or seed % 11 == 0:
        raise OSError("no disk") if seed % 11 == 0 else Failed("too high")
    return np.random.default_rng(seed).normal(abs(params["level"] - 4.5) + 2, 0.3, 3)

def mean(data):
    return [np.nanmean(data["height"])]

def broken(data):
    return data["typo"]
"""
PROGRAM = """#!/bin/sh
awk -F'[:,]' '/seed/ { seed = $2 } /level/ { level = $2 } END {
    if (level > 9) print "{\\"failed\\": \\"too high\\"}"
    else printf "{\\"height\\": [%f, null, %f]}", level + seed % 97 / 97 - 0.5, level + seed % 89 / 89 - 0.5
}' input.json > result.json
"""


@pytest.fixture
def fit(kembo, monkeypatch):
    """Writes an inference file, beside its table and its simulator."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("plant_model.py").write_text(MODEL)
    Path("data.csv").write_text("day,height\n1,4.2\n2,\n3,3.8\n")

    def write(prior=UNIFORM, observed="", simulator='function = "plant_model:simulate"'):
        Path("fit.toml").write_text(
            f'format = 1\nseed = 0\n[prior]\n{prior}\n[observed]\ntable = "data.csv"\ncolumns = ["height"]\n'
            f"{observed}\n[simulator]\n{simulator}\n"
        )
        return Path("fit.toml")

    yield write
    sys.modules.pop("plant_model", None)


def test_an_interrupted_fit_resumes_to_the_exact_posterior_and_is_never_run_twice(kembo, fit):
    path, flags = fit(f"{UNIFORM}\nplots = 3", 'summarise = "plant_model:mean"'), ["--budget", 80, "--check", 60]
    Path("stop").touch()
    kembo("infer", path, *flags, code=130)
    text = kembo("infer", path, *flags, "--html", "fit.html", "--draws", "draws.xlsx", "--table", "runs.csv").out
    found = json.loads(kembo("infer", path, *flags, "--json").out)
    assert len(sys.modules["plant_model"].calls) == 80 + 1 + 60
    level = found["parameters"]["level"]
    assert (level["mean"], level["sd"]) == pytest.approx((4, 0.5 / 2**0.5), abs=0.12)  # of two readings, not three
    assert found["counts"] == {"done": 80, "failed": 0, "pending": 0} and found["check"]["p_value"] > 0.3
    assert "do not stand out from 60 new runs" in text and "No misfit found" in Path("fit.html").read_text("utf-8")
    assert pd.read_excel("draws.xlsx").mean().to_list() == pytest.approx([level["mean"], 3], abs=0.03)
    other = Path("other.toml")
    other.write_text('simulations = "runs.csv"\n' + path.read_text().partition("[simulator]")[0])
    assert kembo("infer", other, "--budget", 0).out.startswith("Posterior from 80 simulations (0 failed)")


def test_the_text_and_the_page_show_the_numbers_and_verdicts_of_the_json_and_of_python(kembo, fit):
    command = "infer", fit(f"{UNIFORM}\nplots = 3", simulator='function = "plant_model:either"'), "--budget", 150
    text, found = kembo(*command, "--html", "fit.html").out, json.loads(kembo(*command, "--json").out)
    page = re.sub(r"(?s)<style.*</style>|<wbr>", "", Path("fit.html").read_text("utf-8"))
    page = html.unescape(re.sub("<[^>]*>", " ", page))
    number = r"(?<![\w.\[])-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
    known = np.array([*map(float, re.findall(number, json.dumps(found))), 2])  # the check has two statistics
    peaks = found["parameters"]["level"]["peaks"]
    assert len(peaks) == 2 and len(found["failures"]) == 2 and found["warnings"]
    for shown in (text, page):
        for digits, percent in re.findall(f"({number})(%?)", shown):
            gaps = np.abs(np.r_[known, 100 * known * bool(percent), 150] - float(digits))
            assert gaps.min() <= 0.51 * 10.0 ** -len(digits.partition(".")[2]), digits
        for peak, rest in zip(peaks, shown.split("level, a peak of ")[1:], strict=True):
            share, *row = re.findall(number, rest)[:6]
            assert f"{share}%" == f"{peak['share']:.0%}"
            wanted = [peak[key] for key in ("median", "lower", "upper", "mean", "sd")]
            assert list(map(float, row)) == pytest.approx(wanted, abs=0.051)
        for words in (found["verdict"]["answer"], found["verdict"]["text"], *found["warnings"], *found["notes"]):
            assert words[1:] in shown
    file = InferenceFile(Path("fit.toml"))
    own = json.loads(json.dumps(stored_posterior(file.prior, file.observation, file.store).findings().to_dict()))
    del found["sections"]["The data beside new runs"]
    for each in (own, found):  # a remedy is worded for whoever reads it
        each["warnings"] = [said.partition("Mend the cause")[0] for said in each["warnings"]]
    assert own == found | {"check": None, "verdict": own["verdict"]}


def test_weekly_rows_newest_first_with_a_gap_are_matched_by_date_or_refused(kembo, fit, monkeypatch):
    Path("data.csv").write_text("date,height\n28/01/2024,8\n14/01/2024,4\n07/01/2024,2\n")
    growth, panels = 'function = "plant_model:growth"', []
    assert "date goes back from 28/01/2024" in kembo("infer", fit(simulator=growth), "--budget", 60, code=3).err
    monkeypatch.setattr(layout, "image", lambda panel, small: panels.append(panel))
    flags = "--budget", 60, "--check", 10, "--rerun", "--json", "--html", "fit.html"
    found = json.loads(kembo("infer", fit(observed='time = "date"', simulator=growth), *flags).out)
    assert found["parameters"]["level"]["mean"] == pytest.approx(2, abs=0.05)
    (axes,) = charts.figure(panels[-1:]).axes
    days, heights = np.transpose(axes.collections[-1].get_offsets())
    assert (np.diff(days).tolist(), heights.tolist()) == ([7, 14], [2, 4, 8])
    assert (axes.get_xlabel(), axes.get_xticklabels()[0].get_text()) == ("date", "07/01/2024")


def test_a_result_that_gives_its_days_is_matched_by_them_unless_that_is_turned_off(kembo, fit):
    Path("data.csv").write_text("day,height\n3,4\n1,5\n2,6\n")
    for key, order, path in (("", [2, 0, 1], "dated"), ("time = false", [0, 1, 2], "plain")):
        kembo("infer", fit(observed=key).rename(f"{path}.toml"), "--budget", 10, "--check", 0, "--table", f"{path}.csv")
        run = pd.read_csv(f"{path}.csv").iloc[0]
        made = sys.modules["plant_model"].simulate(run, int(run.seed))["height"]
        assert run.filter(like="height").to_list() == pytest.approx(made[order])


@pytest.mark.parametrize(
    "form",
    [lambda days: days, lambda days: days.to_frame(), lambda days: days.reset_index()],
    ids=["series", "indexed", "table"],
)
def test_a_function_may_give_its_days_as_pandas_does(fit, form):
    Path("data.csv").write_text("day,height\n3,4\n1,5\n")
    seen, days = InferenceFile(fit()).observation, pd.Series([7, 8, 9], pd.Index([1, 2, 3], name="day"), name="height")
    function = Mock(Function, load=lambda: lambda params, seed: form(days))
    job = seen.job(Output(function, seen.output, seen.times), ())
    assert job(Trial(0, {}, 0)).state == {"height[0]": 9, "height[1]": 7}


def test_a_file_takes_its_prior_from_an_earlier_fit(kembo, fit):
    kembo("infer", fit().rename("first.toml"), "--budget", 100, "--check", 0)
    Path("more.csv").write_text("height\n5\n5\nNA\n")
    text = 'prior_from = "first.toml"\n' + fit("").read_text().replace("data.csv", "more.csv")
    Path("fit.toml").write_text(text)
    level = json.loads(kembo("infer", "fit.toml", "--budget", 100, "--check", 0, "--json").out)["parameters"]["level"]
    assert (level["mean"], level["sd"]) == pytest.approx((4.5, 0.25), abs=0.12)  # of all four readings
    Path("first.toml").write_text(text.replace("first", "fit"))
    assert "back to itself" in kembo("infer", "fit.toml", "--budget", 100, code=2).err


def test_the_report_is_written_even_if_its_text_is_not_all_unicode(kembo, fit, monkeypatch):
    """Python gives a file name in another encoding, which becomes the title, as lone surrogates."""
    monkeypatch.setattr("kembo.report.posterior_to_html", lambda *_, **__: "caf\udce9")
    kembo("infer", fit(), "--budget", 20, "--check", 0, "--html", "fit.html")
    assert Path("fit.html").read_text() == "caf?"


def test_runs_lost_to_an_outage_are_run_again(kembo, fit):
    Path("outage").touch()
    assert "--rerun" in kembo("infer", fit(), "--budget", 20, "--check", 0).out
    Path("outage").unlink()
    assert "20 simulations (0 failed)" in kembo("infer", fit(), "--budget", 20, "--check", 0, "--rerun").out
    calls = sys.modules["plant_model"].calls
    assert calls[20:] == calls[3:20:4]


@pytest.mark.skipif(sys.platform == "win32", reason="the program is a shell script")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_program_runs_on_dask_workers_and_may_fail_on_purpose(kembo, fit):
    distributed = pytest.importorskip("distributed")
    Path("sim.sh").write_text(PROGRAM)
    Path("sim.sh").chmod(0o755)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(1, 2, processes=False, scheduler_kwargs=scheduler, **local) as cluster:
        flags = ["--budget", 16, "--check", 2, "--dask", cluster.scheduler_address, "--table", "runs.csv"]
        kembo("infer", fit(simulator='command = ["./sim.sh"]'), *flags)
    runs = pd.read_csv("runs.csv")
    assert runs.reason.fillna("").to_list() == ["too high" if level > 9 else "" for level in runs.level]
    assert (runs["height[0]"] - runs.level).abs().max() <= 0.5 and runs.reason.any()
    assert len(list(Path("fit.checks").glob("*/result.json"))) == 2


def test_a_simulator_of_another_length_stops_early_and_says_why(kembo, fit):
    path = fit()
    Path("data.csv").write_text("height\n4.2\n3.8\n")
    error = kembo("infer", path, "--budget", 500, code=3).err
    assert "first 10 runs" in error and "has 3 numbers, but the observed data have 2" in error
    assert "delete fit.db" in error


@pytest.mark.parametrize(
    ("keys", "distribution"),
    [
        ('"uniform", low = 2, high = 5', stats.uniform(2, 3)),
        ('"loguniform", low = 2, high = 50', stats.loguniform(2, 50)),
        ('"normal", mean = 2, sd = 3', stats.norm(2, 3)),
        ('"normal", mean = 2, sd = 3, low = 2', stats.halfnorm(2, 3)),
        ('"lognormal", median = 2, log_sd = 1', stats.gibrat(scale=2)),
        ('"exponential", mean = 2', stats.chi2(2)),
        ('"gamma", shape = 3, scale = 2', stats.chi2(6)),
        ('"beta", a = 3, b = 1', stats.powerlaw(3)),
        ('"int", low = 1, high = 4', stats.rv_discrete(values=([1, 2, 3, 4], [0.25] * 4))),
        ('"poisson", mean = 4', stats.poisson(4)),
    ],
)
def test_a_priors_keys_mean_what_they_say(fit, keys, distribution):
    scores = np.array([[-2], [0.1], [2]])
    values = InferenceFile(fit(f"level = {{ type = {keys} }}")).prior.values(scores)
    assert values == pytest.approx(distribution.ppf(stats.norm.cdf(scores)))


def test_joint_priors_are_read(fit):
    shares = '[[joint]]\nnames = ["a", "b"]\ntype = "dirichlet"\nconcentrations = [1, 2, 3]\n'
    pair = '[[joint]]\nnames = ["c", "d"]\ntype = "normal"\nmean = [1, 2]\ncovariance = [[1, 0.5], [0.5, 2]]'
    exact = stats.dirichlet([1, 2, 3]).logpdf([0.2, 0.3]) + stats.multivariate_normal(
        [1, 2], [[1, 0.5], [0.5, 2]]
    ).logpdf(0)
    assert InferenceFile(fit(shares + pair)).prior.log_density(np.array([[0.2, 0.3, 0, 0]])) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"prior": ""}, "needs parameters under [prior]"),
        ({"prior": "level = [0, 10]"}, "prior.level should be a number, or such as"),
        ({"prior": "level = 3"}, "nothing to infer"),
        ({"prior": 'level = { type = "uniform", low = 3, high = 1 }'}, "prior.level: low must be below high"),
        ({"prior": 'level = { type = "uniform", low = 3 }'}, 'type "uniform" needs high'),
        ({"prior": 'level = { type = "normal", mean = 3, std = 1 }'}, "did you mean sd?"),
        ({"prior": 'level = { type = "gamma", shape = -1, scale = 1 }'}, "shape must be above 0"),
        ({"prior": 'level = { type = "int", low = 0.5, high = 3 }'}, "whole numbers"),
        ({"prior": '[joint]\nnames = ["a", "b"]\ntype = "normal"\nmean = [0, 0]\ncovariance = [[1]]'}, "2 lists of 2"),
        ({"observed": 'summarise = "plant_model:absent"'}, "cannot load summarise"),
        ({"observed": 'summarise = "plant_model:broken"'}, "summarise raised KeyError: 'typo'"),
        ({"simulator": ""}, "needs a [simulator] section"),
        ({"simulator": 'command = ["./absent"]'}, "was not found"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_nothing_is_written(kembo, fit, parts, message):
    assert message in kembo("infer", fit(**parts), "--budget", 50, code=2).err
    assert not list(Path().glob("fit.db*"))


def test_each_kind_of_file_names_its_own_command(kembo, fit, study_file):
    assert "use `kembo infer`" in kembo("run", fit(), "--budget", 5, code=2).err
    assert "use `kembo run`" in kembo("infer", study_file(), "--budget", 50, code=2).err


def test_the_table_is_read_as_people_save_it(tmp_path):
    (tmp_path / "data.csv").write_text(
        "Trial 4\n\nDay;Height ;mass\n1;4,2;7\n\n2;;8\n3;3,8;NA\n10;;\n", encoding="utf-8-sig"
    )
    np.testing.assert_equal(
        read_observed(tmp_path / "data.csv", ["mass", "height"])[0],
        {"mass": [7, 8, np.nan, np.nan], "height": [4.2, np.nan, 3.8, np.nan]},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,height\n1,4\n2,5\nTotal,9\n", "row 4 seems to sum up"),
        ("day,height\n1,4\n2,5\nSource: plot 7\n", "row 4 has no readings, and seems to be a note"),
        ("height\n4\n\n5\n", "row 3 is empty"),
        ("Plot 7\nheight\n\n4\n5\n", "row 3 is empty"),
        ("day,height\n1,4\n2,tall\n", "cell B3"),
        ("day,height\n1,4\n2,inf\n", "cell B3.* is infinite"),
        ("day,height\n1,\n", "has no readings"),
        ("day,mass\n1,4\n", "no column 'height'"),
        ("date,height\n2024-01-01,4\n2024-31-31,5\n2024-01-03,6\n", "'2024-31-31'.* cannot be read as a date"),
    ],
    ids=range(9),
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_observed(tmp_path / "data.csv", ["height"])


def test_the_manuals_file_is_valid(fit):
    page = (Path(__file__).parents[2] / "docs" / "inference.md").read_text(encoding="utf-8")
    Path("flu.toml").write_text(page.partition("```toml")[2].partition("```")[0])
    Path("cases.csv").write_text("day,cases\n1,3\n2,8\n")
    assert InferenceFile(Path("flu.toml")).prior.whole == ("first_cases", "pupils")


def test_a_corrected_simulator_is_refused_and_the_old_one_still_answers(kembo, fit):
    command = ("infer", fit(), "--budget", 30, "--check", 0)
    said, before = kembo(*command).out, Path("fit.db").read_bytes()
    Path("plant_model.py").write_text(MODEL.replace("0.5, 3", "2.5, 3"))
    del sys.modules["plant_model"]
    assert "the simulator is not the one that made the runs" in kembo(*command, code=2).err
    assert Path("fit.db").read_bytes() == before
    Path("plant_model.py").write_text(MODEL)
    del sys.modules["plant_model"]
    assert (kembo(*command).out, sys.modules["plant_model"].calls) == (said, [])
