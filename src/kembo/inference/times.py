"""Match a run's readings to the observed ones by their times.

A result that gives its own times is matched by those. One that does not is matched only if there is one way to do it.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kembo._arrays import Indices, Vector
from kembo.errors import InputError
from kembo.inference.dates import Moments, find_moments

_LEEWAY = 0.2  # of a step: months differ in length, and a weekly report may be a day late
_REMEDY = "If the times do not matter, pass the observed readings without them"


@dataclass(frozen=True, eq=False)
class Times:
    """The observed rows' times. With `forward`, the user has said that the simulator's readings run oldest first."""

    moments: Moments
    forward: bool = False
    remedy: str = _REMEDY

    @property
    def name(self) -> str:
        return " and ".join(self.moments.columns)

    @cached_property
    def _slots(self) -> Indices | None:
        """Each row's number of steps from the earliest, if the times lie on an even grid."""
        levels, ranks = np.unique(self.moments.places, return_inverse=True)
        if len(levels) < 2:
            return ranks
        steps = np.diff(levels) / np.quantile(np.diff(levels), 0.5, method="lower")
        if self.moments.are_dates and 28 <= np.diff(levels).min() <= 31:
            steps = np.diff(levels) / (365.25 / 12)
        whole = np.maximum(np.round(steps), 1)
        return np.r_[0, np.cumsum(whole)].astype(int)[ranks] if np.abs(steps - whole).max() <= _LEEWAY else None

    @cached_property
    def doubt(self) -> str:
        """Why a row's place in the table may not be its place in a run. A time may recur, as for several sites."""
        places, labels, slots = self.moments.places, self.moments.labels, self._slots
        firsts = np.sort(np.unique(places, return_index=True)[1])
        if len(back := np.flatnonzero(np.diff(places[firsts]) < 0)):
            return f"{self.name} goes back from {labels[firsts[back[0]]]} to {labels[firsts[back[0] + 1]]}"
        # Times as sparse as 0, 1, 2, 4, 8 and 24 are a design, which the simulator must know.
        if slots is not None and len(firsts) <= slots.max() < 2 * len(firsts):
            gap = int(np.argmax(np.diff(slots[firsts]) > 1))
            return f"{self.name} skips from {labels[firsts[gap]]} to {labels[firsts[gap + 1]]}"
        return ""

    def description(self) -> list[str] | None:
        """Enough to notice that stored runs were matched to other rows. None if the rows need no matching."""
        return [f"{place:.9g}" for place in self.moments.places - self.moments.places.min()] if self.doubt else None

    def rows(self, own: Moments | None, count: int, *, any_length: bool) -> Indices | slice:
        """Which of a run's `count` readings go with the observed rows. `own` are the times that it gave."""
        places, slots, as_given = self.moments.places, self._slots, slice(None)
        if own is not None and own.are_dates == self.moments.are_dates and len(own.places) == count:
            found = self._looked_up(own.places)
            if None not in found:
                return np.array(found)
            if self.doubt or not any_length:
                raise InputError(
                    f"the result has no reading for {self.name} {self.moments.labels[found.index(None)]}; "
                    f"its own run from {own.labels[0]} to {own.labels[-1]}"
                )
            return as_given
        are_distinct = len(np.unique(places)) == len(places)
        if are_distinct and (self.forward or np.all(np.diff(places) > 0)):
            if slots is not None and count == slots.max() + 1:
                return slots
            if self.forward and slots is None and count == len(places):
                return np.argsort(np.argsort(places))
        if not self.doubt:
            return as_given
        full = f", with a reading for each of the {slots.max() + 1} steps" if slots is not None and are_distinct else ""
        raise InputError(
            f"the observed {self.doubt}, so the result's {count} readings cannot be matched to the {len(places)} rows. "
            f"Have the simulator give each reading's {self.name} too; or sort the rows oldest first{full}. "
            f"{self.remedy}"
        )

    def _looked_up(self, own: Vector) -> list[int | None]:
        """The k-th row at a time takes the run's k-th reading at that time."""
        places, seen = self.moments.places, Counter[float]()
        reach = _LEEWAY * np.diff(np.unique(places)).min(initial=np.ptp(places))
        order = np.argsort(own, kind="stable")
        starts, ends = np.searchsorted(own[order], places - reach), np.searchsorted(own[order], places + reach, "right")
        found: list[int | None] = []
        for place, start, end in zip(places, starts, ends, strict=True):
            near = order[start:end]
            near = near[np.argsort(np.abs(own[near] - place), kind="stable")]
            found.append(int(near[seen[place]]) if seen[place] < len(near) else None)
            seen[place] += 1
        return found


def without_times(data: Any, known: Collection[str] = ()) -> tuple[Any, Moments | None]:
    """The data less their times, and those: a pandas index, an entry of dates, or the entries that are `known`."""
    columns: dict[str, Any] = {}
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        columns = {name: list(entry) for name, entry in data.items() if _tells_time(name, entry, known)}
    if columns and (found := find_moments(columns, any_heading=bool(known))):
        if hasattr(data, "columns"):
            return data.drop(columns=list(columns)), found
        return {name: entry for name, entry in data.items() if name not in columns}, found
    if not hasattr(data, "iloc") or (data.ndim == 1 and all(isinstance(name, str) for name in data.index)):
        return data, None
    levels = {str(name or "index"): list(data.index.get_level_values(at)) for at, name in enumerate(data.index.names)}
    found = find_moments(levels)
    return data, found and found._replace(columns=tuple("date" if each == "index" else each for each in found.columns))


def _tells_time(name: object, entry: Any, known: Collection[str]) -> bool:
    if not isinstance(name, str) or isinstance(entry, str) or not np.iterable(entry):
        return False
    first = next(iter(entry), 0.0)
    return name in known or isinstance(first, str | np.datetime64) or hasattr(first, "year")


def checked(moments: Moments, place: str, remedy: str = _REMEDY) -> Moments:
    if len(unread := np.flatnonzero(~np.isfinite(moments.places))):
        raise InputError(
            f"{place}: {moments.labels[unread[0]]!r}, in row {unread[0] + 1} of the readings, cannot be read as a "
            f"{' and '.join(moments.columns)} like the others; correct it. {remedy}"
        )
    return moments
