"""The chance that a run gives no usable result."""

import numpy as np
from scipy.special import ndtr

from kembo._arrays import Indices, Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import DRAWS, Learner
from kembo.models.chance import Chance
from kembo.models.settings import Settings
from kembo.runs.history import History, Status
from kembo.space import Space

_BEST_PLACES = 0.9  # the quantile of the runs' chances of success that stands for the best places
_MOST_ROWS = 160
_VETO = 1e4  # times the shortfall in the chance of success: more than any gain


class Viability:
    def __init__(self, space: Space, history: History, lapses: Indices, settings: Settings) -> None:
        ids = history.ids(Status.DONE, Status.FAILED)
        failed = (history.status[ids] == Status.FAILED) | np.isin(ids, lapses)
        self._unit, self.failed, self._chance = space.unit, ids[failed], None
        if failed.any() and not failed.all():
            design = Design.of(space.unit(history.points[ids]), layout=space.layout)
            self._chance = Chance(
                Learner(_MOST_ROWS), "failure", design, failed, priors.STEEP_CHANCE, settings, may_be_determined=True
            )
            self._stray = settings.stray_failures / len(ids)
            assert self._chance.classifier is not None
            self._classifier = self._chance.classifier
            self._best = float(
                np.quantile(ndtr(-self._classifier.base - self._classifier.process.regression.fitted), _BEST_PLACES)
            )

    def veto(self, points: Matrix, least: float) -> Vector:
        """What to add to a score: nothing, unless a point is clearly less reliable than the best places.

        Then it is a veto, since a rising trend can promise any gain where runs fail. `least` is the share of the
        best places' success rate that passes; it is eased if runs fail even there.
        """
        if self._chance is None:
            return np.zeros(len(points))
        belief = self._classifier.believe(self._unit(points), 0)
        return -_VETO * np.maximum(least * self._best**2 - ndtr(np.sqrt(belief.variance) - belief.mean), 0)

    def draws(self, points: Matrix) -> Matrix:
        """Of the chance of failure, indexed by (draw, point)."""
        if self._chance is None:
            return np.zeros((DRAWS, len(points)))
        return np.maximum(self._chance.of(self._chance.draws(self._unit(points))) - self._stray, 0)
