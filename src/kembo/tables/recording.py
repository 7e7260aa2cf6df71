"""Record a table in a log, all or nothing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kembo._warn import warn
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.answers import answer_events, same_number
from kembo.tables.entries import Entry, read_entries
from kembo.tables.imports import import_events


def add_table(
    ledger: Ledger, table: Any, *, value: str, state: Sequence[str], repeats: str | None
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
    """The events recorded, and a count of what became of the rows. Unless `correct` is None, rows may name trials."""
    is_sheet = correct is not None
    ledger.sync()
    optional = ledger.history.state_names if is_sheet else ()
    table, entries = read_entries(source, ledger.space, value=value, state=state, optional_state=optional, ids=is_sheet)
    answers = [entry for entry in entries if entry.id is not None]
    others = [entry for entry in entries if entry.id is None]
    runs = [entry for entry in others if entry.ending and entry.ending["kind"] != "cancel"]
    runs = runs if is_sheet else _not_asked_for(ledger, runs)
    tally: Counter[str] = Counter()
    notes: list[str] = []
    if blank := [entry for entry in others if entry.ending is None]:
        more = f" and {len(blank) - 1} more rows have" if len(blank) > 1 else " has"
        notes.append(f"{blank[0].place}{more} no {value!r} yet: left out; if a run gave no result, write 'failed'")
    if overruled := [entry for entry in entries if entry.overruled]:
        more = f" and {len(overruled) - 1} more rows are" if len(overruled) > 1 else " is"
        notes.append(
            f"{overruled[0].place}{more} marked as failed or cancelled, so the {value!r} there is not used; "
            "if it is a result, change the status to 'done'"
        )

    def decide() -> list[Event]:
        events = answer_events(ledger, answers, tally, file=table.file, correct=bool(correct))
        if runs:
            named = {entry.id for entry in answers if entry.id is not None}
            events += import_events(ledger, table, runs, tally, notes, repeats=repeats, answered=named, correct=correct)
        return events

    events = ledger.commit(decide)
    for note in notes:
        warn(note)
    return events, +tally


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
