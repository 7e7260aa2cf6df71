"""Rows that name no trial: runs made elsewhere. `earlier` lists the keys by which their events are known again."""

import math
from collections.abc import Sequence, Set
from statistics import fmean
from typing import Any

import numpy as np

from kembo.errors import InputError
from kembo.runs.censored import StoredNumber, between, ends
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.comparing import completed, conflict, fills_blanks, measured_state, same_number, settings_used
from kembo.tables.earlier import as_ranges, readings_of
from kembo.tables.entries import Entry
from kembo.tables.matching import Likeness, Mark, Point
from kembo.tables.receipt import Receipt, others
from kembo.tables.recognising import copies, marks_of, recognise

_ROUNDED_MEAN = 1e-5  # how far, relatively, the rounding of its readings may move an average


def import_events(ledger: Ledger, entries: Sequence[Entry], receipt: Receipt, named: Set[int]) -> list[Event]:
    """`named` has the trials that the table's other rows name by id."""
    table, marks = receipt.reading.table, marks_of(ledger, entries)
    groups = _runs(entries, [mark.point for mark in marks], receipt.repeats)
    found = recognise(ledger, entries, marks, named, receipt)
    _check_copies(entries, marks, found.owners.keys(), receipt)

    source: Event = {"file": table.file}
    saved: Event = {"saved": list(table.saved)} if table.saved else {}
    events: list[Event] = []
    rewritten: dict[int, Event] = {id: {"kind": "cancel", "readings": [], **source} for id in sorted(found.gone)}
    disputes, tally, trials = [], receipt.tally, dict(found.owners)
    for rows in groups:
        ids = {found.owners[row] for row in rows if row in found.owners}
        first, new = entries[rows[0]], [entries[row] for row in rows if row not in found.owners]
        ending = _pooled([entries[row] for row in rows]) | source
        id = min(ids) if len(ids) == 1 else None
        if id is not None and (id in found.gone or len(rows) - len(new) == len(readings_of(ledger, id))):
            likeness = max(found.likeness.get(row, Likeness.EQUAL) for row in rows)  # the rows stand for all of it
            loose = first.params if likeness >= Likeness.ROUNDED else None
            revised, change = _revision(ledger, id, ending, loose, bool(new) or id in found.gone, receipt.correct)
            if revised:
                rewritten[id] = completed(ledger, id, revised, replaces_state=bool(receipt.correct or new))
                receipt.rows[id] = first
                continue
            if change:
                disputes.append((likeness == Likeness.ROUNDED, first.place, id, change))
        tally["known"] += len(rows) - len(new)
        if new:
            ending = _pooled(new) | source if ids else ending
            ask = ledger.ask_event(ledger.space.decode(np.array(marks[rows[0]].point)), "import", offset=tally["added"])
            lasting: Event = {key: ending.pop(key) for key in ("readings", "context") if key in ending}
            lasting |= {"labels": new[0].labels} if new[0].labels else {}
            if new[0].seed is not None and all(entry.seed == new[0].seed for entry in new):
                lasting["given_seed"] = new[0].seed
            events += [{**ask, **source, "sheet": found.sheet, **lasting}, {**ending, "id": ask["id"]}]
            trials |= {row: ask["id"] for row in rows if row not in found.owners}
            receipt.rows[ask["id"]] = new[0]
            tally["added"] += 1
            tally["averaged"] += len(new) if receipt.repeats == "average" else 0
            tally["added_failed"] += ending["kind"] == "fail"
    if events:
        events[0] |= {"holds": as_ranges([*sorted(named), *(trials[row] for row in sorted(trials))]), **saved}
    for id, ending in rewritten.items():
        events += [{"kind": "retract", "id": id}] * (id in ledger.endings) + [{**ending, **saved, "id": id}]
        tally["withdrawn" if ending["kind"] == "cancel" else "corrected"] += 1
    if disputes:
        is_rounded, place, id, change = min(disputes, key=lambda dispute: dispute[0])
        remedy = f"if the row is right, {receipt.to_replace(id)}"
        if not is_rounded and receipt.new is None:
            raise InputError(
                f"{place} is trial {id}, which is already recorded {change}{others(disputes)}; {remedy}; "
                f"to keep what is recorded, {receipt.again}"
            )
        receipt.notes.append(
            f"{place} is taken for trial {id}, which stays recorded {change}{others(disputes)}; {remedy}"
        )
    return events


