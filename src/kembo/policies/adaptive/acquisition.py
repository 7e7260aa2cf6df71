"""The score of each setting as the next run: what it may add to the goals, if it can be shown to meet the limits."""

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.models.belief import Query
from kembo.policies.adaptive.gain import log_front_gain, log_gain, log_provable
from kembo.policies.adaptive.limited import expected_worth, rivals
from kembo.policies.adaptive.margins import PRICE, log_feasible, surety
from kembo.policies.adaptive.outlook import Beliefs, Outlook
from kembo.policies.adaptive.standing import MOST_RANKED, Standing
from kembo.policies.problem import Given
from kembo.runs.history import History, Status

EXPLOIT_EVERY = 4  # only tried settings are recommended, so one trial in four runs the best guess itself
_REWARD = 100  # the weight of a reward, which puts it on the scale of a log gain
_UNPROVEN = 100  # in rewards, for each nat by which the limits are not known to hold
_HORIZON, _SHORTEST_HORIZON = 0.5, 5  # the runs that may go to proving one setting: a share of those so far
_NO_NOISE, LITTLE_NOISE = 1e-4, 0.05  # as shares of the results' variance
_CONSOLATION = 0.5  # standard deviations by which the worst setting that meets the limits beats having none
_RULED_OUT = 1e7
# Only the latest of each are looked at, which bounds the cost of a proposal.
MOST_PENDING, _MOST_COMPARED = 64, 5000


def keys(points: Matrix) -> set[bytes]:
    return {point.tobytes() for point in points[-_MOST_COMPARED:]}


class Acquisition:
    """`pending` are the trials whose results the models lack. `starts` holds points to search from, the best first."""

    def __init__(
        self,
        outlook: Outlook,
        given: Given,
        history: History,
        pending: Indices,
        exploration: float,
        rng: np.random.Generator,
    ) -> None:
        self._outlook, self._context, self._exploration = outlook, given.context, exploration
        self._horizon = max(_SHORTEST_HORIZON / outlook.thinnest_tail, _HORIZON * len(history))
        running, known = history.points[list(history.pending)], history.contexts[pending]
        self._standing = now = Standing(
            outlook, given, history.points[outlook.readings[0].ids], running[-MOST_PENDING:]
        )
        self._head, self.starts = np.vstack([now.incumbent, history.points[pending]]), now.ranked
        self._contexts = np.vstack([given.context, np.where(np.isnan(known), given.context, known)])
        self._query = Query(pending=len(pending))
        futile = self._noiseless(self._head[:1])
        self._barred = keys(history.points[history.status != Status.CANCELLED] if futile else running)
        # A second best guess, made before the first is back, would land on the same spot.
        its_turn = not len(history) % EXPLOIT_EVERY and all(id % EXPLOIT_EVERY for id in history.pending)
        if len(outlook.problem.goals) > 1:
            self._score = self._front_gain if now.proven else self._feasibility
        elif its_turn:
            self._score = self._best_guess
        elif not outlook.problem.limits:
            self._score = self._gain
        elif not now.proven:
            self._score = self._feasibility
        else:
            self.starts = rivals(outlook, given, now, history.points, rng)
            self._head = np.vstack([self._head, self.starts])
            self._score, self._query = self._worth, Query(len(pending), anchors=len(self._head))

    def __call__(self, points: Matrix) -> Vector:
        rows = np.vstack([self._head, points])
        contexts = np.vstack([self._contexts, np.repeat(self._context, len(rows) - len(self._contexts), axis=0)])
        barred = np.array([point.tobytes() in self._barred for point in points], dtype=bool)
        return self._score(self._outlook.believe(rows, contexts, self._query))[len(self._head) :] - _RULED_OUT * barred

    def _gain(self, beliefs: Beliefs) -> Vector:
        return log_gain(beliefs.goals[0], self._exploration)

    def _best_guess(self, beliefs: Beliefs) -> Vector:
        """The best that is known to meet the limits, or else the likeliest to."""
        rewards = beliefs.goals[0].mean
        chances = log_feasible(beliefs.margins, len(rewards))
        return _REWARD * (rewards + PRICE * chances + _UNPROVEN * surety(chances))

    def _worth(self, beliefs: Beliefs) -> Vector:
        return _REWARD * expected_worth(beliefs, self._standing.fallback)

    def _feasibility(self, beliefs: Beliefs) -> Vector:
        pairs = zip(beliefs.goals, self._standing.worst, strict=True)
        leads = [np.maximum(goal.mean - worst, 0) + _CONSOLATION for goal, worst in pairs]
        return log_provable(beliefs.margins, self._horizon) + np.log(leads).mean(axis=0)

    def _front_gain(self, beliefs: Beliefs) -> Vector:
        gain = log_front_gain(beliefs.goals, self._standing.front, self._standing.corner, self._exploration)
        return log_provable(beliefs.margins, self._horizon) + gain

    def _noiseless(self, incumbent: Matrix) -> bool:
        """Whether repeats are futile: each output's noise is negligible, or small and absent from every repeat."""
        for readings, output in zip(self._outlook.readings, self._outlook.outputs, strict=True):
            noise = output.noise(readings.views(incumbent, self._context, 1).inputs[0])[0]
            latest = output.runs[-MOST_RANKED:]
            if _NO_NOISE < noise < LITTLE_NOISE:
                results = np.column_stack([latest.controls, latest.values])
                noise *= not len(np.unique(latest.controls, axis=0)) == len(np.unique(results, axis=0)) < len(results)
            if noise > _NO_NOISE:
                return False
        return not self._context.size  # the same setting under other conditions is another run
