"""Keep away from where runs give no usable result."""

from collections.abc import Callable, Sequence

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.chance import STEEP_PRIOR, Chance
from kembo.models.runs import Runs
from kembo.models.schedule import Schedule, first_change
from kembo.policies.goal import Results
from kembo.runs.history import History, Status
from kembo.space import Space

_FEWEST_RUNS = 4
_BEST_PLACES = 0.9  # the quantile of the runs' chances of success that stands for the best places
_MOST_COMPARED = 1000
_VETO = 1e4  # times the shortfall in the chance of success: more than any gain


class Viability:
    def __init__(self, space: Space, history: History) -> None:
        self._unit, self._history = space.unit, history
        self._fits = Schedule(lambda cache, runs: Chance(cache, "success", runs.controls, runs.values > 0, STEEP_PRIOR))

    def veto(self, outputs: Sequence[Results], *, least: float) -> Callable[[Matrix], Vector]:
        """What to add to a score: nothing, unless a point is clearly less reliable than the best places.

        Then it is a veto, since a rising trend can promise any gain where runs fail. `least` is the share of the
        best places' success rate that passes; it is eased if runs fail even there.
        """
        history = self._history
        ids = history.ids(Status.DONE, Status.FAILED)
        lapses = np.concatenate([each.lapses for each in outputs])
        worked = ((history.status[ids] == Status.DONE) & ~np.isin(ids, lapses)).astype(float)
        if len(ids) < _FEWEST_RUNS or not np.ptp(worked):
            return lambda points: np.zeros(len(points))
        runs = Runs(self._unit(history.points[ids]), worked, np.empty((len(ids), 0)))
        revision = history.revision, *((len(each.stand_ins), each.first) for each in outputs)
        shortest = max(_FEWEST_RUNS, first_change(worked))
        success = self._fits.model(runs, revision, shortest=shortest)[1]
        best = float(np.quantile(success.likeliest(runs.thinned(_MOST_COMPARED).controls), _BEST_PLACES))
        return lambda points: -_VETO * np.maximum(least * best**2 - success.hopeful(self._unit(points)), 0)
