"""What several parts of the report need to know about a study, worked out once."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.errors import NotReady
from kembo.models.extremes import off_the_chart
from kembo.objectives import CVaR, Objective
from kembo.policies.goal import results
from kembo.report.charts import Chart
from kembo.study.recommendation import Prediction, Recommendation
from kembo.study.snapshot import Snapshot
from kembo.study.study import Study, snapshot
from kembo.study.wording import rounded

LEVEL = 0.9
_USUAL_TAIL = 0.1
_DRAWS = 2000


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
        self.tail = self.objective._tail_share if self.objective._tail_share < 1 else _USUAL_TAIL
        self.worst = f"worst {100 * self.tail:g}%"
        usable = results(self.history, of)
        self.ids: Indices = usable.ids
        self.results: Vector = usable.values
        self.ordinary = ~off_the_chart(self.results)  # the rest would flatten every plot
        self.hidden = np.count_nonzero(~self.ordinary) + len(usable.stand_ins)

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
        return self.snapshot.explainer.quantiles(self.point, self.objective.of, (np.arange(_DRAWS) + 0.5) / _DRAWS)

    def aimed(self, kind: type[Objective], **fields: float) -> Objective:
        """Another objective, of the same output and in the same direction."""
        return kind(of=self.objective.of, direction=self.objective.direction, **fields)

    @property
    def risk(self) -> Objective:
        return self.aimed(CVaR, tail=self.tail)

    def predict(self, points: Matrix, objective: Objective | None = None) -> Prediction:
        return self.snapshot.predict(points, objective, LEVEL)

    @property
    def measure(self) -> str:
        """The objective as a noun."""
        return self.objective._noun(self.subject)

    @property
    def short_measure(self) -> str:
        return f"{self.subject}, {self.worst}" if self.objective == self.risk else self.measure

    def result(self, number: float) -> str:
        """A number in the output's own units, which the objective's need not be."""
        return self.number(number) if self.objective._in_own_units else rounded(number, 0)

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
