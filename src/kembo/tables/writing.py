"""Trials as a sheet to fill in. Text stays text, and no file is overwritten."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kembo._files import whole_file
from kembo.runs.frame import state_column
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger
from kembo.space import Choice
from kembo.tables.answers import named_state
from kembo.tables.cells import spell
from kembo.tables.files import FORMULA_STARTS


def check_new_sheet(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise ValueError(f"{path.name}: a sheet's name must end in .xlsx, .csv or .tsv")
    if path.exists():
        raise ValueError(f"{path} already exists and may hold results; choose another name")
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")


def trial_rows(ledger: Ledger, ids: Iterable[int], *, value: str, state: Sequence[str] = ()) -> list[list[Any]]:
    """A header, then a row a trial. A pending trial's status is left blank, so that an old copy can never reopen it."""
    space, states = ledger.space, list(dict.fromkeys([*state, *ledger.history.state_names]))
    headings = [state_column(name, (*space.names, value)) for name in states]
    rows: list[list[Any]] = [["id", *space.names, value, *headings, "status", "reason", "seed"]]
    for id in ids:
        trial, ending = ledger.trial(id), ledger.endings.get(id, {})
        settings = [
            spell(trial.params[name], each.options) if isinstance(each, Choice) else trial.params[name]
            for name, each in space.parameters.items()
        ]
        status = Status(ledger.history.status[id]).name.lower() if ending else None
        seed = None if ledger.asks[id]["origin"] == "import" else trial.seed
        measured = map(named_state(ending).get, states)
        rows.append([id, *settings, ending.get("value"), *measured, status, ending.get("reason"), seed])
    return rows


def write_sheet(path: Path, rows: list[list[Any]]) -> None:
    check_new_sheet(path)
    suffix = path.suffix.lower()
    with whole_file(path, overwrite=False) as file:
        file.write(_workbook(rows) if suffix == ".xlsx" else _text(rows, "," if suffix == ".csv" else "\t"))


def _text(rows: list[list[Any]], separator: str) -> bytes:
    def escaped(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        cell = " ".join(cell.strip().splitlines())
        return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell

    text = io.StringIO()
    # Text is quoted, since a spreadsheet set to another separator would start a new cell, and a formula, inside it.
    risky = any(isinstance(cell, str) and set(cell) & set(",;\t") for row in rows for cell in row)
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL)
    writer.writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def _workbook(rows: list[list[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Trials")
    sheet.freeze_panes = "B2"
    for column, heading in enumerate(rows[0], 1):
        sheet.column_dimensions[get_column_letter(column)].width = min(max(len(heading) + 3, 13), 40)
    statuses = DataValidation(type="list", formula1='"done,failed,cancelled,pending"', allow_blank=True)
    letter = get_column_letter(len(rows[0]) - 2)
    statuses.add(f"{letter}2:{letter}{len(rows) + 100}")
    sheet.data_validations.append(statuses)

    def typed(content: Any, *, bold: bool) -> Any:
        if not isinstance(content, str):
            return content
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", content))
        cell.data_type, cell.quotePrefix = "s", True  # the prefix keeps it text when someone edits the cell
        if bold:
            cell.font = Font(bold=True)
        return cell

    for number, row in enumerate(rows):
        sheet.append([typed(content, bold=number == 0) for content in row])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
