"""A lab's slips and changes of plan, from the study file and the sheets alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("default")

BLEND = "".join(f'{name} = {{ type = "real", low = 0, high = 1 }}\n' for name in "yz") + (
    "[[constraints]]\nweights = { x = 1, y = 1, z = 1 }\nat_least = 1\nat_most = 1\n"
)


def edit(old, new):
    text = Path("s.toml").read_text()
    assert old in text
    Path("s.toml").write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("row", "faults"),
    [
        ("60,30,10", ["row 3: x + y + z is 100, and must be 1", "cell A3 (column 'x'): 60 is above its highest"]),
        ("0.2,55,0.25", ["cell B3 (column 'y'): 55 is above its highest setting, 1"]),
    ],
)
def test_a_slip_is_named_by_its_cell_and_the_limit_that_it_breaks(kembo, study_file, row, faults):
    Path("lab.csv").write_text(f"x,y,z,value\n0.333,0.333,0.333,1\n{row},2\n")
    said = kembo("tell", study_file(BLEND), "lab.csv").err
    assert [fault in said for fault in faults] == [True] * len(faults) and "row 2" not in said


@pytest.fixture
def past(kembo, study_file):
    """Results that are least at x = 0.3, whatever the rest. The two runs with 9 stirs are far from there."""
    study_file('stirs = { type = "int", low = 1, high = 9 }\ngas = { type = "choice", options = ["air", "N2", "Ar"] }')
    rng = np.random.default_rng(0)
    x, stirs = np.r_[np.linspace(0, 1, 18).round(2), 0.9, 0.8], np.r_[rng.integers(1, 9, 18), 9, 9]
    value = (x - 0.3) ** 2 + rng.normal(0, 0.005, 20)
    pd.DataFrame({"x": x, "stirs": stirs, "gas": np.resize(["air", "N2", "Ar"], 20), "value": value}).to_csv("lab.csv")
    kembo("tell", "s.toml", "lab.csv")


@pytest.mark.usefixtures("past")
def test_runs_with_a_removed_option_are_kept_and_it_is_offered_no_more(kembo, shown):
    edit('"air", ', "")
    kembo("ask", "s.toml", "-n", 3)
    found = shown()
    assert found["counts"]["done"] == found["recommendation"]["runs"] == 20
    assert "air" not in [each["params"]["gas"] for each in (*found["pending"], found["recommendation"])]


@pytest.mark.usefixtures("past")
def test_a_control_pinned_where_few_runs_were_gives_the_models_best_there(kembo, shown):
    edit("low = 1, high = 9", "low = 9, high = 9")
    best = shown()["recommendation"]
    assert best["params"]["stirs"] == 9 and best["params"]["x"] == pytest.approx(0.3, abs=0.12)
    assert best["runs_here"] == 0 and "has not been run" in kembo("show", "s.toml").out


def test_a_change_of_the_values_column_is_refused_with_both_names(kembo, study_file):
    Path("may.csv").write_text("x,yield\n0.1,50\n0.2,60\n")
    Path("june.csv").write_text("x,score\n0.3,4\n")
    assert kembo("tell", study_file('[table]\nvalue = "yield"'), "may.csv").err == ""
    edit("yield", "score")
    said = kembo("tell", "s.toml", "june.csv", code=2).err
    assert "is now 'score', but earlier results came from the column 'yield'" in said and "[renamed]" in said
    edit("score", "yield")
    assert "rows already recorded: 2" in kembo("tell", "s.toml", "may.csv").out


def test_a_file_that_could_be_old_or_new_is_what_its_flag_says(kembo, study_file, shown):
    for day in ("mon", "tue", "copy"):
        Path(f"{day}.csv").write_text("x,value\n0.2,1\n0.4,0\n")
    kembo("tell", study_file(), "mon.csv")
    said = kembo("tell", "s.toml", "tue.csv", code=2).err
    assert all(word in said for word in ("tue.csv", "mon.csv", "--new", "--again"))
    assert "runs added: 2" in kembo("tell", "s.toml", "tue.csv", "--new").out
    assert "already recorded: 2" in kembo("tell", "s.toml", "copy.csv", "--again").out
    assert "already recorded: 2" in kembo("tell", "s.toml", "tue.csv").out
    assert shown()["counts"]["done"] == 4
