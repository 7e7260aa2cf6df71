"""The default policy: a space-filling start, then the runs that the models of the outputs value most."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from kembo._arrays import Indices, Vector
from kembo._threads import one_thread
from kembo.models.functional import Functional, for_search
from kembo.models.output import Output
from kembo.models.schedule import MOST_FOR_KERNELS, Schedule, first_change
from kembo.policies.adaptive.acquisition import EXPLOIT_EVERY, MOST_PENDING, Acquisition, keys
from kembo.policies.adaptive.answers import Answers
from kembo.policies.adaptive.inputs import Readings
from kembo.policies.adaptive.outlook import Outlook
from kembo.policies.adaptive.roughness import telling_repeat
from kembo.policies.adaptive.search import maximise, middle, spread_out
from kembo.policies.adaptive.viability import Viability
from kembo.policies.base import Engine, Policy
from kembo.policies.problem import Problem
from kembo.runs.history import History, Status
from kembo.space import Candidates, Space

_LONGEST_START, _START_FOR_RISK = 12, 20
_CONTROLS_FOR_A_CENTRE = 4  # with this many, random points all lie near some edge
_EXPLORATION, _EXPLORATION_FOR_RISK = 1.6, 2.0
_LEAST_VIABLE = 0.97
_FIRST_REPEAT = 1.5  # times the start's length
_NEGLIGIBLE = math.log(0.003)  # a run's expected gain, in standard deviations of the results
_MOST_FAILED = 64  # only the latest are looked at, which bounds the cost of a proposal


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    def _start(self, space: Space, problem: Problem, history: History, seed: int) -> Engine:
        return _Engine(space, problem, history)


class _Engine(Answers):
    def __init__(self, space: Space, problem: Problem, history: History) -> None:
        super().__init__(space, problem.context, history)
        self._problem, self._viability = problem, Viability(space, history)
        risky = [goal.objective.of for goal in problem.questions if not Functional(goal.reward).is_mean]
        self._plain = not risky
        self._fits: list[Schedule[Output]] = [
            Schedule(partial(for_search, mean_only=of not in risky)) for of in problem.subjects
        ]
        self._start = min(2 * len(space.names) + 4, _LONGEST_START) if self._plain else _START_FOR_RISK

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history, problem = self._given.space, self._history, self._problem
        with one_thread():
            readings = [Readings(self._space, self._context, history, of) for of in problem.subjects]
            taken = history.points[history.status != Status.CANCELLED]
            veto = self._viability.veto([each.usable for each in readings], least=_LEAST_VIABLE)
            if len(taken) == self._start - 1 and np.sum(~space.unordered) >= _CONTROLS_FOR_A_CENTRE:
                point = middle(space, rng)
                if point.tobytes() not in keys(taken):
                    return point
            if len(taken) < self._start or not self._has_a_lead(readings):
                return spread_out(space, taken, rng, veto, inner=self._plain and len(taken) < self._start)
            outlook, pending = self._fit(readings)
            if self._may_repeat() and (repeat := telling_repeat(outlook, self._given, history)) is not None:
                return repeat
            exploration = _EXPLORATION if self._plain else _EXPLORATION_FOR_RISK
            score = Acquisition(outlook, self._given, history, pending, exploration, rng)
            point = maximise(space, lambda points: score(points) + veto(points), score.starts, rng)
            if self._may_survey() and score(point[None])[0] < _NEGLIGIBLE:
                gap = spread_out(space, taken, rng, veto, inner=False)
                return point if gap.tobytes() in keys(taken) else gap
            return point

    @property
    def _seeks_one_mean(self) -> bool:
        return self._plain and len(self._problem.questions) == 1

    def _may_survey(self) -> bool:
        """A model that expects no more gain may be wrong, and only a run far from the others can show it.

        The n-th trial is due about once in sqrt(n): often enough to leave no gap for ever, but an ever smaller share.
        """
        count = len(self._history)
        due = math.isqrt(4 * count) > math.isqrt(4 * count - 4) and count % EXPLOIT_EVERY > 0
        return self._seeks_one_mean and due

    def _may_repeat(self) -> bool:
        """In place of a best guess, in the search for one mean, while its kernels are learned from every run.

        Conditions cannot be repeated, and the rows of a table have effects of their own anyway.
        """
        count, suits = len(self._history), self._seeks_one_mean and not self._problem.context
        due = not count % EXPLOIT_EVERY and _FIRST_REPEAT * self._start <= count < MOST_FOR_KERNELS
        return suits and due and not isinstance(self._space.definition, Candidates)

    def _has_a_lead(self, readings: list[Readings]) -> bool:
        """Whether every output has been read, some goal's has varied, and no limit is broken by every run alike."""
        problem = self._problem
        if any(len(each.ids) < self._start // 2 for each in readings):
            return False
        values = [readings[problem.subjects.index(goal.objective.of)].values for goal in problem.questions]
        for limit, seen in zip(problem.limits, values[len(problem.goals) :], strict=True):
            if not np.ptp(seen) and Functional(limit.goal.reward).of_single(seen[:1])[0] < limit.least:
                return False
        return any(np.ptp(seen) for seen in values[: len(problem.goals)])

    def _fit(self, readings: list[Readings]) -> tuple[Outlook, Indices]:
        """The models, and the trials whose results they lack.

        A run without a result shrinks the variance like a pending one, or its surroundings would look unexplored
        for ever.
        """
        history, outputs, unseen = self._history, [], []
        for fits, each in zip(self._fits, readings, strict=True):
            shortest = max(self._start // 2, first_change(each.values))
            seen, output = fits.model(each.runs, each.revision, shortest=shortest)
            outputs.append(output)
            unseen.append(each.ids[seen:])
        failed = np.unique(np.r_[history.ids(Status.FAILED), *(each.usable.lapses for each in readings)])
        pending = np.r_[np.unique(np.concatenate(unseen)), list(history.pending)]
        lacking = np.r_[failed[-_MOST_FAILED:], pending[-MOST_PENDING:]].astype(np.intp)
        return Outlook(self._problem, readings, outputs), lacking
