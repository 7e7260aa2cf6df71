"""Numbers and options, as people and spreadsheets spell them."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from kembo._checks import is_number
from kembo.errors import InputError
from kembo.runs.censored import Censored, StoredNumber, between, bounds_in, nominal
from kembo.runs.trials import SEEDS
from kembo.space.parameters import Option
from kembo.tables.durations import MINUTE, may_be_minutes_and_seconds, seconds_in, unit_in
from kembo.tables.files import Row
from kembo.tables.table import Table, fold, listed
from kembo.tables.text import note_for, quoted
from kembo.tables.workbooks import Percent

_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(?:(?P<grouped>[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)|\d*)"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
# As R, Excel, pandas, databases, SAS, JMP and Minitab write it. "None" and "ND" may mean that nothing was found.
_MISSING = re.compile(r"\s*(#?n[/.]?a\.?|<na>|null|missing|[.•*])\s*", re.IGNORECASE)
FAR_LARGER = 10  # a number this many times a column's fractions is nearer to the percentages that the column shows
_PLAIN = "a plain number"


def parse_number(text: str, mark: str) -> float | None:
    """The number that the text spells if `mark` is the decimal mark; None if it spells none."""
    if not text.isascii():
        if any(unicodedata.category(letter) == "No" for letter in text):  # 10² must not become 102
            return None
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    text = text.strip()
    if not (match := _SPELLINGS[mark].fullmatch(text)):
        return float(text) if _NOT_FINITE.fullmatch(text) else None
    if match["grouped"]:
        text = text.replace(match["grouped"], re.sub(r"\D", "", match["grouped"]), 1)
    return float(text.replace(mark, "."))


def is_missing(cell: Any) -> bool:
    """Whether it is some program's word for a blank."""
    return isinstance(cell, str) and bool(_MISSING.fullmatch(cell))


def is_numeric(cell: Any) -> bool:
    """Whether the cell is a plain number, with either decimal mark."""
    return is_number(cell) or (isinstance(cell, str) and any(parse_number(cell, mark) is not None for mark in ".,"))


def is_quantity(cell: Any) -> bool:
    """Whether it is a number, a limit on one or a duration."""
    cell = _limit_in(cell) or cell
    return is_numeric(cell) or seconds_in(cell) is not None


def _limit_in(cell: Any) -> str | None:
    """The 0.05 of <0.05."""
    bounds = list(bounds_in(cell).values())
    return bounds[0] if len(bounds) == 1 else None


def seed_in(cell: Any) -> int | str | None:
    """A seed such as trials have, or else any other label as text. A spreadsheet may have respelled a whole number."""
    text = "" if cell is None or is_missing(cell) else " ".join(note_for(str(cell)).split())
    if re.fullmatch(r"[1-9]\d{0,2}([., '’]\d{3})+", text) and isinstance(cell, str):
        text = re.sub(r"\D", "", text)
    if whole := re.fullmatch(r"(\d{1,40})([.,]0+)?", text):
        return number if (number := int(whole[1])) < SEEDS else str(number)
    return text or None


def percentages(table: Table, column: int) -> list[Row]:
    """The rows whose cell is shown as a percentage."""
    return [row for row in table.rows if isinstance(row[1][column], Percent)] if table.file else []


def shown_as_percent(table: Table, row: Row, column: int, clash: str, *, is_stated: bool = True) -> str:
    fraction = row[1][column]
    return (
        f"{table.place(row, column)} shows {100 * fraction:.12g}% and so holds {fraction:.12g}, but {clash}; "
        + "write the study's numbers as fractions, such as 0.05 for 5%, or " * is_stated
        + "write the cells as plain numbers on the study's scale, with no % format"
    )


