"""The files in format1/ are as a release wrote or read them. Never write them again.

blend.*, check.csv, kiln* and cooling.* are those of kembo 0.2.0, and the rest those of 0.1.0. kiln.json holds what
that release read from kiln.db.
"""

import json
import shutil
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from kembo import (
    Choice,
    CVaR,
    Int,
    LinearConstraint,
    Mean,
    MeanVariance,
    OutcomeConstraint,
    Probability,
    Quantile,
    Real,
    Study,
)
from kembo.cli.study_file import StudyFile
from kembo.study.study import snapshot


@pytest.fixture(autouse=True)
def released(kembo):
    shutil.copytree(Path(__file__).with_name("format1"), Path(), dirs_exist_ok=True)
    yield
    sys.modules.pop("kiln_model", None)


@pytest.mark.filterwarnings("error")
def test_a_study_file_still_means_what_its_store_remembers():
    before = Path("lab.db").read_bytes()
    study = StudyFile(Path("lab.toml")).open(create=False)
    assert Path("lab.db").read_bytes() == before
    assert study.space == {
        "minutes": Int(10, 60, step=5),
        "dose": Real(0.01, 10, log=True),
        "solvent": Choice(["water", "-OH", "1", 1]),
    }
    assert (study.direction, study.seed) == ("maximize", 5)
    assert study.objective == CVaR(tail=0.25, of="waste", direction="minimize")
    assert study._space.constraints == (LinearConstraint({"minutes": 1, "dose": 2}, at_least=15, at_most=70),)


def test_a_study_file_of_candidates_still_opens():
    study = StudyFile(Path("stock.toml")).open(create=False)
    assert study.objective == MeanVariance(aversion=0.5)
    assert study.space.rows[2] == {"minutes": 40, "dose": 2, "solvent": "-OH"}


@pytest.mark.filterwarnings("error")
def test_limits_conditions_and_a_changed_plan_still_mean_the_same():
    before = Path("blend.db").read_bytes()
    for study in (Study.open("blend.db"), StudyFile(Path("blend.toml")).open(create=False)):
        assert study.objective == (Quantile(level=0.25), Mean(of="cost", direction="minimize"))
        assert study.constraints == (
            LinearConstraint({"resin": 1, "filler": 1}, at_least=100, at_most=100),
            OutcomeConstraint(Probability(of="haze", above=8), at_most=0.2),
        )
        assert (study.context, study.space["mould"]) == ({"humidity": Real(20, 80)}, Choice(["steel", "glass"]))
        table = study.table()
        assert table.mould[:4].tolist() == ["steel", "glass", "wax", "steel"]
        assert table.cure.tolist() == [3, 3, 3, 3, 5, 3, 5, 3]
        assert table.humidity.dropna().to_dict() == {0: 30, 2: 55, 3: 70}
    assert Path("blend.db").read_bytes() == before


def test_a_confirmation_that_was_handed_out_can_still_be_finished(kembo, shown):
    sheet = pd.read_csv("check.csv").assign(strength=[20, 12, 23, 10], cost=[7, 4, 8, 4], haze=1)
    sheet.to_csv("check.csv", index=False)
    kembo("tell", "blend.toml", "check.csv")
    found = shown("blend.toml")["confirmation"]
    assert (found["finished"], found["runs"], found["differences"][1]["estimate"]) == (True, 4, 3.5)


def test_a_store_still_knows_the_rows_of_the_table_that_filled_it(kembo):
    assert "rows already recorded: 4" in kembo("tell", "lab.toml", "lab.csv").out
    with Path("lab.csv").open("a") as table:
        table.write("20,0.5,water,38,8\n")
    kembo("tell", "lab.toml", "lab.csv")
    table = Study.open("lab.db").table()
    assert (len(table), table.value[0], table.waste[0]) == (8, 34, 6)


def test_sheets_that_were_handed_out_can_still_be_told(kembo):
    book = openpyxl.load_workbook("next.xlsx")
    book.active["E2"], book.active["E3"] = 1, 2
    book.save("next.xlsx")
    Path("next.csv").write_bytes(Path("next.csv").read_bytes().replace(b",,,,,", b",3,,,,"))
    for sheet in ("next.xlsx", "next.csv"):
        assert "other settings" not in kembo("tell", "lab.toml", sheet).out
    assert Study.open("lab.db").table().value[3:].tolist() == [1, 2, 3, 3, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="the simulator is a shell command")
