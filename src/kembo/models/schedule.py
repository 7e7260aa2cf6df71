"""When a search learns its hyperparameters again."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from kembo._arrays import Vector
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.runs import Runs

_T = TypeVar("_T")
_GROWTH = 1.3
MOST_FOR_KERNELS = 160
MOST_FOR_DECISIONS = 600
_RUNS_FOR_EACH_LAG, _LONGEST_LAG = 100, 32


def first_change(values: Vector) -> int:
    """The length of the shortest prefix that is not constant."""
    return int(np.argmax(values != values[0])) + 1


class Schedule(Generic[_T]):
    """Builds a model on all the runs, with hyperparameters learned from a prefix whose length grows geometrically.

    Every search for a kernel starts from its prior. So a model depends on the runs alone, nothing needs storing,
    and an early mistake is not handed on. `build` must use every hyperparameter that the model's user will.
    """

    def __init__(self, build: Callable[[Hyperparameters, Runs], _T]) -> None:
        self._build = build
        self._learned: tuple[Hashable, int, Hyperparameters] | None = None
        self._latest: tuple[Hashable, int, _T] | None = None

    def model(self, runs: Runs, revision: Hashable, *, shortest: int) -> tuple[int, _T]:
        """How many of the runs the model has seen, and the model. It may lag by one run in a hundred.

        `revision` changes whenever earlier runs do. `shortest` is the first prefix with anything to learn from.
        """
        prefix = shortest
        while (longer := max(prefix + 1, int(prefix * _GROWTH))) <= len(runs):
            prefix = longer
        count = len(runs) - (len(runs) - prefix) % min(1 + prefix // _RUNS_FOR_EACH_LAG, _LONGEST_LAG)
        if self._learned is None or self._learned[:2] != (revision, prefix):
            hyperparameters = Hyperparameters(most_runs=MOST_FOR_KERNELS)
            model = self._build(hyperparameters, runs[:prefix].thinned(MOST_FOR_DECISIONS))
            self._learned = revision, prefix, hyperparameters
            self._latest = (revision, prefix, model) if prefix <= MOST_FOR_DECISIONS else None
        if self._latest is None or self._latest[:2] != (revision, count):
            self._latest = revision, count, self._build(self._learned[2].frozen(), runs[:count])
        return self._latest[1:]
