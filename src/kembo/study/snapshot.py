"""A study at one moment of its log, for reading."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.errors import NotReady
from kembo.objectives import Direction, Objective, sign_of
from kembo.policies.base import Assessment, Engine, Explains
from kembo.policies.goal import Goal
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger
from kembo.runs.trials import Trial
from kembo.study import recommendation
from kembo.study.recommendation import Prediction, Recommendation
from kembo.tables import trial_rows


def goal_for(objective: Objective, direction: Direction) -> Goal:
    """The objective with its direction settled: its own, or else this one."""
    if not isinstance(objective, Objective):
        raise TypeError(
            f"objective must be one such as Mean(), CVaR(tail=...) or Quantile(level=...), got {objective!r}"
        )
    return Goal(objective, sign_of(objective.direction or direction))


class Snapshot:
    """Valid only inside `with snapshot(study)`, which holds the log still. An objective left as None is the study's."""

    def __init__(self, ledger: Ledger, engine: Engine, goal: Goal, direction: Direction) -> None:
        self._ledger, self._engine, self._direction = ledger, engine, direction
        self.space, self.history, self.goal = ledger.space, ledger.history, goal

    @property
    def counts(self) -> dict[str, int]:
        """How many trials have each status."""
        return self._ledger.counts()

    @property
    def spent(self) -> int:
        """How many trials count towards a budget."""
        return self._ledger.finished.total()

    @property
    def reasons(self) -> dict[int, str]:
        """Why each failed trial failed, by id, in the order in which they were recorded."""
        return {id: self._ledger.endings[id]["reason"] for id in self.history.ids(Status.FAILED).tolist()}

    def trial(self, id: int) -> Trial:
        return self._ledger.trial(id)

    def sheet(self, ids: Iterable[int], *, value: str, state: Sequence[str] = ()) -> list[list[Any]]:
        """These trials, as the rows of a sheet."""
        return trial_rows(self._ledger, ids, value=value, state=state)

    def aim(self, objective: Objective | None) -> Goal:
        return self.goal if objective is None else goal_for(objective, self._direction)

    def recommend(self, objective: Objective | None, level: float) -> Recommendation:
        return recommendation.recommend(self._ledger, self._engine, self.aim(objective), level)

    def predict(self, points: Matrix, objective: Objective | None, level: float) -> Prediction:
        return recommendation.predict(self._engine, points, self.aim(objective), level)

    def assess(self, points: Matrix, level: float) -> Assessment:
        return self._engine.assess(points, self.goal, level)

    def contenders(self, points: Matrix) -> Indices:
        return recommendation.contenders(self._engine, points, self.goal)

    def propose(self, rng: np.random.Generator) -> Vector:
        """The point that the policy would run next. No trial is opened."""
        return self._engine.propose(rng)

    @property
    def explainer(self) -> Explains:
        if not isinstance(self._engine, Explains):
            raise NotReady("this study's policy does not predict single runs")
        return self._engine
