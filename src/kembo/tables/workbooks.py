"""An xlsx file's sheets as grids, with a mark on each cell that does not hold what it shows."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

from kembo.errors import InputError
from kembo.tables import files
from kembo.tables.durations import MINUTE, Clock, seconds_in
from kembo.tables.files import HEADER_ROWS, MAX_BYTES, Grid, Row, check_bytes, check_rows, grid

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
# Libraries that cannot calculate ask for this, and store 0 or nothing. A spreadsheet drops it when it saves.
_UNCALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_STRICT = b"purl.oclc.org/ooxml/spreadsheetml"


class Percent(float):
    """A fraction that its cell shows as a percentage."""


class Uncalculated(str):
    """A formula whose result was never saved."""


def sheets(path: Path) -> list[Grid]:
    check_bytes(path.name, path.stat().st_size, MAX_BYTES)
    data, most = path.read_bytes(), files.MAX_UNPACKED_BYTES
    rows, has_formulas, settings = 0, False, b""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(part.file_size for part in archive.infolist())
            for name in archive.namelist() if size <= most else ():
                if "worksheets/" in name:
                    part = archive.read(name)
                    # Parsing is a hundred times slower than this count, and a sheet's stated size includes empty rows.
                    rows = max(rows, sum(b"</v>" in row or b"</is>" in row for row in part.split(b"</row>")))
                    has_formulas = has_formulas or bool(_FORMULA.search(part))
                elif name.endswith("workbook.xml"):
                    settings = archive.read(name)
    except Exception as error:
        raise _damaged(path) from error
    if size > most:
        raise InputError(f"{path.name} unpacks to more than {most / 1e6:g} MB, the limit; split it")
    check_rows(path.name, rows - HEADER_ROWS)
    if _STRICT in settings:
        raise InputError(f"{path.name} is a Strict Open XML workbook; save it again as 'Excel Workbook (.xlsx)'")
    visible, doubted = _visible(path, data, results=True), bool(_UNCALCULATED.search(settings))
    twins = _visible(path, data, results=False) if has_formulas else repeat(None)
    return [
        grid(
            f"{path.name}, sheet {sheet.title!r}" if len(visible) > 1 else path.name,
            None,
            _rows(path, sheet, twin, doubted),
        )
        for sheet, twin in zip(visible, twins, strict=False)
    ]


def _visible(path: Path, data: bytes, *, results: bool) -> list[Any]:
    """The sheets, with either the formulas or their results."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not affect the cells
        try:
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results)
        except Exception as error:
            raise _damaged(path) from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _rows(path: Path, sheet: Any, formulas: Any, doubted: bool) -> Iterator[Row]:
    try:
        twins = repeat(()) if formulas is None else formulas.iter_rows()
        for number, (cells, sources) in enumerate(zip(sheet.iter_rows(), twins, strict=False), 1):
            contents = list(map(_content, cells))
            for column, (cell, source) in enumerate(zip(cells, sources, strict=False)):
                is_empty = cell.value is None and cell.data_type != "str"  # "str" is a result of ""
                if source.data_type == "f" and (is_empty or (doubted and cell.value == 0)):
                    contents[column] = Uncalculated("=")
            yield number, contents
    except Exception as error:
        raise _damaged(path) from error


def _content(cell: Any) -> Any:
    content = cell.value
    if isinstance(content, str):
        return content.strip() or None
    if type(content) in (int, float):
        return Percent(content) if "%" in _format(cell) else content
    seconds = seconds_in(content)
    is_clock = seconds is not None and not seconds % MINUTE and "h" in _format(cell) and "s" not in _format(cell)
    return Clock(seconds=seconds or 0) if is_clock else content


def _format(cell: Any) -> str:
    try:
        return _codes(cell.number_format)
    except IndexError:  # some programs leave out the styles that their cells refer to
        return ""


@cache
def _codes(number_format: str | None) -> str:
    """What is in quotes, or after a backslash, is only text. So is a locale."""
    return re.sub(r'"[^"]*"|[\\_*].|\[\$[^]]*]', "", number_format or "").lower()


def _damaged(path: Path) -> InputError:
    return InputError(f"{path.name} is damaged, has a password or is not a workbook; save it again as .xlsx")
