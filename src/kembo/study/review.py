"""Warnings about recorded trials that the user may not have meant."""

from collections.abc import Sequence

import numpy as np

from kembo._warn import warn
from kembo.errors import worded
from kembo.models.extremes import off_the_chart
from kembo.objectives import Objective, Subject
from kembo.runs.censored import nominal
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import StoredState

_LARGE = 1e6  # no smaller value is taken for a penalty
_EARLY = 32  # until there are this many results, a new one can show an earlier one to be a penalty
_WINDOW = 256


def _magnitude(size: float) -> str:
    """Disasters of about one size get one warning between them."""
    return f"{size:.0e}"


def _lacks(state: StoredState | None, of: Subject) -> bool:
    return not state or (isinstance(of, str) and isinstance(state, dict) and state.get(of) is None)


class Reviewer:
    """Says each thing once, in constant time for each event."""

    def __init__(self, ledger: Ledger, objectives: Sequence[Objective]) -> None:
        self._ledger = ledger
        self._unwarned = [each for each in objectives if each.of is not None]  # of a missing state
        self._warned_outside = False
        self._warned_values: set[str] = set()
        self._largest = 0.0
        self._largest_ordinary = 0.0

    def review(self, events: Sequence[Event]) -> None:
        placed, size = [], 0.0
        for event in events:
            if "params" in event:
                placed.append(event["id"])
            size = max(size, abs(nominal(event.get("value", 0.0))))
        self._check_places(placed)
        self._check_state(events)
        self._largest = max(self._largest, size)
        if self._largest < _LARGE:
            return
        stands_out = (
            size >= _LARGE and size > 10 * self._largest_ordinary and _magnitude(size) not in self._warned_values
        )
        if stands_out or len(self._ledger.history.resolved) <= _EARLY:
            self._check_values(len(events) + _WINDOW)

    def check_earlier(self) -> None:
        """On opening a file. That old runs used a retired option or a pinned control's other values is no surprise."""
        space, points = self._ledger.space, self._ledger.history.points
        pinned = [name for name, each in space.parameters.items() if each._levels == 1]
        planned = {*space.retired, *self._ledger.previously, *pinned}
        latest = points[~space.contains(points)][-_WINDOW:]
        if any(planned.isdisjoint(names) for point in latest for names, _ in space.faults(point)):
            self._check_places(range(len(points)))

    def _check_places(self, ids: Sequence[int]) -> None:
        if self._warned_outside or not len(ids):
            return
        outside = np.array(ids)[~self._ledger.space.contains(self._ledger.history.points[ids])]
        if len(outside):
            self._warned_outside = True
            which = f"trial {outside[0]} " + (f"and {len(outside) - 1} more lie" if len(outside) > 1 else "lies")
            faults = self._ledger.space.faults(self._ledger.history.points[outside[0]])
            why = "; ".join(f"{names[0]}: {fault}" if len(names) == 1 else fault for names, fault in faults[:3])
            warn(
                f"{which} outside the space's bounds, steps or constraints ({why}); "
                "such runs are learned from, but never suggested or recommended"
            )

    def _check_state(self, events: Sequence[Event]) -> None:
        for event in events:
            state = event.get("state")
            lacking = [each for each in self._unwarned if _lacks(state, each.of)]
            if lacking and event["kind"] == "tell":
                of = lacking[0].of
                self._unwarned = [each for each in self._unwarned if each.of != of]
                warn(
                    f"trial {event['id']} gave no {repr(of) if state else 'state'}, so it says nothing of the "
                    f"{lacking[0]}; the search avoids such runs' settings, as it does those that fail"
                )

    def _check_values(self, count: int) -> None:
        history = self._ledger.history
        recent = np.array(history.resolved[-count:], dtype=np.intp)
        done = recent[~np.isnan(history.values[recent])]
        sizes = np.abs(history.values[done])
        suspect = off_the_chart(history.values[done]) & (sizes >= _LARGE)
        self._largest_ordinary = float(sizes[~suspect].max(initial=0.0))
        for id, size in zip(done[suspect].tolist(), sizes[suspect].tolist(), strict=True):
            if _magnitude(size) not in self._warned_values:
                self._warned_values.add(_magnitude(size))
                warn(
                    f"trial {id} has the value {history.values[id]:g}, far beyond the others; if that is a penalty "
                    "for a run that gave no result, "
                    + worded(
                        f"call retract({id}) and then fail({id}, reason)",
                        "write 'failed' in its row and tell with --correct",
                    )
                )