def test_a_command_still_gets_and_gives_the_same_files(kembo):
    kembo("run", "lab.toml", "--budget", 1)
    given, trial = json.loads(Path("lab.runs/00008/input.json").read_bytes()), Study.open("lab.db").table().loc[8]
    assert given == {"id": 8, "seed": trial.seed, "params": trial[["minutes", "dose", "solvent"]].to_dict()}
    assert (trial.value, trial.waste) == (61.5, 2)


def test_the_json_keeps_its_keys(shown):
    found = shown("lab.toml")
    for part, keys in [
        (found, "direction objective value_name counts recommendation not_ready pending failed"),
        (found["objective"], "type tail of direction"),
        (found["counts"], "done failed pending cancelled"),
        (found["recommendation"], "params estimate lower upper kind level runs runs_here failures notes"),
        (found["recommendation"], "best_draw best_draw_params"),
        (found["pending"][0], "id seed params"),
        (found["failed"][0], "id params reason"),
    ]:
        assert part.keys() >= set(keys.split())


@pytest.mark.filterwarnings("error")
def test_a_study_that_uses_every_key_gives_the_runs_and_confirmations_that_it_did():
    before, said = Path("kiln.db").read_bytes(), json.loads(Path("kiln.json").read_bytes())
    file = StudyFile(Path("kiln.toml"))
    for study in (Study.open("kiln.db"), file.open(create=False)):
        assert json.loads(study.table().to_json(orient="split", index=False, double_precision=15)) == said["table"]
        assert study.objective == (Mean(), Mean(of="fuel", direction="minimize"))
        assert study.constraints == (
            LinearConstraint({"heat": 1, "soak": 20}, at_most=1200),
            OutcomeConstraint(Quantile(level=0.5, of="cracks"), at_most=4),
        )
        assert study.context == {"humidity": Real(20, 80), "shift": Choice(["day", "night"])}
        with snapshot(study) as now:
            assert (now.space.retired, now.space.spans) == ({"clay": ["grey"]}, {"heat": (600, 1400)})
            assert list(map(str, now.confirmations)) == list(said["confirmations"])
            for first, expected in said["confirmations"].items():
                found = now.confirmation(0.9, first=int(first))
                assert [each.estimate for each in found.differences] == pytest.approx(expected["differences"])
                assert all(getattr(found, key) == expected[key] for key in expected.keys() - {"differences"})
    assert study.baseline == {"heat": 950, "clay": "red", "soak": 2}
    assert Path("kiln.db").read_bytes() == before


def test_its_table_search_and_confirmations_go_on_where_they_stopped(kembo):
    before = Study.open("kiln.db").table()
    assert "rows already recorded: 5" in kembo("tell", "kiln.toml", "kiln.csv").out
    finished = "confirm kiln.toml --json --budget 12 --at heat=1050 --at clay=white --at soak=3"
    assert [each["verdict"] for each in json.loads(kembo(*finished.split()).out)["differences"]] == ["better", "worse"]
    assert Study.open("kiln.db").table().equals(before)
    unfinished = "confirm kiln.toml --json --budget 14 --at heat=1000 --at clay=red --at soak=4"
    found = json.loads(kembo(*unfinished.split()).out)
    pairs = Study.open("kiln.db").table()[19:].pivot(index="seed", columns="heat", values="value")
    assert (len(pairs), found["runs"]) == (7, 14)
    assert found["differences"][0]["estimate"] == pytest.approx((pairs[1000] - pairs[950]).mean())


def test_an_inference_file_and_its_store_go_on(kembo):
    found = json.loads(kembo("infer", "cooling.toml", "--budget", 0, "--check", 0, "--json", "--table", "old.csv").out)
    assert found["counts"] == {"done": 38, "failed": 2, "pending": 0}
    assert found["parameters"]["rate"]["mean"] == pytest.approx(0.3, abs=0.01)
    kembo("infer", "cooling.toml", "--budget", 42, "--check", 0, "--table", "new.csv")
    longer = pd.read_csv("new.csv")
    assert len(longer) == 42 and longer[:40].equals(pd.read_csv("old.csv"))
