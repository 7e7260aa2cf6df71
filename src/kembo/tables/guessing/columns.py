"""What the columns of a table hold, when no study file says so yet."""

import math
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

from kembo._warn import warn
from kembo.errors import InputError
from kembo.space import Choice, Int, Parameter, Real
from kembo.tables.cells import Numbers, is_missing, is_numeric, is_quantity
from kembo.tables.durations import is_surely_duration, seconds_in
from kembo.tables.entries import is_summary
from kembo.tables.guessing.headings import is_record_keeping
from kembo.tables.table import Table, fold

FEWEST_ROWS = 5  # to judge a column by its pattern
_JUDGED = 1000  # cells, by which a column's type is judged
_SHORTEST_WORD = 4  # letters; below that, case may matter, as in Co and CO
_DASHES = re.compile(r"[-\u2010-\u2015\u2212/?.]+")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*([^\d\s.,]+)")


@dataclass(frozen=True)
class Column:
    name: str
    position: int
    cells: list[Any]  # None where blank, or no number among numbers
    is_numeric: bool
    is_duration: bool

    @cached_property
    def levels(self) -> list[Any]:
        return [cell for cell in dict.fromkeys(self.cells) if cell is not None]

    @cached_property
    def spacing(self) -> Decimal | None:
        """Of numbers whose levels are evenly spaced."""
        gaps = {Decimal(f"{high:.15g}") - Decimal(f"{low:.15g}") for low, high in pairwise(sorted(self.levels))}
        return gaps.pop() if len(gaps) == 1 else None

    @property
    def is_stepped(self) -> bool:
        return 3 <= len(self.levels) <= len(self.cells) / 3 and bool(self.spacing)

    @cached_property
    def steps(self) -> list[float]:
        """From each row to the next, in a full column of whole numbers or of times."""
        if None in self.cells or not (self.is_duration or all(type(cell) is int for cell in self.cells)):
            return []
        return [second - first for first, second in pairwise(self.cells)]


def typed_rows(table: Table, *, leave_out: Sequence[str] = ()) -> dict[str, list[Any]]:
    """Numbers where a column is mostly numbers, so that a stray word there is an error; else booleans or text."""
    results = table.find(leave_out).values()
    names = [name for at, name in enumerate(table.header) if name and at not in results and not is_record_keeping(name)]
    columns = table.find(names)
    numeric = [at for at in columns.values() if _mostly(is_numeric, [row[1][at] for row in table.rows])]
    numbers, typed = Numbers(table, numeric), {}
    for name, at in columns.items():
        cells = _whole([numbers.read(row, at) for row in table.rows]) if at in numeric else _words(table, at)
        if None in cells:
            raise InputError(f"{table.place(table.rows[cells.index(None)], at)} is blank; fill it in")
        typed[name] = cells
    rows = len(table.rows)
    while rows > 2 and is_summary(table.rows[rows - 1]):
        rows -= 1
    amounts = [typed[name] for name, at in columns.items() if at in numeric]
    if rows < len(table.rows) and _sums_up(amounts, rows):
        warn(f"{table.place(table.rows[rows])} only sums up the rows above it, so it is left out; delete it")
        return {name: cells[:rows] for name, cells in typed.items()}
    return typed


def _sums_up(columns: list[list[float]], row: int) -> bool:
    """Whether the row holds totals or averages. Its first word is no proof, since "mean" and "sum" may be options."""
    return any(cells[row] not in cells[:row] for cells in columns) and all(
        any(math.isclose(cells[row], sum(cells[:row]) / count, rel_tol=0.01) for count in (1, row)) for cells in columns
    )


