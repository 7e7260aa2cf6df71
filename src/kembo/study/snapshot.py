"""A study at one moment of its log, for reading."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.errors import InputError, NotReady
from kembo.objectives import Direction, Objective
from kembo.policies.base import Assessment, Engine, Explains
from kembo.policies.goal import Goal
from kembo.policies.problem import Given, Problem, goal_for, goals_for
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger
from kembo.runs.repeats import Repeats, standing
from kembo.runs.trials import Trial
from kembo.space import records
from kembo.study import evidence
from kembo.study.breakdown import by_scenario
from kembo.study.confirmation import Confirmation
from kembo.study.deciding import Decider
from kembo.study.finalists import finalists
from kembo.study.recommendation import Comparison, Estimate, Prediction, Recommendation, ScenarioEstimate, TradeOff
from kembo.study.retyped import as_tried
from kembo.tables import trial_rows
from kembo.tables.receipt import other_column


def given_for(ledger: Ledger, fixed: Mapping[str, Any] | None, context: Mapping[str, Any] | None) -> Given:
    space = ledger.space.holding({} if fixed is None else fixed)  # it refuses what is not on offer
    space = ledger.space.holding(as_tried(ledger.space, ledger.history, fixed)) if fixed else space
    return Given(space, ledger.context.encode(context)[None])


def given_for_rows(ledger: Ledger, rows: Any, context: Mapping[str, Any] | None) -> tuple[Matrix, Given]:
    """Each row's point, and its own conditions or else those of `context`. Only a table may have other columns."""
    space, conditions, settings = ledger.space, ledger.context, records(rows)
    points, own = np.empty((len(settings), len(space.names))), np.empty((len(settings), len(conditions)))
    for index, row in enumerate(settings):
        own[index] = conditions.encode({name: row.pop(name) for name in conditions.names if name in row})
        if not isinstance(rows, Sequence):
            row = {name: cell for name, cell in row.items() if name in space.names}
        points[index] = space.encode(row)
    return points, Given(space, np.where(np.isnan(own), conditions.encode(context), own))


class Snapshot:
    """Valid only inside `with snapshot(study)`, which holds the log still. An objective left as None is the study's."""

    def __init__(
        self, ledger: Ledger, engine: Engine, problem: Problem, direction: Direction, given: Given | None = None
    ) -> None:
        self._ledger, self._engine, self._direction = ledger, engine, direction
        self.space, self.history, self.problem = ledger.space, ledger.history, problem
        self._given = given or given_for(ledger, None, None)
        self._decider = Decider(ledger, engine, self._given)

    def under(self, *, fixed: Mapping[str, Any] | None = None, context: Mapping[str, Any] | None = None) -> "Snapshot":
        """The same moment, with these controls held and these conditions known."""
        return self.given(given_for(self._ledger, fixed, context))

    def given(self, given: Given) -> "Snapshot":
        return Snapshot(self._ledger, self._engine, self.problem, self._direction, given)

    @property
    def goal(self) -> Goal:
        """The first, if there are several."""
        return self.problem.goals[0]

    @property
    def counts(self) -> dict[str, int]:
        """How many trials have each status."""
        return self._ledger.counts()

    @property
    def spent(self) -> int:
        """How many trials count towards the search's budget."""
        return self._ledger.finished.total()

    @property
    def reasons(self) -> dict[int, str]:
        """Why each failed trial failed, by id, in the order in which they were recorded."""
        return {id: self._ledger.endings[id]["reason"] for id in self.history.ids(Status.FAILED).tolist()}

    @property
    def confirmations(self) -> dict[int, list[int]]:
        """The trials of each confirmation, by the id of its first."""
        return {each.first: list(each.account.ids) for each in reversed(list(standing(self._ledger)))}

    def confirmed(self, first: int) -> dict[str, Any]:
        """The setting that this confirmation is of. Its first trial may be the baseline's."""
        return Repeats(self._ledger, first).params

    def trial(self, id: int) -> Trial:
        return self._ledger.trial(id)

    def sheet(self, ids: Iterable[int], *, value: str, state: Sequence[str] = ()) -> list[list[Any]]:
        """These trials, as the rows of a sheet."""
        return trial_rows(self._ledger, ids, value=value, state=state)

    def other_column(self, value: str) -> str | None:
        """The fault, if the latest result from a table came from a column of another name than `value`."""
        return other_column(self._ledger, value)

    def aim(self, objective: Objective | None) -> Goal:
        if objective is not None:
            return replace(self.problem, goals=(goal_for(objective, self._direction),)).checked().goals[0]
        if len(self.problem.goals) > 1:
            raise InputError(
                "this study has several objectives, so say which one with objective=, or see pareto_front()"
            )
        return self.goal

    def recommend(self, objective: Objective | None, level: float) -> Recommendation:
        return self._decider.recommend(replace(self.problem, goals=(self.aim(objective),)), level)

    def front(self, objectives: Sequence[Objective] | None, level: float) -> list[TradeOff]:
        goals = self.problem.goals if objectives is None else goals_for(objectives, self._direction)
        if len(goals) < 2:
            raise InputError("a front needs at least two objectives, such as objectives=[Mean(), CVaR(tail=0.1)]")
        return self._decider.front(replace(self.problem, goals=goals).checked(), level)

    def compare(
        self, params: dict[str, Any], other: dict[str, Any], objective: Objective | None, level: float
    ) -> Comparison:
        return self._decider.compare(params, other, self.aim(objective), level)

    def gain(self, point: Vector, baseline: Vector, objective: Objective | None, level: float) -> Estimate | None:
        return self._decider.gain(point, baseline, self.aim(objective), level)

    def finalists(self, objective: Objective | None, level: float) -> list[dict[str, Any]]:
        problem = replace(self.problem, goals=(self.aim(objective),))
        return list(map(self.space.decode, finalists(self._decider, self._ledger, problem, level)))

    def predict(self, points: Matrix, objective: Objective | None, level: float) -> Prediction:
        return self._decider.predict(points, self.aim(objective), level)

    def by_scenario(self, point: Vector, objective: Objective | None, level: float) -> list[ScenarioEstimate]:
        problem = self.problem if objective is None else replace(self.problem, goals=(self.aim(objective),))
        return by_scenario(self._ledger, self._engine, self._given, problem, point, level)

    def confirmation(
        self, level: float, objective: Objective | None = None, *, first: int | None = None
    ) -> Confirmation | None:
        """The one whose first trial is `first`, or else the one last added to, finished or not; None if none."""
        if not (trials := self.confirmations):
            return None
        first = max(trials, key=lambda id: trials[id][-1]) if first is None else first
        problem = self.problem if objective is None else replace(self.problem, goals=(self.aim(objective),))
        return evidence.confirmation(Repeats(self._ledger, first), problem, level)

    def assess(self, points: Matrix, level: float) -> Assessment:
        return self._decider.assess(points, self.goal, level)

    def contenders(self, points: Matrix) -> Indices:
        return self._decider.contenders(points, replace(self.problem, goals=(self.goal,)))

    def propose(self, rng: np.random.Generator) -> Vector:
        """The point that the policy would run next. No trial is opened."""
        return self._decider.engine.propose(rng)

    @property
    def explainer(self) -> Explains:
        if not isinstance(engine := self._decider.engine, Explains):
            raise NotReady("this study's policy does not predict single runs")
        return engine
