"""`select`: a selection's stored runs as scores for the race, its next stage, and the answer. No model takes part."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kembo._arrays import Matrix, Vector, own_errstate
from kembo.objectives import CVaR, Direction, Mean, Objective, Probability, Quantile
from kembo.policies.goal import Goal
from kembo.policies.problem import Limit, Problem
from kembo.runs.history import Status
from kembo.runs.ledger import Account
from kembo.runs.stages import Stages
from kembo.runs.store import Event
from kembo.runs.trials import Trial
from kembo.study.evidence import usable_ends
from kembo.study.intervals import direction_of
from kembo.study.racing import Scores, Standing, means, standing
from kembo.study.wording import settings, spans_of

_FEWEST_RUNS, _FEWEST_IN_TAIL = 20, 10  # of a setting, before it can be dropped
# A setting this near to a limit may be set aside, since telling its side could take any number of runs.
_NEAR_IN_DEVIATIONS, _NEAR_AS_A_SHARE = 0.1, 0.25  # of a run's score; of the chance that a limit allows
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Selection:
    """The setting `params`, chosen `among` some by fresh runs alone. `runs` counts those that failed too.

    If it is `guaranteed`, then with probability `level` it meets the limits and is within `tolerance` of the best that
    clearly does. If not, `params` is only the leader, and the `notes` say why. `survivors` has it first, and then the
    settings that may still be better by more than the tolerance.
    """

    params: dict[str, Any]
    guaranteed: bool
    runs: int
    survivors: tuple[dict[str, Any], ...]
    among: tuple[dict[str, Any], ...]
    objective: Objective
    direction: Direction
    tolerance: float
    level: float
    notes: tuple[str, ...]
    _spans: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        claim = f"{100 * self.level:g}% sure" if self.guaranteed else "not shown"
        lines = [
            f"{'Selected' if self.guaranteed else 'Leading, with no guarantee'}: {settings(self.params, self._spans)}",
            f"{claim} to be within {self.tolerance:g} of the best of {len(self.among)} settings, "
            f"on the {self.objective} ({self.direction})",
            f"from {self.runs:,} fresh runs",
            *(f"still in the race: {settings(each, self._spans)}" for each in self.survivors[1:]),
        ]
        return "\n  ".join([*lines, *(f"Note: {note}" for note in self.notes)])


def questions(problem: Problem) -> list[tuple[Goal, float | None]]:
    """The goal, and each limit's with its least reward. Refuses any that is not the mean of some score of a run."""
    found = [(problem.goals[0], None), *map(_as_a_mean, problem.limits)]
    for goal, _ in found:
        if type(goal.objective) not in (Mean, Probability, CVaR):
            raise ValueError(
                f"select serves a Mean, a Probability or a CVaR, and limits on those or on a Quantile, but not the "
                f"{goal.objective}; give another objective=, or compare two settings with confirm"
            )
    return found


def _as_a_mean(limit: Limit) -> tuple[Goal, float]:
    """A limit on a quantile is one on the chance of a result past it."""
    (_, goal, least), objective = limit, limit.goal.objective
    if not isinstance(objective, Quantile):
        return goal, least
    if goal.sign > 0:
        return Goal(Probability(below=least, of=objective.of), -1.0), -objective.level
    return Goal(Probability(above=-least, of=objective.of), -1.0), objective.level - 1


