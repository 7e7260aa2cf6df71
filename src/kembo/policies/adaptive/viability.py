"""The chance that a run gives no usable result."""

import copy
from itertools import compress
from typing import Self

import numpy as np
from scipy.special import ndtr

from kembo._arrays import Indices, Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import DRAWS, Learner
from kembo.models.chance import Chance
from kembo.models.settings import Settings
from kembo.runs.context import Context
from kembo.runs.history import History, Status
from kembo.space import Space

_BEST_PLACES = 0.9  # the quantile of the runs' chances of success that stands for the best places
_MOST_ROWS, MOST_LACKING = 160, 64
_VETO = 1e4  # times the shortfall in the chance of success: more than any gain


class Viability:
    """A setting may fail in one scenario alone, so scenarios are inputs too."""

    def __init__(self, space: Space, context: Context, history: History, lapses: Indices, settings: Settings) -> None:
        ids = history.ids(Status.DONE, Status.FAILED)
        failed = (history.status[ids] == Status.FAILED) | np.isin(ids, lapses)
        self._space, self._context, self.failed, self._chance = space, context, ids[failed], None
        self._cases, self._is_worst_case = context.completions(context.encode(None)[None]), False
        if failed.any() and not failed.all():
            design = Design.of(self._inputs(history.points[ids], history.contexts[ids]), layout=space.layout)
            self._chance = Chance(
                Learner(_MOST_ROWS), "failure", design, failed, priors.STEEP_CHANCE, settings, may_be_determined=True
            )
            self._stray = settings.stray_failures / len(ids)
            assert self._chance.classifier is not None
            self._classifier = self._chance.classifier
            success = ndtr(-self._classifier.base - self._classifier.process.regression.fitted)
            if context.scenarios:
                success = self._success(history.points[ids[:: len(ids) // _MOST_ROWS + 1]], hope=0)
            self._best = float(np.quantile(success, _BEST_PLACES))

    def lacking(self, history: History) -> Indices:
        """The latest failed trials, and then the latest pending ones. Their number bounds the cost of a step."""
        return np.r_[self.failed[-MOST_LACKING:], list(history.pending)[-MOST_LACKING:]].astype(np.intp)

    def under(self, contexts: Matrix, *, worst_case: bool) -> Self:
        """Over the scenarios that agree with these conditions: one row of them, or one for each point."""
        other = copy.copy(self)
        other._cases, other._is_worst_case = self._context.completions(contexts), worst_case
        return other

    def veto(self, points: Matrix, least: float) -> Vector:
        """What to add to a score: nothing, unless a point is clearly less reliable than the best places.

        Then it is a veto, since a rising trend can promise any gain where runs fail. `least` is the share of the
        best places' success rate that passes; it is eased if runs fail even there.
        """
        if self._chance is None:
            return np.zeros(len(points))
        return -_VETO * np.maximum(least * self._best**2 - self._success(points, hope=1), 0)

    def draws(self, points: Matrix) -> Matrix:
        """Of the chance of failure, indexed by (draw, point)."""
        found = np.zeros((DRAWS, len(points)))
        if self._chance is None:
            return found
        for contexts, weights in zip(*self._cases, strict=True):
            chances = self._chance.of(self._chance.draws(self._inputs(points, contexts)))
            found = np.maximum(found, chances) if self._is_worst_case else found + weights * chances
        return np.maximum(found - self._stray, 0)

    def _success(self, points: Matrix, *, hope: float) -> Vector:
        """Its chance, so many standard deviations on the good side. For a worst case, no scenario counts for less."""
        cases, weights = self._cases
        beliefs = [self._classifier.believe(self._inputs(points, contexts), 0) for contexts in cases]
        chances = np.array([ndtr(hope * np.sqrt(each.variance) - each.mean) for each in beliefs])
        return chances.mean(axis=0) if self._is_worst_case else np.sum(weights * chances, axis=0)

    def _inputs(self, points: Matrix, contexts: Matrix) -> Matrix:
        blocks = compress(self._context.unit(contexts), self._context.is_set)
        return np.hstack(
            [self._space.unit(points), *(np.broadcast_to(each, (len(points), each.shape[1])) for each in blocks)]
        )
