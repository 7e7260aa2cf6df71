"""Targets, scenarios, rules and descriptors, from the study file to the sheets and the simulator."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from kembo import CVaR, Mean, OutcomeConstraint, Probability, Study, Target, WorstCase
from kembo.cli.study_file import StudyFile

DAYS = '[[scenarios]]\nday = "quiet"\ncalls = 900\nweight = 7\n[[scenarios]]\nday = "busy"\ncalls = 1400\nWeight = 3\n'
ROWS = ({"day": "quiet", "calls": 900, "weight": 7}, {"day": "busy", "calls": 1400, "weight": 3})


def at_the_top(path, line):
    path.write_text(f"{line}\n{path.read_text()}")
    return path


def test_targets_windows_and_worst_cases_reach_the_store(kembo, study_file):
    study_file(
        DAYS + '[table]\nvalue = "fill"\nstate = ["wait"]\n[[objective]]\ntype = "target"\nvalue = 500\nof = "fill"\n'
        '[[objective]]\ntype = "cvar"\ntail = 0.2\nof = "fill"\nworst_case = true\n'
        '[[limits]]\ntype = "probability"\nbetween = [490, 510]\nat_least = 0.9\nworst_case = false\n'
        '[[limits]]\nof = "wait"\nworst_case = true\nat_most = 20\n'
    )
    kembo("ask", "s.toml")
    study = Study.open("s.db")
    assert study.objective == (Target(500), WorstCase(CVaR(tail=0.2)))
    assert study.constraints == (
        OutcomeConstraint(Probability(between=(490, 510)), at_least=0.9),
        OutcomeConstraint(WorstCase(Mean(of="wait")), at_most=20),
    )
    assert study.scenarios == ROWS
    kembo("ask", study_file())
    assert Study.open("s.db").scenarios == ()


def test_scenarios_may_be_a_table_beside_the_study_file(study_file):
    path = at_the_top(study_file(path="lab/s.toml"), 'scenarios = "days.csv"')
    Path("lab/days.csv").write_text("day;calls;WEIGHT;Notes\nquiet;900;7,0;most days\nbusy;1400;3,0;\n")
    assert StudyFile(path).open(create=False).scenarios == ROWS


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[objective]\ntype = "target"', 'objective: type "target" needs value'),
        ('[objective]\ntype = "probability"\nbetween = [3]', "objective: between must be a pair"),
        ('[objective]\ntype = "probability"\nbetween = 3', "objective.between should be a list"),
        ("[objective]\nworst_case = true", "needs [[scenarios]]"),
        ("[[scenarios]]\nx = 1", "scenarios: the scenarios cannot hold 'x'"),
        ("[[scenarios]]\ncalls = 1\nweight = -1", "scenarios: a scenario's weight cannot be negative"),
        ("[[scenarios]]\ncalls = [1, 2]", "scenarios.1.calls should be one setting"),
        ("[[scenarios]]\ncalls = 1\nProbability = 0.2", "call it weight"),
        (DAYS + '[objective]\nof = "calls"', "'calls' is not a result of a run"),
    ],
)
def test_a_mistake_in_a_question_is_named_and_leaves_no_store(kembo, study_file, more, message):
    assert message in kembo("ask", study_file(more), code=2).err
    assert not Path("s.db").exists()


def test_a_sheet_says_which_scenario_to_run_and_a_row_may_name_one(kembo, study_file):
    kembo("ask", study_file(DAYS), "-n", 4, "--out", "next.csv")
    sheet = pd.read_csv("next.csv", dtype={"calls": str})
    assert set(zip(sheet.day, sheet.calls, strict=True)) == {("quiet", "900"), ("busy", "1400")}
    sheet.assign(value=[1, 2, 3, 4]).to_csv("next.csv", index=False)
    assert kembo("tell", "s.toml", "next.csv").err == ""
    Path("own.csv").write_text("x,Day,value\n0.25,Busy,5\n")
    assert kembo("tell", "s.toml", "own.csv").err == ""
    assert "rows already recorded: 1" in kembo("tell", "s.toml", "own.csv").out
    kembo("ask", "s.toml", "--context", "day=quiet")
    study = Study.open("s.db")
    assert study.table().calls.tolist() == [*map(int, sheet.calls), 1400, 900]
    assert study.add_table(study.table(), value="value") == 0


def test_a_command_finds_its_scenario_among_its_params(kembo, study_file):
    Path("echo.py").write_text(
        "import json\nparams = json.load(open('input.json'))['params']\n"
        "json.dump({'value': params['calls'] + params['x']}, open('result.json', 'w'))"
    )
    study_file(DAYS + f"[simulator]\ncommand = {json.dumps([sys.executable, 'echo.py'])}")
    kembo("run", "s.toml", "--budget", 4)
    runs = Study.open("s.db").table()
    assert runs.value.tolist() == pytest.approx((runs.calls + runs.x).tolist()) and runs.calls.nunique() == 2
