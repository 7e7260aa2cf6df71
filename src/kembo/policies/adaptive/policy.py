"""The default policy: a space-filling start, then the runs that the models of the outputs value most."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo._threads import one_thread
from kembo.gp.design import setting_keys
from kembo.models.output import OutputModel
from kembo.models.settings import Settings
from kembo.policies.adaptive.acquisition import BestGuess, Feasibility, HypervolumeGain, KnowledgeGradient, shortfall
from kembo.policies.adaptive.answers import Answers
from kembo.policies.adaptive.first_design import middle, spread_out, telling_repeats
from kembo.policies.adaptive.maximiser import explore
from kembo.policies.adaptive.readings import Readings
from kembo.policies.adaptive.surrogate import Beliefs, Surrogate
from kembo.policies.base import Engine, Policy
from kembo.policies.fronts import corner_of, undominated
from kembo.policies.problem import Problem
from kembo.runs.history import History, Status
from kembo.space import Space

_LEAST_VIABLE, _RULED_OUT = 0.97, 1e7
# Only the latest of each are looked at, which bounds the cost of a proposal.
_MOST_PENDING, _MOST_RANKED, _MOST_ROWS = 64, 500, 160


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    _settings: ClassVar[Settings] = Settings()

    def _start(self, space: Space, problem: Problem, history: History, seed: int) -> Engine:
        return _Engine(space, problem, history, self._settings)


class _Engine(Answers):
    def __init__(self, space: Space, problem: Problem, history: History, settings: Settings) -> None:
        super().__init__(space, problem.context, history, settings)
        self._problem, self._learned = problem, dict[int, tuple[object, OutputModel]]()
        self._plain = all(goal.objective._is_mean for goal in problem.questions)
        self._start = min(2 * len(space.names) + 4, settings.longest_start) if self._plain else settings.start_for_risk

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history, problem, settings = self._given.space, self._history, self._problem, self._settings
        with one_thread():
            readings, viability = [self._readings(of) for of in problem.subjects], self._viability(problem)
            taken, veto = (
                history.points[history.status != Status.CANCELLED],
                partial(viability.veto, least=_LEAST_VIABLE),
            )
            if len(taken) == self._start - 1 and np.sum(~space.unordered) >= settings.centre_from:
                if not np.all(taken == (point := middle(space, rng)), axis=1).any():
                    return point
            if len(taken) < self._start or not self._has_a_lead(readings):
                return spread_out(
                    space, taken, rng, veto, settings.inwards * (self._plain and len(taken) < self._start)
                )
            models = [
                self._cached(("search", index), partial(self._search_model, index, each))
                for index, each in enumerate(readings)
            ]
            surrogate, alone = Surrogate(problem, readings, models), self._plain and len(problem.questions) == 1
            if (
                settings.tests_noise
                and alone
                and len(taken) >= 1.5 * self._start
                and (repeat := self._telling_repeat(models[0])) is not None
            ):
                return repeat
            running = np.array(list(history.pending)[-_MOST_PENDING:], dtype=np.intp)
            ranked, acquisition = self._standing(surrogate, history.points[running], rng)
            # A run without a result shrinks the variance like a pending one, or its surroundings would look unexplored.
            lacking = np.r_[viability.failed[-_MOST_PENDING:], running]
            head, given = np.vstack([ranked[0], history.points[lacking]]), self._given.context
            contexts = np.vstack(
                [given, np.where(np.isnan(history.contexts[lacking]), given, history.contexts[lacking])]
            )
            futile = all(each.structure.exact for each in models) and not problem.context
            barred = setting_keys(self._space.unit(taken if futile else history.points[running]))

            def score(points: Matrix) -> Vector:
                conditions = np.vstack([contexts, np.repeat(given, len(points), axis=0)])
                beliefs = surrogate.believe(np.vstack([head, points]), conditions, len(head)).after(slice(1, len(head)))
                repeated = np.isin(setting_keys(self._space.unit(points)), barred) if len(barred) else 0
                return acquisition(beliefs)[len(head) :] + veto(points) - _RULED_OUT * repeated

            points, scores = explore(space, score, ranked, rng, settings)
            if (
                alone
                and scores[0] < math.log(settings.negligible_gain)
                and isinstance(acquisition, KnowledgeGradient)
                and rng.random() < settings.surveys
            ):
                gap = spread_out(space, taken, rng, veto)
                return points[0] if np.all(taken == gap, axis=1).any() else gap
            return points[0]

    def _has_a_lead(self, readings: list[Readings]) -> bool:
        """Whether every output has been read, some goal's has varied, and no limit is broken by every run alike."""
        problem = self._problem
        if any(len(each.runs) < self._start // 2 for each in readings):
            return False
        values = [readings[problem.subjects.index(goal.objective.of)].runs.values for goal in problem.questions]
        for limit, seen in zip(problem.limits, values[len(problem.goals) :], strict=True):
            if not np.ptp(seen) and limit.goal.reward(seen[:1], np.ones(1)) < limit.least:
                return False
        return any(np.ptp(seen) for seen in values[: len(problem.goals)])

    def _search_model(self, index: int, readings: Readings) -> OutputModel:
        """Its structure and kernels are learned from a prefix of the runs whose length grows geometrically.

        Learning always starts from the prior. So a model depends on the runs alone, nothing needs storing, and an
        early mistake is not handed on.
        """
        runs, count = readings.runs, self._start // 2
        while (longer := max(count + 1, int(count * self._settings.relearning))) <= len(runs):
            count = longer
        early = runs[: count if np.ptp(runs.values[:count]) else None]
        key = (
            self._history.revision,
            runs.inputs.shape[1],
            runs.states.shape[1],
            hash(early.times.tobytes()),
            runs.checks,
        )
        if self._learned.get(index, (None,))[0] != key:
            model = OutputModel.learn(early, self._settings, _MOST_ROWS)
            asked = [goal.objective for goal in self._problem.questions if goal.objective.of == readings.of]
            model.latents(runs.inputs[:1], mean_only=all(each._is_mean for each in asked))  # which learns their kernels
            self._learned[index] = key, model
        return self._learned[index][1].updated(runs)

    def _telling_repeat(self, model: OutputModel) -> Vector | None:
        """Failed and cancelled trials count as asked, or one that cannot be made would be asked for again and again."""
        points = self._history.points
        for id in telling_repeats(model, self._problem.goals[0].sign):
            asked = np.flatnonzero(np.all(points == points[id], axis=1))
            if len(asked) == 1 and self._given.space.contains(points[[id]])[0]:
                return points[id]
            if self._history.status[asked[-1]] != Status.DONE:
                break
        return None

    def _standing(
        self, surrogate: Surrogate, running: Matrix, rng: np.random.Generator
    ) -> tuple[Matrix, Callable[[Beliefs], Vector]]:
        """The incumbent and then the tried settings, the best first; and the score that applies.

        A promising run under way must be beaten too, or a batch would crowd round it, so it may be the incumbent.
        """
        problem, settings, runs = self._problem, self._settings, surrogate.readings[0].runs
        ids = runs.times[np.unique(runs.design.row, return_index=True)[1]]
        tried = self._history.points[
            np.r_[ids[: -_MOST_RANKED : max(1, len(ids) // _MOST_RANKED)], ids[-_MOST_RANKED:]]
        ]
        beliefs = surrogate.believe(points := np.vstack([tried, running]), self._given.context)
        means, missed = np.column_stack([each.mean for each in beliefs.goals]), shortfall(beliefs)
        allowed, cautious = self._given.space.contains(points), means[:, 0] - np.sqrt(beliefs.goals[0].variance)
        order = np.lexsort([-cautious[: len(tried)], -missed[: len(tried)], ~allowed[: len(tried)]])
        proven = np.flatnonzero((missed == 0) & (allowed | ~allowed.any()))
        rivals = np.r_[order[0], proven[proven >= len(tried)]]
        order = np.r_[rivals[np.lexsort([-means[rivals, 0], -missed[rivals]])[0]], order]
        thinnest = min((limit.tail_share for limit in problem.limits), default=1.0)
        horizon = max(5 / thinnest, settings.horizon * len(self._history))
        exploration = settings.exploration if self._plain else settings.exploration_for_risk
        if len(problem.goals) == 1 and ((len(self._history) % 4) / 4 if settings.regular else rng.random()) < settings.best_guesses / (1 + len(running)):
            return points[order], BestGuess()
        if not len(proven):
            return points[order], Feasibility(means.min(axis=0), horizon)
        if len(problem.goals) == 1:
            return points[order], KnowledgeGradient(settings, exploration, horizon)
        front = rng.permutation(proven[undominated(means[proven])])
        return points[np.r_[front, order]], HypervolumeGain(
            settings, exploration, horizon, means[front], corner_of(means, means[front])
        )
