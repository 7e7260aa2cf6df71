"""What several parts of the report need to know about a study, worked out once."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.errors import NotReady
from kembo.objectives import CVaR, Mean, Objective
from kembo.policies.history import penalties
from kembo.report.charts import Chart
from kembo.runs.history import Status
from kembo.study.recommendation import Prediction, Recommendation, rounded
from kembo.study.snapshot import Snapshot
from kembo.study.study import Study, snapshot

LEVEL = 0.9


class Findings:
    """Valid for as long as its snapshot is. Results are values, not rewards."""

    def __init__(self, now: Snapshot, value_name: str) -> None:
        self.snapshot, self.goal = now, now.goal
        self._recommendation: Recommendation | NotReady
        try:
            self._recommendation = now.recommend(None, LEVEL)
        except NotReady as error:
            self._recommendation = error
        self.space, self.history, self.objective = now.space, now.history, now.goal.objective
        of = self.objective.of
        self.value_name = value_name
        self.subject = value_name if of is None else str(getattr(of, "__name__", of)).replace("<lambda>", "result")
        self.tail = self.objective.tail if isinstance(self.objective, CVaR) and self.objective.tail < 1 else 0.1
        self.worst = f"worst {100 * self.tail:g}%"
        done = self.history.ids(Status.DONE)
        results = self.goal.sign * self.goal.rewards(self.history, done)
        usable = ~np.isnan(results)
        self.ids: Indices = done[usable]
        self.results: Vector = results[usable]
        self.ordinary = ~penalties(self.results)  # the rest would flatten every plot

    @property
    def recommendation(self) -> Recommendation:
        if isinstance(self._recommendation, NotReady):
            raise self._recommendation
        return self._recommendation

    @cached_property
    def point(self) -> Vector:
        return self.space.encode(self.recommendation.params)

    @cached_property
    def draws(self) -> Vector:
        """Equally likely results of one run at the recommendation."""
        return self.goal.sign * self.snapshot.explainer.draws(self.point, self.goal)

    def predict(self, points: Matrix, objective: Objective | None = None) -> Prediction:
        return self.snapshot.predict(points, objective, LEVEL)

    @property
    def measure(self) -> str:
        """The objective as a noun."""
        if isinstance(self.objective, Mean):
            return f"average {self.subject}"
        if isinstance(self.objective, CVaR):
            return f"average {self.subject} in the worst {100 * self.objective.tail:g}% of runs"
        return f"average {self.subject} with a penalty for variance"

    @property
    def short_measure(self) -> str:
        return f"{self.subject}, {self.worst}" if self.tail == getattr(self.objective, "tail", 0) else self.measure

    def number(self, number: float) -> str:
        """With the digits that the recommendation's interval warrants."""
        if not math.isfinite(number):
            return "no limit"
        width = self.recommendation.upper - self.recommendation.lower
        if 1e-6 < width < 1e12 and abs(number) < 1e12 * min(width, 1):
            decimals = 1 - math.floor(math.log10(min(width, abs(number) or width)))
            return f"{round(number, decimals):z,.{min(max(decimals, 0), 8)}f}".replace("-", "−")
        return rounded(number, width)


def chart_of(make: Callable[[Findings], Chart], study: Study, value_name: str) -> Chart:
    with snapshot(study) as now:
        return make(Findings(now, value_name))
