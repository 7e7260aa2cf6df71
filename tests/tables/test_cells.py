"""Cells that are not the plain numbers that they seem, or that a study needs."""

import re
import warnings
import zipfile
from datetime import time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kembo import Choice, Mean, OutcomeConstraint, Probability, Real, Study
from kembo.study.study import snapshot, tell_table
from kembo.tables import add_table
from kembo.tables.durations import seconds_in
from kembo.tables.percentages import check_recorded

pytestmark = pytest.mark.filterwarnings("error")

SHEET, BOOK = "xl/worksheets/sheet1.xml", "xl/workbook.xml"


@pytest.fixture
def study():
    return Study({"x": Real(0, 100)}, direction="maximize", seed=0)


@pytest.fixture
def workbook(tmp_path):
    """A sheet of x and value, with these number formats, and then these edits to its XML."""

    def write(rows, formats={}, edits=(), heading="x"):  # noqa: B006
        book, path = openpyxl.Workbook(), tmp_path / "lab.xlsx"
        for row in [(heading, "value", "spare"), *rows]:
            book.active.append(row)
        for cell, number_format in formats.items():
            book.active[cell].number_format = number_format
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        for name, pattern, text in edits:
            parts[name], count = re.subn(pattern, text, parts[name])
            assert count
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, text)
        return path

    return write


def saved_result(text):
    return SHEET, r"</f><v ?/>|</f><v></v>", f"</f><v>{text}</v>"


CALCULATED = BOOK, ' fullCalcOnLoad="1"', ""


@pytest.mark.parametrize("word", ["PENDING", "not run", "TBD"])
def test_pending_as_a_value_is_not_run_yet(study, word):
    study.ask()
    with pytest.warns(UserWarning, match="row 1 has no 'value' yet"):
        table = {"id": [0, None], "x": [study.table().x[0], 5], "value": [word, word]}
        assert tell_table(study, table, value="value", state=(), repeats=None, correct=False) == {"pending": 1}
    assert study.table().status.tolist() == ["pending"]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x,value,pH\n1,<0.05,7\n2,≥90,> 13.5\n", ["<0.05", ">90", ">13.5"]),
        ("x;value;pH\n1;<=0,05;7\n2;>90;≤2\n", ["<0.05", ">90", "<2"]),
        ("x,value,pH\n1,-1 to 2.5,7\n2,＞90,3 to 3\n", ["-1 to 2.5", ">90", "3.0"]),
    ],
)
def test_a_result_past_a_limit_of_detection_is_censored(study, tmp_path, text, numbers):
    (tmp_path / "lab.csv").write_text(text, encoding="utf-8")
    study.add_table(tmp_path / "lab.csv", value="value", state=["pH"])
    assert list(map(str, [*study.table().value, study.table().pH[1]])) == numbers
    assert study.add_table(tmp_path / "lab.csv", value="value", state=["pH"]) == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("<5", 1), "'<5' is not a number"),
        ((5, "<LOD"), "write the limit as a number"),
        ((5, "58%"), "without the %"),
        ((5, "3 to 1"), "bounds no number"),
    ],
)
def test_what_is_no_usable_limit_or_number_is_refused(study, workbook, row, message):
    with pytest.raises(ValueError, match=f"cell [AB]2.*{message}"):
        study.add_table(workbook([row]), value="value")


@pytest.mark.parametrize("edits", [[], [saved_result(0)], [CALCULATED]], ids=["openpyxl", "XlsxWriter", "no flag"])
def test_a_formula_that_was_never_calculated_is_refused(study, workbook, edits):
    with pytest.raises(ValueError, match=r"cell B3 \(column 'value'\) is a formula that was never calculated"):
        study.add_table(workbook([(1, 5), (2, "=A3*2")], edits=edits), value="value")
    assert study.table().empty