class Race:
    """A runner's source of trials. It opens a stage once the one before has finished, and none past the `budget`."""

    def __init__(self, stages: Stages, problem: Problem, tolerance: float, level: float, budget: int | None) -> None:
        self._stages, self._ledger, self._among = stages, stages.ledger, stages.among
        self._questions, self._tolerance, self._level = questions(problem), tolerance, level
        self._budget = math.inf if budget is None else budget
        self._latest: tuple[object, list[Scores], Standing] | None = None

    @property
    def account(self) -> Account:
        return self._stages.account

    def is_over(self) -> bool:
        with self._ledger.lock:
            return not self.account.held and not self._seeds()

    def open_trials(self, runner: str, budget: float) -> list[Trial]:
        def decide() -> list[Event]:
            if self.account.held or not (seeds := self._seeds()):
                return []
            running = [self._among[column] for column in self._judged()[1].running]
            return [ask | {"runner": runner} for ask in self._stages.asks(running, seeds)]

        if self.account.held:
            return []
        return [self._ledger.trial(ask["id"]) for ask in self._ledger.commit(decide)]

    def selection(self) -> Selection:
        (scores, found), goal = self._judged(), self._questions[0][0]
        has_won, doubt = found.has_won and not self.account.held, self._one_draw(scores[0])
        survivors = tuple(self._among[column] for column in found.survivors)
        return Selection(
            params=survivors[0],
            guaranteed=has_won and not doubt,
            runs=self.account.finished["tell"] + self.account.finished["fail"],
            survivors=survivors,
            among=tuple(self._among),
            objective=goal.objective,
            direction=goal.direction,
            tolerance=self._tolerance,
            level=self._level,
            notes=(*self._notes(found, has_won), *doubt),
            _spans=spans_of(self._ledger.space),
        )

    def _seeds(self) -> int:
        """In the next stage."""
        found, room = self._judged()[1], self._budget - len(self.account.ids)
        return int(np.clip(room / len(found.running), 0, found.seeds)) if len(found.running) else 0

    def _judged(self) -> tuple[list[Scores], Standing]:
        moment = (len(self.account.ids), len(self.account.held), self._ledger.history.revision)
        if self._latest is None or self._latest[0] != moment:
            with own_errstate():
                objective, *limits = scores = [self._scores(*each) for each in self._questions]
                self._latest = moment, scores, standing(objective, limits, self._level)
        return self._latest[1:]

    def _ends(self, goal: Goal) -> Matrix:
        """Two tables, of the least and the most that each result can be. One that was lost can be anything."""
        history, ids = self._ledger.history, np.array(self.account.ids)
        _, firsts, rows = np.unique(history.seeds[ids], return_index=True, return_inverse=True)
        places = {tuple(self._ledger.space.encode(each)): column for column, each in enumerate(self._among)}
        columns = np.array([places.get(tuple(point), -1) for point in history.points[ids].tolist()])
        done, made = history.status[ids] == Status.DONE, np.isin(history.status[ids], [Status.DONE, Status.FAILED])
        ends, found = np.full((2, len(ids)), np.nan), np.full((2, len(firsts), len(places)), np.nan)
        ends[:, done], made = usable_ends(history, goal.objective.of, ids[done]), made & (columns >= 0)
        found[:, rows[made], columns[made]] = np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)[:, made]
        return found[:, np.argsort(firsts)]

    def _scores(self, goal: Goal, least: float | None) -> Scores:
        """Numbers whose mean is the reward, less any limit on it."""
        objective, ends = goal.objective, self._ends(goal)
        share, is_chance = objective._tail_share, isinstance(objective, Probability)
        span = float(is_chance or np.isin(ends[np.isfinite(ends)], [0, 1]).all()) / share
        if is_chance:
            ends = np.where(np.isnan(ends), np.nan, objective._of(ends[..., None], np.ones(1), goal.sign))
        low, high = goal.sign * ends[:: int(goal.sign) * direction_of(objective)]
        # As in a confirmation, a run with no result was no better than the best at its setting.
        is_lost = np.isinf(low) & np.isinf(high)
        best = np.fmax.reduce(np.where(is_lost, np.nan, high))
        high = np.where(is_lost & ~np.isnan(best), best, high)
        if share < 1:
            low, high = (np.apply_along_axis(_tail_scores, 0, each, share) for each in (low, high))
        fewest = max(_FEWEST_RUNS, math.ceil(_FEWEST_IN_TAIL / share - _ROUNDING))
        if least is None:
            return Scores(low, high, np.full(low.shape[1], self._tolerance), span, fewest)
        slack, deviation = _ROUNDING * (abs(least) or 1.0), np.sqrt(means((high - means(high)) ** 2))
        near = _NEAR_AS_A_SHARE * min(abs(least), 1 - abs(least)) if is_chance else _NEAR_IN_DEVIATIONS * deviation
        return Scores(low - least + slack, high - least + slack, np.full(low.shape[1], near + slack / 2), span, fewest)

    def _one_draw(self, scores: Scores) -> list[str]:
        """The doubt, if the seed has changed nothing. A yes or a no that never varies is only what rare events give."""
        history, ids, chance = self._ledger.history, self.account.ids, self._stages.opening.get("chance")
        runs = np.nan_to_num(np.column_stack([history.points[ids], history.values[ids], history.states[ids]]))
        varies = len(np.unique(runs, axis=0)) > len(np.unique(history.points[ids], axis=0))
        is_short = np.isfinite(scores.low).sum(axis=0).max() < 2
        if varies or is_short or chance == "none" or (scores.span and chance != "fixed"):
            return []
        return [
            "every seed gave the same results. A simulator that seeds itself repeats one draw, so there is no "
            "guarantee. Take all of its randomness from the seed. If nothing in it is random, the leader is the best."
        ]

    def _notes(self, found: Standing, has_won: bool) -> list[str]:
        said, spans = [], spans_of(self._ledger.space)
        if len(self._questions) > 1 and (aside := int(np.sum(~found.eligible))):
            said.append(f"{aside} of the settings are shown to break a limit, or to come very near to one.")
        hidden = np.any([np.less(*self._ends(goal)) for goal, _ in self._questions], axis=0).sum(axis=0)
        if hidden.any():
            most = f"{hidden.max()} at {settings(self._among[hidden.argmax()], spans)}"
            said.append(f"{hidden.sum()} of the runs failed or gave only a bound, including {most}.")
        if has_won:
            return said + ["the limits are shown to hold there."] * (len(self._questions) > 1)
        if len(found.running) or self.account.held:
            return [*said, "the budget ended the race. Raise it and repeat the call, to go on from these runs."]
        if not hidden[found.eligible].any():
            return [*said, "the race ended with no winner, since more runs were unlikely to give one."]
        return [
            *said,
            "what those runs hide could change the answer, however many more are made. If a setting was not at "
            "fault, retract its failed runs and repeat the call; otherwise leave it out, or select on a Probability.",
        ]


def _tail_scores(rewards: Vector, tail: float) -> Vector:
    """t - max(t - y, 0) / tail, whose mean is the CVaR if t is where the tail starts (Rockafellar and Uryasev)."""
    made = np.sort(rewards[~np.isnan(rewards)])
    start = made[int(tail * len(made))] if len(made) else math.nan
    return (
        start - np.maximum(start - rewards, 0) / tail
        if math.isfinite(start)
        else np.where(np.isnan(rewards), np.nan, start)
    )
