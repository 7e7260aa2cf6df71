"""Which of a table's rows look like given ones, copy for copy. Whether they are the same runs is for `recognising`."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.runs.censored import StoredNumber
from kembo.space import Space
from kembo.tables.comparing import is_shortened, same_number
from kembo.tables.table import fold

Point: TypeAlias = tuple[float, ...]
_Key: TypeAlias = tuple[float, ...]
_Details: TypeAlias = frozenset[tuple[object, float | str]]

_MOST_TRIED = 8  # keys that one row is compared with, and sets of details of each: so the time is linear
_MOST_DETAILS = 64
_FARTHEST = 0.1  # that rounding moves a number, as a share of its own size or of the usual size in its column


class Mark(NamedTuple):
    """What a row is known by."""

    key: _Key  # its settings, and then 0 and its value; or 1 and 0 if it failed, or 2 and 0 if that is censored
    details: _Details  # its conditions, states, bounds and labels; one that either of two rows lacks is no difference

    @property
    def point(self) -> Point:
        return self.key[:-2]

    @property
    def value(self) -> float:
        return self.key[-1]

    @property
    def labels(self) -> dict[object, float | str]:
        return {name: detail for name, detail in self.details if isinstance(name, tuple)}


class Likeness(IntEnum):
    EQUAL = 0
    SAVED = 1  # but for blanks, and the digits that a spreadsheet drops
    ROUNDED = 2  # however coarsely
    ALTERED = 3  # with other details, or with its own setting of an added control


class Pair(NamedTuple):
    row: int
    likeness: Likeness


def mark_of(
    point: Vector,
    value: StoredNumber | None,
    conditions: Vector,
    state: Mapping[str, StoredNumber],
    labels: Mapping[str, str],
) -> Mark:
    known = [(column, number) for column, number in enumerate(conditions.tolist()) if not math.isnan(number)]
    details = frozenset([*known, *state.items(), *(_label(*each) for each in labels.items())])
    if isinstance(value, str):  # any number of runs stop at the same bound, so its digits are no evidence
        return Mark((*point.tolist(), 2.0, 0.0), details | {(None, value)})
    return Mark((*point.tolist(), float(value is None), value or 0.0), details)


@lru_cache(1024)
def _label(heading: str, text: str) -> tuple[object, str]:
    """A spreadsheet respells dates, so only labels of one form are compared, and by their parts in any order."""
    form = re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))
    parts = (re.sub(r"^(20(?=\d\d$))?0*", "", part) for part in re.findall(r"\d+|[^\W\d]+", text.casefold()))
    return (fold(heading), form), " ".join(sorted(parts))


class Pool:
    """The rows that are not yet paired. `added` has the earlier setting of each added control, by column."""

    def __init__(self, rows: Sequence[Mark], sought: Iterable[Mark], added: Mapping[int, float]) -> None:
        self._rows, self._sought, self._added = rows, list({mark.key for mark in sought}), added
        self._free: dict[_Key, dict[_Details, deque[int]]] = defaultdict(dict)
        self._keys = list(dict.fromkeys(mark.key for mark in rows))
        self.give_back(reversed(range(len(rows))))

    def take(self, wanted: Sequence[Sequence[Mark]]) -> dict[int, Pair]:
        """A row for each that has one, by position, the closest likenesses first. Any of its marks will do."""
        pairs: dict[int, Pair] = {}
        for likeness in Likeness:
            for at, marks in enumerate(wanted):
                if at not in pairs and (found := next(self._offers(marks, likeness), None)):
                    rows = self._free[found.key][found.details]
                    pairs[at] = Pair(rows.popleft(), likeness)
                    if not rows:
                        del self._free[found.key][found.details]
        return pairs

    def give_back(self, rows: Iterable[int]) -> None:
        for row in sorted(rows):
            mark = self._rows[row]
            self._free[mark.key].setdefault(mark.details, deque()).append(row)

    def _offers(self, marks: Sequence[Mark], likeness: Likeness) -> Iterator[Mark]:
        for mark in marks:
            if likeness == Likeness.EQUAL:
                yield from [mark] * (mark.details in self._free.get(mark.key, ()))
                continue
            for key in self._near[mark.key]:
                if self._free[key] and (key == mark.key or self._keys_fit(key, mark.key, likeness)):
                    offers = islice(self._free[key], _MOST_DETAILS)
                    yield from (Mark(key, each) for each in offers if _details_fit(each, mark.details, likeness))

    def _keys_fit(self, key: _Key, known: _Key, likeness: Likeness) -> bool:
        return all(
            _same(new, old, likeness) or (likeness == Likeness.ALTERED and self._added.get(column) == old)
            for column, (new, old) in enumerate(zip(key, known, strict=True))
        )

    @cached_property
    def _near(self) -> dict[_Key, list[_Key]]:
        """For each key that is sought, those of the rows that rounding might have made of it, nearest first."""
        count, numbers = len(self._keys), np.delete(np.array([*self._keys, *self._sought]), list(self._added), axis=1)
        near = ([self._keys[at] for at in found] for found in _nearest(numbers, count))
        return dict(zip(self._sought, near, strict=True))


def unshortened(space: Space, tried: Matrix, typed: Sequence[Vector]) -> list[Vector]:
    """Each point, unless it is a tried one with fewer digits, as that was printed or saved."""
    if not len(tried):
        return list(typed)
    tried, controls = tried[np.sort(np.unique(tried, axis=0, return_index=True)[1])], space.parameters.values()

    def original(point: Vector, near: list[int]) -> Vector:
        if near and np.array_equal(tried[near[0]], point):
            return point
        # The earliest is taken, so that later trials cannot change what a row stands for.
        fits = (at for at in sorted(near) if all(map(is_shortened, controls, point.tolist(), tried[at].tolist())))
        return next((tried[at] for at in fits), point)

    return list(map(original, typed, _nearest(np.vstack([tried, *typed]), len(tried))))


def _nearest(numbers: Matrix, count: int) -> list[list[int]]:
    """For each row after the first `count`, those among them that rounding could make it equal, nearest first."""
    from scipy.spatial import KDTree

    with np.errstate(all="ignore"):
        usual = np.median(np.abs(numbers), axis=0)
        places = np.arcsinh(np.nan_to_num(numbers / np.where(usual > 0, usual, 1)))
    _, found = KDTree(places[:count]).query(places[count:], _MOST_TRIED, p=np.inf, distance_upper_bound=_FARTHEST)
    return [[at for at in row if at < count] for row in found.tolist()]


def _details_fit(details: _Details, known: _Details, likeness: Likeness) -> bool:
    given = dict(details)
    return likeness == Likeness.ALTERED or all(_same(given.get(name, old), old, likeness) for name, old in known)


def _same(new: float | str, old: float | str, likeness: Likeness) -> bool:
    if new == old or isinstance(new, str) or isinstance(old, str):
        return new == old
    return same_number(new, old) if likeness == Likeness.SAVED else same_number(new, old, 1)
