"""The default's answers: estimates, intervals and predicted runs, all from each output's one posterior."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo._threads import one_thread
from kembo.errors import NotReady
from kembo.models.functional import Functional
from kembo.models.posterior import OutputPosterior, interval
from kembo.objectives import Subject
from kembo.policies.adaptive.inputs import Readings
from kembo.policies.adaptive.notes import notes
from kembo.policies.adaptive.outlook import Outlook, ladder
from kembo.policies.adaptive.prospects import prospects
from kembo.policies.adaptive.viability import Viability
from kembo.policies.base import Assessment
from kembo.policies.goal import Goal
from kembo.policies.problem import Given, Problem
from kembo.runs.context import Context
from kembo.runs.history import History
from kembo.space import Candidates, Space

_MERIT = 0.2  # a setting is judged by this quantile of its reward, so that luck and doubt do not win
_LEAST_VIABLE = 0.5
_CONTENDERS = 128
_MOST_VIEWS = 12
_MOST_KEPT = 16  # posteriors
_CHUNK = 2048


@dataclass
class _Fitted:
    """What has been fitted to the history as it was `at` one moment."""

    viability: Viability
    at: tuple[int, int] = (0, 0)
    posteriors: list[tuple[Readings, OutputPosterior]] = field(default_factory=list)


class Answers:
    def __init__(self, space: Space, context: Context, history: History) -> None:
        self._space, self._context, self._history = space, context, history
        self._given = Given(space, context.encode(None)[None])
        self._fitted = _Fitted(Viability(space, history))

    def under(self, given: Given) -> Self:
        other = copy.copy(self)
        other._given = given
        return other

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        parts = [
            np.r_[interval(each, level), np.quantile(each, [_MERIT], axis=0)] for (each,) in self._parts(points, [goal])
        ]
        estimate, lower, upper, merit = np.hstack(parts)
        # A few repeats that agree do not prove that there is no noise, but the interval must allow for it.
        exact = self._model(goal.objective.of)[0].if_exact(points)
        if (known := ~np.isnan(exact)).any():
            exact[known] = goal.reward(exact[known, None], np.ones((known.sum(), 1)))
        lower, upper = np.fmin(lower, exact), np.fmax(upper, exact)
        merit = np.argsort(np.lexsort([estimate, merit, self.vetoes(points, Problem((goal,)))])).astype(float)
        return Assessment(estimate, lower, upper, merit, "estimated", level)

    def draws(self, points: Matrix, goals: Sequence[Goal], *, joint: bool = False) -> Matrix:
        return np.concatenate(list(self._parts(points, goals, joint)), axis=2)

    def _parts(self, points: Matrix, goals: Sequence[Goal], joint: bool = False) -> Iterator[Matrix]:
        """The draws for some of the points at a time."""
        contexts = np.broadcast_to(self._given.context, (len(points), len(self._context)))
        for rows in np.array_split(np.arange(len(points)), 1 if joint else len(points) // _CHUNK + 1):
            found: dict[int, Matrix] = {}
            for index, of in enumerate(Problem(tuple(goals)).subjects):
                own = {at: Functional(goal.reward) for at, goal in enumerate(goals) if goal.objective.of == of}
                with one_thread():
                    readings, posterior = self._model(of)
                    views = readings.views(points[rows], contexts[rows], _MOST_VIEWS)
                    draws = posterior.rewards(views, list(own.values()), joint=joint)
                # Every output uses the same random numbers, which must not tie their errors together.
                order = np.random.default_rng(index).permutation(draws.shape[1])
                found.update(zip(own, draws[:, order], strict=True))
            yield np.array([found[at] for at in range(len(goals))])

    def vetoes(self, points: Matrix, problem: Problem) -> Vector:
        with one_thread():
            usable = [self._model(of)[0].usable for of in problem.subjects]
            return self._fitted.viability.veto(usable, least=_LEAST_VIABLE)(points)

    def notes(self, point: Vector, goal: Goal) -> list[str]:
        with one_thread():
            readings, posterior = self._model(goal.objective.of)
            inputs = readings.views(point[None], self._given.context, 1).inputs[0, 0]
            return notes(posterior.likeliest, readings, self._history, goal, point, inputs)

    def contenders(self, points: Matrix, problem: Problem) -> Indices:
        if len(points) <= _CONTENDERS:
            return np.arange(len(points))
        with one_thread():
            means, deviations, log_feasible = self._outlook(problem).glance(points, self._given.context)
        rewards = means - deviations + self.vetoes(points, problem)[:, None]
        return np.sort(ladder(rewards, log_feasible, _CONTENDERS))

    def prospects(self, problem: Problem, leader: Vector, *, hopeful: bool) -> Matrix:
        with one_thread():
            veto = partial(self.vetoes, problem=problem)
            return prospects(self._outlook(problem), self._given, leader, veto, hopeful=hopeful)

    def quantiles(self, point: Vector, of: Subject, levels: Vector) -> Vector:
        with one_thread():
            readings, posterior = self._model(of)
            return posterior.quantiles(readings.views(point[None], self._given.context, _MOST_VIEWS), levels)

    def left_out(self, of: Subject, level: float) -> tuple[Indices, Vector, Vector, Vector]:
        with one_thread():
            readings, posterior = self._model(of)
            predicted, lower, upper = posterior.left_out(level)
        return readings.ids, predicted, lower, upper

    def _outlook(self, problem: Problem) -> Outlook:
        readings, posteriors = zip(*map(self._model, problem.subjects), strict=True)
        return Outlook(problem, readings, [each.likeliest for each in posteriors])

    def _model(self, of: Subject) -> tuple[Readings, OutputPosterior]:
        history, fitted = self._history, self._fitted
        if fitted.at != (now := (history.revision, len(history.resolved))):
            fitted.posteriors, fitted.at = [], now
        for model in fitted.posteriors:
            if model[0].of == of:
                return model
        readings = Readings(self._space, self._context, history, of)
        if (count := len(readings.ids)) < 2:
            which = "" if of is None else f" of {getattr(of, '__name__', of)!r}"
            raise NotReady(f"an estimate needs at least two results{which}, and there {('are none', 'is one')[count]}")
        # Under other conditions a row is another input, so its own effect could not be told from noise.
        posterior = OutputPosterior(
            readings.runs, listed=isinstance(self._space.definition, Candidates) and not self._context
        )
        fitted.posteriors = [(readings, posterior), *fitted.posteriors[: _MOST_KEPT - 1]]
        return fitted.posteriors[0]
