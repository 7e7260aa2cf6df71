"""Recommendations and fronts from an Optuna study. Each set of parameters that occurs is a branch, modelled apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.errors import NotReady
from kembo.integrations.optuna_constraints import is_feasible
from kembo.integrations.optuna_distributions import hull, present
from kembo.integrations.optuna_mirror import Mirror, Settings
from kembo.integrations.optuna_outputs import column_of
from kembo.objectives import Objective, sign_of
from kembo.policies.fronts import shortlist
from kembo.policies.goal import output_values, results
from kembo.policies.problem import Given
from kembo.runs.history import Status
from kembo.space import Space
from kembo.study.recommendation import Recommendation, TradeOff
from kembo.study.snapshot import Snapshot
from kembo.study.study import snapshot

_Answer = TypeVar("_Answer", Recommendation, TradeOff)


def best_setting(study: optuna.Study, settings: Settings, objective: Objective | None, level: float) -> Recommendation:
    found = _of_branches(study, settings, lambda branch: [branch.recommend(objective, level)], level)
    # By the worse end of the interval, so that a branch with a few lucky runs does not win.
    return max(
        found, key=lambda each: (each.runs_here > 0, each.lower if each.direction == "maximize" else -each.upper)
    )


def front(
    study: optuna.Study, settings: Settings, objectives: Sequence[Objective] | None, level: float
) -> list[TradeOff]:
    found = _of_branches(study, settings, lambda branch: branch.front(objectives, level), level)
    ways = [each.objective.direction or study.direction.name.lower() for each in found[0].estimates]
    rewards = np.array([[each.estimate for each in option.estimates] for option in found]) * list(map(sign_of, ways))
    return [found[row] for row in shortlist(rewards)]


def _of_branches(
    study: optuna.Study, settings: Settings, ask: Callable[["_Branch"], list[_Answer]], level: float
) -> list[_Answer]:
    """Every branch's answers at which the limits are known to hold, or else the likeliest."""
    trials = study.get_trials(deepcopy=False)
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE and trial.params]
    branches = dict.fromkeys(frozenset(trial.params) for trial in complete if is_feasible(trial))
    cause = "no complete trials that meet the constraints" if complete else "no complete trials"
    found: list[_Answer] = []
    obstacle = NotReady(f"there are {cause} to recommend from")
    for names in branches:
        try:
            found += ask(_Branch(study, settings, trials, names))
        except NotReady as error:
            obstacle = error
    if not found:
        raise obstacle
    notes: list[str] = []
    if len(branches) > 1:
        notes.append(f"the trials have {len(branches)} different sets of parameters; these figures are for this set")
    if pruned := sum(trial.state == TrialState.PRUNED for trial in trials):
        notes.append(
            f"{pruned} of the {len(trials)} trials were pruned, so these figures describe only the runs that survived, "
            "and flatter a new run; for honest ones, create the study with pruner=optuna.pruners.NopPruner()"
        )
    least = min(level, max(each.feasible_probability for each in found))
    return [_noted(each, notes) for each in found if each.feasible_probability >= least]


def _noted(answer: _Answer, notes: Sequence[str]) -> _Answer:
    return replace(answer, notes=(*answer.notes, *notes))


class _Without(Space):
    """The same space and encoding, less some points."""

    def __init__(self, space: Space, barred: Sequence[Vector]) -> None:
        vars(self).update(vars(space))
        self._barred = barred

    def contains(self, points: Matrix) -> Mask:
        return super().contains(points) & ~np.any([(points == each).all(axis=1) for each in self._barred], axis=0)


