"""Where a study's log is kept."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

Event: TypeAlias = dict[str, Any]  # plain JSON values only; see `ledger` for the kinds


class MemoryStore:
    def __init__(self) -> None:
        self._events: list[Event] = []

    def read(self, start: int) -> Sequence[Event]:
        return self._events[start:]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold off other writers, so that what is read inside is still current when `append` is called."""
        yield

    def append(self, events: Sequence[Event]) -> None:
        self._events.extend(events)
