"""Where runs fail: a regression of success on the controls."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.learning import KernelPrior
from kembo.policies.adaptive.fit import Runs, Schedule, first_change
from kembo.runs.history import History, Status
from kembo.space import Space

_PRIOR = KernelPrior(lengthscale=(0.3, 0.3), lengthscale_scatter=0.7, noise=(0.3, 0.3))


class Failures:
    def __init__(self, space: Space, history: History) -> None:
        self._unit, self._history = space.unit, history
        self._fits = Schedule(lambda kernels, runs: kernels.fit("success", runs.controls, runs.rewards, prior=_PRIOR))

    def viability(self, *, least: float = 0.97) -> Callable[[Matrix], Vector]:
        """What to add to a score: nothing, unless a point is clearly less reliable than the best places.

        Then it is a veto, since a rising trend can promise any gain where runs fail. `least` is the share of the
        best places' success rate that passes; it is eased if runs fail even there.
        """
        history = self._history
        ids = history.ids(Status.DONE, Status.FAILED)
        worked = (history.status[ids] == Status.DONE).astype(float)
        if len(ids) < 4 or not np.ptp(worked):
            return lambda points: np.zeros(len(points))
        runs = Runs(self._unit(history.points[ids]), worked, np.empty((len(ids), 0)))
        fit = self._fits.model(runs, history.revision, shortest=max(4, first_change(worked)))[1]
        best = float(np.clip(np.quantile(fit.fitted, 0.9), 0, 1))

        def viable(points: Matrix) -> Vector:
            chance, variance = fit.predict(self._unit(points))
            return -1e4 * np.maximum(least * best**2 - chance - np.sqrt(variance), 0)

        return viable
