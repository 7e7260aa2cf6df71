"""What a study concludes: the setting to use, and predictions anywhere else."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.errors import NotReady
from kembo.objectives import Direction, Objective
from kembo.policies.base import Engine, Explains, Kind
from kembo.policies.goal import Goal, results
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger


@dataclass(frozen=True)
class Prediction:
    """The objective at each row. The interval describes the objective, not the next draw."""

    estimate: Vector
    lower: Vector
    upper: Vector
    kind: Kind
    level: float


@dataclass(frozen=True)
class Recommendation:
    """The tried setting that is expected to do best; an untried one only if every result lies outside the space.

    `kind` is "estimated" for a learned model's interval, "certified" for a theorem's, and "uncertified" for a
    theorem's formula used outside its assumptions. `runs` and `failures` count the whole study, since the
    estimate draws on all of it; `runs_here` and `failures_here` count those at this very setting.
    """

    params: dict[str, Any]
    estimate: float
    lower: float
    upper: float
    kind: Kind
    level: float
    objective: Objective
    direction: Direction
    runs: int
    runs_here: int
    failures: int
    failures_here: int
    best_draw: float
    best_draw_params: dict[str, Any]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        estimate, lower, upper, draw = (
            rounded(number, self.upper - self.lower)
            for number in (self.estimate, self.lower, self.upper, self.best_draw)
        )
        where = "here" if self.best_draw_params == self.params else f"at {settings(self.best_draw_params)}"
        return "\n".join(
            [
                f"Recommended: {settings(self.params)}",
                f"  {self.objective} ({self.direction}): {estimate}, "
                f"{100 * self.level:g}% interval {lower} to {upper} ({self.kind})",
                f"  from {self.runs} runs, {self.runs_here} at this setting; {self.failures} failed",
                f"  best single draw: {draw} {where}.",
                "  One draw is partly luck; the estimate pools all runs and says what to expect from new ones.",
                *(f"  Note: {note}" for note in self.notes),
            ]
        )


def settings(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={v:.6g}" if isinstance(v, float) else f"{name}={v!r}" for name, v in params.items())


def rounded(number: float, width: float) -> str:
    """The number, with enough digits to resolve an interval this wide."""
    ratio = abs(number) / width if 0 < width < math.inf else 1.0
    digits = 2 + math.ceil(math.log10(ratio)) if 1 < ratio < math.inf else 0
    return f"{number:.{min(max(digits, 4), 15)}g}"


def predict(engine: Engine, points: Matrix, goal: Goal, level: float) -> Prediction:
    found = engine.assess(points, goal, level)
    lower, upper = (found.lower, found.upper) if goal.sign > 0 else (-found.upper, -found.lower)
    return Prediction(goal.sign * found.estimate, lower, upper, found.kind, found.level)


def contenders(engine: Engine, points: Matrix, goal: Goal) -> Indices:
    """Which of these points are worth assessing as the best."""
    return engine.contenders(points, goal) if isinstance(engine, Explains) else np.arange(len(points))


def recommend(ledger: Ledger, engine: Engine, goal: Goal, level: float) -> Recommendation:
    history, space = ledger.history, ledger.space
    usable, failed = results(history, goal.objective.of), history.ids(Status.FAILED)
    if not len(usable.ids):
        cause = f"{len(failed)} runs failed and {len(history.pending)} are pending"
        cause = f"no run has the state that the {goal.objective} needs" if len(usable.missing) else cause
        raise NotReady(f"there are no results to recommend from: {cause}; tell a result first")
    rewards, points = goal.sign * usable.values, history.points[usable.ids]
    tried = np.unique(points, axis=0)
    allowed, notes = space.contains(tried), []
    if allowed.any():
        tried = tried[allowed]
    else:
        tried = space.near(tried, np.random.default_rng(0))
        notes.append("every result lies outside the space, so this setting has not been run; confirm it with a trial.")
    tried = tried[contenders(engine, tried, goal)]
    found = engine.assess(tried, goal, level)
    best = int(np.argmax(found.merit))
    runs_here, failures_here = (
        int(np.all(history.points[ids] == tried[best], axis=1).sum())
        for ids in (usable.ids, np.r_[failed, usable.stand_ins])
    )
    if failures_here:
        notes.append(
            f"{failures_here} of the {runs_here + failures_here} runs at this setting failed. "
            "The estimate describes only runs that give a result."
        )
    lower, upper = sorted(goal.sign * float(bound[best]) for bound in (found.lower, found.upper))
    return Recommendation(
        params=space.decode(tried[best]),
        estimate=goal.sign * float(found.estimate[best]),
        lower=lower,
        upper=upper,
        kind=found.kind,
        level=found.level,
        objective=goal.objective,
        direction="maximize" if goal.sign > 0 else "minimize",
        runs=len(rewards),
        runs_here=runs_here,
        failures=len(failed),
        failures_here=failures_here,
        best_draw=goal.sign * float(rewards.max()),
        best_draw_params=space.decode(points[np.argmax(rewards)]),
        notes=(*found.notes, *notes),
    )