@pytest.mark.parametrize(("edits", "value"), [([saved_result(4)], 4), ([saved_result(0), CALCULATED], 0)])
def test_a_formulas_saved_result_is_read(study, workbook, edits, value):
    study.add_table(workbook([(2, "=A2*2")], edits=edits), value="value")
    assert study.table().value.tolist() == [value]


def test_a_formula_in_a_column_that_is_not_read_does_no_harm(study, workbook):
    assert study.add_table(workbook([(1, 0, "=A2")]), value="value") == 1


@pytest.mark.parametrize("cell", ["B2", "B3"])
def test_one_percentage_among_plain_numbers_is_refused(study, workbook, cell):
    with pytest.raises(ValueError, match=f"cell {cell} .* is shown as a percentage"):
        study.add_table(workbook([(1, 0.58), (2, 0.6), (3, 61)], {cell: "0%"}), value="value")


def test_a_column_of_percentages_is_read_as_fractions_and_a_quoted_sign_is_only_text(study, workbook):
    path = workbook([(1, 0.58), (2, 0.6)], {"B2": "0%", "B3": "0.0%", "A2": '0"%"'})
    with pytest.warns(UserWarning, match="cell B2.*shows 58%, which is read as 0.58"):
        study.add_table(path, value="value")
    assert study.table()[["x", "value"]].to_numpy().tolist() == [[1, 0.58], [2, 0.6]]


def told(study, path):
    options = {"value": "value", "state": ["spare"], "repeats": None, "new": None}
    return add_table(study._ledger, path, **options, problem=study._problem)[1]


@pytest.fixture
def percent(workbook):
    """Every cell is shown as a percentage."""
    return workbook([(0.2, 0.6, 0.04), (0.3, 0.7, 0.002)], {column + row: "0.0%" for column in "ABC" for row in "23"})


def spare(**bound):
    return {"constraints": [OutcomeConstraint(Mean(of="spare"), **bound)]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (spare(at_most=5), "C2.*shows 4% and so holds 0.04, but the study has a limit of 5"),
        (spare(at_most=0.5), "a limit of 0.5"),
        ({"constraints": [OutcomeConstraint(Mean(), at_least=65)]}, "B2.*a limit of 65"),
        ({"objective": Probability(above=65)}, "B2.*a threshold of 65"),
        ({"constraints": [OutcomeConstraint(Probability(of="spare", above=3), at_most=0.1)]}, "a threshold of 3"),
        ({"space": {"x": Real(0, 100)}}, "A2.*its range in the study is 0 to 100"),
        ({"space": {"x": Real(10, 22)}}, "A2.*its range in the study is 10 to 22"),
    ],
)
def test_percentages_are_refused_by_a_study_whose_numbers_are_out_of_100(percent, options, message):
    study = Study(**{"space": {"x": Real(0, 1)}} | options, direction="maximize")
    with pytest.raises(ValueError, match=message):
        told(study, percent)


@pytest.mark.parametrize(
    "options",
    [spare(at_most=0.05), {"constraints": [OutcomeConstraint(Probability(of="spare", above=0.03), at_most=0.9)]}],
)
def test_percentages_suit_a_study_in_fractions_until_it_is_given_a_limit_out_of_100(percent, path, options):
    study = Study({"x": Real(0, 1)}, direction="maximize", path=path, **options)
    with pytest.warns(UserWarning, match="which is read as"):
        assert told(study, percent)["added"] == 2
    with snapshot(Study(study.space, direction="maximize", **spare(at_most=5))) as now:
        later = now.problem
    with pytest.raises(ValueError, match="a limit of 5, but the cells of 'spare' were shown as percentages"):
        check_recorded(study._ledger, later)


@pytest.mark.parametrize("order", [1, -1])
def test_percentages_are_not_pooled_with_results_out_of_100(percent, order):
    study = Study({"x": Real(0, 1)}, direction="maximize")
    first, second = [percent, {"x": [0.5], "value": [64]}][::order]
    with warnings.catch_warnings(action="ignore"):
        study.add_table(first, value="value")
    with pytest.raises(ValueError, match="earlier results"):
        study.add_table(second, value="value")


