"""Simulations in a study's log, made by a study's runner."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.errors import KeepsFailing
from kembo.inference.method import Runs
from kembo.inference.observation import Simulator, simulate
from kembo.policies.base import Assessment, Engine, Policy
from kembo.policies.history import Goal, History
from kembo.space import Real, Space
from kembo.study import runner
from kembo.study.frame import state_column, trial_frame
from kembo.study.store import Store
from kembo.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

_STREAKS = 10  # of failures on purpose, since most of a wide prior may be unworkable


@dataclass(frozen=True)
class _Relay(Policy):
    """A policy, and its engine, that leaves the choice to a function."""

    choose: Callable[[], Vector]

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        return self

    def propose(self, rng: np.random.Generator) -> Vector:
        return self.choose()

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        raise ValueError("an inference has no objective to assess")


class Log:
    def __init__(self, parameters: Iterable[str], statistics: Iterable[str], seed: int, store: Store) -> None:
        self.statistics = tuple(statistics)
        self._choose: Callable[[int], Vector]
        # The bounds are never consulted: the method chooses every point.
        space = dict.fromkeys(parameters, Real(0, 1))
        policy = _Relay(lambda: self._choose(len(self.ledger.asks)))
        self._study = Study(space, direction="maximize", policy=policy, seed=seed)
        self._study._use(store)
        self.ledger = self._study._ledger

    def runs(self) -> Runs:
        history = self.ledger.history
        if history.state_names:
            columns = {name: column for column, name in enumerate(history.state_names)}
            statistics = history.states[:, [columns[name] for name in self.statistics]]
        else:
            statistics = np.full((len(history), len(self.statistics)), np.nan)
        return Runs(history.points.copy(), statistics, min(history.pending, default=len(history)))

    def run(
        self,
        simulator: Simulator,
        choose: Callable[[int], Vector],
        *,
        budget: int,
        executor: Executor | None,
        workers: int,
        progress: bool,
    ) -> None:
        """Simulate, at the values chosen for each trial's id, until `budget` trials of its own have finished."""
        self._choose, job = choose, partial(simulate, simulator, self.statistics)
        for streak in range(1, _STREAKS + 1):
            try:
                return runner.run(
                    self._study, job, budget=budget, executor=executor, workers=workers, progress=progress
                )
            except KeepsFailing as error:
                if not error.deliberate or streak == _STREAKS:
                    raise

    def table(self) -> "pd.DataFrame":
        names = self.ledger.space.names
        headings = [state_column(name, names) for name in self.statistics]
        return trial_frame(self.ledger).reindex(columns=["id", "status", *names, *headings, "seed", "reason"])