class _Branch:
    """The trials that have just these parameters, within the parameters' present ranges."""

    def __init__(
        self, study: optuna.Study, settings: Settings, trials: Sequence[FrozenTrial], names: frozenset[str]
    ) -> None:
        branch, ranges = [trial for trial in trials if trial.params.keys() == names], {}
        self._notes = []
        for name in sorted(names):
            here, anywhere = (
                [each.distributions[name] for each in among if name in each.params] for among in (branch, trials)
            )
            settled = present(anywhere) or present(here)
            ranges[name] = settled or hull(here)
            if settled is None:
                self._notes.append(
                    f"the range of {name!r} varies between trials, so any setting tried may be recommended"
                )
        fixed = {name: _only_setting(each) for name, each in ranges.items() if each.single()}
        self._fixed = dict.fromkeys(branch[-1].params) | fixed  # in the user's order
        branch = [each for each in branch if all(_has(each, name, ranges[name]) for name in fixed)]
        varying = {name: each for name, each in ranges.items() if name not in fixed}
        self._outputs = outputs = settings.outputs(study, branch, varying)
        self._mirror = Mirror(varying, outputs, settings)
        self._mirror.follow(branch)
        complete = [trial for trial in branch if trial.state == TrialState.COMPLETE]
        if broken := sum(not is_feasible(trial, apart_from=outputs.bounds) for trial in complete):
            self._notes.append(
                f"{broken} of the trials broke a constraint, which counts as failing; a new run here may break one too"
            )

    def recommend(self, objective: Objective | None, level: float) -> Recommendation:
        if objective is None and len(self._outputs.directions) > 1:
            raise ValueError(
                "this study has several directions, so say which to go by, as in objective=kembo.Mean(of='values_0'), "
                "or see pareto_front(study)"
            )
        aim = None if objective is None else self._outputs.aim(objective)
        with snapshot(self._mirror.study) as now:
            (best,) = self._borne_out(now, lambda among: [among.recommend(aim, level)])
            usable = results(now.history, best.objective.of)
            met = ~(self._excesses(now, usable.ids) > 0).any(axis=0)
            row = np.lexsort([-usable.ids, sign_of(best.direction) * usable.values, met])[-1]
            luckiest = now.space.decode(now.history.points[usable.ids[row]])
        return replace(
            self._translated(best),
            objective=self._outputs.users_aim(best.objective),
            best_draw=float(usable.values[row]),
            best_draw_params=self._fixed | self._mirror.translate(luckiest),
        )

    def front(self, objectives: Sequence[Objective] | None, level: float) -> list[TradeOff]:
        listed = [objectives] if isinstance(objectives, Objective) else objectives
        aims = None if listed is None else [self._outputs.aim(each) for each in listed]
        with snapshot(self._mirror.study) as now:
            found = self._borne_out(now, lambda among: among.front(aims, level))
        return [
            replace(
                self._translated(option),
                estimates=tuple(replace(e, objective=self._outputs.users_aim(e.objective)) for e in option.estimates),
            )
            for option in found
        ]

    def _borne_out(self, now: Snapshot, ask: Callable[[Snapshot], list[_Answer]]) -> list[_Answer]:
        """Answers at which the trials themselves meet Optuna's constraints, on average.

        A model may take a narrow violation for noise, and Optuna's users expect a feasible trial.
        """
        barred: list[Vector] = []
        found = ask(now)
        while wrong := [point for each in found if self._is_broken(now, point := now.space.encode(each.params))]:
            if any(np.array_equal(point, each) for point in wrong for each in barred):
                raise NotReady("no setting's trials meet the constraints on average; run more trials")
            barred += wrong
            found = ask(now.given(Given(_Without(now.space, barred), np.empty((1, 0)))))
        return found

    def _is_broken(self, now: Snapshot, point: Vector) -> bool:
        done = now.history.ids(Status.DONE)
        here = done[(now.history.points[done] == point).all(axis=1)]
        return bool((np.nansum(self._excesses(now, here), axis=1) > 0).any())

    def _excesses(self, now: Snapshot, ids: Indices) -> Matrix:
        """A row for each constraint that is modelled."""
        rows = [output_values(now.history, column_of(name), ids) for name in self._outputs.bounds]
        return np.reshape(rows, (len(rows), len(ids)))

    def _translated(self, answer: _Answer) -> _Answer:
        limits = (replace(each, constraint=self._outputs.users_limit(each.constraint)) for each in answer.constraints)
        params = self._fixed | self._mirror.translate(answer.params)
        return _noted(replace(answer, params=params, constraints=tuple(limits)), self._notes)


def _only_setting(distribution: Any) -> Any:
    return distribution.choices[0] if hasattr(distribution, "choices") else distribution.low


def _has(trial: FrozenTrial, name: str, single: BaseDistribution) -> bool:
    return trial.distributions[name] == single or trial.params[name] == _only_setting(single)
