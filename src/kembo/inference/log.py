"""An inference's simulations, as a log of trials."""

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kembo.errors import KeepsFailing
from kembo.inference.observation import Simulator, simulate
from kembo.inference.problem import Simulations
from kembo.runs import runner
from kembo.runs.asking import Proposer
from kembo.runs.frame import state_column, trial_frame
from kembo.runs.ledger import Ledger
from kembo.runs.store import Store
from kembo.space import Real, Space

if TYPE_CHECKING:
    import pandas as pd

_STREAKS = 10  # of failures on purpose, since most of a wide prior may be unworkable


class Log:
    def __init__(self, parameters: Iterable[str], statistics: Iterable[str], seed: int, store: Store) -> None:
        self.statistics = tuple(statistics)
        # The bounds are never consulted: the method chooses every point.
        self.ledger = Ledger(Space(dict.fromkeys(parameters, Real(0, 1))), seed, store)
        self.ledger.sync()

    def runs(self) -> Simulations:
        history = self.ledger.history
        if history.state_names:
            columns = {name: column for column, name in enumerate(history.state_names)}
            statistics = history.states[:, [columns[name] for name in self.statistics]]
        else:
            statistics = np.full((len(history), len(self.statistics)), np.nan)
        return Simulations(history.points.copy(), statistics, min(history.pending, default=len(history)))

    def run(
        self,
        simulator: Simulator,
        choose: Proposer,
        *,
        budget: int,
        executor: Executor | None,
        workers: int,
        progress: bool,
    ) -> None:
        """Simulate, at the values chosen for each trial's id, until `budget` trials of its own have finished."""
        owner, job = runner.Owner(self.ledger, choose), partial(simulate, simulator, self.statistics)
        for streak in range(1, _STREAKS + 1):
            try:
                return runner.run(owner, job, budget=budget, executor=executor, workers=workers, progress=progress)
            except KeepsFailing as error:
                if not error.deliberate or streak == _STREAKS:
                    raise

    def table(self) -> "pd.DataFrame":
        names = self.ledger.space.names
        headings = [state_column(name, names) for name in self.statistics]
        return trial_frame(self.ledger).reindex(columns=["id", "status", *names, *headings, "seed", "reason"])
