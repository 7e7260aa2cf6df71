"""The score of each setting as the next run: what it may add to the goals, if it can be shown to meet the limits."""

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.models.belief import Query
from kembo.policies.adaptive.gain import log_front_gain, log_gain, log_provable
from kembo.policies.adaptive.margins import log_feasible, surety
from kembo.policies.adaptive.outlook import Beliefs, Glance, Outlook
from kembo.policies.fronts import corner_of, undominated
from kembo.policies.problem import Given
from kembo.runs.history import History, Status

_EXPLOIT_EVERY = 4  # only tried settings are recommended, so one trial in four runs the best guess itself
_EXPLOITATION = 100  # the weight of that guess, which puts it on the scale of a log gain
_UNPROVEN = 100  # times that weight, for each nat by which the limits are not known to hold
_HORIZON, _SHORTEST_HORIZON = 0.5, 5  # the runs that may go to proving one setting: a share of those so far
_NO_NOISE, _LITTLE_NOISE = 1e-4, 0.05  # as shares of the results' variance
_CONSOLATION = 0.5  # standard deviations by which the worst setting that meets the limits beats having none
_RULED_OUT = 1e7
# Only the latest of each are looked at, which bounds the cost of a proposal.
MOST_PENDING, _MOST_RANKED, _MOST_COMPARED = 64, 500, 5000


def keys(points: Matrix) -> set[bytes]:
    return {point.tobytes() for point in points[-_MOST_COMPARED:]}


class Acquisition:
    """`pending` are the trials whose results the models lack. `ranked` holds tried points, the best first."""

    def __init__(self, outlook: Outlook, given: Given, history: History, pending: Indices, exploration: float) -> None:
        self._outlook, self._context, self._exploration = outlook, given.context, exploration
        self._horizon = max(_SHORTEST_HORIZON / outlook.thinnest_tail, _HORIZON * len(history))
        # A second best guess, made before the first is back, would land on the same spot.
        self._exploit = not len(history) % _EXPLOIT_EVERY and all(id % _EXPLOIT_EVERY for id in history.pending)
        running = history.points[list(history.pending)]
        rivals = self._rank(given, history.points[outlook.readings[0].ids], running[-MOST_PENDING:])
        self._head = np.vstack([rivals, history.points[pending]])
        known = history.contexts[pending]
        self._head_contexts = np.vstack([given.context, np.where(np.isnan(known), given.context, known)])
        futile = self._noiseless(self._head[:1])
        self._barred = keys(history.points[history.status != Status.CANCELLED] if futile else running)

    def _rank(self, given: Given, tried: Matrix, running: Matrix) -> Vector:
        """Set `ranked` and the front, and return the incumbent.

        A promising run under way must be beaten too, or a batch would crowd round it.
        """
        tried = np.vstack([tried[: -_MOST_RANKED : max(1, len(tried) // _MOST_RANKED)], tried[-_MOST_RANKED:]])
        points = np.vstack([tried, running])
        seen: Glance = self._outlook.glance(points, given.context)
        allowed, shortfall = given.space.contains(points), surety(seen.log_feasible)
        cautious = (seen.means - seen.deviations)[: len(tried), 0]
        order = np.lexsort([-cautious, -shortfall[: len(tried)], ~allowed[: len(tried)]])
        proven = np.flatnonzero((shortfall == 0) & (allowed | ~allowed.any()))
        self._proven, self._worst = len(proven) > 0, seen.means.min(axis=0) - _CONSOLATION
        if self._proven and seen.means.shape[1] > 1:
            front = proven[undominated(seen.means[proven])]
            self._front, self._corner = seen.means[front], corner_of(seen.means, seen.means[front])
            order = np.r_[np.random.default_rng(len(points)).permutation(front), order]
        self.ranked = points[order]
        rivals = np.r_[order[0], proven[proven >= len(tried)]]
        return points[rivals[np.lexsort([-seen.means[rivals, 0], -shortfall[rivals]])[0]]]

    def __call__(self, points: Matrix) -> Vector:
        head = len(self._head)
        contexts = np.vstack([self._head_contexts, np.repeat(self._context, len(points), axis=0)])
        beliefs = self._outlook.believe(np.vstack([self._head, points]), contexts, Query(pending=head - 1))
        barred = np.array([point.tobytes() in self._barred for point in points], dtype=bool)
        return self._score(beliefs)[head:] - _RULED_OUT * barred

    def _score(self, beliefs: Beliefs) -> Vector:
        (goals, margins), exploration = beliefs, self._exploration
        if self._exploit and len(goals) == 1:
            safety = _EXPLOITATION * _UNPROVEN * surety(log_feasible(margins, len(goals[0].mean)))
        else:
            safety = log_provable(margins, self._horizon, 1.0)
        if not self._proven:
            leads = [
                np.maximum(goal.mean - worst, _CONSOLATION) for goal, worst in zip(goals, self._worst, strict=True)
            ]
            return safety + np.log(leads).mean(axis=0)
        if len(goals) > 1:
            return safety + log_front_gain(goals, self._front, self._corner, exploration)
        return safety + (_EXPLOITATION * goals[0].mean if self._exploit else log_gain(goals[0], exploration))

    def _noiseless(self, incumbent: Matrix) -> bool:
        """Whether repeats are futile: each output's noise is negligible, or small and absent from every repeat."""
        for readings, output in zip(self._outlook.readings, self._outlook.outputs, strict=True):
            noise = output.noise(readings.views(incumbent, self._context, 1).inputs[0])[0]
            latest = output.runs[-_MOST_RANKED:]
            if _NO_NOISE < noise < _LITTLE_NOISE:
                results = np.column_stack([latest.controls, latest.values])
                noise *= not len(np.unique(latest.controls, axis=0)) == len(np.unique(results, axis=0)) < len(results)
            if noise > _NO_NOISE:
                return False
        return not self._context.size  # the same setting under other conditions is another run
