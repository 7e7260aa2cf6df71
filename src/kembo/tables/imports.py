"""Rows that name no trial: runs made elsewhere.

Rows have no identity but their settings and value, so a table is compared with what earlier tables gave, copy for
copy: three equal rows, of which two are known, add one run. Events get three more keys:

    file      the table's name
    sheet     a number shared by the versions of one table, since people reuse a name for unrelated tables
    readings  the values of the rows behind the trial (None for a failure). Those on the ask outlast a later
              correction of the trial, so that the row is not added again; those on an ending replace them.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import TypeAlias

from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.answers import named_state, same_number
from kembo.tables.entries import Entry
from kembo.tables.table import Table

_Key: TypeAlias = tuple[float, ...]  # a point, then whether the run failed, then its value


def import_events(
    ledger: Ledger,
    table: Table,
    entries: Sequence[Entry],
    tally: Counter[str],
    notes: list[str],
    *,
    repeats: str | None,
    answered: Collection[int],
    correct: bool | None,
) -> list[Event]:
    """`correct` says what to do if a file was edited since it was read: follow it, refuse, or (None) only warn."""
    points = [tuple(ledger.space.encode(entry.params or {}).tolist()) for entry in entries]
    if repeats is None:
        _refuse_repeats(entries, points)
    known = {id: found for id in range(len(ledger.asks)) if id not in answered and (found := _readings(ledger, id))}
    owners = _match(ledger, known, [_key(point, _value(e)) for point, e in zip(points, entries, strict=True)])
    kept = Counter(id for id in owners if id is not None)
    lost = [id for id, readings in known.items() if kept[id] < len(readings)]
    namesakes = {id: ask["sheet"] for id in known if table.file and (ask := ledger.asks[id]).get("file") == table.file}
    sheet = max((namesakes[id] for id in kept if id in namesakes), default=len(ledger.asks))
    gone = [id for id in lost if namesakes.get(id) == sheet]
    if correct and sheet == len(ledger.asks):  # no row is left unchanged to recognise the sheet by
        latest, settings = max(namesakes.values(), default=-1), set(points)
        gone = [id for id in lost if namesakes.get(id) == latest and _point(ledger, id) in settings]
    if gone and None in owners and not correct:
        fault = f"{table.name} has new rows, and no longer has the row that gave trial {gone[0]}"
        if correct is not None:
            raise ValueError(
                f"{fault}; if you corrected it, repeat the command with --correct; "
                "if the earlier rows still stand, save this table under another name"
            )
        notes.append(f"{fault}; if that row was a mistake, call retract({gone[0]}) and cancel({gone[0]})")
    elif not gone and None in owners and {_sheet(ledger, id) for id in kept} & {_sheet(ledger, id) for id in lost}:
        notes.append(
            f"rows of {table.name} with the settings and value of a run from an earlier table were not added again "
            f"({kept.total()} of them); if they are separate runs, put both tables' rows in one table"
        )
    stale = set(gone) if correct else set()

    groups: dict[object, list[int]] = defaultdict(list)
    for row, (entry, point) in enumerate(zip(entries, points, strict=True)):
        groups[point if repeats == "average" and _value(entry) is not None else row].append(row)
    events: list[Event] = []
    rewritten: dict[int, Event] = {id: {"kind": "cancel", "readings": []} for id in sorted(stale)}
    opened = 0
    for rows in groups.values():
        ids = {id for row in rows if (id := owners[row]) is not None}
        new = [entries[row] for row in rows if owners[row] is None]
        ending = {**_pooled([entries[row] for row in rows]), "file": table.file}
        (id, *others) = ids or {-1}
        whole = bool(ids) and not others and (id in stale or len(rows) - len(new) == len(known[id]))
        standing = ledger.endings.get(id, {})
        if whole and standing.get("kind") == "tell" and (new or id in stale or _completes(standing, ending, correct)):
            rewritten[id] = {**ending, **{key: standing[key] for key in ("params",) if key in standing}}
            continue
        tally["known"] += len(rows) - len(new)
        if new:
            ending = {**_pooled(new), "file": table.file} if ids else ending
            ask = ledger.ask_event(new[0].params or {}, "import", offset=opened)
            events.append({**ask, "file": table.file, "sheet": sheet, "readings": ending.pop("readings")})
            events.append({**ending, "id": ask["id"]})
            opened += 1
            tally["averaged"] += len(new) if repeats == "average" else 0
            tally["added_failed"] += ending["kind"] == "fail"
    for id, ending in rewritten.items():
        events += [{"kind": "retract", "id": id}] * (id in ledger.endings) + [{**ending, "id": id}]
        tally["withdrawn" if ending["kind"] == "cancel" else "corrected"] += 1
    tally["added"] += opened
    return events


def _refuse_repeats(entries: Sequence[Entry], points: Sequence[_Key]) -> None:
    first: dict[_Key, Entry] = {}
    for entry, point in zip(entries, points, strict=True):
        if _value(entry) is not None and first.setdefault(point, entry) is not entry:
            raise ValueError(
                f"{entry.place} repeats the settings of {first[point].place.rpartition(', ')[2]}; set "
                'repeats = "independent" if each row is a separate run, or repeats = "average" if such rows are '
                "readings of one run"
            )


def _value(entry: Entry) -> float | None:
    return (entry.ending or {}).get("value")


def _key(point: Sequence[float], value: float | None) -> _Key:
    return (*point, float(value is None), value or 0.0)


def _is_import(ledger: Ledger, id: int) -> bool:
    return "readings" in ledger.asks[id]


def _sheet(ledger: Ledger, id: int) -> object:
    return ledger.asks[id]["sheet"] if _is_import(ledger, id) else ledger.endings[id]["file"]


def _point(ledger: Ledger, id: int) -> _Key:
    """The settings in the row that gave this trial."""
    moved = _is_import(ledger, id) and "params" in ledger.endings.get(id, ())
    return tuple((ledger.space.encode(ledger.asks[id]["params"]) if moved else ledger.history.points[id]).tolist())


def _readings(ledger: Ledger, id: int) -> list[float | None]:
    """The values of the rows that gave this trial; none if no table did."""
    ending = ledger.endings.get(id, {})
    if _is_import(ledger, id):
        return (ending if "readings" in ending else ledger.asks[id])["readings"]
    return [ending.get("value")] if "file" in ending and ending["kind"] != "cancel" else []


def _match(ledger: Ledger, known: dict[int, list[float | None]], keys: Sequence[_Key]) -> list[int | None]:
    """For each row, the trial that already holds it. Each known reading is claimed once at most."""
    pool: dict[_Key, list[int]] = defaultdict(list)
    for id, readings in reversed(known.items()):
        point = _point(ledger, id)
        for reading in readings:
            pool[_key(point, reading)].append(id)
    owners = [pool[key].pop() if pool.get(key) else None for key in keys]

    # Another program may have rounded the last digits. Rounding them here would still split some pairs.
    def size(key: _Key) -> float:
        return sum(abs(number) / math.sqrt(place) for place, number in enumerate(key, 2))

    spare = sorted((key for key, ids in pool.items() if ids), key=size)
    sizes = list(map(size, spare))
    for row, key in enumerate(keys if spare else ()):
        if owners[row] is None:
            near = spare[bisect_left(sizes, size(key) * (1 - 1e-12)) : bisect_right(sizes, size(key) * (1 + 1e-12))]
            owners[row] = next((pool[k].pop() for k in near if pool[k] and all(map(same_number, k, key))), None)
    return owners


def _pooled(entries: Sequence[Entry]) -> Event:
    """One ending for the readings of one run."""
    endings = [entry.ending or {} for entry in entries]
    readings = list(map(_value, entries))
    if len(endings) == 1:
        return {**endings[0], "readings": readings}
    states = [ending["state"] for ending in endings if ending["state"]]
    measured = {name: [each[name] for each in states if each[name] is not None] for name in (states or [{}])[0]}
    state = {name: fmean(numbers) if numbers else None for name, numbers in measured.items()}
    return {"kind": "tell", "value": fmean(e["value"] for e in endings), "state": state or None, "readings": readings}


def _completes(standing: Event, ending: Event, correct: bool | None) -> bool:
    """Whether the same result now comes with states that were blank or, when correcting, with other ones."""
    old, new = named_state(standing), named_state(ending)
    if not same_number(standing["value"], ending.get("value", math.nan)):
        return False
    changed = any(not same_number(number, new.get(name, math.nan)) for name, number in old.items())
    return bool(correct and new) if changed else len(new) > len(old)
