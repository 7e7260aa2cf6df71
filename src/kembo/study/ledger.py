"""The append-only log, the rules for extending it, and the trials that it implies.

Every event has a `kind` and a trial `id`:

    ask      params, seed, origin ("hand", "optimize" or "import")
    tell     value, state, and params if they differ from those asked
    fail     reason, and params likewise
    cancel, retract
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kembo._checks import same_names, whole_number
from kembo.policies.history import History, Status
from kembo.space import Space
from kembo.study.store import Event, MemoryStore
from kembo.study.trials import State, StoredState, Trial, stored_state, stored_value, trial_seed

_STATUS = {"tell": Status.DONE, "fail": Status.FAILED, "cancel": Status.CANCELLED}


def _state_names(state: StoredState) -> tuple[str, ...]:
    return tuple(sorted(state)) if isinstance(state, dict) else tuple(f"x{i}" for i in range(len(state)))


class Ledger:
    def __init__(self, space: Space, seed: int, store: MemoryStore) -> None:
        self.space, self.seed, self.store = space, seed, store
        self.history = History(len(space.names))
        self.asks: list[Event] = []  # by id
        self.endings: dict[int, Event] = {}  # the tell, fail or cancel that stands for each resolved trial
        self.lock = threading.RLock()
        self._position = 0
        self._with_state = 0

    def sync(self) -> None:
        """Catch up with the store."""
        with self.lock:
            for event in self.store.read(self._position):
                self._apply(event)
                self._position += 1

    def commit(self, decide: Callable[[], Sequence[Event]]) -> Sequence[Event]:
        """Append all the events that `decide` returns, or none if it raises. It sees the latest log."""
        with self.lock:
            with self.store.writing():
                self.sync()
                events = decide()
                self._check_states(events)
                self.store.append(events)
            self.sync()
            return events

    def trial(self, id: int) -> Trial:
        return Trial(id, self.space.decode(self.history.points[id]), self.asks[id]["seed"])

    def known_id(self, trial: Trial | int) -> int:
        id = trial.id if isinstance(trial, Trial) else whole_number(trial, "a trial id")
        if not 0 <= id < len(self.asks):
            known = f"ids run from 0 to {len(self.asks) - 1}" if self.asks else "none has been asked for"
            raise ValueError(f"there is no trial {id}: {known}")
        return id

    def ask_event(self, params: Mapping[str, Any], origin: str, *, offset: int = 0) -> Event:
        """The event that opens a trial. `offset` counts the asks before it in the same commit."""
        id = len(self.asks) + offset
        return {"kind": "ask", "id": id, "params": dict(params), "seed": trial_seed(self.seed, id), "origin": origin}

    def result_event(self, id: int, value: object, state: State | None) -> Event:
        """A tell, or a failure if the value is not finite."""
        number = stored_value(value)
        if not math.isfinite(number):
            return {"kind": "fail", "id": id, "reason": f"the value was {number}"}
        return {"kind": "tell", "id": id, "value": number, "state": stored_state(state)}

    def ending(self, event: Event) -> list[Event]:
        """The events to commit so that a trial ends this way: none if it already has."""
        id = event["id"]
        if event.get("params") == self.asks[id]["params"] and self._as_asked(event):
            event = {key: entry for key, entry in event.items() if key != "params"}
        standing = self.endings.get(id)
        if standing is None:
            return [event]
        if standing["kind"] == event["kind"] and (event["kind"] != "tell" or {**standing, **event} == standing):
            return []
        was = {"tell": f"told as {standing.get('value')}", "fail": "marked as failed", "cancel": "cancelled"}
        raise ValueError(
            f"trial {id} was already {was[standing['kind']]}, and this differs; to correct it, retract({id}) first"
        )

    def _as_asked(self, event: Event) -> bool:
        """Compare as points, since Python holds the choices True and 1 equal."""
        return np.array_equal(self.space.encode(event["params"]), self.space.encode(self.asks[event["id"]]["params"]))

    def _check_states(self, events: Sequence[Event]) -> None:
        expected = self.history.state_names if self._with_state else None
        for event in events:
            if event.get("state"):
                names = _state_names(event["state"])
                expected = expected or names
                if names != expected:
                    same_names(names, expected, f"the state of trial {event['id']}")

    def _apply(self, event: Event) -> None:
        id, history = event["id"], self.history
        if event["kind"] == "ask":
            history.open(self.space.encode(event["params"]))
            self.asks.append(event)
        elif event["kind"] == "retract":
            self._with_state -= bool(self.endings.pop(id).get("state"))
            history.points[id] = self.space.encode(self.asks[id]["params"])
            history.reopen(id)
        else:
            if "params" in event:
                history.points[id] = self.space.encode(event["params"])
            state = event.get("state")
            if state:
                if not self._with_state:
                    history.name_states(_state_names(state), is_array=isinstance(state, list))
                self._with_state += 1
                if isinstance(state, dict):
                    state = [state[name] for name in history.state_names]
                state = np.array(state, dtype=float)
            history.resolve(id, _STATUS[event["kind"]], value=event.get("value", np.nan), state=state)
            self.endings[id] = event
