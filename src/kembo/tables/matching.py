"""Which trial already holds each row that names none.

A row is known by its settings, its value and any conditions that both give, copy for copy: three equal rows, of which
two are known, add one run. A table that holds nearly all the rows of an earlier one is a version of it. There a row
may also match loosely: rounded however coarsely, with other conditions, or with its own setting of an added control.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from kembo._arrays import Vector
from kembo.runs.ledger import Ledger
from kembo.tables.comparing import same_number
from kembo.tables.entries import Entry

Point: TypeAlias = tuple[float, ...]
Readings: TypeAlias = dict[int, list[float | None]]  # by trial: the values of its rows, with None for a failure
_Key: TypeAlias = tuple[float, ...]  # a point, then whether the run failed, then its value
_Conditions: TypeAlias = tuple[float | None, ...]

_NEARLY_ALL = 0.9
_MOST_TRIED = 8  # known rows, and sets of conditions of each, that one row is compared with: so the time is linear
_FARTHEST = 0.1  # that rounding moves a number, as a share of its own size or of the usual size in its column


def match(
    ledger: Ledger, known: Readings, entries: Sequence[Entry], points: Sequence[Point], file: str | None
) -> tuple[list[int | None], set[int]]:
    """For each row, the trial that holds it; and the rows that match only loosely."""
    pool: dict[_Key, dict[_Conditions, list[int]]] = defaultdict(dict)
    for id, readings in reversed(known.items()):
        point, conditions = point_of(ledger, id), _conditions(ledger.history.contexts[id])
        for reading in readings:
            pool[_key(point, reading)].setdefault(conditions, []).append(id)

    def claim(key: _Key, conditions: _Conditions) -> int | None:
        ids = pool.get(key, {}).get(conditions)
        if ids and len(ids) == 1:
            del pool[key][conditions]
        return ids.pop() if ids else None

    keys = [_key(point, entry.value) for point, entry in zip(points, entries, strict=True)]
    given = [_conditions(ledger.context.encode(entry.context)) for entry in entries]
    owners = list(map(claim, keys, given))
    rest, spare = [row for row, id in enumerate(owners) if id is None], [key for key in pool if pool[key]]
    if not (rest and spare):
        return owners, set()

    space = ledger.space
    added = {space.names.index(name): space.parameters[name]._encode(v, name) for name, v in ledger.previously.items()}

    def fits(row: int, key: _Key, conditions: _Conditions, loosely: bool) -> bool:
        if loosely:
            pairs = enumerate(zip(keys[row], key, strict=True))
            return all(added.get(column) == old or same_number(new, old, 1) for column, (new, old) in pairs)
        both = zip((*keys[row], *given[row]), (*key, *conditions), strict=True)
        return all(new is None or old is None or same_number(new, old) for new, old in both)

    loose = {}
    neighbours = _nearest(spare, [keys[row] for row in rest], ignoring=list(added))
    for loosely in (False, True):
        for row, near in zip(rest, neighbours, strict=True):
            offers = ((key, conditions) for key in near for conditions in islice(reversed(pool[key]), _MOST_TRIED))
            if owners[row] is None and (found := next((each for each in offers if fits(row, *each, loosely)), None)):
                owners[row] = owner = claim(*found)
                if loosely and owner is not None:
                    loose[row] = owner

    sizes = Counter(sheet_of(ledger, id) for id, readings in known.items() for _ in readings)
    held = Counter(sheet_of(ledger, id) for id in owners if id is not None)
    for row, id in loose.items():
        sheet, is_namesake = sheet_of(ledger, id), file and ledger.asks[id].get("file") == file
        if held[sheet] < _NEARLY_ALL * sizes[sheet] or not (held.total() > 1 or is_namesake):
            owners[row] = None
    return owners, {row for row in loose if owners[row] is not None}


def readings_of(ledger: Ledger, id: int) -> list[float | None]:
    """The values of the rows that gave this trial; none if no table did."""
    ending = ledger.endings.get(id, {})
    if _is_import(ledger, id):
        return (ending if "readings" in ending else ledger.asks[id])["readings"]
    return [ending.get("value")] if "file" in ending and ending["kind"] != "cancel" else []


def sheet_of(ledger: Ledger, id: int) -> object:
    return ledger.asks[id]["sheet"] if _is_import(ledger, id) else ledger.endings[id]["file"]


def point_of(ledger: Ledger, id: int) -> Point:
    """The settings in the row that gave this trial."""
    moved = _is_import(ledger, id) and "params" in ledger.endings.get(id, ())
    return tuple((ledger.space.encode(ledger.asks[id]["params"]) if moved else ledger.history.points[id]).tolist())


def _is_import(ledger: Ledger, id: int) -> bool:
    return "readings" in ledger.asks[id]


def _key(point: Point, value: float | None) -> _Key:
    return (*point, float(value is None), value or 0.0)


def _conditions(row: Vector) -> _Conditions:
    return tuple(None if math.isnan(number) else number for number in row.tolist())


def _nearest(known: Sequence[_Key], keys: Sequence[_Key], *, ignoring: list[int]) -> list[list[_Key]]:
    """For each of `keys`, the known ones that rounding might have turned into it, nearest first."""
    from scipy.spatial import KDTree

    numbers = np.delete(np.array([*known, *keys]), ignoring, axis=1)
    with np.errstate(all="ignore"):
        usual = np.median(np.abs(numbers), axis=0)
        places = np.arcsinh(np.nan_to_num(numbers / np.where(usual > 0, usual, 1)))
    tree = KDTree(places[: len(known)])
    _, found = tree.query(places[len(known) :], _MOST_TRIED, p=np.inf, distance_upper_bound=_FARTHEST)
    return [[known[at] for at in row if at < len(known)] for row in found.tolist()]
