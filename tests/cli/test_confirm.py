import json
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from kembo import Study

# The luck of a seed swamps the effect of x, unless the two settings share it.
SIMULATOR = """
import os

import numpy as np

import kembo


def cost(params, seed):
    if os.path.exists("fuse"):
        with open("fuse", "a") as fuse:
            fuse.write(".")
        if os.path.getsize("fuse") > 5:
            os.remove("fuse")
            raise KeyboardInterrupt
    luck, own = np.random.default_rng(seed).normal(size=2)
    return kembo.Outcome(params["x"] * (1 + own / 10) + 20 * luck, state={"wait": 3 - params["x"] + own / 10})
"""
SIMULATED = (
    '[[limits]]\nof = "wait"\nat_most = 4\n[baseline]\nx = 0.9\n[simulator]\nfunction = "confirmed_simulator:cost"\n'
)


@pytest.fixture
def simulated(study_file):
    Path("confirmed_simulator.py").write_text(SIMULATOR)
    yield study_file(SIMULATED)
    sys.modules.pop("confirmed_simulator", None)


def test_an_interrupted_confirmation_resumes_and_beats_the_baseline_on_shared_seeds(kembo, simulated):
    command = ("confirm", "s.toml", "--budget", 40, "--at", "x=0.1", "--json")
    Path("fuse").touch()
    kembo(*command, code=130)
    assert (Study.open("s.db").table().status == "done").sum() == 5
    found = json.loads(kembo(*command).out)
    table = Study.open("s.db").table()
    pairs = table.pivot(index="seed", columns="x", values="value")
    assert (len(table), len(pairs)) == (40, 20)
    assert found["differences"][0]["estimate"] == pytest.approx((pairs[0.1] - pairs[0.9]).mean())
    assert (found["verdict"], found["limits_verdict"], found["finished"]) == ("better", "holds", True)
    assert found["limits"][0]["limit"] == {"type": "mean", "of": "wait", "at_most": 4}
    assert "Verdict: better than the baseline" in kembo(*command[:-1]).out
    assert len(Study.open("s.db").table()) == 40


def test_an_interrupted_selection_among_a_tables_rows_resumes(kembo, simulated):
    assert "--among" in kembo("select", "s.toml", "--tolerance", 0.1, code=2).err
    assert not Path("s.db").exists()
    Path("plans.csv").write_text("name,x\nnear,0.1\nfar,0.6\n")
    command = ("select", "s.toml", "--tolerance", 0.1, "--among", "plans.csv", "--json")
    Path("fuse").touch()
    kembo(*command, code=130)
    found = json.loads(kembo(*command).out)
    assert (found["params"], found["guaranteed"], found["runs"]) == ({"x": 0.1}, True, len(Study.open("s.db").table()))
    assert kembo(*command[:-1]).out.startswith("Selected: x=0.1")


@pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell command")
def test_a_commands_results_can_be_censored(kembo, study_file):
    Path("result.txt").write_text('{"value": ">18", "state": {"haze": "<0.05"}}')
    study_file('[simulator]\ncommand = ["cp", "result.txt", "result.json"]')
    assert "gave only a bound" in kembo("confirm", "s.toml", "--budget", 2, "--at", "x=0.1").out
    assert Study.open("s.db").table()[["value", "haze"]].map(str).to_numpy().tolist() == [[">18", "<0.05"]] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell command")
def test_a_command_confirms_on_several_workers_without_the_baseline(kembo, study_file):
    script = json.dumps("""echo '{"value": 2}' > result.json""")
    study_file(f'[baseline]\nx = 0.9\n[simulator]\ncommand = ["sh", "-c", {script}]')
    kembo("confirm", "s.toml", "--budget", 3, "--at", "x=0.5", "--alone", "--workers", 2)
    assert Study.open("s.db").table()[["x", "value"]].to_numpy().tolist() == [[0.5, 2]] * 3
    assert not list(Path("s.runs").glob(".running-*"))