@pytest.mark.parametrize("word", ["NA", "N/A", "#N/A", "n.a.", "NULL", "*"])
def test_a_programs_word_for_missing_is_a_blank_unless_it_is_an_option(tmp_path, word):
    context = {"humidity": Real(0, 99), "region": Choice(["EU", word]), "batch": Choice(["A", "B"])}
    study, path = Study({"x": Real(0, 9)}, direction="minimize", context=context), tmp_path / "lab.csv"
    study.ask(params={"x": 3})
    rows = ["id,x,value,pH,humidity,region,batch,status,reason,seed", "_,1,5,_,_,_,_,_,_,_", "0,3,_,_,_,EU,_,_,_,_"]
    path.write_text("\n".join(rows).replace("_", word))
    assert tell_table(study, path, value="value", state=["pH"], repeats=None, correct=False) == {
        "added": 1,
        "pending": 1,
    }
    with snapshot(study) as now:
        assert now.trial(1).context == {"region": word}
    with pytest.raises(ValueError, match="column 'x'.* is blank or missing"):
        study.add_table({"x": [word], "value": [1]}, value="value")


@pytest.mark.parametrize("shown", ["h:mm", "[h]:mm", "[$-409]h:mm AM/PM;@"])
def test_a_time_cell_that_shows_two_numbers_is_read_as_that_text_is(workbook, shown):
    def read(heading):
        study = Study({heading: Real(0, 9000)}, direction="minimize")
        study.add_table(workbook([(time(1, 30), 1)], {"A2": shown}, heading=heading), value="value")
        return study.table()[heading][0]

    assert read("t (h)") == 1.5
    with pytest.raises(ValueError, match="cell A2.*'1:30' could be hours and minutes, or minutes and seconds"):
        read("t (s)")


@pytest.mark.parametrize(("cell", "shown", "seconds"), [(time(0, 1, 30), "mm:ss", 90), (time(1, 30), "h:mm:ss", 5400)])
def test_a_time_cell_that_shows_its_seconds_is_read_as_shown(workbook, cell, shown, seconds):
    study = Study({"t (s)": Real(0, 9000)}, direction="minimize")
    study.add_table(workbook([(cell, 1)], {"A2": shown}, heading="t (s)"), value="value")
    assert study.table()["t (s)"][0] == seconds


def test_a_strict_workbook_is_named_as_such(study, workbook):
    strict = "schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main"
    with pytest.raises(ValueError, match="Strict Open XML.*save it again"):
        study.add_table(workbook([(1, 2)], edits=[(BOOK, *strict), (SHEET, *strict)]), value="value")


def test_durations_are_minutes_and_do_not_mix_with_plain_numbers(study, workbook):
    with pytest.raises(ValueError, match="cell A2.*shown as a duration, but row 3 is not"):
        study.add_table(workbook([(time(1, 30), 1), (2, 2)]), value="value")
    with pytest.warns(UserWarning, match="cell A2.*read as 90 minutes"):
        study.add_table(workbook([(time(1, 30), 1), ("45 s", 2), (timedelta(minutes=5), 3)]), value="value")
    assert study.table().x.tolist() == [90, 0.75, 5]


def test_a_time_that_may_be_minutes_and_seconds_is_refused():
    with pytest.raises(ValueError, match="could be hours and minutes, or minutes and seconds"):
        Study({"t (min)": Real(0, 9)}, direction="minimize").add_table({"t (min)": ["1:30"], "y": [1]}, value="y")


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**7))
def test_a_duration_reads_the_same_however_it_is_written(seconds):
    hours, minutes, rest = seconds // 3600, seconds // 60 % 60, seconds % 60
    for text in (str(timedelta(seconds=seconds)), f"{hours}:{minutes:02}:{rest:02}", f"{hours}h {minutes} min {rest}s"):
        assert seconds_in(text) == seconds
