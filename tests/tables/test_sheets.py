import csv

import openpyxl
import pandas as pd
import pytest

import kembo
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet

AWKWARD = [None, 0, True, 1, False, "NA", "None", "1", "true", "", " a", "a", "A", "007", 0.1 + 0.2]
AWKWARD += ["=1+1", "'=1+1", "-x", "@x", '"q"', "a;=b,c", "two\nlines", "#N/A", "é中"]
FORMATS = ["csv", "tsv", "xlsx"]


def tell(study, path, *, correct=False):
    return tell_table(study, path, value="value", state=(), repeats="independent", correct=correct)


def write_trials(path, study):
    with snapshot(study) as now:
        write_sheet(path, now.sheet(range(len(now.history)), value="value"))


def typed(options):
    return [(type(option), option) for option in options]


def awkward_study():
    return kembo.Study({"=option": kembo.Choice(AWKWARD), "x": kembo.Real(-1, 1)}, direction="minimize", seed=0)


def told_awkward_study():
    study = awkward_study()
    for number, option in enumerate(AWKWARD):
        study.tell(study.ask(params={"=option": option, "x": -1 / 3}), number / 7, state={"value": -1.5})
    study.fail(study.ask(params={"=option": 0, "x": 0}), "=HYPERLINK(1)\x1b[0m\n1,2,3,4,5,6,7,8")
    return study


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_option_survives_a_sheet_exactly(tmp_path, suffix):
    study, copy, path = told_awkward_study(), awkward_study(), tmp_path / f"all.{suffix}"
    write_trials(path, study)
    assert tell(study, path) == {"known": len(AWKWARD) + 1}
    copy.add_table(path, value="value", state=["value"])
    assert typed(copy.table()["=option"]) == typed([*AWKWARD, 0])
    assert copy.table()["state.value"].iloc[0] == -1.5


def test_every_option_survives_a_dataframe_exactly():
    copy = awkward_study()
    copy.add_table(told_awkward_study().table(), value="value")
    assert typed(copy.table()["=option"]) == typed([*AWKWARD, 0])


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_text_in_a_sheet_can_run_as_a_formula(tmp_path, suffix):
    path = tmp_path / f"all.{suffix}"
    write_trials(path, told_awkward_study())
    if suffix == "xlsx":
        cells = [cell for row in openpyxl.load_workbook(path).active for cell in row]
        assert {cell.data_type for cell in cells} == {"s", "n", "b"}
        assert "=1+1" in [cell.value for cell in cells]
    else:
        rows = csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter="," if suffix == "csv" else "\t")
        cells = [cell for row in rows for cell in row]
        assert "'=1+1" in cells
        assert all(float(cell) < 0 for cell in cells if cell.startswith(("=", "+", "-", "@")))


@pytest.fixture
def study():
    study = kembo.Study({"x": kembo.Real(0, 1), "n": kembo.Int(1, 9)}, direction="minimize", seed=0)
    for number in range(1, 6):
        study.ask(params={"x": number / 7, "n": number})
    return study


@pytest.fixture
def edit(study, tmp_path):
    """Edits cells of the study's sheet, and saves it as a spreadsheet would, with nine digits."""
    path = tmp_path / "next.csv"
    write_trials(path, study)
    sheet = pd.read_csv(path).astype(object)
    sheet["x"] = [float(f"{x:.9g}") for x in sheet.x]

    def save(**columns):
        for name, cells in columns.items():
            for row, cell in cells.items():
                sheet.loc[row, name] = cell
        sheet.to_csv(path, index=False)
        return path

    return save


def test_a_sheet_can_be_filled_in_over_days(study, edit):
    assert tell(study, edit(value={0: 1.5})) == {"tell": 1, "pending": 4}
    path = edit(value={1: 2.5}, n={1: 9}, status={2: "Failed", 3: "cancelled"}, reason={2: "clogged"})
    assert tell(study, path) == {"known": 1, "tell": 1, "edited": 1, "fail": 1, "cancel": 1, "pending": 1}
    assert tell(study, path) == {"known": 4, "pending": 1}
    table = study.table()
    assert table.status.tolist() == ["done", "done", "failed", "cancelled", "pending"]
    assert table.x.tolist() == [number / 7 for number in range(1, 6)]
    assert (table.n[1], table.value[1], table.reason[2]) == (9, 2.5, "clogged")