def test_a_sheet_of_repeats_becomes_a_confirmation_of_the_recommendation(kembo, study_file, shown):
    Path("past.csv").write_text("x,value\n0.1,1\n0.3,3.1\n0.5,4.9\n0.7,7\n0.9,9.2\n")
    kembo("tell", study_file("[baseline]\nx = 0.9"), "past.csv")
    said = kembo("confirm", "s.toml", "--budget", 8, "--out", "lost.csv").out
    assert said.splitlines() == ["4 runs of x=0.1", "4 runs of the baseline, x=0.9"]
    kembo("confirm", "s.toml", "--budget", 8, "--out", "again.csv")
    assert Path("again.csv").read_bytes() == Path("lost.csv").read_bytes()
    results, sheet = [1.2, 9.0, 0.8, 9.3, 1.1, 8.8, 0.9, 9.1], pd.read_csv("again.csv")
    assert sorted(sheet.x[::2]) == [0.1, 0.1, 0.9, 0.9]
    sheet.loc[sheet.x == 0.1, "value"], sheet.loc[sheet.x == 0.9, "value"] = results[::2], results[1::2]
    sheet.to_csv("again.csv", index=False)
    kembo("tell", "s.toml", "again.csv")
    found = shown()["confirmation"]
    assert (found["params"], found["against"], found["runs"]) == ({"x": 0.1}, {"x": 0.9}, 8)
    assert found["estimates"][0]["estimate"] == pytest.approx(1)
    least = stats.ttest_rel(results[::2], results[1::2]).confidence_interval(0.9)
    assert found["differences"][0]["lower"] <= least.low + 1e-6
    assert "from 8 fresh runs" in kembo("show", "s.toml").out
    assert "was not written" in kembo("confirm", "s.toml", "--budget", 8, "--out", "more.csv").out


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("flags", [("--out", "next.csv"), ()], ids=["by hand", "simulated"])
def test_a_setting_outside_the_space_is_confirmed_with_one_warning(kembo, simulated, flags):
    said = kembo("confirm", "s.toml", "--budget", 2, "--alone", "--at", "x=5", *flags).err
    assert said.count("x: 5 is above its highest setting") == 1
    assert json.loads(kembo("show", "s.toml", "--json").out)["confirmation"]["params"] == {"x": 5}


def test_half_a_setting_gets_the_flags_of_its_best_completion(kembo, study_file):
    rows = [f"{x},{gas},{x + (gas == 'air')}\n" for x in (0.125, 0.5, 0.9) for gas in ("air", "dry argon")]
    Path("past.csv").write_text("x,gas,value\n" + "".join(rows))
    kembo("tell", study_file('gas = { type = "choice", options = ["air", "dry argon"] }'), "past.csv")
    command = ("confirm", "s.toml", "--budget", 2, "--out", "next.csv")
    flags = kembo(*command, "--at", "gas=Dry argon", code=2).err.partition("the recommendation is: ")[2]
    assert kembo(*command, *shlex.split(flags)).out == "2 runs of x=0.125, gas='dry argon'\n"


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ("", "--budget 4", "add --out SHEET"),
        ("", "--budget 4 --out next.csv", "no results to recommend from"),
        ("", "--budget 4 --out next.csv --workers 2", "runs nothing"),
        ("", "--budget 1001 --out next.csv", "at most 1,000 runs"),
        ("[baseline]\nx = 1", "--budget 3 --out next.csv --at x=0", "at least 4"),
        ('y = { type = "int", low = 0, high = 1 }', "--budget 4 --out next.csv --at x=0", "none for 'y'"),
        ('[[objective]]\n[[objective]]\nof = "a"', "--budget 4 --out next.csv", "give it with --at"),
    ],
)
def test_a_confirmation_that_cannot_start_writes_nothing(kembo, study_file, more, flags, message):
    assert message in kembo("confirm", study_file(more), *flags.split(), code=2).err
    assert [path.name for path in Path().iterdir()] == ["s.toml"]


@pytest.mark.filterwarnings("default")
@pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell command")
@pytest.mark.parametrize("edited", ["sim.sh", "lib/rates.sh", "demand.txt"])
def test_a_corrected_command_is_confirmed_afresh_and_an_unchanged_one_is_not_run(kembo, study_file, edited):
    Path("lib").mkdir()
    files = {
        "sim.sh": '. "${0%/*}/lib/rates.sh"; echo "{\\"value\\": 1$RATE$(cat "${0%/*}/demand.txt")}" > result.json',
        "lib/rates.sh": "RATE=1",
        "demand.txt": "1",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    study_file('[simulator]\ncommand = ["sh", "sim.sh"]')
    command = ("confirm", "s.toml", "--budget", 2, "--at", "x=0.5", "--json")
    kembo(*command)
    Path("notes.sh").write_text("unrelated")
    assert json.loads(kembo(*command).out)["estimates"][0]["estimate"] == 111
    assert len(list(Path("s.runs").iterdir())) == 2
    Path(edited).write_text(files[edited].replace("1", "2"))
    done = kembo(*command)
    assert f"starts afresh: the file {edited} differs" in done.err
    assert sorted(f"{json.loads(done.out)['estimates'][0]['estimate']:g}") == ["1", "1", "2"]


@pytest.mark.filterwarnings("default")
def test_a_corrected_function_is_confirmed_afresh(kembo, simulated, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    command = ("confirm", "s.toml", "--budget", 12, "--at", "x=0.1")
    assert "better than the baseline" in kembo(*command).out
    Path("confirmed_simulator.py").write_text(SIMULATOR.replace('Outcome(params["x"]', 'Outcome(-params["x"]'))
    del sys.modules["confirmed_simulator"]
    assert "worse than the baseline" in kembo(*command).out
