"""The tables that a log was told before, rebuilt from the keys that their events carry.

file      the table's name; None for a table in memory
sheet     a number shared by the versions of one table, since people reuse a name for unrelated tables
readings  the values of the rows behind the trial (None for a failure). Those on the ask outlast a later
          correction of the trial, so that the row is not added again; those on an ending replace them.
labels    the row's dates, sample ids and the like
holds     on the first ask from each version: the trials of all its rows, in order, as ranges
saved     there, and on an ending that a version rewrites: the file's `Saved`
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from kembo.runs.censored import StoredNumber
from kembo.runs.ledger import Ledger
from kembo.tables.comparing import measured_state
from kembo.tables.matching import Mark, mark_of
from kembo.tables.table import Saved


class Record(NamedTuple):
    """A row that was told. It has a second mark if its trial was corrected in some other way since."""

    id: int
    marks: list[Mark]
    counts: bool  # false once the trial is retracted or cancelled


@dataclass
class Earlier:
    """A table as it was last told. With no `sheet`, it is some runs that no table of past runs holds."""

    file: str | None
    sheet: int | None = None
    ids: list[int] = field(default_factory=list)
    saves: set[Saved] = field(default_factory=set)
    is_listed: bool = False  # whether `ids` has every row's trial, or only those that the table added
    has_grown: bool = False
    records: list[Record] = field(default_factory=list)


def earlier_tables(ledger: Ledger, *, without: Container[int]) -> list[Earlier]:
    """Newest first. Every trial that ever had a result is in at least one."""
    sheets: dict[int, Earlier] = {}
    for id, ask in enumerate(ledger.asks):
        if "sheet" not in ask:
            continue
        each, ending = sheets.setdefault(ask["sheet"], Earlier(ask["file"], ask["sheet"])), ledger.endings.get(id, {})
        each.has_grown |= len(ending.get("readings", ())) > len(ask["readings"])
        each.saves.update(Saved(*event["saved"]) for event in (ask, ending) if event.get("saved"))
        if "holds" in ask:
            ids = [held for span in ask["holds"] for held in range(*span)]
            each.has_grown |= set() < set(each.ids) < set(ids)
            each.ids, each.is_listed = ids, True
        elif not each.is_listed:
            each.ids.append(id)
    held, rest = {id for each in sheets.values() for id in each.ids}, dict[str | None, Earlier]()
    for id in range(len(ledger.asks)):
        if id not in held:
            file = ledger.endings.get(id, {}).get("file")
            rest.setdefault(file, Earlier(file)).ids.append(id)
    tables = sorted([*sheets.values(), *rest.values()], key=lambda each: -max(each.ids))
    for each in tables:
        each.records = [record for id in each.ids if id not in without for record in _records(ledger, id, each.file)]
    return tables


def as_ranges(ids: Iterable[int]) -> list[list[int]]:
    runs = (list(run) for _, run in groupby(enumerate(dict.fromkeys(ids)), lambda pair: pair[1] - pair[0]))
    return [[run[0][1], run[-1][1] + 1] for run in runs]


def readings_of(ledger: Ledger, id: int) -> list[StoredNumber | None]:
    """The values of the rows that gave this trial, or else its own."""
    ask, ending = ledger.asks[id], ledger.endings.get(id, {})
    own = [ending.get("value")] if ending.get("kind") in ("tell", "fail") else []
    return list({"readings": own, **ask, **ending}["readings"])


def _records(ledger: Ledger, id: int, file: str | None) -> list[Record]:
    ask, ending, readings = ledger.asks[id], ledger.endings.get(id, {}), readings_of(ledger, id)
    if not readings and ending.get("file", file) != file:  # a corrected copy withdrew it, but this table has its row
        readings = ask.get("readings", [])
    counts, now = ending.get("kind") in ("tell", "fail"), ledger.history.points[id]
    then = ledger.space.encode(ask["params"]) if "readings" in ask and "params" in ending else now
    conditions = ledger.history.contexts[id]
    if len(readings) != 1:
        return [Record(id, [mark_of(then, reading, conditions, {}, {})], counts) for reading in readings]
    labels, value = ask.get("labels", {}), ending.get("value")
    marks = [mark_of(then, readings[0], conditions, measured_state(ending) if value == readings[0] else {}, labels)]
    if counts and (value != readings[0] or then is not now):
        marks.append(mark_of(now, value, conditions, measured_state(ending), labels))
    return [Record(id, marks, counts)]
