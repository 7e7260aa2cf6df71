"""The trials so far, as arrays: all that a policy sees of a study."""

import re
from collections import Counter
from enum import IntEnum

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.runs.censored import StoredNumber
from kembo.runs.trials import StoredState, censored_in, named_state


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    CANCELLED = 3


class History:
    """Row i of each array is trial i. Every change costs constant time on average.

    An engine may cache whatever it derives from `resolved`, for as long as `revision` stays the same.
    """

    def __init__(self, width: int, context_width: int = 0) -> None:
        self.pending: dict[int, None] = {}  # an ordered set of ids
        self.revision = 0  # counts the changes that do not just extend `resolved`: retractions, and late states
        self.state_names: tuple[str, ...] = ()  # every name that a standing result has
        self.state_is_array = False
        self.checks: list[int] = []  # the first trial of each confirmation
        self.censored: dict[int, dict[str | None, str]] = {}  # by trial, then by state, with the value under None
        self._reports: Counter[str] = Counter()  # how many results have each name
        self._count = self._resolutions = 0
        self._listed: list[int] | None = []  # dropped by a retraction, since taking an id out of a list is slow
        self._points = np.empty((16, width))
        self._contexts = np.empty((16, context_width))
        self._seeds = np.empty(16, dtype=np.int64)
        self._turns = np.empty(16, dtype=np.int64)  # which order the resolved trials
        self._status = np.empty(16, dtype=np.int8)
        self._values = np.empty(16)
        self._states = np.empty((16, 0))

    def __len__(self) -> int:
        return self._count

    @property
    def resolved(self) -> list[int]:
        """The ids that are not pending, in the order in which they stopped being so."""
        if self._listed is None:
            self._listed = self.ids(Status.DONE, Status.FAILED, Status.CANCELLED).tolist()
        return self._listed

    @property
    def points(self) -> Matrix:
        return self._points[: self._count]

    @property
    def contexts(self) -> Matrix:
        """NaN wherever a condition is not known."""
        return self._contexts[: self._count]

    @property
    def seeds(self) -> np.typing.NDArray[np.int64]:
        """All different, unless the user chose some."""
        return self._seeds[: self._count]

    @property
    def status(self) -> np.typing.NDArray[np.int8]:
        return self._status[: self._count]

    @property
    def values(self) -> Vector:
        """NaN unless the trial is done, and its value is not `censored`."""
        return self._values[: self._count]

    @property
    def states(self) -> Matrix:
        """NaN wherever nothing was measured, or the entry is `censored`."""
        return self._states[: self._count]

    def ids(self, *statuses: Status) -> Indices:
        """The resolved trials with one of these statuses, in the order of `resolved`."""
        ids = np.flatnonzero(np.isin(self.status, statuses, kind="sort"))
        return ids[np.argsort(self._turns[ids], kind="stable")]

    def open(self, point: Vector, seed: int) -> None:
        if self._count == len(self._status):
            for name in ("_points", "_contexts", "_seeds", "_turns", "_status", "_values", "_states"):
                setattr(self, name, np.concatenate([getattr(self, name)] * 2))
        self._count += 1
        self._points[self._count - 1], self._seeds[self._count - 1] = point, seed
        self._clear(self._count - 1)

    def resolve(
        self, id: int, status: Status, *, value: StoredNumber = np.nan, state: StoredState | None = None
    ) -> None:
        del self.pending[id]
        self._turns[id] = self._resolutions = self._resolutions + 1
        if self._listed is not None:
            self._listed.append(id)
        if hidden := censored_in({"value": value, "state": state}):
            self.censored[id] = hidden
        self._status[id], self._values[id] = status, np.nan if None in hidden else value
        if state:
            if not self._reports:
                self.state_is_array = isinstance(state, list)
            named = named_state(state)
            self._reports.update(named.keys())
            if len(self._reports) > len(self.state_names):
                self.revision += bool(self.state_names)
                self._name_states()
            self._states[id] = np.array(
                [None if name in hidden else named.get(name) for name in self.state_names], float
            )

    def reopen(self, id: int, *, state: StoredState | None = None) -> None:
        """`state` is the one with which the trial was resolved."""
        self.censored.pop(id, None)
        self._listed = None
        self.revision += 1
        self._clear(id)
        if state:
            self._reports -= Counter(named_state(state).keys())
            if len(self._reports) < len(self.state_names):
                self._name_states()

    def _name_states(self) -> None:
        """The columns are in an order that does not depend on when each name came: an array's entries, then by name."""

        def place(name: str) -> tuple[float, str]:
            return int(name[1:]) if self.state_is_array and re.fullmatch("x[0-9]+", name) else np.inf, name

        columns = dict(zip(self.state_names, self._states.T, strict=True))
        self.state_names = tuple(sorted(self._reports, key=place))
        self._states = np.full((len(self._status), len(self.state_names)), np.nan)
        for column, name in enumerate(self.state_names):
            if name in columns:
                self._states[:, column] = columns[name]

    def _clear(self, id: int) -> None:
        self._status[id], self._values[id], self._states[id] = Status.PENDING, np.nan, np.nan
        self._contexts[id] = np.nan
        self.pending[id] = None
