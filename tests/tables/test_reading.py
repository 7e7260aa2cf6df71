import csv
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kembo
from kembo.tables import files
from kembo.tables.cells import parse_number

SPACE = {
    "flow_rate": kembo.Real(0, 2000),
    "QAgNO3(%)": kembo.Real(-50, 50),
    "solvent": kembo.Choice(["éther", "water"]),
}
CLEAN = "flow_rate,QAgNO3(%),solvent,value\n1250.5,-12.5,éther,0.21\n830,20.25,water,1.234\n"
RUNS = [[1250.5, -12.5, "éther", 0.21], [830, 20.25, "water", 1.234]]
HEADER, *LINES = CLEAN.splitlines()
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


def imported(table):
    study = kembo.Study(SPACE, direction="minimize")
    study.add_table(table, value="value")
    return study.table()[[*SPACE, "value"]].to_numpy().tolist()


def saved(folder, content, name="lab.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CONTINENTAL,
    "thousands points": CONTINENTAL.replace("1250,5", "1.250,5"),
    "thousands spaces": CONTINENTAL.replace("1250,5", "1\u00a0250,5"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "quoted decimal commas": '"' + CONTINENTAL.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "separator hint": "sep=;\n" + CONTINENTAL,
    "header case and spaces": CLEAN.replace(HEADER, " Flow Rate ,qagno3 (%),SOLVENT,Value "),
    "title": "Trials, spring 2024\nvalue,in grams\n\n" + CLEAN,
    "numbers in the title": "Batch,12,2024,\nml/min,%,name,g\n" + CLEAN,
    "empty rows": f"\n{HEADER}\n,,,\n{LINES[0]}\n\n  \n{LINES[1]}\n,,,\n",
    "extra columns": f'id,{HEADER},notes\nA,{LINES[0]},"one; two,\na, b, c, d, e, f, g"\nB,{LINES[1]},\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other order": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "other spellings": CLEAN.replace("éther", " E\u0301THER").replace("-12.5", "\u22121.25E+01"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_clean_files_runs(tmp_path, text):
    assert imported(saved(tmp_path, text)) == RUNS


REFUSED = {
    "a word": (CLEAN.replace("1.234", "clogged"), "cell D3.*'clogged' is not a number.*'failed'"),
    "a lone decimal comma": (CLEAN.replace("0.21", '"0,21"'), "cell D2.*'0,21' has a decimal comma"),
    "an unquoted decimal comma": (CLEAN.replace("0.21", "0,21"), "row 2 has 5 cells, but the header has 4"),
    "the same, before a blank column": (f"{HEADER},notes\n1,2,water,0,21,\n1,3,water,4,\n", "row 2 has 6 cells"),
    "thousands or decimals": (CLEAN.replace("1.234", '"1,234"'), "cell D3.*could mean 1234 or 1.234"),
    "decimals or thousands": (CONTINENTAL.replace("1,234", "1.234"), "cell D3.*could mean 1234 or 1,234"),
    "a power": (CLEAN.replace("830", "10²"), "cell A3.*not a number"),
    "no header": ("\n".join(LINES), "no header row: row 1"),
    "a header sorted into the middle": (f"{LINES[0]}\n{HEADER}\n{LINES[1]}\n", "row 1 looks like a run.*in row 2"),
    "a header sorted to the end": ("\n".join([*LINES, HEADER]), "row 1 looks like a run.*in row 3"),
    "a missing column": (CLEAN.replace("solvent", "liquid"), "no column 'solvent'.*'liquid'"),
    "a repeated column": (CLEAN.replace("value", "value,value"), "columns D and E are each headed 'value'"),
    "a blank setting": (CLEAN.replace("830", ""), "cell A3.*is blank"),
    "an unknown option": (CLEAN.replace("water", "oil"), "cell C3.*'oil' is not one of"),
    "a totals row": (f"name,{HEADER}\na,{LINES[0]}\nTotal,1,2,water,3\n", "row 3 is a summary"),
    "a row of units": (CLEAN.replace("value", "value\nml/min,%,,g"), "cell D2.*if the row holds units"),
    "a stray quote": (f'{HEADER},notes\n{LINES[0]},"odd\n{LINES[1]},\n', "row 2: a quote"),
    "an unknown status": (f"{HEADER},status\n{LINES[0]},dubious\n", "cell E2.*not a status"),
    "Windows-1252": (CLEAN.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "nothing": ("\n,,\n", "is empty"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause_and_nothing_is_recorded(tmp_path, content, message):
    study = kembo.Study(SPACE, direction="minimize")
    with pytest.raises(ValueError, match=message):
        study.add_table(saved(tmp_path, content), value="value")
    assert study.table().empty


def test_a_workbooks_table_is_found_behind_notes_a_title_and_a_margin(tmp_path):
    rows = [["Spring trials"], [], *([None, *row] for row in [HEADER.upper().split(","), RUNS[0], [], RUNS[1]])]
    assert imported(workbook(tmp_path / "lab.xlsx", notes=[["value", "is in grams"]], runs=rows)) == RUNS


def test_a_workbook_with_two_such_tables_is_refused(tmp_path):
    rows = [HEADER.split(","), *RUNS]
    with pytest.raises(ValueError, match="sheet 'May' and .* sheet 'June' both"):
        imported(workbook(tmp_path / "lab.xlsx", May=rows, June=rows))


@pytest.mark.parametrize(("name", "message"), [("lab.xlsx", "not a workbook"), ("lab.xls", "save it as .xlsx")])
def test_a_file_that_is_no_workbook_says_how_to_save_it(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        imported(saved(tmp_path, CLEAN, name))


def test_tables_in_memory_give_the_files_runs():
    frame = pd.read_csv(io.StringIO(CLEAN))
    for table in (frame, frame.convert_dtypes(), frame.to_dict("list"), frame.iloc[:, ::-1].to_dict("records")):
        assert imported(table) == RUNS


def test_a_frame_without_column_names_is_said_to_have_no_header():
    with pytest.raises(ValueError, match="no header row"):
        imported(pd.DataFrame(np.ones((2, 4))))


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "reader", None)
    with pytest.raises(ValueError, match="more than 200,000 rows"):
        imported(saved(tmp_path, CLEAN + "1,2,water,3\n" * 201_000))


def test_too_many_rows_in_a_workbook_are_refused_before_it_is_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "lab.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<row><c><v>1</v></c></row>" * 201_000)
    with pytest.raises(ValueError, match="more than 200,000 rows"):
        imported(tmp_path / "lab.xlsx")


def test_empty_rows_do_not_count_towards_the_limit(tmp_path):
    assert imported(saved(tmp_path, CLEAN + "\n" * 201_000)) == RUNS


def test_too_many_columns_or_bytes_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="more than 16,384 columns"):
        imported(saved(tmp_path, HEADER + "".join(f",c{i}" for i in range(16_384))))
    with pytest.raises(ValueError, match="more than 200,000,000 cells"):
        imported(saved(tmp_path, HEADER + "".join(f",c{i}" for i in range(16_000)) + "\n1,2,water,3" * 13_000))
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than 100 MB"):
        imported(tmp_path / "huge.csv")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than"):
        imported(workbook(tmp_path / "lab.xlsx", runs=RUNS))


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["", ",", ".17e", ",.3f"]))
def test_a_number_reads_the_same_in_either_convention(number, style):
    text = format(number, style)
    assert parse_number(text, ".") == float(text.replace(",", ""))
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == float(text.replace(",", ""))
