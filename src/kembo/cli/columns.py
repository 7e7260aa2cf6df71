"""What the columns of a table hold, when no study file says so yet."""

import math
import re
import statistics
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from kembo._checks import is_number
from kembo.space import RESERVED_NAMES
from kembo.tables import Numbers, Table
from kembo.tables.cells import parse_number
from kembo.tables.table import fold

_MOST_OPTIONS = 20
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*([^\d\s.,]+)")
_RECORD_KEEPING = re.compile(
    r"date|datetime|timestamp|notes?|comments?|remarks?|(sample|run|experiment|trial)(id|no\.?|number)"
)


def typed_columns(table: Table, columns: Sequence[int]) -> dict[int, list[Any]]:
    """Numbers where a column is mostly numbers, so that a stray word there is an error; else booleans or text."""
    filled = {column: [row[1][column] for row in table.rows if row[1][column] is not None] for column in columns}
    numeric = [
        column for column, cells in filled.items() if 2 * sum(map(_is_numeric, cells[:1000])) > len(cells[:1000])
    ]
    numbers, typed = Numbers(table, numeric), {}
    for column in columns:
        cells: list[Any] = [row[1][column] for row in table.rows]
        if column in numeric:
            cells = [numbers.read(row, column) for row in table.rows]
            if all(cell is None or (cell.is_integer() and abs(cell) < 2**53) for cell in cells):
                cells = [None if cell is None else int(cell) for cell in cells]
        elif all(fold(cell) in ("true", "false") for cell in filled[column]):
            cells = [None if cell is None else fold(cell) == "true" for cell in cells]
        else:
            cells = [None if cell is None else unicodedata.normalize("NFC", str(cell)) for cell in cells]
            units = {match and match[1] for cell in set(cells) - {None} for match in [_WITH_UNIT.fullmatch(cell)]}
            if len(units) == 1 and None not in units:
                warnings.warn(
                    f"{table.name}: column {table.header[column]!r} has {units.pop()!r} in its cells, so it is read as "
                    "unordered labels; to have numbers, move the unit to the heading",
                    stacklevel=1,
                )
        typed[column] = cells
    return typed


def candidate_rows(table: Table, *, leave_out: Sequence[str]) -> dict[str, list[Any]]:
    results = table.find(leave_out).values()
    names = [name for at, name in enumerate(table.header) if name and at not in results and not is_record_keeping(name)]
    columns = table.find(names)
    typed = typed_columns(table, list(columns.values()))
    for column, cells in typed.items():
        if None in cells:
            raise ValueError(f"{table.place(table.rows[cells.index(None)], column)} is blank; fill it in")
    return {name: typed[column] for name, column in columns.items()}


def is_record_keeping(heading: str) -> bool:
    return fold(heading) in RESERVED_NAMES or bool(_RECORD_KEEPING.fullmatch(fold(heading)))


def counts_rows(cells: list[Any]) -> bool:
    return is_number(cells[0]) and all(cell == cells[0] + row for row, cell in enumerate(cells))


def guess_control(cells: list[Any]) -> dict[str, Any] | str:
    """The keys of a control that covers these settings, or the reason why the column is unlikely to be one."""
    if None in cells:
        return "it has blank cells"
    levels = list(dict.fromkeys(cells))
    if len(levels) == 1:
        return "it never changes"
    if not is_number(levels[0]):
        if len(levels) > _MOST_OPTIONS or len(levels) == len(cells) > 4:
            return "it looks like labels or notes"
        return {"type": "choice", "options": levels}
    if not all(map(math.isfinite, levels)):
        return "it has numbers that are not finite"
    if len(cells) > 10 and cells[0] in (0, 1) and counts_rows(cells):
        return "it only counts the rows"
    levels.sort()
    low, high = levels[0], levels[-1]
    control = {"type": "int" if isinstance(low, int) else "real", "low": low, "high": high}
    gaps = {Decimal(f"{second:.15g}") - Decimal(f"{first:.15g}") for first, second in pairwise(levels)}
    if len(gaps) == 1 and 3 <= len(levels) <= len(cells) / 3:
        control["step"] = type(low)(gaps.pop())
    elif low > 0 and high >= 100 * low and statistics.median(levels) < low + (high - low) / 8:
        control["log"] = True
    return control


def _is_numeric(cell: Any) -> bool:
    return is_number(cell) or (isinstance(cell, str) and any(parse_number(cell, mark) is not None for mark in ".,"))
