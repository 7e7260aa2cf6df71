"""A table of numbers that describe a choice's options."""

from collections import defaultdict
from collections.abc import Sequence

from kembo.errors import InputError
from kembo.space.parameters import Option
from kembo.tables.cells import Numbers, Options, is_missing, is_numeric
from kembo.tables.files import Row
from kembo.tables.guessing.headings import is_record
from kembo.tables.table import Table, listed


def descriptors_in(table: Table, options: Sequence[Option]) -> list[dict[str, float | None]]:
    """A row for each option. Rows of other options, records, and columns of text such as a formula are passed over."""
    naming, rows = _rows_of(table, options)

    def is_descriptor(at: int, name: str) -> bool:
        cells = [cell for row in rows if (cell := row[1][at]) is not None and not is_missing(cell)]
        return bool(name) and at != naming and not is_record(name) and 2 * sum(map(is_numeric, cells)) >= len(cells) > 0

    columns = table.find([name for at, name in enumerate(table.header) if is_descriptor(at, name)])
    if not columns:
        raise InputError(f"{table.name} has no column of numbers beside the options")
    numbers, remedy = Numbers(table, columns.values()), "leave it blank if it is not known"
    return [{name: numbers.read(row, at, remedy) for name, at in columns.items()} for row in rows]


def _rows_of(table: Table, options: Sequence[Option]) -> tuple[int, list[Row]]:
    """The first column that names every option, and their rows. Numbers that only count the rows are a last resort."""
    reader, fewest = Options(table, options), list(options)
    for at in sorted(range(len(table.header)), key=lambda at: is_record(table.header[at] or "index")):
        found: defaultdict[str, list[Row]] = defaultdict(list)
        for row in table.rows:
            if row[1][at] is not None and reader.has(str(row[1][at])):
                found[repr(reader.read(row, at))].append(row)
        if not (missing := [option for option in options if repr(option) not in found]):
            return at, [_only(table, found[repr(option)], at, option) for option in options]
        fewest = min(fewest, missing, key=len)
    raise InputError(f"{table.name} has no row for {listed(fewest)}; add one for each option")


def _only(table: Table, rows: list[Row], column: int, option: Option) -> Row:
    """Co and CO may both be there."""
    first, *others = [row for row in rows if row[1][column] == option] or rows
    if others:
        raise InputError(f"{table.place(others[0])} describes {option!r}, as row {first[0]} does; keep one")
    return first