def _check_copies(entries: Sequence[Entry], marks: Sequence[Mark], recorded: Set[int], receipt: Receipt) -> None:
    """Rows that were pasted twice would pass for repeats with no noise."""
    if receipt.repeats != "independent" or receipt.new:
        return
    if found := [pair for pair in copies(marks, recorded) if entries[pair[0]].exported_as is None]:
        copy, original = (entries[row] for row in found[0])
        fault = f"{copy.place} is an exact copy of row {original.row[0]}, result included{others(found)}"
        if receipt.new is None:
            raise InputError(
                f'{fault}; delete the copies, or set repeats = "average" to count each once; '
                f"if they are separate runs, {receipt.again if recorded else receipt.anew}"
            )
        receipt.notes.append(f"{fault}, and counts as a separate run")


def _revision(
    ledger: Ledger, id: int, ending: Event, loose: dict[str, Any] | None, has_other_rows: bool, correct: bool
) -> tuple[Event | None, str | None]:
    """The ending to replace the trial's, if its rows call for one; and how the two disagree, if they do.

    `ending` is what those rows give now. `loose` has their settings, if the rows match the trial only loosely.
    """
    standing, readings = ledger.endings.get(id, {}), readings_of(ledger, id)
    if standing.get("kind") != ending["kind"]:
        return None, None
    change, moved = None, {"params": standing["params"]} if "params" in standing else {}
    if loose:
        before = ledger.trial(id).params
        if (used := settings_used(ledger, loose, before)) is not before:
            change, moved = "with other settings", {"params": used}
    if has_other_rows:
        return ending | moved, change
    if not (loose or _is_as_read(standing, readings)):
        return None, None
    change = change or conflict(ledger, id, ending, tolerance=_ROUNDED_MEAN if len(readings) > 1 else 0.0)
    cleared = correct and measured_state(ending) and measured_state(standing).keys() - measured_state(ending)
    rewrite = correct if change else cleared or fills_blanks(ledger, id, ending)
    return ending | moved if rewrite else None, change


def _runs(entries: Sequence[Entry], points: Sequence[Point], repeats: str | None) -> list[list[int]]:
    """The rows of each run. Rows under different conditions are never one run, but a blank differs from nothing."""
    runs: list[list[int]] = []
    latest: dict[object, tuple[dict[str, Any], list[int]]] = {}
    exact: dict[tuple[object, str], list[int]] = {}
    for row, (entry, place) in enumerate(zip(entries, points, strict=True)):
        point = place if repeats else (place, entry.seed)  # unless they are to be averaged, each seed is a run
        if repeats == "independent" or entry.value is None or (repeats is None and entry.exported_as is not None):
            runs.append([row])
            continue
        conditions, rows = latest.get(point, ({}, []))
        if not rows or any(conditions.get(name, given) != given for name, given in entry.context.items()):
            conditions, rows = {}, exact.get((point, repr(entry.context)), [])
        if not rows:
            runs.append(rows)
        elif repeats is None:
            raise InputError(
                f"{entry.place} repeats the settings of row {entries[rows[0]].row[0]}; set "
                'repeats = "independent" if each row is a separate run, or repeats = "average" if such rows are '
                "readings of one run"
            )
        rows.append(row)
        latest[point], exact[point, repr(entry.context)] = (conditions | entry.context, rows), rows
    return runs


def _pooled(entries: Sequence[Entry]) -> Event:
    """One ending for the readings of one run."""
    endings = [entry.ending or {} for entry in entries]
    readings = [entry.value for entry in entries]
    if len(endings) == 1:
        return {**endings[0], "readings": readings}
    states = [ending["state"] for ending in endings if ending["state"]]
    measured = {name: [each[name] for each in states if each[name] is not None] for name in (states or [{}])[0]}
    state = {name: _mean(numbers) for name, numbers in measured.items()}
    context = {name: given for entry in entries for name, given in entry.context.items()}
    if (value := _mean([ending["value"] for ending in endings])) is None:
        raise InputError(
            f"{entries[0].place} has readings that are censored from above and from below, so they have no average; "
            'correct them, or set repeats = "independent"'
        )
    pooled = {"value": value, "state": state or None, "readings": readings}
    return endings[0] | pooled | ({"context": context} if context else {})


def _mean(readings: Sequence[StoredNumber]) -> StoredNumber | None:
    """It is censored if any of them is. None if nothing bounds it."""
    low, high = map(fmean, zip(*map(ends, readings), strict=True)) if readings else (-math.inf, math.inf)
    return None if math.isinf(low) and math.isinf(high) else between(low, high)


def _is_as_read(standing: Event, readings: Sequence[StoredNumber | None]) -> bool:
    """False once a trial's value was corrected in some other way, after which its old row says nothing of it."""
    values = [reading for reading in readings if reading is not None]
    return same_number(standing.get("value", 0), _mean(values) or 0)
