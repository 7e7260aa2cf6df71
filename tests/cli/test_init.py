"""`kembo init --from` on sheets as labs keep them."""

import tomllib
import warnings
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kembo import Study, survey_table
from kembo.cli.study_file import StudyFile
from kembo.study.study import snapshot

SOLVENTS = [("water", "H2O", 100.0), ("ethanol", "C2H6O", 78.4), ("toluene", "C7H8", 110.6)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def init(kembo):
    """Saves these columns, then `y` unless they have one, and gives the study file's keys and what was said."""

    def run(columns, *flags, code=0):
        table = pd.DataFrame(columns)
        if "y" not in table:
            table["y"] = np.random.default_rng(1).normal(500, 9, len(table)).round(1)
        table.to_csv("lab.csv", index=False)
        finished = kembo("init", "s.toml", "--from", "lab.csv", "--value", "y", "--maximize", *flags, code=code)
        return (None, finished.err) if code else (tomllib.loads(Path("s.toml").read_text("utf-8")), finished.out)

    return run


def offered(count=200):
    with snapshot(StudyFile(Path("s.toml")).open(create=False)) as now:
        return pd.DataFrame(map(now.space.decode, now.space.sample(np.random.default_rng(0), count)))


def shares(rng, rows, whole, decimals, parts="abc"):
    return dict(zip(parts, (whole * rng.dirichlet([2] * len(parts), rows)).round(decimals).T, strict=True))


def test_a_blend_is_written_down_and_every_suggestion_keeps_it(init, kembo, shown, rng):
    keys, said = init({**shares(rng, 12, 100, 2), "oven": rng.integers(40, 90, 12)})
    assert keys["constraints"] == [{"weights": {"a": 1, "b": 1, "c": 1}, "at_least": 100, "at_most": 100}]
    assert "a + b + c total 100" in said
    assert kembo("tell", "s.toml", "lab.csv").err == ""
    kembo("ask", "s.toml", "-n", 3, "--out", "next.csv")
    assert pd.read_csv("next.csv")[list("abc")].sum(axis=1).tolist() == pytest.approx([100] * 3)
    assert shown()["recommendation"]["runs_here"] == 1


@pytest.mark.parametrize(
    ("rows", "whole", "decimals", "parts"),
    [(4, 100, 1, "abc"), (10, 100, 0, "abc"), (8, 1, 3, "abcde"), (9, 250, 1, "ab"), (40, 100, 2, "abcdefghijklmnop")],
)
def test_a_blend_is_found_however_it_was_rounded(init, rng, rows, whole, decimals, parts):
    _, said = init({"oven": rng.integers(40, 90, rows), **shares(rng, rows, whole, decimals, parts)})
    assert offered()[list(parts)].sum(axis=1).tolist() == pytest.approx([whole] * 200)
    assert "outside" not in said


def test_two_blends_are_two_constraints_and_a_slip_is_named(init, rng):
    columns = shares(rng, 20, 100, 1) | shares(rng, 20, 1, 3, "de")
    columns["a"][4] += 10
    keys, said = init(columns)
    assert [(list(each["weights"]), each["at_most"]) for each in keys["constraints"]] == [([*"abc"], 100), ([*"de"], 1)]
    assert "row 6: a + b + c is 1" in said


@pytest.mark.parametrize("oils", [[72, 96, 108, 120], [60, 90, 120], [20.5, 41, 77.25, 98, 110]])
@pytest.mark.parametrize("unit", ["", " (mg)"])
@pytest.mark.parametrize("dyes", [[0, 0.0025, 0.005, 0.01], np.linspace(0, 1, 50).round(2)])
def test_a_trace_that_the_others_do_not_make_up_for_is_no_part_of_their_total(init, rng, oils, unit, dyes):
    oil = rng.choice(oils, 30)
    columns = {f"oil{unit}": oil, f"wax{unit}": 120 - oil, f"dye{unit}": rng.choice(dyes, 30)}
    keys, _ = init(columns)
    assert keys["constraints"] == [{"weights": {f"oil{unit}": 1, f"wax{unit}": 1}, "at_least": 120, "at_most": 120}]
    assert list(keys["space"]) == list(columns)


def test_a_trace_that_the_others_make_up_for_is_a_part(init, rng):
    oil, dye = rng.choice([72, 96, 108], 30), rng.choice([0, 0.005, 0.01], 30)
    keys, _ = init({"oil": oil, "wax": (120 - oil - dye).round(3), "dye": dye})
    assert [list(each["weights"]) for each in keys["constraints"]] == [["oil", "wax", "dye"]]


DESIGNS = {
    "Minitab": {"StdOrder": "order", "RunOrder": "order", "PtType": [1, -1, 0], "Blocks": [1, 2]},
    "Minitab's factorial": {"StdOrder": "order", "CenterPt": [1, 1, 0], "Blocks": [1, 2, 3]},
    "JMP": {"Pattern": ["+-", "--", "00", "a0"], "Block": [1, 2], "Whole Plots": [1, 2, 3, 4]},
    "Design-Expert": {"Std": "order", "Block": ["Day 1", "Day 2"], "Run": "order", "Space Type": ["Axial", "Center"]},
    "R": {"run.no.std.rp": "order", "Blocks": [".1", ".2"]},
    "a field": {"year": [2021, 2022], "site": ["N", "S"], "rep": [1, 2], "plot": [101, 102, 205], "col": [1, 2, 3]},
    "another language": {"Folge": [7, 7, 7], "Standardfolge": "order"},
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_the_columns_that_lay_out_a_design_are_no_controls(init, rng, design):
    layout = {name: rng.permutation(24) + 1 if of == "order" else rng.choice(of, 24) for name, of in design.items()}
    keys, _ = init(layout | {"oven": rng.choice([40, 60, 80], 24), "dose": rng.random(24).round(2)})
    assert list(keys["space"]) == ["oven", "dose"]


def test_a_year_or_a_block_is_a_condition_with_no_order(init, rng):
    columns = {"Year": [2021, 2022, 2023] * 2, "Blocks": [1, 2] * 3, "dose": rng.random(6).round(2)}
    keys, _ = init(columns, "--context", "Year", "--context", "Blocks")
    assert [each["options"] for each in keys["context"].values()] == [[2021, 2022, 2023], [1, 2]]


def test_a_table_from_r_has_blanks_where_it_says_na(init):
    columns = {"x": [1, 2, 4, 90], "rh": ["NA", "NA", 40, "NA"], "lot": ["A", "NA", "B", "B"], "y": [5, 7, 8, "NA"]}
    keys, said = init(columns, "--context", "rh", "--context", "lot")
    assert (keys["space"]["x"]["high"], keys["context"]["rh"]["type"]) == (4, "real")
    assert keys["context"]["lot"]["options"] == ["A", "B"] and "Mend" not in said


def test_a_part_that_was_left_blank_is_still_a_part(init):
    keys, said = init(
        {"a": [50, 20, None, 35, 10, 70], "b": [50, 30, 45, None, 15, 5], "c": [None, 50, 55, 65, 75, 25]}
    )
    assert list(keys["constraints"][0]["weights"]) == ["a", "b", "c"]
    assert "write 0 where that part was left out" in said and "Mend this first: lab.csv, cell C2" in said


def test_shares_of_a_whole_that_is_topped_up_stay_under_100(init, rng):
    columns = shares(rng, 30, 100, 1, ["a (%)", "b (%)", "c (%)", "water"])
    del columns["water"]
    init(columns)
    assert 90 < offered().sum(axis=1).max() <= 100


def test_a_mix_keeps_the_totals_and_ratios_of_the_tables_mixes(init, rng):
    cement, slag, ratio = rng.integers(100, 500, 40), rng.integers(0, 400, 40), rng.uniform(0.3, 0.5, 40).round(2)
    water = ((cement + slag) * ratio).round()
    table = pd.DataFrame(
        {
            "binder (kg)": cement + slag,
            "cement (kg)": cement,
            "slag (kg)": slag,
            "w/b": ratio,
            "water (kg)": water,
            "sand (kg)": rng.integers(2300, 2500, 40) - cement - slag - water,
            "carbon": (0.9 * cement + 0.1 * slag + rng.normal(0, 3, 40)).round(),
        }
    )
    keys, said = init(table)
    assert list(keys["space"]) == ["cement (kg)", "slag (kg)", "water (kg)", "sand (kg)"]
    assert "carbon was left out: it follows from cement (kg)" in said and "outside" not in said
    mixes = offered()
    binder = mixes["cement (kg)"] + mixes["slag (kg)"]
    assert mixes.sum(axis=1).between(2300, 2500).all() and (mixes["water (kg)"] / binder).between(0.29, 0.51).all()
    assert binder.between(0.99 * min(cement + slag), 1.01 * max(cement + slag)).all()


def test_columns_that_determine_each_other_are_one_control(init, kembo):
    name, formula, boiling = zip(*SOLVENTS * 2, strict=True)
    keys, said = init({"formula": formula, "solvent": ["WATER", *name[1:]], "bp": boiling, "hours": [1, 4, 2, 8, 3, 6]})
    assert list(keys["space"]) == ["solvent", "hours"] and "bp was left out: it describes solvent" in said
    assert sorted(keys["space"]["solvent"]["options"]) == ["ethanol", "toluene", "water"]
    assert "runs added: 6" in kembo("tell", "s.toml", "lab.csv").out
    assert Study.open("s.db").space["solvent"].descriptors == {name: {"bp": bp} for name, _, bp in SOLVENTS}


@pytest.mark.parametrize("is_after_the_value", [False, True])
def test_many_options_that_seldom_repeat_are_a_choice_if_numbers_describe_them(init, rng, is_after_the_value):
    ligand, angles = rng.integers(60, size=50), rng.uniform(100, 200, 60).round(1)
    described = {"ligand angle": angles[ligand], "ligand is chiral": (ligand == ligand[0]).astype(int)}
    result = {"y": rng.normal(500, 9, 50).round(1)}
    settings = {"ligand": [f"L{each}" for each in ligand], "oven": rng.integers(40, 90, 50)}
    keys, _ = init(settings | (result | described if is_after_the_value else described | result))
    assert list(keys["space"]) == ["ligand", "oven"] and keys["space"]["ligand"]["descriptors"] == "s.descriptors.csv"
    found = StudyFile(Path("s.toml")).open(create=False).space["ligand"].descriptors
    assert {name: row["ligand angle"] for name, row in found.items()} == {f"L{each}": angles[each] for each in ligand}


def test_properties_with_no_name_beside_them_are_one_control_too(init):
    keys, _ = init(
        {"bp": [100, 78.4, 110.6] * 3, "polarity": [10.2, 5.2, 2.4] * 3, "hours": [1, 4, 2, 8, 3, 6, 9, 5, 2]}
    )
    assert list(keys["space"]) == ["bp", "hours"]


def test_a_description_with_a_slip_in_it_is_pointed_out(init, rng):
    name, _, boiling = zip(*SOLVENTS * 4, strict=True)
    _, said = init({"solvent": name, "bp": [*boiling[:-1], 101.6], "dose": rng.random(12).round(2)})
    assert "bp goes with solvent, but for slips such as 101.6 beside 'toluene'" in said


@pytest.mark.parametrize(
    ("celsius", "other"),
    [([20, 60, 40, 60, 20, 40], "oven_F"), ([20, 65, 41, 58, 33, 47, 72, 25, 52, 38], "fahrenheit")],
)
def test_one_quantity_in_two_units_is_one_control(init, celsius, other):
    keys, _ = init({"oven_C": celsius, other: [32 + 1.8 * degrees for degrees in celsius]})
    assert list(keys["space"]) == ["oven_C"]


def test_settings_that_were_raised_together_stay_with_a_word_of_doubt(init):
    keys, said = init({"oven": np.arange(20, 70, 5), "speed": np.arange(100, 400, 30)})
    assert list(keys["space"]) == ["oven", "speed"] and "oven and speed always change together" in said


def test_an_amount_that_goes_with_an_option_is_pointed_out_with_the_rule_that_keeps_it_so(init, rng):
    columns = {"kind": ["mortar", "concrete"] * 6, "gravel": rng.integers(900, 1200, 12) * np.tile([0, 1], 6)}
    said = init(columns | {"sand": rng.integers(1, 99, 12)})[1]
    rule = said.partition("gravel is 0 just when kind is 'mortar': to keep it so, add ")[2].partition(" under ")[0]
    Path("s.toml").write_text(f"{Path('s.toml').read_text()}[[constraints]]\n{rule}")
    assert offered().groupby("kind").gravel.max().astype(bool).to_dict() == {"concrete": True, "mortar": False}


RECORDS = {
    "bake": [1, 2, 4, 5, 9, 10, 11, 14, 15, 20],
    "loaf": [3, 7, 8, 15, 19, 26, 31, 40, 44, 52],
    "misc": ["-", 3, "-", "-", 12.5, "–", "-", 7, "-", "-"],
    "extra": [2, 3, "-", 5, 12.5, "-", 4, 7, "-", 1],
    "when": [f"{day:02}/03/2024" for day in (1, 1, 2, 2, 3, 3, 4, 4, 5, 5)],
    "Operator": ["Al", "Bo"] * 5,
    "Lab notes": ["", "cloudy"] * 5,
    "# of replicates": [3, 2] * 5,
    "Sample": [f"S{number}" for number in (1, 1, 2, 3, 4, 5, 6, 7, 8, 9)],
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_column_of_records_is_left_out_with_its_reason(init, rng, name):
    keys, said = init({name: RECORDS[name], "dose": rng.random(10).round(2)})
    assert list(keys["space"]) == ["dose"] and "was left out: " in said and "Mend" not in said


SETTINGS = {
    "Sodium molybdate": ([1, 5, 2, 9, 4] * 2, "int"),
    "Batch size": ([10, 50, 20, 90, 40] * 2, "int"),
    "oven": ([20, 25, 35, 40, 50, 55, 60, 75, 80, 90], "int"),
    "oven (C)": (list(range(20, 30)), "int"),
    "sample": (["steel", "brass"] * 5, "choice"),
    "eluent": (["70:30", "50:50", "80:20", "60:40", "1:10"] * 2, "choice"),
    "lattice": (["2D", "3D"] * 5, "choice"),
    "blocks": ([2, 4, 8, 16, 6] * 2, "int"),
    "Pattern": (["grid", "gyroid"] * 5, "choice"),
    "Column": (["C8", "C18"] * 5, "choice"),
    "years": ([1, 5, 2, 9, 4] * 2, "int"),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_that_resembles_something_else_is_kept(init, rng, name):
    cells, kind = SETTINGS[name]
    assert init({name: cells, "dose": rng.random(10).round(2)})[0]["space"][name]["type"] == kind


@pytest.mark.parametrize(
    ("heading", "cells", "ends"),
    [
        ("reflux", [timedelta(minutes=30), timedelta(hours=26), time(1, 15)], (30, 1560)),
        ("reflux", ["0:30:00", "26:00:00", "1:15:00"], (30, 1560)),
        ("Time", ["1:30", "2:45", "1:15"], (75, 165)),
        ("reflux (h)", ["30 min", "1 d 2 h", 1.25], (0.5, 26)),
    ],
)
def test_durations_are_numbers(kembo, heading, cells, ends):
    book = openpyxl.Workbook()
    for row in [("day", heading, "y"), *((date(2024, 3, 1 + at), cell, at) for at, cell in enumerate(cells))]:
        book.active.append(row)
    book.save("lab.xlsx")
    kembo("init", "s.toml", "--from", "lab.xlsx", "--value", "y", "--maximize")
    text = Path("s.toml").read_text()
    ((name, keys),) = tomllib.loads(text)["space"].items()
    assert (name, keys["low"], keys["high"]) == (heading, *ends)
    assert ("is in minutes" in text) == ("(h)" not in heading)


def test_columns_can_be_given_their_parts(init, kembo, rng):
    columns = {
        "dose": rng.random(8).round(2),
        "day": [1, 7, 28, 7] * 2,
        "lamp": ["1,234", "2.5"] * 4,
        "Humidity": [40, None, 55, 61, 38, 47, 52, 44],
        "batch": [3, 4] * 4,
        "impurity": ["<0.05", *rng.random(7).round(2)],
    }
    assert "cell C2" in init(columns, code=2)[1]
    flags = "--state impurity --context humidity --context batch --control day --ignore lamp"
    keys, said = init(columns, *flags.split())
    assert list(keys["space"]) == ["dose", "day"] and keys["table"]["state"] == ["impurity"]
    assert keys["context"] == {
        "Humidity": {"type": "real", "low": 38, "high": 61},
        "batch": {"type": "choice", "options": [3, 4]},
    }
    assert "Mend" not in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--state purity", "no column 'purity'"),
        ("--ignore purity", "no column 'purity'"),
        ("--state x --control x", "their own column"),
        ("--ignore x", "no column that looks like a control"),
        ("--control seed", "cannot be called 'seed'"),
    ],
)
def test_a_part_that_does_not_fit_writes_nothing(init, flags, message):
    assert message in init({"x": [1, 2, 4], "seed": [5, 6, 7]}, *flags.split(), code=2)[1]
    assert [path.name for path in Path().iterdir()] == ["lab.csv"]


def test_a_result_that_cannot_be_read_is_named_and_its_settings_still_count(init):
    keys, said = init({"x": ["mg", 1, 2, 9], "y": ["g", 58, 61, "(3.5)"]})
    assert keys["space"] == {"x": {"type": "int", "low": 1, "high": 9}}
    assert "Mend this first: lab.csv, cell B2" in said


def test_a_part_that_cannot_be_read_is_not_taken_for_zero(init, rng):
    columns = shares(rng, 12, 100, 1)
    keys, _ = init(columns | {"a": ["n/a", *columns["a"][1:]]})
    assert keys["space"]["a"]["low"] == min(columns["a"][1:])


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(("last", "is_offered"), [("Total,12", False), ("Average,4", False), ("mean,9", True)])
def test_a_row_of_totals_is_no_candidate(kembo, last, is_offered):
    Path("stock.csv").write_text(f"pooling,size\nmax,1\nmin,3\nfirst,8\n{last}\n")
    Path("s.toml").write_text('format = 1\ndirection = "minimize"\ncandidates = "stock.csv"')
    assert ("row 5 only sums up" not in kembo("show", "s.toml").err) == is_offered
    with warnings.catch_warnings(action="ignore"):
        assert len(offered()) == 3 + is_offered


def test_candidates_are_the_tables_rows_and_its_results_are_theirs(init, kembo, shown):
    name, formula, boiling = zip(*SOLVENTS, strict=True)
    init({"No.": [1, 2, 3], "name": name, "formula": formula, "bp": boiling, "y": [1, 2, None]}, "--candidates")
    assert sorted(offered().itertuples(index=False, name=None)) == sorted(SOLVENTS)
    with pytest.warns(UserWarning, match="row 4 has no 'y' yet"):
        StudyFile(Path("s.toml")).open(create=True).add_table("lab.csv", value="y")
    assert shown()["counts"]["done"] == 2


def test_a_candidate_that_is_taken_for_a_summary_is_not_dropped_in_silence(init):
    _, said = init({"pooling": ["max", "mean", "first"], "size": [1, 3, 8], "y": [None] * 3}, "--candidates")
    assert "lab.csv, row 3 looks like a summary" in said


def test_a_heading_cannot_add_keys_to_the_study_file(init):
    keys, _ = init({"x": [1, 2, 4], 'notes\ncandidates = "a"': ["a", "b", "c"], 'a"\n[b]': [7, 3, 9]})
    assert list(keys["space"]) == ["x", 'a"\n[b]'] and "candidates" not in keys


def test_unrelated_settings_are_seldom_taken_to_be_tied(tmp_path, rng):
    draws = [
        lambda rows: rng.uniform(20, 80, rows).round(1),
        lambda rows: rng.integers(5, 60, rows),
        lambda rows: rng.choice([10, 20, 30, 40], rows),
        lambda rows: rng.choice(["air", "argon", "N2"], rows),
        lambda rows: (10 ** rng.uniform(-3, 0, rows)).round(4),
    ]
    tied = 0
    for rows in [8, 12, 30] * 20:
        columns = {f"x{at}": draws[rng.integers(5)](rows) for at in range(rng.integers(2, 8))}
        pd.DataFrame(columns | {"y": rng.normal(500, 9, rows)}).to_csv(tmp_path / "lab.csv", index=False)
        found = survey_table(tmp_path / "lab.csv", value="y")
        tied += bool(found.constraints or found.left_out)
    assert tied <= 2
