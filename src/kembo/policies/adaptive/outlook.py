"""Quick beliefs about a whole problem, from a model of each of its outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.models.belief import ALONE, Belief, Query
from kembo.models.functional import Functional, Linearised, Margin
from kembo.models.output import Output
from kembo.policies.adaptive.inputs import Readings
from kembo.policies.adaptive.margins import log_feasible, margin
from kembo.policies.fronts import undominated
from kembo.policies.problem import Problem

_MOST_VIEWS = 4
_CHUNK = 2048
_RUNGS = (0.02, 0.2, 0.5, 0.8, 0.95, 0.995)  # chances that the limits hold


class Beliefs(NamedTuple):
    goals: list[Belief]
    margins: list[Belief]


class Glance(NamedTuple):
    """Indexed by point, and then by goal."""

    means: Matrix
    deviations: Matrix
    log_feasible: Vector


class Outlook:
    """`readings` and `outputs` follow the problem's subjects."""

    def __init__(self, problem: Problem, readings: Sequence[Readings], outputs: Sequence[Output]) -> None:
        self.problem, self.readings, self.outputs = problem, readings, outputs
        self.thinnest_tail = min((limit.tail_share for limit in problem.limits), default=1.0)
        self._which = [problem.subjects.index(goal.objective.of) for goal in problem.questions]
        own = iter(outputs[index] for index in self._which)
        self._models: list[Linearised | Margin] = [Linearised(next(own), Functional(g.reward)) for g in problem.goals]
        self._models += [margin(next(own), limit) for limit in problem.limits]

    def believe(self, points: Matrix, contexts: Matrix, query: Query = ALONE) -> Beliefs:
        views = [each.views(points, contexts, _MOST_VIEWS) for each in self.readings]
        found = [model.believe(views[index], query) for model, index in zip(self._models, self._which, strict=True)]
        return Beliefs(found[: len(self.problem.goals)], found[len(self.problem.goals) :])

    def glance(self, points: Matrix, context: Matrix) -> Glance:
        """At any number of points, under one row of conditions."""
        parts = []
        for some in np.array_split(points, len(points) // _CHUNK + 1):
            goals, margins = self.believe(some, context)
            means, variances = np.transpose([(each.mean, each.variance) for each in goals], (1, 2, 0))
            parts.append((means, np.sqrt(variances), log_feasible(margins, len(some))))
        return Glance(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def best_first(rewards: Matrix, count: int) -> Indices:
    """About this many rows, by peeling off one front after another."""
    if rewards.shape[1] == 1:
        return np.argsort(-rewards[:, 0], kind="stable")[:count]
    left, found = np.arange(len(rewards)), np.empty(0, dtype=np.intp)
    while len(left) and len(found) < count:
        front = undominated(rewards[left])
        room = np.unique(np.linspace(0, len(front) - 1, count - len(found)).round().astype(int))
        left, found = np.delete(left, front), np.r_[found, left[front[room]]]
    return found


def ladder(rewards: Matrix, log_feasible: Vector, count: int) -> Indices:
    """At most this many rows: the best at each of several degrees of caution about the limits, and the safest."""
    if not log_feasible.any():
        return best_first(rewards, count)
    share = count // (len(_RUNGS) + 1)
    taken = np.argsort(-log_feasible, kind="stable")[:share]
    for rung in _RUNGS[::-1]:
        rows = np.setdiff1d(np.flatnonzero(log_feasible >= np.log(rung)), taken)
        taken = np.r_[taken, rows[best_first(rewards[rows], share)]]
    return taken
