"""The observed data, from a table."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from kembo._arrays import Vector
from kembo._warn import warn
from kembo.errors import InputError
from kembo.inference.dates import find_moments
from kembo.inference.times import Times, checked
from kembo.tables import Numbers, Table, read_table
from kembo.tables.entries import is_summary
from kembo.tables.files import Row

_REMEDY = "if that reading is missing, leave it blank"
_UNTIMED = "If the simulator gives one reading for each row, in the table's order, write time = false under [observed]"


def read_observed(
    path: Path, names: Sequence[str], time: str | Literal[False] | None = None
) -> tuple[dict[str, Vector | float], Times | None]:
    """Each column's readings, in the table's order, or its number if there is one row; and the rows' times.

    A blank cell is NaN. The column of times is sought, unless `time` names it or is False.
    """
    if len(set(names)) < len(names):
        raise InputError("the observed columns must each be listed once")
    table = read_table(path, expect=names)
    found = table.find(names)
    table.require(found, names)
    rows, numbers = _readings(table, list(found.values())), Numbers(table, found.values())
    data: dict[str, Vector | float] = {}
    for name, column in found.items():
        cells = [numbers.read(row, column, _REMEDY) for row in rows]
        readings = np.array(cells, dtype=float)
        if np.isnan(readings).all():
            raise InputError(f"{table.name}: the column {name!r} has no readings")
        if np.isinf(readings).any():
            raise InputError(f"{table.place(rows[np.isinf(readings).argmax()], column)} is infinite; leave it blank")
        data[name] = readings if len(rows) > 1 else float(readings[0])
    for remark in numbers.remarks:
        warn(remark)
    return data, None if time is False or len(rows) == 1 else _times(table, rows, {*found.values()}, time)


def _times(table: Table, rows: list[Row], taken: set[int], name: str | None) -> Times | None:
    columns = {heading: at for at, heading in enumerate(table.header) if heading and at not in taken}
    if name:
        table.require(columns := table.find([name]), [name])
    cells = {heading: [row[1][at] for row in rows] for heading, at in columns.items()}
    if (moments := find_moments(cells, any_heading=bool(name))) is None:
        if name:
            raise InputError(f"{table.name}: the column {name!r} holds neither dates nor numbers")
        return None
    return Times(checked(moments, table.name, _UNTIMED), forward=bool(name), remedy=_UNTIMED)


def _readings(table: Table, columns: list[int]) -> list[Row]:
    """A reading is known by its place, so a row that may or may not be one is refused."""
    rows = table.rows
    if len(rows) > 1 and is_summary(rows[-1]) and not any(map(is_summary, rows[:-1])):
        raise InputError(
            f"{table.place(rows[-1])} seems to sum up the rows above it; delete it, or if it is a reading, rename it"
        )
    is_blank = len(rows) > 1 and all(rows[-1][1][column] is None for column in columns)
    if is_blank and _pattern(rows[-1]) not in map(_pattern, rows[:-1]):
        raise InputError(
            f"{table.place(rows[-1])} has no readings, and seems to be a note; delete it, or if its readings are "
            "missing, write nan there"
        )
    if sum(map(bool, table.header)) == len(columns):
        for before, after in pairwise([table.header_row, *(number for number, _ in rows)]):
            if after > before + 1:
                raise InputError(
                    f"{table.name}, row {after - 1} is empty; if its readings are missing, write nan there, and "
                    "otherwise delete it"
                )
    return rows


def _pattern(row: Row) -> str:
    """The form of the row's first entry: the same for "day 9" and "day 10"."""
    label = str(next((cell for cell in row[1] if cell is not None), ""))
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d[\d.,]*", "0", label))
