"""Open trials at the points that a proposer chooses."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from kembo._arrays import Vector, own_errstate
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import Trial

# Given the next id and a count, the points for at least one and at most that many trials, each with what to add to its
# ask. It is called under the ledger's lock, and raises NotReady if it must wait.
Proposer: TypeAlias = Callable[[int, int], list[tuple[Vector, Event]]]


def open_trials(ledger: Ledger, propose: Proposer, marks: Event, wanted: Callable[[], int]) -> list[Trial]:
    """Choose trials with the file unlocked, and choose again if another process has asked meanwhile."""

    def if_current(events: list[Event]) -> list[Event]:
        return events if events[0]["id"] == len(ledger.asks) and wanted() >= len(events) else []

    with ledger.lock, ledger.store.turn(), own_errstate():
        ledger.sync()
        while (count := wanted()) > 0:
            points, extras = zip(*propose(len(ledger.asks), count), strict=True)
            distinct = {point.tobytes(): point for point in points}
            params = {key: ledger.space.decode(point) for key, point in distinct.items()}
            asks = [
                ledger.ask_event({}, "", offset=at) | {"params": params[point.tobytes()]} | extras[at] | marks
                for at, point in enumerate(points)
            ]
            if ledger.commit(partial(if_current, asks), points=points):
                return [
                    Trial(ask["id"], dict(ask["params"]), ask["seed"], dict(ask.get("context", {}))) for ask in asks
                ]
    return []