class Numbers:
    """Reads the numbers in some columns of a table, which must all use one decimal mark.

    A percentage or a duration may be on another scale than a plain number, so one column cannot hold both.
    """

    def __init__(self, table: Table, columns: Iterable[int]) -> None:
        self._table = table
        self._witness: dict[str, tuple[Row, int]] = {}  # a cell that can be read with this mark only
        self._grouped = False  # whether any cell, such as 1,234.5, shows that thousands are marked
        self._forms: dict[int, tuple[str, Row]] = {}  # of each column, and the first row in that form
        self._remarks: dict[tuple[int, str], str] = {}
        votes = {".": 0, ",": 0}
        for column in columns:
            for row in table.rows:
                if mark := self._only_mark(row[1][column]):
                    votes[mark] += 1
                    self._witness.setdefault(mark, (row, column))
        usual = "," if table.separator == ";" else "."
        self._mark = max(votes, key=lambda mark: (votes[mark], mark == usual))
        if votes["."] and table.separator not in (";", "\t"):
            self._mark = "."

    def _only_mark(self, cell: Any) -> str | None:
        if not isinstance(cell, str):
            return "." if isinstance(cell, float) and cell % 1 else None
        cell = _limit_in(cell) or cell
        if "," not in cell:  # the usual cases are settled without parsing
            if "." not in cell:
                return None
            if cell.count(".") == 1 and self._witness.keys() == {"."}:
                return "."
        marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
        if len(marks) != 1:
            return None
        self._grouped |= ("," if marks == ["."] else ".") in cell
        return marks[0]

    @property
    def remarks(self) -> list[str]:
        """Once for each column, what was assumed in reading it."""
        return list(self._remarks.values())

    def read(self, row: Row, column: int, remedy: str = "correct it", *, limits: bool = False) -> float | None:
        """None for a blank cell, or one such as NA. With `limits`, a cell such as <0.05 is taken at its limit."""
        cell = row[1][column]
        if limits and _limit_in(cell) and (bound := self.result(row, column, remedy)):
            self._remark(row, column, "a limit", f"is {cell!r}, which is taken at the limit, as {nominal(bound):.12g}")
            return nominal(bound)
        return self._number(row, column, cell, remedy)

    def result(self, row: Row, column: int, remedy: str) -> StoredNumber | None:
        """A value or a state, which may be censored."""
        cell = row[1][column]
        if not (bounds := bounds_in(str(cell) if isinstance(cell, Censored) else cell)):
            return self._number(row, column, cell, remedy)
        remedy = "write the limit as a number, such as <0.05"
        numbers = {end: self._number(row, column, text, remedy) for end, text in bounds.items()}
        try:
            return between(**numbers)
        except ValueError:
            raise InputError(
                f"{self._table.place(row, column)}: {cell!r} bounds no number; write it as <0.05, >18 or 2 to 5"
            ) from None

    def _number(self, row: Row, column: int, cell: Any, remedy: str) -> float | None:
        if cell is None or (isinstance(cell, str) and not cell.strip()) or is_missing(cell):
            return None
        if is_number(cell) or isinstance(cell, bool | Decimal):
            number, form = float(cell), "a percentage" if isinstance(cell, Percent) else _PLAIN
            if form != _PLAIN:
                self._remark(row, column, form, f"shows {100 * number:.12g}%, which is read as {number:.12g}")
        elif (seconds := seconds_in(cell)) is not None:
            number, form = self._duration(row, column, cell, seconds)
        else:
            number, form = self._parsed(row, column, str(cell), remedy), _PLAIN
        if number and self._forms.setdefault(column, (form, row))[0] != form:
            (odd, odd_row), (_, other) = sorted([self._forms[column], (form, row)], key=lambda each: each[0] == _PLAIN)
            raise InputError(
                f"{self._table.place(odd_row, column)} is shown as {odd}, but row {other[0]} is not, so their scales "
                "may differ; write the whole column one way"
            )
        return number

    def _remark(self, row: Row, column: int, kind: str, text: str) -> None:
        if (column, kind) not in self._remarks:
            self._remarks[column, kind] = f"{self._table.place(row, column)} {text}, and likewise any others there"

    def _duration(self, row: Row, column: int, cell: Any, seconds: float) -> tuple[float, str]:
        heading = self._table.header[column]
        if may_be_minutes_and_seconds(cell, heading):
            raise InputError(
                f"{self._table.place(row, column)}: {str(cell)!r} could be hours and minutes, or minutes and seconds; "
                "write or format it as h:mm:ss, or write it as a number"
            )
        if unit := unit_in(heading):
            return seconds / unit, _PLAIN
        self._remark(row, column, "a duration", f"is {str(cell)!r}, which is read as {seconds / MINUTE:.6g} minutes")
        return seconds / MINUTE, "a duration"

    def _parsed(self, row: Row, column: int, text: str, remedy: str) -> float:
        other = "," if self._mark == "." else "."
        number = parse_number(text, self._mark)
        if number is not None and (other not in text or self._grouped or parse_number(text, other) is None):
            return number
        place = self._table.place(row, column)
        if (otherwise := parse_number(text, other)) is None:
            if is_numeric(text.removesuffix("%")):
                remedy = "write the whole column without the % sign, on the scale that the study uses"
            raise InputError(f"{place}: {listed([str(row[1][column])])} is not a number; {remedy}")
        if number is not None:
            raise InputError(
                f"{place}: {text!r} could mean {number:.15g} or {text.replace(other, self._mark)}; "
                "write it as one of those"
            )
        if self._mark not in self._witness:  # it was only presumed, and this column had no vote, as ids have none
            return otherwise
        witness_row, witness_column = self._witness[self._mark]
        raise InputError(
            f"{place}: {text!r} has a decimal {'comma' if other == ',' else 'point'}, but row {witness_row[0]} "
            f"has {witness_row[1][witness_column]!r}; use one decimal mark throughout"
        )


