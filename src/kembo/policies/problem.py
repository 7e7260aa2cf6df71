"""What a study is after: its goals, the limits on its outputs, and the conditions that it cannot choose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.errors import InputError
from kembo.objectives import Direction, Objective, Subject, checked_objective, sign_of
from kembo.outcome_constraints import OutcomeConstraint, check_compatible
from kembo.policies.goal import Goal
from kembo.runs.context import Context
from kembo.space import Space

MOST_OBJECTIVES = 4


def goal_for(objective: Objective, direction: Direction) -> Goal:
    """The objective with its direction settled: its own, or else this one."""
    return Goal(objective, sign_of(checked_objective(objective).direction or direction))


def goals_for(objectives: Objective | Sequence[Objective], direction: Direction) -> tuple[Goal, ...]:
    listed = objectives if isinstance(objectives, list | tuple) else [checked_objective(objectives)]
    goals = tuple(goal_for(each, direction) for each in listed)
    if not 1 <= len(goals) <= MOST_OBJECTIVES:
        raise InputError(
            f"give one to {MOST_OBJECTIVES} objectives, not {len(goals)}; the less important can become limits"
        )
    if any(goal in goals[:index] for index, goal in enumerate(goals)):
        raise InputError("an objective is given twice; to aim one at a state, use of=")
    return goals


class Limit(NamedTuple):
    """One bound of an `OutcomeConstraint`. It holds where the goal's reward is at least `least`."""

    constraint: OutcomeConstraint
    goal: Goal
    least: float

    @property
    def tail_share(self) -> float:
        """The share of runs that decide whether it holds."""
        if self.goal.objective._is_chance:
            return min(abs(self.least), 1 - abs(self.least))
        return self.goal.objective._tail_share


def limits_for(constraints: Iterable[OutcomeConstraint]) -> tuple[Limit, ...]:
    sides = [side for constraint in constraints for side in constraint._sides()]
    check_compatible(sides)
    return tuple(
        Limit(side, Goal(side.objective, sign), sign * bound)
        for side in sides
        for sign, bound in ((1.0, side.at_least), (-1.0, side.at_most))
        if bound is not None
    )


def coverage(weights: Vector, questions: Sequence[Goal]) -> Vector:
    """Each scenario's share of runs that no model guides: its weight, but for a worst case the same as any other's."""
    kinds = sorted({goal.is_worst_case for goal in questions})
    return np.mean([np.full(len(weights), 1 / len(weights)) if is_worst else weights for is_worst in kinds], axis=0)


@dataclass(frozen=True)
class Problem:
    goals: tuple[Goal, ...]
    limits: tuple[Limit, ...] = ()
    context: Context = field(default_factory=Context)
    baseline: Vector | None = field(default=None, compare=False)  # today's setting, which may lie outside the space

    @property
    def questions(self) -> list[Goal]:
        """The goals, then those of the limits."""
        return [*self.goals, *(limit.goal for limit in self.limits)]

    @property
    def is_about_means(self) -> bool:
        return all(goal.objective._is_mean for goal in self.questions)

    @property
    def thinnest_tail(self) -> float:
        """The least share of runs that decides a goal or a limit."""
        return min([*(goal.objective._tail_share for goal in self.goals), *(limit.tail_share for limit in self.limits)])

    @property
    def subjects(self) -> list[Subject]:
        """Each output that is asked about, once. A function may be unhashable, so they are compared."""
        named = [goal.objective.of for goal in self.questions]
        return [of for index, of in enumerate(named) if of not in named[:index]]

    def checked(self) -> "Problem":
        """Itself, unless it asks for the worst of scenarios that it does not have."""
        for goal in self.questions:
            if goal.is_worst_case and not self.context.scenarios:
                raise InputError(f"the {goal.objective} needs a kembo.Study with scenarios=, and this study has none")
        return self

    def only_goal(self, policy: object) -> Goal:
        """For a policy that serves one objective and nothing more."""
        extras = {
            "several objectives": self.goals[1:],
            "an OutcomeConstraint": self.limits,
            "scenarios": self.context.scenarios,
            "context": self.context,
        }
        for what, used in extras.items():
            if used:
                raise InputError(
                    f"{type(policy).__name__} has no rule for {what}; use the default, policy=kembo.policies.Adaptive()"
                )
        return self.goals[0]


class Given(NamedTuple):
    """What one call holds still: `space` has only the settings on offer, and `context` the known conditions.

    That is one row, or one for each point asked about. Where it is NaN, answers cover the scenarios, and
    average over any other conditions as they were seen.
    """

    space: Space
    context: Matrix
