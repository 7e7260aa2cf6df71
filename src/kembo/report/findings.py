"""What several parts of the report need to know about a study. Answers are costly, so each is asked for once."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.errors import NotReady
from kembo.policies.base import Decides
from kembo.policies.problem import Given
from kembo.report.charts import Chart
from kembo.report.measures import Measure
from kembo.report.words import listed, shortened
from kembo.space import Candidates, Choice, Parameter
from kembo.study.confirmation import Confirmation
from kembo.study.feasibility import Feasibility
from kembo.study.recommendation import Estimate, Recommendation, TradeOff
from kembo.study.snapshot import Snapshot
from kembo.study.study import Study, snapshot
from kembo.study.wording import setting

LEVEL = 0.9
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"  # for the settings of a front
_MOST_ASSESSED = 200  # of the earliest settings, and as many again of the rest
_LONGEST_IN_A_SENTENCE = 80


class Tried(NamedTuple):
    """Settings that were run and are still on offer: all of them, or of very many, the earliest, the best and some.

    `chance` is that the limits hold, and `eligible` says which could be recommended. `of_trial` gives each trial's
    row, or -1.
    """

    points: Matrix
    chance: Vector
    eligible: Mask
    of_trial: Indices
    total: int


def exact(parameter: Parameter, value: Any, *, listed_only: bool = False) -> str:
    """A setting as text. Only one from a continuous range is rounded, and only to a sliver of that range."""
    if not isinstance(value, float):
        return str(value) or "(blank)"
    if isinstance(parameter, Choice) or listed_only or parameter._levels < np.inf:
        return repr(value).removesuffix(".0")
    return setting(value, parameter.high - parameter.low)


class Findings:
    """Valid for as long as its snapshot is. What needs a recommendation raises NotReady if there is none."""

    def __init__(
        self,
        now: Snapshot,
        value_name: str,
        *,
        baseline: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.snapshot = now.under(fixed=fixed, context=context)
        self.history, self.problem, self.value_name = now.history, now.problem, value_name
        self.space, self.held = now.space.holding(fixed or {}), tuple(fixed or ())
        self.conditions = self.problem.context.encode(context)
        learned = self.model is not None
        measures = [Measure(goal, self.problem, self.history, value_name, learned) for goal in self.problem.questions]
        self.goals, self.limits = measures[: len(self.problem.goals)], measures[len(self.problem.goals) :]
        self.several = len(self.goals) > 1
        self._baseline = now.problem.baseline if baseline is None else self._encoded(baseline)
        self._at_tried: dict[int, Matrix] = {}

    def _encoded(self, baseline: Mapping[str, Any]) -> Vector:
        try:
            return self.space.encode(baseline)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the baseline must be a setting of every control: {error}") from None

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        """For each objective alone."""
        return [self.snapshot.recommend(goal.objective, LEVEL) for goal in self.problem.goals]

    @cached_property
    def front(self) -> list[TradeOff]:
        """With one objective, that is the recommendation."""
        if self.several:
            return self.snapshot.front(None, LEVEL)
        (it,) = self.recommendations
        found = Estimate(it.objective, it.estimate, it.lower, it.upper, it.level)
        return [TradeOff(it.params, (found,), it.feasible_probability, it.constraints, it.runs_here, it.notes)]

    @cached_property
    def place(self) -> int:
        """The row of the front that the report is about: one with fresh runs, or the one whose weakest side is best."""
        if self._confirmed:
            return self._confirmed[0][1]
        signs = [goal.sign for goal in self.problem.goals]
        rewards = np.array([[found.estimate for found in each.estimates] for each in self.front]) * signs
        shortfalls = (rewards.max(axis=0) - rewards) / (np.ptp(rewards, axis=0) + 1e-300)
        return int(np.argmin(shortfalls.max(axis=1)))

    @property
    def level(self) -> float:
        """That of the intervals. A certified rule has its own."""
        return self.chosen.estimates[0].level

    @property
    def chosen(self) -> TradeOff:
        return self.front[self.place]

    @cached_property
    def point(self) -> Vector:
        return self.space.encode(self.chosen.params)

    @property
    def feasible(self) -> bool:
        return self.chosen.feasible_probability >= LEVEL

    @property
    def tag(self) -> str:
        """The chosen setting in a legend."""
        return f"setting {LETTERS[self.place]}" if self.several else "recommended" if self.feasible else "likeliest"

    @property
    def called(self) -> str:
        """The same, in a sentence."""
        return self.tag if self.several else f"the {self.tag} setting"

    @cached_property
    def confirmation(self) -> Confirmation | None:
        """The latest of the chosen setting, or else the latest of any."""
        try:
            first = self._confirmed[0][0] if self._confirmed else None
        except NotReady:
            first = None
        return self.snapshot.confirmation(LEVEL, first=first)

    @cached_property
    def _confirmed(self) -> list[tuple[int, int]]:
        """The confirmations of settings on the front, latest first: each one's first trial, and that setting's row."""
        trials = self.snapshot.confirmations
        return [
            (first, row)
            for first in sorted(trials, key=lambda first: -trials[first][-1])
            for row, each in enumerate(self.front)
            if self.same(each.params, self.snapshot.confirmed(first))
        ]

    @property
    def own_confirmation(self) -> Confirmation | None:
        found = self.confirmation
        return found if found and self.same(found.params, self.chosen.params) else None

    @cached_property
    def baseline(self) -> Vector | None:
        against = self.confirmation and self.confirmation.against
        return self.space.encode(against) if self._baseline is None and against else self._baseline

    @cached_property
    def baseline_chance(self) -> float:
        """That the limits hold there."""
        return 1.0 if self.baseline is None else float(self.chances(self.baseline[None])[0, 0])

    @cached_property
    def model(self) -> Decides | None:
        """None for a certified rule."""
        try:
            engine = self.snapshot.explainer
        except NotReady:
            return None
        return engine if isinstance(engine, Decides) else None

    @property
    def averages(self) -> bool:
        """Whether figures are averages over conditions, which makes each about ten times as dear."""
        return bool(np.isnan(self.conditions).any())

    def under(self, conditions: Matrix) -> Snapshot:
        return self.snapshot.given(Given(self.space, conditions))

    def predict(self, points: Matrix, measure: Measure, now: Snapshot | None = None) -> Matrix:
        """Three rows: the estimates, and the ends of their intervals."""
        return measure.band((now or self.snapshot).predict(points, measure.objective, LEVEL))

    def chances(self, points: Matrix, now: Snapshot | None = None) -> Matrix:
        """A row for the chance that all the limits hold, and then a row for each limit."""
        limits, draws = self.problem.limits, np.empty((0, 1, len(points)))
        if limits:
            assert isinstance(model := (now or self.snapshot).explainer, Decides)
            draws = model.draws(points, [limit.goal for limit in limits])
        each = [np.mean(own >= limit.least, axis=0) for own, limit in zip(draws, limits, strict=True)]
        return np.array([Feasibility(limits, draws).probability, *each])

    @property
    def run_points(self) -> Matrix:
        """The setting of each run that has a result for the first objective."""
        return self.history.points[self.goals[0].usable.ids]

    def runs_at(self, point: Vector) -> Mask:
        """Which of those runs were made at this setting."""
        return np.all(self.run_points == point, axis=1)

    @cached_property
    def tried(self) -> Tried:
        ids, front = self.goals[0].usable.ids, np.array([self.space.encode(each.params) for each in self.front])
        points, first, which = np.unique(self.run_points, axis=0, return_index=True, return_inverse=True)
        offered = np.argsort(first)[self.space.contains(points[np.argsort(first)])]
        kept = np.union1d(offered[:_MOST_ASSESSED], offered[:: len(offered) // _MOST_ASSESSED + 1])
        if len(kept) < len(offered):
            on_front = np.flatnonzero((points[:, None] == front).all(axis=2).any(axis=1))
            kept = np.unique(np.r_[kept, on_front, offered[self.snapshot.contenders(points[offered])]])
        rows, of_trial = np.full(len(points), -1), np.full(len(self.history), -1)
        rows[kept] = np.arange(len(kept))
        of_trial[ids] = rows[which.ravel()]
        chance = self.chances(points[kept])[0] if len(kept) else np.empty(0)
        vetoes = self.model.vetoes(points[kept], self.problem) if self.model and len(kept) else np.zeros(len(kept))
        eligible = (chance >= LEVEL) & (vetoes == vetoes.max(initial=-np.inf))
        return Tried(points[kept], chance, eligible, of_trial, len(offered))

    def at_eligible(self, index: int) -> Matrix:
        """`predict`, for this objective of the study, at the tried settings that could be recommended."""
        if index not in self._at_tried:
            points = self.tried.points[self.tried.eligible]
            self._at_tried[index] = self.predict(points, self.goals[index]) if len(points) else np.empty((3, 0))
        return self._at_tried[index]

    def same(self, first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
        return not self._differences(first, second)

    def _differences(self, first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, str]:
        """The first's settings, where the second's differ. A number that was copied as it is shown does not."""
        own, other = self.settings(first), self.settings(second)
        unequal = dict(zip(self.space.names, self.space.encode(first) != self.space.encode(second), strict=True))
        copied = {name for name in own if own[name] == other[name] and isinstance(first[name], float)}
        return {name: text for name, text in own.items() if unequal[name] and name not in copied}

    def settings(self, params: Mapping[str, Any]) -> dict[str, str]:
        rows = isinstance(self.space.definition, Candidates)
        return {name: exact(self.space.parameters[name], value, listed_only=rows) for name, value in params.items()}

    def departures(self, point: Vector) -> str:
        """Where a setting differs from the chosen one, such as "mode at rail and crew at 4"."""
        differences = self._differences(self.space.decode(point), self.chosen.params)
        said = [f"{name} at {shortened(text, _LONGEST_IN_A_SENTENCE)}" for name, text in differences.items()]
        return listed(said, most=len(said)) if said else "the controls almost exactly as they are"


def chart_of(make: Callable[[Findings], Chart], study: Study, value_name: str) -> Chart:
    with snapshot(study) as now:
        return make(Findings(now, value_name))


def one_for_each_output(measures: list[Measure]) -> list[Measure]:
    subjects = [each.objective.of for each in measures]
    return [each for index, each in enumerate(measures) if subjects[index] not in subjects[:index]]