def read_columns(table: Table, names: Sequence[str]) -> dict[str, Column]:
    """As for candidates, but for a table that nobody has tidied: what cannot be read is a gap, not an error."""
    positions = table.find(names)
    raw = {at: [row[1][at] for row in table.rows] for at in positions.values()}
    filled = {at: [c for c in cells if not (_DASHES.fullmatch(str(c)) or is_missing(c))] for at, cells in raw.items()}
    numeric = [at for at, cells in filled.items() if _holds_quantities(table.header[at], cells)]
    numbers, columns = Numbers(table, numeric), {}
    for name, at in positions.items():
        if at in numeric:
            cells: list[Any] = [None] * len(table.rows)
            for place, row in enumerate(table.rows):
                try:
                    number = numbers.read(row, at, limits=True)
                    cells[place] = number if number is not None and math.isfinite(number) else None
                except InputError:
                    if is_quantity(row[1][at]):  # so it is ambiguous, and a guess could be far out
                        raise
            cells = _whole(cells)
        else:
            cells = _one_spelling(_words(table, at))
        is_duration = at in numeric and _mostly(lambda cell: seconds_in(cell) is not None, filled[at])
        columns[name] = Column(name, at, cells, at in numeric, is_duration)
    return columns


def distinct_rows(columns: Mapping[str, Column]) -> dict[str, Sequence[Any]]:
    """By column. Repeats of a run are no further evidence of a tie."""
    rows = dict.fromkeys(zip(*(column.cells for column in columns.values()), strict=True))
    return dict(zip(columns, zip(*rows, strict=True), strict=True))


def guess_control(column: Column, descriptors: Sequence[Column] = ()) -> Parameter:
    """One that covers these settings."""
    if not column.is_numeric:
        rows = {option: {each.name: each.cells[at] for each in descriptors} for at, option in enumerate(column.cells)}
        return Choice(column.levels, descriptors=rows if descriptors else None)
    levels = sorted(column.levels)
    low, high = levels[0], levels[-1]
    kind = Int if isinstance(low, int) else Real
    if column.is_stepped:
        return kind(low, high, step=type(low)(column.spacing))
    return kind(low, high, log=low > 0 and high >= 100 * low and statistics.median(levels) < low + (high - low) / 8)


def guess_condition(column: Column, *, is_label: bool) -> Parameter:
    """A reading is real even if it has been whole so far, and batch 3 does not lie between batches 2 and 4."""
    if all(map(is_missing, column.levels)):
        raise InputError(f"column {column.name!r} is empty, so it shows no range; add that condition by hand")
    if is_label or not column.is_numeric:
        return Choice([level for level in column.levels if not is_missing(level)])
    low, high = min(column.levels), max(column.levels)
    reach = 0 if low < high else abs(low) / 2 or 1
    return Real(low - reach, high + reach)


def _holds_quantities(heading: str, cells: list[Any]) -> bool:
    durations = [cell for cell in cells[:_JUDGED] if seconds_in(cell) is not None]
    return _mostly(
        is_numeric if durations and not any(is_surely_duration(cell, heading) for cell in durations) else is_quantity,
        cells,
    )


def _mostly(test: Callable[[Any], bool], cells: list[Any]) -> bool:
    judged = [cell for cell in cells if cell is not None][:_JUDGED]
    return 2 * sum(map(test, judged)) > len(judged)


def _whole(numbers: list[Any]) -> list[Any]:
    if all(number is None or (number.is_integer() and abs(number) < 2**53) for number in numbers):
        return [None if number is None else int(number) for number in numbers]
    return numbers


def _words(table: Table, column: int) -> list[Any]:
    """Booleans or text."""
    cells = [row[1][column] for row in table.rows]
    words = {unicodedata.normalize("NFC", str(cell)) for cell in cells if cell is not None}
    if all(fold(word) in ("true", "false") for word in words):
        return [None if cell is None else fold(cell) == "true" for cell in cells]
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, words)}
    if len(units) == 1 and None not in units:
        warn(
            f"{table.name}: column {table.header[column]!r} has {units.pop()!r} in its cells, so it is read as "
            "unordered labels; to have numbers, move the unit to the heading"
        )
    return [None if cell is None else unicodedata.normalize("NFC", str(cell)) for cell in cells]


def _one_spelling(cells: list[Any]) -> list[Any]:
    """Water and WATER become whichever is commonest. `tell` matches the others to it."""
    usual: dict[Any, Any] = {}
    spellings = {}
    counts = Counter(cells)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], str(cell).isupper() or not str(cell).isascii())):
        is_word = isinstance(cell, str) and fold(cell).isalpha() and len(fold(cell)) >= _SHORTEST_WORD
        spellings[cell] = usual.setdefault(fold(cell), cell) if is_word or fold(cell) in ("yes", "no") else cell
    return [spellings[cell] for cell in cells]
