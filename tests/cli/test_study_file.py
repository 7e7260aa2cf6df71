from pathlib import Path

import pytest

from kembo import Choice, CVaR, Mean, OutcomeConstraint, Probability, Real, Study
from kembo.cli.study_file import StudyFile

TABLE = '[table]\nvalue = "cost"\nstate = ["wait", "waste"]\n'


def test_limits_objectives_and_context_reach_the_store(kembo, study_file):
    study_file(
        TABLE + '[[objective]]\nof = "cost"\n[[objective]]\ntype = "cvar"\ntail = 0.2\nof = "waste"\n'
        '[[limits]]\ntype = "probability"\nof = "wait"\nabove = 20\nat_most = 0.05\n[[limits]]\nat_least = 1\n'
        '[context]\nday = { type = "choice", options = ["wet", "dry"] }\n'
    )
    kembo("ask", "s.toml")
    study = Study.open("s.db")
    assert study.objective == (Mean(), CVaR(tail=0.2, of="waste"))
    assert study.constraints == (
        OutcomeConstraint(Probability(of="wait", above=20), at_most=0.05),
        OutcomeConstraint(Mean(), at_least=1),
    )
    assert study.context == {"day": Choice(["wet", "dry"])}


def test_a_simulators_states_need_not_be_listed(study_file):
    file = StudyFile(study_file('[limits]\nof = "wait"\nat_most = 1\n[simulator]\nfunction = "a:b"\n'))
    assert file.columns.state == ["wait"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (TABLE + '[[limits]]\nof = "wiat"\nat_most = 1', "limits.1: it is of 'wiat', which is not listed in state"),
        ('[[limits]]\nof = "wait"\nat_most = 1', "limits.1: it is of 'wait', which is not listed in state"),
        ('[[limits]]\nof = "x"\nat_most = 1', "limits.1: of must name the value or a state"),
        ('[[limits]]\ntype = "mean"', "limits.1: it needs at_most"),
        ("[[limits]]\natmost = 1", "limits.1.atmost is not a known key; did you mean at_most?"),
        ('[[limits]]\nat_most = "1%"', "limits.1.at_most should be a number"),
        ('[[limits]]\ntype = "probability"\nabove = 2\nat_most = 5', "limits.1: a limit on a probability must lie"),
        ("[[limits]]\nat_most = 1\n[[limits]]\nat_least = 2", "limits: the mean cannot be shown"),
        ("[[limits]]\nweights = { x = 1 }\nat_most = 1", "goes under [[constraints]]"),
        ('[[constraints]]\nof = "wait"\nat_most = 1', "goes under [[limits]]"),
        ('[[objective]]\n[[objective]]\ntype = "cvar"', 'objective.2: type "cvar" needs tail'),
        ("[[objective]]\n[[objective]]", "objective: an objective is given twice"),
        ("[objective]\n[objective]", "double brackets"),
        ("".join(f'[[objective]]\nof = "{name}"\n' for name in "abcde"), "objective: give one to 4"),
        ("[baseline]\nx =\u00a01", "the unseen character '\\xa0'"),
        ("```toml", "Delete the lines of backticks"),
        ("[baseline]\nx = 0,5", "That line has 'x = 0,5'. Text needs"),
        ("[objective]\ntial = 1", "objective.tial is not a known key"),
        ('[context]\nx = { type = "real", low = 0, high = 1 }', "context: the context cannot hold 'x'"),
        ('[context]\nheat = { type = "real", low = 0 }', 'context.heat: type "real" needs high'),
        ("[context]\nheat = 20", "context.heat should be such as"),
        ("y = 5", 'space.y: to pin a control, write { type = "real", low = 5, high = 5 }'),
        ("[previously]\ny = 1", "previously: previously names 'y'"),
        ("[baseline]\ny = 1", "baseline: it needs a setting for each control"),
        ('[baseline]\nx = "half"', "baseline.x: "),
        ("[baseline]\nx = [1]", "baseline.x should be one setting"),
    ],
)
def test_a_mistake_is_named_by_its_key_and_leaves_no_store(kembo, study_file, more, message):
    study_file(more)
    assert message in kembo("ask", "s.toml", code=2).err
    assert not Path("s.db").exists()


def test_a_change_of_plan_keeps_every_run_and_the_baseline(kembo, study_file):
    baseline = '[baseline]\nx = 0.5\ngas = "air"\n'
    study_file('gas = { type = "choice", options = ["air", "argon"] }\n' + baseline)
    Path("past.csv").write_text("x,gas,value\n0.1,air,3\n0.6,argon,2\n")
    kembo("tell", "s.toml", "past.csv")
    changed = 'gas = { type = "choice", options = ["argon"] }\nrpm = { type = "real", low = 400, high = 400 }\n'
    study_file(changed + baseline)
    assert "under [previously], write 'rpm' = ..." in kembo("ask", "s.toml", code=2).err
    file = StudyFile(study_file(changed + baseline + "[previously]\nrpm = 300\n"))
    study = file.open(create=False)
    assert study.table().rpm.tolist() == [300, 300]
    assert study.space["rpm"] == Real(400, 400)
    assert file.baseline == {"x": 0.5, "gas": "air", "rpm": 300}


def test_a_retired_option_is_pointed_out_in_pending_trials_and_the_baseline(kembo, study_file):
    baseline = '[baseline]\nx = 0.5\ngas = "air"\n'
    Path("past.csv").write_text("x,gas,value\n0.1,air,3\n0.6,argon,2\n0.3,air,1\n")
    kembo("tell", study_file('gas = { type = "choice", options = ["air", "argon"] }\n' + baseline), "past.csv")
    kembo("ask", "s.toml", "--fixed", "gas=air")
    study_file('gas = { type = "choice", options = ["argon"] }\n' + baseline)
    assert "Pending, but outside the space: 3 (gas: 'air' is no longer" in kembo("ask", "s.toml").err
    said = kembo("show", "s.toml").out
    assert "gas='argon'" in said.splitlines()[1]
    assert "It lies outside the space (gas: 'air' is no longer" in said
    assert "pin it: low = high" in kembo("show", study_file(), code=2).err
