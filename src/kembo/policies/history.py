"""The trials so far, as arrays: all that a policy sees of a study."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.objectives import Objective


class Status(IntEnum):
    PENDING = 0
    DONE = 1
    FAILED = 2
    CANCELLED = 3


class History:
    """Row i of each array is trial i. Every change costs constant time on average.

    An engine may cache whatever it derives from `resolved`, for as long as `revision` stays the same.
    """

    def __init__(self, width: int) -> None:
        self.pending: dict[int, None] = {}  # an ordered set of ids
        self.resolved: list[int] = []  # the other ids, in the order in which they stopped being pending
        self.revision = 0  # counts retractions: the only changes that do not just extend `resolved`
        self.state_names: tuple[str, ...] = ()
        self.state_is_array = False
        self._count = 0
        self._points = np.empty((16, width))
        self._status = np.empty(16, dtype=np.int8)
        self._values = np.empty(16)
        self._states = np.empty((16, 0))

    def __len__(self) -> int:
        return self._count

    @property
    def points(self) -> Matrix:
        return self._points[: self._count]

    @property
    def status(self) -> np.typing.NDArray[np.int8]:
        return self._status[: self._count]

    @property
    def values(self) -> Vector:
        """NaN unless the trial is done."""
        return self._values[: self._count]

    @property
    def states(self) -> Matrix:
        """NaN wherever nothing was measured."""
        return self._states[: self._count]

    def ids(self, *statuses: Status) -> Indices:
        """The resolved trials with one of these statuses, in the order of `resolved`."""
        resolved = np.array(self.resolved, dtype=np.intp)
        return resolved[np.isin(self.status[resolved], statuses)]

    def open(self, point: Vector) -> None:
        if self._count == len(self._status):
            for name in ("_points", "_status", "_values", "_states"):
                setattr(self, name, np.concatenate([getattr(self, name)] * 2))
        self._count += 1
        self._points[self._count - 1] = point
        self._clear(self._count - 1)

    def resolve(self, id: int, status: Status, *, value: float = np.nan, state: Vector | None = None) -> None:
        del self.pending[id]
        self.resolved.append(id)
        self._status[id], self._values[id] = status, value
        if state is not None:
            self._states[id] = state

    def reopen(self, id: int) -> None:
        self.resolved.remove(id)
        self.revision += 1
        self._clear(id)

    def name_states(self, names: tuple[str, ...], *, is_array: bool) -> None:
        """Set the state's columns. No trial may hold a state yet."""
        self.state_names, self.state_is_array = names, is_array
        self._states = np.full((len(self._status), len(names)), np.nan)

    def _clear(self, id: int) -> None:
        self._status[id], self._values[id], self._states[id] = Status.PENDING, np.nan, np.nan
        self.pending[id] = None


@dataclass(frozen=True)
class Goal:
    """An objective with its direction settled. A reward is `sign` times the quantity that it is aimed at."""

    objective: Objective
    sign: float

    def rewards(self, history: History, ids: Indices) -> Vector:
        """The reward of each of these done trials; NaN where the state that it needs is missing."""
        of, names = self.objective.of, history.state_names
        if of is None:
            return self.sign * history.values[ids]
        if not names:
            return np.full(len(ids), np.nan)
        states = history.states[ids]
        if isinstance(of, str):
            if of not in names:
                raise ValueError(f"the objective is of {of!r}, but the state holds {', '.join(map(repr, names))}")
            return self.sign * states[:, names.index(of)]
        rewards = np.full(len(ids), np.nan)
        for row in np.flatnonzero(~np.isnan(states).all(axis=1)):
            state = states[row] if history.state_is_array else dict(zip(names, states[row].tolist(), strict=True))
            rewards[row] = self.sign * of(state)
        return np.where(np.isfinite(rewards), rewards, np.nan)


def penalties(values: Vector) -> Mask:
    """Which values look like stand-ins for a failure: over a million times as large as all the rest."""
    sizes = np.sort(np.abs(values))[max(2, len(values) // 4) :]
    gaps = np.flatnonzero((sizes[1:] / 1e6 > sizes[:-1]) & (sizes[:-1] > 0) & (sizes[1:] >= 1e6))
    return np.abs(values) > sizes[gaps[0]] if len(gaps) else np.zeros(len(values), dtype=bool)
