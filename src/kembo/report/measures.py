"""An objective or a limit as a reader meets it: its name, its results and its figures."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from matplotlib.axis import Axis

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.extremes import off_the_chart
from kembo.objectives import CVaR, MeanVariance, Objective
from kembo.policies.goal import Goal, Results, results
from kembo.policies.problem import Limit, Problem
from kembo.report.charts import Noted
from kembo.report.ticks import number_axis
from kembo.runs.history import History
from kembo.study.recommendation import Prediction

_USUAL_TAIL = 0.1
ROUNDING = 1e-10  # a smaller share of a figure is the arithmetic's own error
_LEAST_CHANCE = 1e-4
_POINTS = " percentage points"
_FEWEST_FOR_A_FLOOR = 6  # results, none of them negative


class Ranged(Protocol):
    @property
    def estimate(self) -> float: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...


def number(value: float, width: float = 0.0) -> str:
    """With the digits that an interval this wide warrants, and at least two: a rare disaster can make it very wide."""
    if not math.isfinite(value):
        return "no limit"
    width = width if 0 < width < math.inf else abs(value) / 100
    if abs(value) <= ROUNDING * width:
        return "0"
    power = math.floor(math.log10(min(abs(value), width)))
    digits = min(2 + math.floor(math.log10(abs(value))) - power, 15)
    if power > -6 and abs(value) < 1e12:
        return f"{round(value, 1 - power):,.{max(1 - power, 0)}f}".replace("-", "−")
    return f"{value:.{digits}g}".replace("-", "−")


@dataclass(frozen=True, eq=False)
class Measure:
    """`goal` is a question of the `problem`, or another of the same output. Its figures are values, not rewards."""

    goal: Goal
    problem: Problem
    history: History
    value_name: str
    learned: bool  # a theorem's interval is never cut

    @property
    def objective(self) -> Objective:
        """With its direction settled."""
        return replace(self.goal.objective, direction=self.goal.direction)

    @property
    def subject(self) -> str:
        """The output's name."""
        of = self.objective.of
        return self.value_name if of is None else str(getattr(of, "__name__", of)).replace("<lambda>", "result")

    @property
    def name(self) -> str:
        return self.objective._noun(self.subject)

    @property
    def short_name(self) -> str:
        return f"{self.subject}, {self.worst}" if self.objective == self.risk.objective else self.name

    @property
    def is_chance(self) -> bool:
        return self.objective._is_chance

    @cached_property
    def usable(self) -> Results:
        return results(self.history, self.objective.of)

    @cached_property
    def ordinary(self) -> Mask:
        """Which of the usable results to draw. The rest would flatten every plot."""
        return ~off_the_chart(self.usable.values)

    @property
    def tail(self) -> float:
        return self.objective._tail_share if self.objective._tail_share < 1 else _USUAL_TAIL

    @property
    def worst(self) -> str:
        return f"worst {100 * self.tail:g}%"

    def aimed(self, kind: type[Objective], **fields: Any) -> Self:
        """Another objective of the same output. To lower the chance of a low result is to want high ones."""
        flipped = getattr(self.objective, "below", None) is not None
        return replace(self, goal=Goal(kind(of=self.objective.of, **fields), self.goal.sign * (-1 if flipped else 1)))

    @property
    def risk(self) -> Self:
        return self.aimed(CVaR, tail=self.tail)

    @cached_property
    def never_negative(self) -> bool:
        """Whether no run has been, and no threshold or limit of the study suggests that one could be."""
        own = [goal.objective for goal in self.problem.questions if goal.objective.of == self.objective.of]
        marks = [mark for each in own for mark in each._thresholds]
        marks += [bound_of(limit) for limit in self.problem.limits if limit.goal.objective in own]
        values = self.usable.values
        return self.learned and len(values) >= _FEWEST_FOR_A_FLOOR and values.min() >= 0 and min(marks, default=1) > 0

    @property
    def floor(self) -> float:
        """Figures are cut off here. The model knows of such a bound only once a run has reached it."""
        penalised = isinstance(self.objective, MeanVariance) and self.goal.sign > 0
        return 0.0 if self.is_chance or (self.never_negative and not penalised) else -math.inf

    def band(self, found: Ranged | Prediction) -> Matrix:
        """Three rows: the estimate, and the ends of its interval."""
        return np.maximum(np.array([found.estimate, found.lower, found.upper]), self.floor)

    def text(self, value: float, width: float = 0.0) -> str:
        if not (self.is_chance and math.isfinite(value)):
            return number(value, width)
        if 0 < value < _LEAST_CHANCE:
            return f"under {_LEAST_CHANCE:.2%}"
        return "100%" if value == 1 else number(100 * value, max(100 * width, 1)) + "%"

    def texts(self, band: Vector) -> list[str]:
        return [self.text(value, band[2] - band[1]) for value in band.tolist()]

    def cell(self, band: Vector, remark: str = "") -> Noted:
        estimate, lower, upper = self.texts(band)
        return Noted(estimate, f"{lower} to {upper}{remark}")

    def gap(self, difference: float, width: float = 0.0) -> str:
        """The size of a difference between two of its figures."""
        width = width if width > ROUNDING * abs(difference) else 0.0
        return self.text(abs(difference), width).replace("%", _POINTS)

    def change(self, difference: float, width: float = 0.0) -> str:
        if difference == 0:
            return "no different"
        size = self.gap(difference, width) if math.isfinite(difference) else "any amount"
        return f"{size} {'lower' if difference < 0 else 'higher'}"

    def between(self, lower: float, upper: float) -> str:
        """The interval of a difference, such as "3 to 8 lower" or "2 lower to 5 higher"."""
        if lower * upper > 0 and math.isfinite(upper - lower):
            near, far = sorted([lower, upper], key=abs)
            return f"{self.gap(near, upper - lower).removesuffix(_POINTS)} to {self.change(far, upper - lower)}"
        return f"{self.change(lower, upper - lower)} to {self.change(upper, upper - lower)}"

    def scale(self, axis: Axis) -> None:
        number_axis(axis, percent=self.is_chance)

    def rule(self, limit: Limit) -> str:
        bound = f"{100 * bound_of(limit):.12g}%" if self.is_chance else f"{bound_of(limit):,.15g}"
        return f"at {'least' if limit.goal.sign > 0 else 'most'} {bound}"


def bound_of(limit: Limit) -> float:
    return limit.goal.sign * limit.least
