"""Rows that name no trial: runs made elsewhere.

A table is compared with what earlier tables gave (see `matching`). For that, events get three more keys:

    file      the table's name
    sheet     a number shared by the versions of one table, since people reuse a name for unrelated tables
    readings  the values of the rows behind the trial (None for a failure). Those on the ask outlast a later
              correction of the trial, so that the row is not added again; those on an ending replace them.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.comparing import completed, conflict, fills_blanks, named_state, same_number, settings_used
from kembo.tables.entries import Entry
from kembo.tables.matching import Point, Readings, match, point_of, readings_of, sheet_of
from kembo.tables.receipt import Receipt, others
from kembo.tables.table import Table

_ROUNDED_MEAN = 1e-5  # how far, relatively, the rounding of its readings may move an average


def import_events(
    ledger: Ledger,
    table: Table,
    entries: Sequence[Entry],
    receipt: Receipt,
    *,
    repeats: str | None,
    answered: Collection[int],
    correct: bool | None,
) -> list[Event]:
    """`correct` says what to do if a file was edited since it was read: follow it, refuse, or (None) only warn."""
    points = [tuple(ledger.space.encode(entry.params or {}).tolist()) for entry in entries]
    groups = _runs(entries, points, repeats)
    known = {id: found for id in range(len(ledger.asks)) if id not in answered and (found := readings_of(ledger, id))}
    owners, loose = match(ledger, known, entries, points, table.file)
    sheet, stale = _version(ledger, table, known, owners, points, receipt, correct)

    events: list[Event] = []
    rewritten: dict[int, Event] = {id: {"kind": "cancel", "readings": []} for id in sorted(stale)}
    disputes, tally = [], receipt.tally
    for rows in groups:
        ids = {id for row in rows if (id := owners[row]) is not None}
        first, new = entries[rows[0]], [entries[row] for row in rows if owners[row] is None]
        ending = {**_pooled([entries[row] for row in rows]), "file": table.file}
        id = min(ids) if len(ids) == 1 else None
        if id is not None and (id in stale or len(rows) - len(new) == len(known[id])):  # the rows stand for all of it
            revised, change = _revision(
                ledger,
                id,
                first,
                ending,
                known[id],
                has_other_rows=bool(new) or id in stale,
                is_loose=not loose.isdisjoint(rows),
                correct=bool(correct),
            )
            if revised:
                rewritten[id] = completed(ledger, id, revised, replaces_state=bool(correct or new))
                receipt.rows[id] = first
                continue
            if change:
                disputes.append((first.place, id, change))
        tally["known"] += len(rows) - len(new)
        if new:
            ending = {**_pooled(new), "file": table.file} if ids else ending
            ask = ledger.ask_event(new[0].params or {}, "import", offset=tally["added"])
            lasting: Event = {key: ending.pop(key) for key in ("readings", "context") if key in ending}
            events += [{**ask, "file": table.file, "sheet": sheet, **lasting}, {**ending, "id": ask["id"]}]
            receipt.rows[ask["id"]] = new[0]
            tally["added"] += 1
            tally["averaged"] += len(new) if repeats == "average" else 0
            tally["added_failed"] += ending["kind"] == "fail"
    for id, ending in rewritten.items():
        events += [{"kind": "retract", "id": id}] * (id in ledger.endings) + [{**ending, "id": id}]
        tally["withdrawn" if ending["kind"] == "cancel" else "corrected"] += 1
    if disputes:
        place, id, change = disputes[0]
        remedy = f"call retract({id}) and tell it again" if correct is None else "repeat the command with --correct"
        receipt.notes.append(
            f"{place} is taken for trial {id}, which stays recorded {change}{others(disputes)}; if the row is right, "
            f"{remedy}; if it is a separate run, put both rows in one table"
        )
    return events


def _revision(
    ledger: Ledger,
    id: int,
    first: Entry,
    ending: Event,
    readings: Sequence[float | None],
    *,
    has_other_rows: bool,
    is_loose: bool,
    correct: bool,
) -> tuple[Event | None, str | None]:
    """The ending to replace the trial's, if its rows call for one; and how the two disagree, if they do.

    `first` is the first of those rows, `ending` is what they give now, and `readings` are the values that they had.
    """
    standing = ledger.endings.get(id, {})
    if standing.get("kind") != ending["kind"]:
        return None, None
    change, moved = None, {"params": standing["params"]} if "params" in standing else {}
    if is_loose:
        before = ledger.trial(id).params
        if (used := settings_used(ledger, first.params, before)) is not before:
            change, moved = "with other settings", {"params": used}
    if has_other_rows:
        return ending | moved, change
    if not (is_loose or _is_as_read(standing, readings)):
        return None, None
    change = change or conflict(ledger, id, ending, tolerance=_ROUNDED_MEAN if len(readings) > 1 else 0.0)
    cleared = correct and named_state(ending) and named_state(standing).keys() - named_state(ending)
    rewrite = correct if change else cleared or fills_blanks(ledger, id, ending)
    return ending | moved if rewrite else None, change


def _runs(entries: Sequence[Entry], points: Sequence[Point], repeats: str | None) -> list[list[int]]:
    """The rows of each run. Rows under different conditions are never one run, but a blank differs from nothing."""
    runs: list[list[int]] = []
    latest: dict[Point, tuple[dict[str, Any], list[int]]] = {}
    exact: dict[tuple[Point, str], list[int]] = {}
    for row, (entry, point) in enumerate(zip(entries, points, strict=True)):
        if repeats == "independent" or entry.value is None:
            runs.append([row])
            continue
        conditions, rows = latest.get(point, ({}, []))
        if not rows or any(conditions.get(name, given) != given for name, given in entry.context.items()):
            conditions, rows = {}, exact.get((point, repr(entry.context)), [])
        if not rows:
            runs.append(rows)
        elif repeats is None:
            raise ValueError(
                f"{entry.place} repeats the settings of row {entries[rows[0]].row[0]}; set "
                'repeats = "independent" if each row is a separate run, or repeats = "average" if such rows are '
                "readings of one run"
            )
        rows.append(row)
        latest[point], exact[point, repr(entry.context)] = (conditions | entry.context, rows), rows
    return runs


def _version(
    ledger: Ledger,
    table: Table,
    known: Readings,
    owners: Sequence[int | None],
    points: Sequence[Point],
    receipt: Receipt,
    correct: bool | None,
) -> tuple[int, set[int]]:
    """The table's `sheet`, and the trials to withdraw or rewrite because it no longer has their rows."""
    kept = Counter(id for id in owners if id is not None)
    lost = [id for id, readings in known.items() if kept[id] < len(readings)]
    namesakes = {id: ask["sheet"] for id in known if table.file and (ask := ledger.asks[id]).get("file") == table.file}
    sheet = max((namesakes[id] for id in kept if id in namesakes), default=len(ledger.asks))
    gone = [id for id in lost if namesakes.get(id) == sheet]
    if correct and sheet == len(ledger.asks):  # no row is left unchanged to recognise the sheet by
        latest, settings = max(namesakes.values(), default=-1), set(points)
        gone = [id for id in lost if namesakes.get(id) == latest and point_of(ledger, id) in settings]
    if gone and None in owners and not correct:
        fault = f"{table.name} has new rows, and no longer has the row that gave trial {gone[0]}"
        if correct is not None:
            raise ValueError(
                f"{fault}; if you corrected it, repeat the command with --correct; "
                "if the earlier rows still stand, save this table under another name"
            )
        receipt.notes.append(f"{fault}; if that row was a mistake, call retract({gone[0]}) and cancel({gone[0]})")
    elif not gone and None in owners and {sheet_of(ledger, id) for id in kept} & {sheet_of(ledger, id) for id in lost}:
        receipt.notes.append(
            f"rows of {table.name} with the settings and value of a run from an earlier table were not added again "
            f"({kept.total()} of them); if they are separate runs, put both tables' rows in one table"
        )
    return sheet, set(gone) if correct else set()


def _pooled(entries: Sequence[Entry]) -> Event:
    """One ending for the readings of one run."""
    endings = [entry.ending or {} for entry in entries]
    readings = [entry.value for entry in entries]
    if len(endings) == 1:
        return {**endings[0], "readings": readings}
    states = [ending["state"] for ending in endings if ending["state"]]
    measured = {name: [each[name] for each in states if each[name] is not None] for name in (states or [{}])[0]}
    state = {name: fmean(numbers) if numbers else None for name, numbers in measured.items()}
    context = {name: given for entry in entries for name, given in entry.context.items()}
    pooled = {"value": fmean(e["value"] for e in endings), "state": state or None, "readings": readings}
    return endings[0] | pooled | ({"context": context} if context else {})


def _is_as_read(standing: Event, readings: Sequence[float | None]) -> bool:
    """False once a trial's value was corrected in some other way, after which its old row says nothing of it."""
    values = [reading for reading in readings if reading is not None]
    return same_number(standing.get("value", 0), fmean(values or [0]))
