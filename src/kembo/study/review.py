"""Warnings about recorded trials that the user may not have meant."""

from collections.abc import Sequence

import numpy as np

from kembo._arrays import own_errstate
from kembo._warn import warn
from kembo._words import counted
from kembo.errors import worded
from kembo.models.extremes import off_the_chart, sentinels
from kembo.objectives import Subject
from kembo.policies.goal import output_values
from kembo.policies.problem import Problem
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import StoredState, named_state

_LARGE = 1e6  # smaller outliers are asked about only if they are all the same
_WINDOW = 256  # the latest results, with which a new one is compared
_STANDS_OUT = 10  # median distances from the median; `off_the_chart` finds nothing nearer


def _lacks(state: StoredState | None, of: Subject) -> bool:
    return not state or (isinstance(of, str) and isinstance(state, dict) and state.get(of) is None)


class Reviewer:
    """Says each thing once, in constant time for each event."""

    def __init__(self, ledger: Ledger, problem: Problem) -> None:
        self._ledger = ledger
        self._unwarned = [goal.objective for goal in problem.questions if goal.objective.of is not None]
        self._warned_outside = False
        named = [of for of in problem.subjects if isinstance(of, str)]
        self._outliers = [_Outliers(ledger, of) for of in [None, *named]]

    def review(self, events: Sequence[Event]) -> None:
        """These have just been recorded."""
        with self._ledger.lock, own_errstate():
            self._check_places([event["id"] for event in events if "params" in event])
            if tells := [event for event in events if event["kind"] == "tell"]:
                self._check_states(tells)
                for outliers in self._outliers:
                    outliers.review(tells)

    def check_earlier(self) -> None:
        """On opening a file. That old runs used a retired option or a pinned control's other values is no surprise."""
        space, points = self._ledger.space, self._ledger.history.points
        pinned = [name for name, each in space.parameters.items() if each._levels == 1]
        planned = {*space.retired, *self._ledger.previously, *pinned}
        latest = points[~space.contains(points)][-_WINDOW:]
        if any(planned.isdisjoint(names) for point in latest for names, _ in space.faults(point)):
            self._check_places(range(len(points)))
        for outliers in self._outliers:
            outliers.check(len(points))

    def _check_places(self, ids: Sequence[int]) -> None:
        if self._warned_outside or not len(ids):
            return
        outside = np.array(ids)[~self._ledger.space.contains(self._ledger.history.points[ids])]
        if len(outside):
            self._warned_outside = True
            which = f"trial {outside[0]} " + (f"and {len(outside) - 1} more lie" if len(outside) > 1 else "lies")
            why = "; ".join(self._ledger.space.why_outside(self._ledger.history.points[outside[0]])[:3])
            warn(
                f"{which} outside the space's bounds, steps or constraints ({why}); "
                "such runs are learned from, but never suggested or recommended"
            )

    def _check_states(self, tells: Sequence[Event]) -> None:
        for tell in tells:
            if lacking := [each for each in self._unwarned if _lacks(tell["state"], each.of)]:
                of = lacking[0].of
                self._unwarned = [each for each in self._unwarned if each.of != of]
                warn(
                    f"trial {tell['id']} gave no {repr(of) if tell['state'] else 'state'}, so it says nothing of the "
                    f"{lacking[0]}; the search avoids such runs' settings, as it does those that fail"
                )


class _Outliers:
    """Of the value or of a named state. Those of one order of magnitude get one warning between them."""

    def __init__(self, ledger: Ledger, of: str | None) -> None:
        self._ledger, self._of = ledger, of
        self._warned: set[str] = set()
        self._middle, self._reach, self._due = 0.0, 0.0, 0  # from the latest check

    def review(self, tells: Sequence[Event]) -> None:
        """It checks when a new result stands out, and as the study grows, since others can make an old one do so."""
        of = self._of
        told = (tell["value"] if of is None else named_state(tell["state"] or {}).get(of) for tell in tells)
        far = (each for each in told if isinstance(each, float) and abs(each - self._middle) > self._reach)
        if len(self._ledger.history.resolved) >= self._due or any(f"{each:.0e}" not in self._warned for each in far):
            self.check(len(tells) + _WINDOW)

    def check(self, count: int) -> None:
        """The results of the latest `count` trials."""
        history = self._ledger.history
        ids = np.array(history.resolved[-count:] if self._of in (None, *history.state_names) else [], dtype=np.intp)
        if not len(ids) or not (known := ~np.isnan(values := output_values(history, self._of, ids))).any():
            return
        ids, values = ids[known], values[known]
        self._middle, self._due = float(np.quantile(values, 0.5, method="lower")), len(history.resolved) + len(ids) // 4
        halves = np.sort(np.abs(values / 2 - self._middle / 2))[len(ids) // 2 :]  # whole distances could overflow
        self._reach = 2 * _STANDS_OUT * float(halves[np.argmax(halves > 0)])
        far, is_small = off_the_chart(values), np.abs(values) < _LARGE
        if len(np.unique(np.abs(values[far & is_small]))) > 1:  # a code is one number; these may be a poor option's
            far &= ~is_small
        if not (new := [at for at in np.flatnonzero(far).tolist() if f"{values[at]:.0e}" not in self._warned]):
            return
        self._warned |= {f"{values[at]:.0e}" for at in new}
        id, value = ids[new[0]], values[new[0]]
        more = f", like that of {counted(len(new) - 1, 'later trial')}" * (len(new) > 1)
        remedy = f"call retract({id}) and then fail({id}, reason)", "write 'failed' in its row and tell with --correct"
        counts = "is too large to be a result" if sentinels(values)[new[0]] else "counts in full"
        warn(
            f"trial {id} has the {self._of or 'value'} {value:g}, which is far beyond the others{more}. It {counts}. "
            f"Does {value:g} mean that a run failed? If it is such a penalty, {worded(*remedy)}"
        )
