"""Record a table in a log, all or nothing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kembo._warn import warn
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.answers import answer_events
from kembo.tables.comparing import same_number
from kembo.tables.entries import Entry, read_entries
from kembo.tables.imports import import_events
from kembo.tables.receipt import Receipt, assumptions, other_column, outside, unused_rows


def add_table(
    ledger: Ledger, table: Any, *, value: str, state: Sequence[str], repeats: str | None, new: bool | None
) -> tuple[Sequence[Event], Counter[str]]:
    """Add runs made elsewhere. An `id` column means nothing here."""
    state = [state] if isinstance(state, str) else list(state)
    if not all(isinstance(name, str) for name in (value, *state)):
        raise TypeError(f"value and state must be the names of columns, got {value!r} and {state!r}")
    if repeats not in (None, "independent", "average"):
        raise ValueError(f"repeats must be 'independent' or 'average', got {repeats!r}")
    return record_table(ledger, table, value=value, state=state, repeats=repeats, correct=None)


def record_table(
    ledger: Ledger, source: Any, *, value: str, state: Sequence[str], repeats: str | None, correct: bool | None
) -> tuple[Sequence[Event], Counter[str]]:
    """The events recorded, and a count of what became of the rows. Unless `correct` is None, rows may name trials.

    The events come back without their params: any that lie outside the space have had a warning here, by cell.
    """
    is_sheet = correct is not None
    ledger.sync()
    reading = read_entries(source, ledger, value=value, state=state, is_sheet=is_sheet)
    table, receipt = reading.table, Receipt(notes=list(unused_rows(reading, value)))
    answers = [entry for entry in reading.entries if entry.id is not None]
    runs = [each for each in reading.entries if each.id is None and each.ending and each.ending["kind"] != "cancel"]
    runs = runs if is_sheet else _not_asked_for(ledger, runs)

    def decide() -> list[Event]:
        events = answer_events(ledger, answers, receipt, file=table.file, correct=bool(correct))
        if runs:
            named = {entry.id for entry in answers if entry.id is not None}
            events += import_events(ledger, table, runs, receipt, repeats=repeats, answered=named, correct=correct)
        return [event | {"column": value} if event["kind"] == "tell" else event for event in events]

    with ledger.lock:
        # At once, since it may be why the table is about to be refused. A study file has said so on opening.
        if not is_sheet and (renamed := other_column(ledger, value)):
            warn(renamed)
        events = ledger.commit(decide)
        placed = [event["id"] for event in events if "params" in event]
        receipt.notes += [*assumptions(ledger, reading, receipt.rows), *outside(ledger, reading, receipt.rows, placed)]
    for note in receipt.notes:
        warn(note)
    return [{key: entry for key, entry in event.items() if key != "params"} for event in events], +receipt.tally


def _not_asked_for(ledger: Ledger, runs: list[Entry]) -> list[Entry]:
    """Leave out the study's own trials, which come back when rows are appended to its `table()`."""
    with ledger.lock:
        ids = {ask["seed"]: id for id in ledger.endings if (ask := ledger.asks[id])["origin"] != "import"}

        def is_own(run: Entry) -> bool:
            if run.seed not in ids or run.params is None or run.ending is None:
                return False
            id = ids[run.seed]
            given = [*ledger.space.encode(run.params), run.ending.get("value", math.inf)]
            known = [*ledger.history.points[id], ledger.endings[id].get("value", math.inf)]
            return all(map(same_number, given, known))

        return [run for run in runs if not is_own(run)]