def spellings(options: Sequence[Option]) -> list[Option]:
    """The cell for each option. Text is put in quotes if it would be trimmed, or taken for another option."""
    others = _Lookalikes([option for option in options if not isinstance(option, str)])

    def spell(option: Option) -> Option:
        if not isinstance(option, str):
            return "None" if option is None else option
        safe = option == option.strip() and option.isprintable() and option[:1] not in ("", '"')
        return option if safe and not others.of(option) else quoted(option)

    return list(map(spell, options))


class Options:
    """Reads the cells of a choice."""

    def __init__(self, table: Table, options: Sequence[Option]) -> None:
        self._table, self._options = table, options
        self._spelled = dict(zip(map(str, spellings(options)), options, strict=True))
        self._typed = {} if table.file else {(type(option), option): option for option in options}

    @cached_property
    def _lookalikes(self) -> "_Lookalikes":
        return _Lookalikes(self._options)

    def has(self, text: str) -> bool:
        return text in self._spelled or bool(self._lookalikes.of(text))

    def read(self, row: Row, column: int) -> Option:
        cell = row[1][column]
        if isinstance(cell, Option) and (type(cell), cell) in self._typed:
            return self._typed[type(cell), cell]
        text = "" if cell is None else str(cell)
        if text not in self._spelled:
            found: list[Option] = (
                self._lookalikes.of(text) if text else [o for o in self._options if o is None or o == ""]
            )
            if text and not all(isinstance(option, str) for option in found):  # such text would have had quotes
                found = [option for option in found if not isinstance(option, str)]
            if len(found) != 1:
                raise InputError(
                    f"{self._table.place(row, column)}: {listed([text]) if text else 'a blank'} "
                    f"{'could be any' if found else 'is not one'} of {listed(found or self._options)}; "
                    "correct it, or add the option to the study"
                )
            self._spelled[text] = found[0]
        return self._spelled[text]


class _Lookalikes:
    """Finds the options that a spreadsheet, or a hurried typist, might have turned into some text."""

    _ROUNDING = 1e-8  # a spreadsheet may keep only nine digits

    def __init__(self, options: Sequence[Option]) -> None:
        self._options = options
        self._by_text: dict[str, list[int]] = {}
        self._sizes: dict[int, float] = {}
        for position, option in enumerate(options):
            self._by_text.setdefault(fold(option), []).append(position)
            size = parse_number(option, ".") if isinstance(option, str) else option if is_number(option) else None
            if size is not None and not math.isnan(size):
                self._sizes[position] = size
        self._by_size = sorted(self._sizes, key=self._sizes.__getitem__)

    def of(self, text: str) -> list[Option]:
        if not self._options:
            return []
        found = self._by_text.get(fold(text), [])
        number = next((number for mark in ".," if (number := parse_number(text, mark)) is not None), math.nan)
        if not math.isnan(number):  # numbers are compared by size alone
            low, high = sorted([number * (1 - self._ROUNDING), number * (1 + self._ROUNDING)])
            size = self._sizes.__getitem__
            near = self._by_size[
                bisect_left(self._by_size, low, key=size) : bisect_right(self._by_size, high, key=size)
            ]
            found = sorted([*near, *(position for position in found if position not in self._sizes)])
        return [self._options[position] for position in found]
