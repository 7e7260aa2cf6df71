"""What each row of a table says about a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kembo.runs.frame import state_column
from kembo.runs.store import Event
from kembo.runs.trials import stored_state
from kembo.space import Choice, Space
from kembo.tables.cells import Numbers, Options, parse_number
from kembo.tables.files import Row, is_numeral
from kembo.tables.table import Table, fold, listed, read_table
from kembo.tables.text import heading_for

_KINDS = {
    word: kind
    for kind, words in {
        "tell": "done ok complete completed finished success",
        "fail": "failed fail failure error",
        "cancel": "cancelled canceled cancel skipped",
        "pending": "pending planned running waiting",
    }.items()
    for word in words.split()
}
_SUMMARIES = ("total", "totals", "grandtotal", "subtotal", "sum", "average", "mean")
SHEET_COLUMNS = ("id", "seed", "status", "reason")
OWN_IDS = "if this column is your own numbering, give it another heading"


@dataclass(frozen=True)
class Entry:
    """One row. `ending` is the event that it calls for, without an id; None if it has no result yet."""

    place: str
    id: int | None
    seed: float | None
    params: dict[str, Any] | None
    ending: Event | None
    reopens: bool  # whether its status says outright that it is pending
    overruled: bool  # whether it has a value that its status sets aside


def read_entries(
    source: Any, space: Space, *, value: str, state: Sequence[str], optional_state: Sequence[str] = (), ids: bool
) -> tuple[Table, list[Entry]]:
    """With `ids`, an `id` column names trials, and a table that has one may leave out all the controls."""
    taken = (*space.names, value)
    headings = {name: state_column(name, taken) for name in (*state, *optional_state)}
    needed = [*space.names, value, *(headings[name] for name in state)]
    if value in space.names or len(set(needed)) < len(needed):
        raise ValueError(f"the controls, the value and the states each need a column of their own: {listed(needed)}")
    extras = list(SHEET_COLUMNS) if ids else ["seed", "status", "reason"]
    table = read_table(source, expect=[*needed, "id"] if ids else needed)
    if not table.header:
        return table, []
    # A control such as "seed_" has the first claim on a column "Seed", unless it has one under its own name.
    present = set(table.header).difference(extras)
    claimed = {fold(name) for name in needed if heading_for(name) not in present}
    extras = [name for name in extras if name not in claimed]
    columns = table.find(list(dict.fromkeys([*needed, *headings.values(), *extras])))
    special = {name: columns[name] for name in extras if name in columns}
    by_id_alone = "id" in special and not any(name in columns for name in space.names)
    table.require(columns, needed[len(space.names) :] if by_id_alone else needed)
    reader = _Reader(
        table,
        space,
        controls={} if by_id_alone else {name: columns[name] for name in space.names},
        value=columns[value],
        states={name: columns.get(heading) for name, heading in headings.items()},
        special=special,
    )
    used = [column for name, column in columns.items() if name != "reason"]
    return table, [reader.entry(row) for row in table.rows if any(row[1][column] is not None for column in used)]


def is_summary(row: Row) -> bool:
    return fold(next((cell for cell in row[1] if cell is not None), "")).rstrip(":") in _SUMMARIES


class _Reader:
    def __init__(
        self,
        table: Table,
        space: Space,
        *,
        controls: dict[str, int],
        value: int,
        states: dict[str, int | None],
        special: dict[str, int],
    ) -> None:
        self.table, self.space = table, space
        self.controls, self.value, self.states, self.special = controls, value, states, special
        self.options = {
            name: Options(table, each.options) for name, each in space.parameters.items() if isinstance(each, Choice)
        }
        ranges = [column for name, column in controls.items() if name not in self.options]
        self.numbers = Numbers(table, [*ranges, value, *(column for column in states.values() if column is not None)])

    def entry(self, row: Row) -> Entry:
        first = next(column for column, cell in enumerate(row[1]) if cell is not None)
        if isinstance(row[1][first], str) and is_summary(row) and first not in map(self.controls.get, self.options):
            raise ValueError(f"{self.table.place(row)} is a summary ({row[1][first]!r}), not a run; delete the row")
        id, kind = self._id(row), self._status(row)
        ending = self._ending(row, kind)
        if id is None and not self.controls:
            raise ValueError(f"{self.table.place(row)} has no id, and the table has no columns for the controls")
        if id is not None and "seed" in self.special:
            seed = self.numbers.read(row, self.special["seed"])
        else:  # the column may be the user's own, and hold anything
            seed = parse_number(self._text(row, "seed"), ".")
        params = self._params(row) if ending and self.controls else None
        overruled = kind in ("fail", "cancel") and is_numeral(row[1][self.value])
        return Entry(self.table.place(row), id, seed, params, ending, kind == "pending" and ending is None, overruled)

    def _id(self, row: Row) -> int | None:
        number = self.numbers.read(row, self.special["id"], OWN_IDS) if "id" in self.special else None
        if number is not None and not number.is_integer():
            raise ValueError(f"{self.table.place(row, self.special['id'])}: {number:g} is not a trial's id; {OWN_IDS}")
        return None if number is None else int(number)

    def _text(self, row: Row, name: str) -> str:
        cell = row[1][self.special[name]] if name in self.special else None
        return "" if cell is None else str(cell).strip()

    def _status(self, row: Row) -> str | None:
        text = self._text(row, "status")
        if text and fold(text).rstrip(".") not in _KINDS:
            raise ValueError(
                f"{self.table.place(row, self.special['status'])}: {listed([text])} is not a status; write done, "
                "failed, cancelled or pending, or leave it blank; if the column is your own, give it another heading"
            )
        return _KINDS.get(fold(text).rstrip("."))

    def _ending(self, row: Row, kind: str | None) -> Event | None:
        cell = row[1][self.value]
        if isinstance(cell, str) and cell[:1].isalpha() and _KINDS.get(fold(cell)) in ("fail", "cancel"):
            kind = _KINDS[fold(cell)]
        if kind == "cancel":
            return {"kind": "cancel"}
        if kind == "fail":
            return {"kind": "fail", "reason": self._text(row, "reason") or "marked as failed in the table"}
        value = self.numbers.read(row, self.value, "if the run gave no result, write 'failed' there")
        if value is None:
            if kind == "tell":
                raise ValueError(f"{self.table.place(row, self.value)} is blank, but the row is marked as done")
            return None
        if not math.isfinite(value):
            return {"kind": "fail", "reason": f"the value was {value}"}
        state = {
            name: None if column is None else self.numbers.read(row, column, "leave it blank if it was not measured")
            for name, column in self.states.items()
        }
        measured = any(number is not None for number in state.values())
        return {"kind": "tell", "value": value, "state": stored_state(state) if measured else None}

    def _params(self, row: Row) -> dict[str, Any]:
        params: dict[str, Any] = {}
        for name, column in self.controls.items():
            if name in self.options:
                params[name] = self.options[name].read(row, column)
                continue
            number, parameter = self.numbers.read(row, column), self.space.parameters[name]
            if number is None:
                raise ValueError(f"{self.table.place(row, column)} is blank; fill in the setting that was used")
            try:
                params[name] = parameter._decode(parameter._encode(number, name))
            except ValueError as error:
                remedy = "correct it, or change how the study defines the control"
                raise ValueError(f"{self.table.place(row, column)}: {error}; {remedy}") from None
        return params
