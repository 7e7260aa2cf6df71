"""Open a trial at the point that a proposer chooses."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from kembo._arrays import Vector, own_errstate
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import Trial

# The point for the trial with this id. It is called under the ledger's lock, and raises NotReady if it must wait.
Proposer: TypeAlias = Callable[[int], Vector]


def open_trial(ledger: Ledger, propose: Proposer, marks: Event, wanted: Callable[[], bool]) -> Trial | None:
    """Choose a trial with the file unlocked, and choose again if another process has asked meanwhile."""

    def if_current(event: Event) -> list[Event]:
        return [event] if event["id"] == len(ledger.asks) and wanted() else []

    with ledger.lock, ledger.store.turn(), own_errstate():
        ledger.sync()
        while wanted():
            point = propose(len(ledger.asks))
            event = ledger.ask_event(ledger.space.decode(point), "") | marks
            if ledger.commit(partial(if_current, event), points=[point]):
                return Trial(event["id"], dict(event["params"]), event["seed"], dict(event.get("context", {})))
    return None
