"""One table, whose truth is known: yield = 40 + 40 heat + 10 if ethanol - humidity / 5, and impurity = 2 heat."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kembo import Study

STUDY = """format = 1
direction = "maximize"
seed = 1
[table]
value = "yield"
state = ["impurity", "pH"]
[space]
heat = { type = "real", low = 0, high = 1, step = 0.05 }
solvent = { type = "choice", options = ["water", "ethanol"] }
[context]
humidity = { type = "real", low = 20, high = 80 }
[[limits]]
of = "impurity"
at_most = 1.1
[baseline]
heat = 0.2
solvent = "water"
"""


def truth(heat, solvent, humidity):
    return 40 + 40 * heat + 10 * (solvent == "ethanol") - humidity / 5


@pytest.fixture
def lab(kembo):
    Path("s.toml").write_text(STUDY)
    kembo("ask", "s.toml")
    study, rng = Study.open("s.db"), np.random.default_rng(0)
    study.cancel(0)
    for heat in np.delete(np.arange(21), 11) / 20:
        for solvent in ("water", "ethanol"):
            humidity = rng.uniform(20, 80)
            state = {"impurity": 2 * heat + rng.normal(0, 0.02), "pH": 7 - heat + rng.normal(0, 0.02)}
            value = truth(heat, solvent, humidity) + rng.normal(0, 0.3)
            study.add({"heat": heat, "solvent": solvent}, value, state=state, context={"humidity": humidity})
    return study


def test_the_json_gives_limits_states_and_the_gain_under_given_conditions(kembo, lab):
    found = json.loads(kembo("show", "s.toml", "--json", "--context", "Humidity=30").out)
    best, baseline = found["recommendation"], found["baseline"]
    assert best["params"] == {"heat": 0.5, "solvent": "ethanol"}
    assert best["context"] == {"humidity": 30}
    assert best["estimate"] == pytest.approx(truth(0.5, "ethanol", 30), abs=1)
    (limit,) = best["limits"]
    assert limit["limit"] == {"type": "mean", "of": "impurity", "at_most": 1.1}
    assert limit["lower"] < limit["estimate"] == pytest.approx(1, abs=0.05)
    assert limit["probability"] == best["feasible_probability"] >= 0.9
    assert best["states"]["pH"]["estimate"] == pytest.approx(6.5, abs=0.05)
    assert 0 < best["remaining_gain"] < 5
    assert baseline["estimates"][0]["estimate"] == pytest.approx(truth(0.2, "water", 30), abs=1)
    assert baseline["gain"]["estimate"] == pytest.approx(22, abs=1)
    assert (baseline["runs_here"], found["front"]) == (1, None)


def test_a_held_control_reaches_the_text_and_the_next_trials(kembo, lab):
    said = kembo("show", "s.toml", "--fixed", "solvent=Water", "--context", "humidity=50").out
    for part in ("Recommended: heat=0.5, solvent='water'", "impurity at most 1.1", "mean of pH: 6.", "gain over the"):
        assert part in said
    kembo("ask", "s.toml", "-n", 2, "--fixed", "heat=0,35", "--context", "humidity=45")
    assert lab.table()[["heat", "humidity"]][-2:].to_numpy().tolist() == [[0.35, 45]] * 2


def test_a_gain_is_positive_when_a_cost_falls(kembo, study_file, shown):
    Path("runs.csv").write_text("x,value\n" + "".join(f"{x / 9},{10 * x / 9 + x % 2 / 10}\n" for x in range(10)))
    kembo("tell", study_file("[baseline]\nx = 0.5"), "runs.csv")
    assert shown()["baseline"]["gain"] is shown()["baseline"]["probability_better"] is None
    assert "no result yet, so no gain is claimed" in kembo("show", "s.toml").out
    Path("today.csv").write_text("x,value\n0.5,5.05\n")
    kembo("tell", "s.toml", "today.csv")
    baseline = shown()["baseline"]
    assert baseline["gain"]["lower"] < baseline["gain"]["estimate"] == pytest.approx(5, abs=0.3)
    assert baseline["probability_better"] > 0.99


@pytest.mark.parametrize("in_file", [False, True])
def test_two_measures_give_a_front_that_keeps_to_the_limits(kembo, study_file, in_file):
    more = '[table]\nstate = ["waste"]\n[[limits]]\nat_most = 0.55\n'
    study_file(more + '[[objective]]\n[[objective]]\nof = "waste"\n' * in_file)
    rows = [f"{x / 10},{x / 10 + x % 2 / 200},{1 - x / 10 + x % 3 / 200}\n" for x in range(11)]
    Path("runs.csv").write_text("x,value,waste\n" + "".join(rows))
    kembo("tell", "s.toml", "runs.csv")
    if in_file:
        said = kembo("show", "s.toml").out
        assert "(minimize mean of value; minimize mean of waste)" in said
        assert re.findall(r"^  [A-Z]  (\S+)", said, re.MULTILINE) == ["0", "0.1", "0.2", "0.3", "0.4", "0.5"]
        return
    front = json.loads(kembo("show", "s.toml", "--json", "--front", "min:Waste", "--front", "min:value").out)["front"]
    assert [option["params"]["x"] for option in front] == [0.5, 0.4, 0.3, 0.2, 0.1, 0]
    assert front[0]["estimates"][0]["objective"] == {"type": "mean", "of": "waste", "direction": "minimize"}
    assert front[0]["estimates"][0]["estimate"] == pytest.approx(0.5, abs=0.02)


def test_predictions_follow_each_rows_conditions_and_keep_its_name(kembo, lab):
    Path("plans.csv").write_text(
        "Plans\nName;Solvent;Heat;Humidity\n=A;ethanol;0,25;70\n\nB;water;0,9;\nC;water;1,5;\n"
    )
    finished = kembo("predict", "s.toml", "plans.csv", "--context", "humidity=30", "--out", "out.csv")
    assert "heat: 1.5 is above" in finished.err
    sheet = pd.read_csv("out.csv")
    assert sheet["Name"].tolist() == ["'=A", "B", "C"]
    expected = [truth(0.25, "ethanol", 70), truth(0.9, "water", 30)]
    assert sheet["mean of yield"][:2].tolist() == pytest.approx(expected, abs=1)
    assert sheet["chance: mean of impurity at most 1.1"][:2].tolist() == [1, 0]
    assert sheet["outside the space"].notna().tolist() == [False, False, True]
    Path("plans.csv").write_text("heat,solvent,humidity\n0.25,ethanol,70\n")
    (row,) = json.loads(kembo("predict", "s.toml", "plans.csv", "--json").out)["predictions"]
    assert row["estimates"][0]["lower"] == pytest.approx(sheet["mean of yield, lower"][0], abs=0.1)
    assert kembo("predict", "s.toml", "plans.csv").out.splitlines()[1].split()[:3] == ["0.25", "ethanol", "70"]


def test_conditions_to_predict_for_are_read_as_those_that_are_told(kembo, lab):
    Path("plans.csv").write_text("heat,solvent,humidity\n0.25,ethanol,NaN\n0.25,ethanol,>70\n")
    finished = kembo("predict", "s.toml", "plans.csv", "--json")
    assert [row["context"] for row in json.loads(finished.out)["predictions"]] == [{}, {"humidity": 70}]
    assert "cell C3 (column 'humidity') is '>70', which is taken at the limit" in finished.err


def test_predicting_from_a_sheet_of_predictions_replaces_them(kembo, study_file):
    Path("runs.csv").write_text("label,x,value\nlow,0.1,1\nmid,0.5,2\nhigh,0.9,4\n")
    kembo("tell", study_file(), "runs.csv")
    kembo("predict", "s.toml", "runs.csv", "--out", "first.csv")
    kembo("predict", "s.toml", "first.csv", "--out", "second.csv")
    assert Path("second.csv").read_bytes() == Path("first.csv").read_bytes()
    assert kembo("predict", "s.toml", "runs.csv").out.splitlines()[2].split()[:2] == ["mid", "0.5"]


def test_a_candidates_name_stands_for_its_whole_row(kembo):
    Path("stock.csv").write_text("oil,grade,price\nrape,1,2.5\nflax,1,4\nhemp,2,7\n")
    head = 'format = 1\ndirection = "minimize"\nseed = 1\ncandidates = "stock.csv"\n'
    Path("s.toml").write_text(head + '[baseline]\noil = "flax"')
    said = kembo("confirm", "s.toml", "--budget", 4, "--at", "oil=Hemp", "--out", "pairs.csv").out.splitlines()
    assert said == ["2 runs of oil='hemp', grade=2, price=7", "2 runs of the baseline, oil='flax', grade=1, price=4"]
    pd.read_csv("pairs.csv").assign(value=[1, 2, 1.1, 2.2]).to_csv("pairs.csv", index=False)
    kembo("tell", "s.toml", "pairs.csv")
    Path("ideas.csv").write_text("oil\nrape\n")
    (row,) = json.loads(kembo("predict", "s.toml", "ideas.csv", "--json").out)["predictions"]
    assert (row["row"], row["params"]) == (2, {"oil": "rape", "grade": 1, "price": 2.5})
    for grade, message in ((1, "row 2: several candidates have grade=1"), (3, "row 2: no candidate has grade=3")):
        Path("ideas.csv").write_text(f"grade\n{grade}\n")
        assert message in kembo("predict", "s.toml", "ideas.csv", code=2).err


def test_the_report_gets_the_baseline_the_held_controls_and_the_conditions(kembo, lab, monkeypatch):
    calls = []
    monkeypatch.setattr("kembo.report.to_html", lambda found, title: calls.append((title, found)) or "page")
    flags = ("--fixed", "solvent=Ethanol", "--context", "humidity=30")
    kembo("report", "s.toml", *flags)
    kembo("show", "s.toml", "--html", "other.html", *flags)
    (title, found), again = calls
    assert (title, found.value_name, found.baseline.params) == ("s", "yield", {"heat": 0.2, "solvent": "water"})
    assert (found.fixed, found.context) == ({"solvent": "ethanol"}, {"humidity": 30}) and again == (title, found)
    assert Path("s.html").read_text() == Path("other.html").read_text() == "page"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ask s.toml --fixed solvent", "write NAME=VALUE, where the name is one of 'heat', 'solvent'"),
        ("ask s.toml --fixed solvent=oil", "--fixed solvent=oil: 'oil' is not one of"),
        ("ask s.toml --fixed heat=warm", "--fixed heat=warm: 'warm' is not a number"),
        ("ask s.toml --fixed heat=", "--fixed heat= is blank"),
        ("ask s.toml --fixed heat=2", "heat cannot be held there"),
        ("ask s.toml --fixed heat=0 --fixed Heat=1", "twice"),
        ("ask s.toml --context heat=1", "one of 'humidity'"),
        ("show s.toml --front max:yield", "once for each of 2 to 4"),
        ("show s.toml --front max:yield --front pH", "write min: or max:"),
        ("show s.toml --front max:yield --front max:yield", "twice"),
        ("show s.toml --front max:yield --front max:pH:cvar=10", "cvar=10: tail must be in"),
        ("ask s.toml --fixed solvent=", "--fixed solvent= is blank"),
        ("report s.toml --out s.db", "must end in .html"),
        ("predict s.toml half.csv", "no column 'solvent'"),
        ("predict s.toml gap.csv", "cell A3 (column 'heat') is blank"),
        ("predict s.toml good.csv", "no results to predict from"),
    ],
)
def test_a_bad_flag_or_table_is_named_and_leaves_no_store(kembo, arguments, message):
    Path("s.toml").write_text(STUDY)
    Path("half.csv").write_text("heat\n0.5\n")
    Path("good.csv").write_text("heat,solvent\n0.5,water\n")
    Path("gap.csv").write_text("heat,solvent\n0.5,water\n,water\n")
    assert message in kembo(*arguments.split(), code=2).err
    assert not Path("s.db").exists()


@pytest.mark.filterwarnings("default")
def test_a_condition_outside_its_range_is_used_with_a_warning(kembo):
    Path("s.toml").write_text(STUDY)
    finished = kembo("ask", "s.toml", "--context", "humidity=0.65")
    assert finished.err.count("humidity=0.65 lies outside that condition's range, 20 to 80") == 1
    assert finished.out.split()[-1] == "0.65"
    Path("plans.csv").write_text("heat,solvent,humidity\n0.5,water,50\n0.5,water,500\n")
    assert "humidity=500 lies outside" in kembo("predict", "s.toml", "plans.csv", code=2).err


@pytest.mark.filterwarnings("default")
def test_old_yields_are_not_shown_as_scores(kembo, study_file):
    Path("may.csv").write_text("x,yield\n0.1,50\n0.2,60\n")
    kembo("tell", study_file('[table]\nvalue = "yield"'), "may.csv")
    study_file('[table]\nvalue = "score"')
    for command in ("show", "ask"):
        assert (
            "is now 'score', but earlier results came from the column 'yield'" in kembo(command, "s.toml", code=2).err
        )


def test_a_setting_is_printed_exactly(kembo):
    space = (
        'nm = { type = "real", low = 1550.1255, high = 1550.1255 }\nhz = { type = "choice", options = [9192631750] }'
    )
    Path("s.toml").write_text(f'format = 1\ndirection = "minimize"\n[space]\n{space}')
    assert kembo("ask", "s.toml").out.split()[-2:] == ["1550.1255", "9192631750"]


def test_a_printed_setting_that_is_typed_back_in_is_the_same_setting(kembo, study_file, shown):
    Path("runs.csv").write_text("x,value\n" + "".join(f"{x / 7!r},{x + x % 2 / 10}\n" for x in range(1, 7)))
    kembo("tell", study_file(), "runs.csv")
    printed = re.search(r"Recommended: (x=\S+)", kembo("show", "s.toml").out)[1]
    assert float(printed[2:]) != 1 / 7
    held = json.loads(kembo("show", "s.toml", "--json", "--fixed", printed).out)["recommendation"]
    assert (held["params"], held["runs_here"]) == ({"x": 1 / 7}, 1)
    kembo("confirm", "s.toml", "--budget", 2, "--at", printed, "--out", "again.csv")
    assert [each["params"] for each in shown()["pending"]] == [{"x": 1 / 7}] * 2
    study_file(f"[baseline]\n{printed}")
    assert shown()["verdicts"]["gain"]["answer"] == "It is the baseline"


def test_a_front_may_be_of_a_target_a_window_or_a_worst_case(kembo, study_file):
    Path("runs.csv").write_text("x,calls,value\n" + "".join(f"{x / 9},{1 + x % 2},{x + x % 3}\n" for x in range(10)))
    kembo("tell", study_file("[[scenarios]]\ncalls = 1\n[[scenarios]]\ncalls = 2"), "runs.csv")
    flags = ["--front=min:value:target=5", "--front=max:value:between=-1..3.5", "--front=min:value:cvar=0.2:worst"]
    front = json.loads(kembo("show", "s.toml", "--json", *flags).out)["front"]
    assert [each["objective"] for each in front[0]["estimates"]] == [
        {"type": "target", "value": 5, "direction": "minimize"},
        {"type": "probability", "between": [-1, 3.5], "direction": "maximize"},
        {"type": "cvar", "tail": 0.2, "direction": "minimize", "worst_case": True},
    ]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(("budget", "code"), [(2, 0), (20, 3)])
def test_a_function_that_always_raises_shows_where(kembo, study_file, budget, code):
    Path(f"broken{code}.py").write_text("def simulate(params, seed):\n    return seed * 3 / 0\n")
    study_file(f'[simulator]\nfunction = "broken{code}:simulate"')
    said = kembo("run", "s.toml", "--budget", budget, code=code).err
    assert "ZeroDivisionError" in said and f'broken{code}.py", line 2' in said
