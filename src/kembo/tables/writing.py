"""Trials as a sheet to fill in. Text stays text, and no file is overwritten."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kembo._files import whole_file
from kembo._warn import warn
from kembo.errors import InputError
from kembo.runs.frame import state_column
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger
from kembo.tables.cells import spellings
from kembo.tables.comparing import measured_state
from kembo.tables.files import FORMULA_STARTS, MAX_BYTES, MAX_COLUMNS, check_bytes, check_shape
from kembo.tables.table import listed
from kembo.tables.text import LONGEST_CELL, heading_for, note_for


def check_new_sheet(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path.name}: a sheet's name must end in .xlsx, .csv or .tsv")
    if path.exists():
        raise InputError(f"{path} already exists and may hold results; choose another name")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")


def trial_rows(ledger: Ledger, ids: Iterable[int], *, value: str, state: Sequence[str] = ()) -> list[list[Any]]:
    """A header, then a row a trial. A pending trial's status is left blank, so that an old copy can never reopen it."""
    history, inputs = ledger.history, ledger.space.parameters | ledger.context.variables
    states = list(dict.fromkeys([*state, *history.state_names]))
    headings = [state_column(name, (*inputs, value)) for name in states]
    rows: list[list[Any]] = [["id", *map(heading_for, [*inputs, value, *headings]), "status", "reason", "seed"]]
    cells = {name: spellings(each._options) for name, each in inputs.items() if each._options}
    for id in ids:
        ending = ledger.endings.get(id, {})
        numbers = [*history.points[id].tolist(), *history.contexts[id].tolist()]
        given = ledger.space.decode(history.points[id]) | ledger.context.decode(history.contexts[id])
        settings = [
            cells[name][int(number)] if name in cells and name in given else given.get(name)
            for name, number in zip(inputs, numbers, strict=True)
        ]
        reason = note_for(ending["reason"]) if "reason" in ending else None
        status = Status(history.status[id]).name.lower() if ending else None
        measured = map(measured_state(ending).get, states)
        rows.append([id, *settings, ending.get("value"), *measured, status, reason, ledger.seed_used(id)])
    return rows


def write_sheet(path: Path, rows: list[list[Any]]) -> None:
    check_new_sheet(path)
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and len(rows[0]) > MAX_COLUMNS:
        raise InputError(f"{path.name}: a workbook holds at most {MAX_COLUMNS:,} columns; write a .csv instead")
    if long := next((cell for row in rows for cell in row if isinstance(cell, str) and len(cell) > LONGEST_CELL), None):
        raise InputError(f"{path.name}: a cell holds at most {LONGEST_CELL:,} characters; shorten {listed([long])}")
    with whole_file(path, overwrite=False) as file:
        size = file.write(_workbook(rows) if suffix == ".xlsx" else _text(rows, "," if suffix == ".csv" else "\t"))
    try:
        check_shape(path.name, len(rows) - 1, len(rows[0]))
        check_bytes(path.name, size, MAX_BYTES)
    except InputError as error:
        warn(f"this sheet is whole, but too large to be told as it is: {error}")


def _text(rows: list[list[Any]], separator: str) -> bytes:
    def escaped(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        cell = re.sub(r"\r\n?|\n", " ", cell.strip())
        return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell

    text = io.StringIO()
    # Text is quoted, since a spreadsheet set to another separator would start a new cell, and a formula, inside it.
    risky = any(isinstance(cell, str) and set(cell) & set(",;\t") for row in rows for cell in row)
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL)
    writer.writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def _workbook(rows: list[list[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Trials")
    sheet.freeze_panes = "B2"
    for column, heading in enumerate(rows[0], 1):
        sheet.column_dimensions[get_column_letter(column)].width = min(max(len(heading) + 3, 13), 40)
    if rows[0][-3:-2] == ["status"]:
        statuses = DataValidation(type="list", formula1='"done,failed,cancelled,pending"', allow_blank=True)
        letter = get_column_letter(len(rows[0]) - 2)
        statuses.add(f"{letter}2:{letter}{len(rows) + 100}")
        sheet.data_validations.append(statuses)

    def typed(content: Any, *, bold: bool) -> Any:
        if not isinstance(content, str):
            return content
        cell = WriteOnlyCell(sheet, content)
        cell.data_type, cell.quotePrefix = "s", True  # the prefix keeps it text when someone edits the cell
        if bold:
            cell.font = Font(bold=True)
        return cell

    for number, row in enumerate(rows):
        sheet.append([typed(content, bold=number == 0) for content in row])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
