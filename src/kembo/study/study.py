"""The study: ask for settings, tell their results, and draw conclusions."""

import secrets
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kembo._checks import interval_level, whole_number
from kembo.errors import NotReady
from kembo.objectives import Direction, Mean, Objective, sign_of
from kembo.policies import Adaptive
from kembo.policies.base import Policy
from kembo.policies.history import Goal, Status, penalties
from kembo.space import Candidates, LinearConstraint, Parameter, Space, records
from kembo.study import recommendation, runner
from kembo.study.frame import trial_frame
from kembo.study.ledger import Ledger
from kembo.study.recommendation import Prediction, Recommendation
from kembo.study.store import Event, MemoryStore
from kembo.study.trials import Outcome, State, Trial

if TYPE_CHECKING:
    import pandas as pd

_MEAN = Mean()


class Study:
    """A search for the settings that give the best `objective`, and the record of its runs."""

    def __init__(
        self,
        space: Mapping[str, Parameter] | Candidates,
        *,
        direction: Direction,
        objective: Objective = _MEAN,
        policy: Policy | None = None,
        constraints: Iterable[LinearConstraint] = (),
        seed: int | None = None,
    ) -> None:
        sign_of(direction)
        if not isinstance(policy, Policy | None):
            raise TypeError(f"policy must be an instance of a class in kembo.policies, got {policy!r}")
        self._direction = direction
        self._goal = self._aim(objective)
        self._policy = policy or Adaptive()
        self._space = Space(space, constraints)
        seed = secrets.randbits(62) if seed is None else whole_number(seed, "seed", at_least=0)
        self._ledger = Ledger(self._space, seed, MemoryStore())
        self._engine = self._policy._start(self._space, self._goal, self._ledger.history, seed)
        self._warned_outside = False
        self._warned_penalties: set[int] = set()

    @property
    def space(self) -> Mapping[str, Parameter] | Candidates:
        definition = self._space.definition
        return definition if isinstance(definition, Candidates) else dict(definition)

    @property
    def direction(self) -> Direction:
        return self._direction

    @property
    def objective(self) -> Objective:
        return self._goal.objective

    @property
    def seed(self) -> int:
        return self._ledger.seed

    def ask(self, *, params: Mapping[str, Any] | None = None) -> Trial:
        """The next trial to run. Pass `params` to run a baseline, or to confirm a setting."""
        if params is None:
            return self._ask("hand")
        checked = self._checked(params)
        (event,) = self._ledger.commit(lambda: [self._ledger.ask_event(checked, "hand")])
        self._review([event])
        return self._ledger.trial(event["id"])

    def ask_batch(self, n: int) -> list[Trial]:
        """`n` trials to run at the same time; fewer only if the policy must first hear results."""
        trials: list[Trial] = []
        try:
            for _ in range(whole_number(n, "n", at_least=0)):
                trials.append(self._ask("hand"))
        except NotReady:
            if not trials:
                raise
        return trials

    def tell(
        self,
        trial_or_id: Trial | int,
        value: float | Outcome,
        *,
        state: State | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one draw. `params` gives the settings really used, if they differ from those asked for.

        A value that is not finite fails the trial. Repeating a tell does nothing; a conflicting one raises.
        """
        event = self._result(value, state)
        self._end(trial_or_id, event if params is None else {**event, "params": self._checked(params)})

    def fail(self, id: Trial | int, reason: str) -> None:
        """Record that the run gave no result. The search moves away from settings that fail."""
        self._end(id, {"kind": "fail", "reason": str(reason)})

    def cancel(self, id: Trial | int) -> None:
        """Record that the run was never made."""
        self._end(id, {"kind": "cancel"})

    def retract(self, id: Trial | int) -> None:
        """Take back a tell, a failure or a cancellation, so that the trial is pending again."""

        def decide() -> list[Event]:
            known = self._ledger.known_id(id)
            return [{"kind": "retract", "id": known}] if known in self._ledger.endings else []

        self._ledger.commit(decide)

    def add(self, params: Mapping[str, Any], value: float | Outcome, *, state: State | None = None) -> Trial:
        """Record a run made elsewhere. It may lie outside the space."""
        checked, result = self._checked(params), self._result(value, state)

        def decide() -> list[Event]:
            ask = self._ledger.ask_event(checked, "import")
            return [ask, {**result, "id": ask["id"]}]

        events = self._ledger.commit(decide)
        self._review(events)
        return self._ledger.trial(events[0]["id"])

    def add_table(
        self,
        table: Any,
        *,
        value: str,
        state: Sequence[str] = (),
        repeats: Literal["independent", "average"] | None = None,
    ) -> int:
        """Record the runs in a DataFrame or a CSV, TSV or xlsx file, all or none; return how many were new.

        `value` and `state` name columns. Where settings repeat, `repeats` must say whether the rows are
        "independent" runs or readings to "average".
        """
        from kembo.study.tables import add_table

        return add_table(self, table, value=value, state=state, repeats=repeats)

    def optimize(self, function: runner.Simulator, *, budget: int, progress: bool = True) -> None:
        """Call `function(params, seed)` until the study holds `budget` finished trials that it asked for.

        Failed trials count and imported ones do not, so calling it again resumes.
        """
        if not callable(function):
            raise TypeError(f"function must be callable as function(params, seed), got {function!r}")
        runner.run(self, function, whole_number(budget, "budget", at_least=0), progress=progress)

    def recommend(self, *, objective: Objective | None = None, level: float = 0.9) -> Recommendation:
        """The best tried setting, for the study's objective or any other, with an interval at `level`."""
        goal = self._goal if objective is None else self._aim(objective)
        with self._ledger.lock:
            self._ledger.sync()
            return recommendation.recommend(self._ledger, self._engine, goal, interval_level(level))

    def predict(self, rows: Any, *, objective: Objective | None = None, level: float = 0.9) -> Prediction:
        """The objective at each row of a list of params or a table. A table's other columns are ignored."""
        goal, names = self._goal if objective is None else self._aim(objective), self._space.names
        settings = records(rows)
        if not isinstance(rows, Sequence):
            settings = [{name: cell for name, cell in row.items() if name in names} for row in settings]
        points = np.array([self._space.encode(row) for row in settings]).reshape(-1, len(names))
        with self._ledger.lock:
            self._ledger.sync()
            return recommendation.predict(self._engine, points, goal, interval_level(level))

    def table(self) -> "pd.DataFrame":
        """Every trial: id, status, the controls, value, the states, seed, and the reason for a failure."""
        with self._ledger.lock:
            self._ledger.sync()
            return trial_frame(self._ledger)

    def _aim(self, objective: Objective) -> Goal:
        if not isinstance(objective, Objective):
            raise TypeError(
                f"objective must be Mean(), CVaR(tail=...) or MeanVariance(aversion=...), got {objective!r}"
            )
        return Goal(objective, sign_of(objective.direction or self._direction))

    def _checked(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self._space.decode(self._space.encode(params))

    def _result(self, value: float | Outcome, state: State | None) -> Event:
        if isinstance(value, Outcome):
            if state is not None and value.state is not None:
                raise ValueError("the state was given twice: in the Outcome, and as state=")
            state = value.state if state is None else state
            value = value.value
        return self._ledger.result_event(-1, value, state)

    def _ask(self, origin: str) -> Trial:
        ledger = self._ledger
        with ledger.lock:
            ledger.sync()
            point = self._engine.propose(np.random.default_rng([ledger.seed, len(ledger.asks)]))
            (event,) = ledger.commit(lambda: [ledger.ask_event(self._space.decode(point), origin)])
            return Trial(event["id"], dict(event["params"]), event["seed"])

    def _end(self, trial: Trial | int, event: Event) -> None:
        ledger = self._ledger
        self._review(ledger.commit(lambda: ledger.ending({**event, "id": ledger.known_id(trial)})))

    def _review(self, events: Sequence[Event]) -> None:
        """Warn, once, of what these newly recorded events hold that the user may not expect."""
        history = self._ledger.history
        placed = [event["id"] for event in events if "params" in event]
        if placed and not self._warned_outside:
            outside = np.array(placed)[~self._space.contains(history.points[placed])]
            if len(outside):
                self._warned_outside = True
                warnings.warn(
                    f"trial {outside[0]} lies outside the space's bounds, steps or constraints; "
                    "such runs are learned from, but never suggested or recommended",
                    stacklevel=3,
                )
        if len(history) <= 32 or any(abs(event.get("value", 0)) >= 1e6 for event in events):
            self._warn_of_penalties()

    def _warn_of_penalties(self) -> None:
        history = self._ledger.history
        recent = np.array(history.resolved[-1000:], dtype=np.intp)
        done = recent[history.status[recent] == Status.DONE]
        for id in set(done[penalties(history.values[done])].tolist()) - self._warned_penalties:
            self._warned_penalties.add(id)
            warnings.warn(
                f"trial {id} has the value {history.values[id]:g}, far beyond the others; if that is a penalty "
                f"for a run that gave no result, call retract({id}) and then fail({id}, reason)",
                stacklevel=4,
            )
