"""Quick beliefs about a problem's goals and limits, from a model of each of its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri

from kembo._arrays import Indices, Matrix, Vector
from kembo.gp.process import Belief
from kembo.models.extremes import standardised
from kembo.models.functional import Functional, beliefs
from kembo.models.lessons import lessons
from kembo.models.output import OutputModel
from kembo.objectives import Probability, Quantile
from kembo.policies.adaptive.readings import Readings
from kembo.policies.goal import Goal
from kembo.policies.problem import Limit, Problem

_MOST_CONDITIONS = 10
_RESOLVED = 0.1  # a chance under this share of its limit is as safe as none


class Beliefs(NamedTuple):
    """Goals are in standard units. Each limit has a margin, which is positive where it holds."""

    goals: list[Belief]
    margins: list[Belief]

    @property
    def log_feasible(self) -> Vector:
        """The log of the chance that every limit holds."""
        chances = (log_ndtr(each.mean / np.sqrt(each.variance + 1e-18)) for each in self.margins)
        return sum(chances, np.zeros(len(self.goals[0].mean)))

    def after(self, anchors: slice, runs: float = 1) -> "Beliefs":
        return Beliefs(*([each.after(anchors, runs) for each in part] for part in self))


class Surrogate:
    """`readings` and `models` follow the problem's subjects."""

    def __init__(self, problem: Problem, readings: Sequence[Readings], models: Sequence[OutputModel]) -> None:
        self.problem, self.readings, self.models = problem, readings, models
        self._subject = [problem.subjects.index(goal.objective.of) for goal in problem.questions]
        own = iter(models[index] for index in self._subject)
        self._functionals = [_reward(next(own), goal, alone=len(problem.goals) == 1) for goal in problem.goals]
        self._functionals += [_margin(next(own), limit) for limit in problem.limits]

    def believe(self, points: Matrix, contexts: Matrix, anchors: int = 0) -> Beliefs:
        found: dict[int, Belief] = {}
        for subject, (readings, model) in enumerate(zip(self.readings, self.models, strict=True)):
            asked = {at: each for at, each in enumerate(self._functionals) if self._subject[at] == subject}
            mixture = readings.mixture(model, points, contexts, _MOST_CONDITIONS)
            found.update(zip(asked, beliefs(model, list(asked.values()), mixture, anchors), strict=True))
        ordered, count = [found[at] for at in sorted(found)], len(self.problem.goals)
        return Beliefs(ordered[:count], ordered[count:])

    def lessons(self, point: Vector, context: Vector, pending: Indices, rng: np.random.Generator) -> Vector:
        """What a run at the point would teach in each scenario, once these trials have come in."""
        found = np.zeros(1)
        for subject, (readings, model) in enumerate(zip(self.readings, self.models, strict=True)):
            asked = [each for at, each in enumerate(self._functionals) if self._subject[at] == subject]
            mixture = readings.mixture(model, point[None], context[None], 1)
            found = found + lessons(model, asked, mixture, readings.inputs(pending), rng)
        return found


def functional_of(goal: Goal) -> Functional:
    objective = goal.objective
    return Functional(goal.reward, objective._is_mean, is_worst_case=goal.is_worst_case, is_peaked=not objective._slope)


def _reward(model: OutputModel, goal: Goal, *, alone: bool) -> Functional:
    """On the model's own warped scale, where a belief is nearest to normal. Trade-offs need the user's scale."""
    warped = alone and goal.objective._in_own_units

    def reward(atoms: Matrix, weights: Matrix) -> Matrix:
        found = goal.reward(atoms, weights)
        return goal.sign * model.structure.warp(goal.sign * found) if warped and model.structure.warp else found

    values = model.runs.values[model.ordinary | (model.body is None), None]
    _, centre, spread = standardised(
        reward(values, np.ones_like(values)), otherwise=1.0 if goal.objective._is_chance else model.spread
    )
    return replace(functional_of(goal), reward=lambda *sample: (reward(*sample) - centre) / spread)


def _margin(model: OutputModel, limit: Limit) -> Functional:
    objective, sign, support = limit.goal.objective._each, limit.goal.sign, model.structure.support
    bound, margin = sign * limit.least, replace(functional_of(limit.goal), is_margin=True)

    def lead(goal: Goal, bound: float, side: float) -> Functional:
        scale = model.standard if goal.objective._in_own_units else lambda found: found / model.spread

        def reward(atoms: Matrix, weights: Matrix) -> Matrix:
            return side * (scale(goal.objective._of(atoms, weights, goal.sign)) - scale(np.array(bound)))

        return replace(margin, reward=reward)

    if not isinstance(objective, Probability):
        return lead(limit.goal, bound, sign)

    def probit(atoms: Matrix, weights: Matrix) -> Matrix:
        chances = np.clip(objective._of(atoms, weights, sign), _RESOLVED * bound, 1 - _RESOLVED * (1 - bound))
        depths = objective._depth(atoms)
        beyond = np.clip(0, depths.min(axis=-1), depths.max(axis=-1))
        return sign * (ndtri(chances) - ndtri(bound)) + sign * beyond / model.spread

    def depth(atoms: Matrix, weights: Matrix) -> Matrix:
        return sign * Quantile(level=1 - bound)._of(objective._depth(atoms), weights, 1) / model.spread

    # A chance is flat at 0 or 1 over most of the space, where the distance to its threshold still shows the way.
    if support.levels or support.whole or support.spike is not None:
        return replace(margin, reward=probit)
    if not (slope := objective._slope):
        return replace(margin, reward=depth)
    return lead(Goal(Quantile(level=1 - bound if slope > 0 else bound), 1), objective._thresholds[0], sign * slope)