@pytest.mark.filterwarnings("ignore:.*is marked as failed or cancelled")
@pytest.mark.parametrize(
    ("change", "column", "expected"),
    [({"value": {0: 2}}, "value", 2), ({"n": {0: 1}}, "n", 1), ({"status": {0: "failed"}}, "status", "failed")],
)
def test_a_changed_result_needs_the_word_correct(study, edit, change, column, expected):
    tell(study, edit(value={0: 1}, n={0: 8}))
    edit(**change)
    path, before = edit(value={1: 5}), study.table()
    with pytest.raises(ValueError, match="row 2: trial 0 is already recorded.*--correct"):
        tell(study, path)
    pd.testing.assert_frame_equal(study.table(), before)
    assert tell(study, path, correct=True)["corrected"] == 1
    assert study.table()[column][0] == expected


def test_a_blank_row_undoes_a_result_only_if_marked_pending(study, edit):
    study.tell(0, 1.0)
    tell(study, edit(), correct=True)
    assert study.table().status[0] == "done"
    tell(study, edit(status={0: "pending"}), correct=True)
    assert study.table().status[0] == "pending"


def test_a_copied_row_without_its_id_is_another_run(study, edit):
    path = edit(value={0: 1, 5: 1}, x={0: 0.5, 5: 0.5}, n={5: 1})
    assert (tell(study, path)["added"], tell(study, path)["added"]) == (1, 0)


def test_results_copied_into_a_table_of_ones_own_are_not_counted_twice(study, edit):
    tell(study, edit(value={0: 1.7029318}, x={0: 0.5}))
    rows = [{"x": 0.5, "n": 1, "value": 1.7029318}, {"x": 0.6, "n": 1, "value": 2}]
    assert tell(study, rows) == {"known": 1, "added": 1}


def test_states_may_arrive_after_the_value_and_one_at_a_time(study):
    for state in ({"pH": None, "mass": None}, {"pH": 7, "mass": None}, {"pH": None, "mass": 2}):
        sheet = [{"id": 0, "value": 1, **state}]
        tell_table(study, sheet, value="value", state=["pH", "mass"], repeats=None, correct=False)
    assert study.table().loc[0, ["value", "pH", "mass"]].tolist() == [1, 7, 2]


def test_a_seed_may_come_back_with_its_thousands_marked(study):
    tell(study, {"id": [0], "value": [0.5], "seed": [f"{study.table().seed[0]:,}"]})
    assert study.table().value[0] == 0.5


@pytest.mark.parametrize("row", ["3.0;7;", "3;7;{seed:,}"], ids=["id", "seed"])
def test_an_id_or_a_seed_is_read_where_no_other_number_shows_the_decimal_mark(study, tmp_path, row):
    (tmp_path / "next.csv").write_text("id;value;seed\n" + row.format(seed=study.table().seed[3]))
    tell(study, tmp_path / "next.csv")
    assert study.table().value[3] == 7


def test_an_id_and_a_value_are_enough(study):
    tell(study, {"ID": [3], "Value": [0.5]})
    assert study.table().value[3] == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": {1: 17}}, "row 3: there is no trial 17"),
        ({"id": {1: "S-1"}}, "cell A3.*your own numbering"),
        ({"id": {1: 0}}, "row 3: trial 0 is also in .*row 2"),
        ({"seed": {1: 5}}, "another study"),
        ({"status": {1: "done"}}, "cell D3.*blank, but the row is marked as done"),
        ({"n": {0: 2.5}}, "cell C2.*whole number"),
    ],
)
def test_a_muddled_sheet_records_nothing(study, edit, change, message):
    edit(value={0: 1})
    with pytest.raises(ValueError, match=message):
        tell(study, edit(**change))
    assert set(study.table().status) == {"pending"}


def test_a_value_typed_beside_an_old_failed_status_is_not_dropped_in_silence(tmp_path):
    study, path = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize"), tmp_path / "all.csv"
    study.fail(study.ask(), "clogged")
    path.write_text("id,value,status\n0,3.5,failed\n")
    with pytest.warns(UserWarning, match="row 2 is marked as failed or cancelled, so the 'value' there is not used"):
        assert tell(study, path) == {"known": 1}
    path.write_text("id,value,status\n0,3.5,done\n")
    tell(study, path, correct=True)
    assert study.table().value.tolist() == [3.5]
