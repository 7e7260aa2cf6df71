"""Choose trials with a policy's engine, and enter them in the log."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kembo.policies.base import Engine, Policy
from kembo.policies.history import Goal, History
from kembo.study.ledger import Ledger
from kembo.study.store import Event
from kembo.study.trials import Trial


class Chooser:
    """Making one raises if the policy cannot serve the study."""

    def __init__(self, ledger: Ledger, policy: Policy, goal: Goal) -> None:
        self._ledger, self._policy, self._goal = ledger, policy, goal
        self._history: History | None = None  # the one that the engine reads
        self._start()

    @property
    def engine(self) -> Engine:
        if self._history is not self._ledger.history:
            self._start()
        return self._engine

    def propose(self, marks: Event, wanted: Callable[[], bool]) -> Trial | None:
        """Choose a trial with the file unlocked, and choose again if another process has asked meanwhile."""
        ledger = self._ledger

        def if_current(event: Event) -> list[Event]:
            return [event] if event["id"] == len(ledger.asks) and wanted() else []

        with ledger.lock, ledger.store.turn():
            ledger.sync()
            while wanted():
                id = len(ledger.asks)
                try:
                    point = self.engine.propose(np.random.default_rng([ledger.seed, id]))
                except KeyboardInterrupt:
                    self._history = None  # the engine's caches may be half updated
                    raise
                event = ledger.ask_event(ledger.space.decode(point), "") | marks
                if ledger.commit(partial(if_current, event), points=[point]):
                    return Trial(id, dict(event["params"]), event["seed"])
        return None

    def _start(self) -> None:
        ledger = self._ledger
        self._engine = self._policy._start(ledger.space, self._goal, ledger.history, ledger.seed)
        self._history = ledger.history
