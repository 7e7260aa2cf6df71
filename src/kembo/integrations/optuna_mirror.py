"""An Optuna study's trials, mirrored in a kembo study in memory."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._warn import warn
from kembo.integrations.optuna_distributions import control_for, setting_for
from kembo.integrations.optuna_outputs import Outputs
from kembo.objectives import Objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.policies import Adaptive
from kembo.policies.base import Policy
from kembo.policies.problem import Problem, goals_for, limits_for
from kembo.space import Choice, Space
from kembo.study.study import QuietStudy, snapshot

Distributions: TypeAlias = dict[str, BaseDistribution]

PROPOSAL = "kembo:proposal"  # a trial's attribute, which stays in users' storages


@dataclass(frozen=True)
class Settings:
    """What the sampler was asked for."""

    objective: Objective | tuple[Objective, ...]
    constraints: tuple[OutcomeConstraint, ...]
    policy: Policy | None
    seed: int

    def outputs(self, study: optuna.Study, trials: Iterable[FrozenTrial], names: Iterable[str]) -> Outputs:
        """Those of the trials that have these parameters. Raises if the settings do not suit the study."""
        needed, certified = set(names), not isinstance(self.policy, Adaptive | None)
        complete = [each for each in trials if each.state == TrialState.COMPLETE and needed <= each.params.keys()]
        outputs = Outputs.of(study, complete, with_limits=not certified)
        goals = goals_for(outputs.aims(self.objective), outputs.directions[0])
        problem = Problem(goals, limits_for(outputs.limits(self.constraints)))
        if certified:
            problem.only_goal(self.policy)
        return outputs


class Mirror:
    """The trials that have these parameters, as a study.

    Its controls are numbered and its choices are positions, since Optuna allows names and options that kembo does not.
    """

    def __init__(self, distributions: Distributions, outputs: Outputs, settings: Settings) -> None:
        self.outputs = outputs
        self._distributions = dict(sorted(distributions.items()))
        self._controls = {name: f"p{position}" for position, name in enumerate(self._distributions)}
        space = {self._controls[name]: control_for(each) for name, each in self._distributions.items()}
        self._fixed = {} if space else {"fixed": 0}  # a branch with nothing to vary can still be the best
        space = space or {"fixed": Choice([0])}
        self._space = Space(space)
        aims, limits = outputs.aims(settings.objective), outputs.limits(settings.constraints)
        self._wanted = [each.of for each in (*aims, *(limit.objective for limit in limits))]
        self._unreported = [each.objective for each in limits if outputs.is_unreported(each.objective.of)]
        self.study = QuietStudy(
            space,
            direction=outputs.directions[0],
            objective=aims,
            constraints=limits,
            policy=settings.policy,
            seed=settings.seed,
        )
        self._ids: dict[int, int] = {}  # by Optuna's trial number
        self._settled: set[int] = set()

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.number not in self._settled:
                self._follow(trial)

    def propose(self, rng: np.random.Generator) -> dict[str, float]:
        """Optuna's internal numbers for the next trial, which joins the mirror once Optuna shows it."""
        with snapshot(self.study) as now:
            return dict(zip(self._distributions, now.propose(rng).tolist(), strict=True))

    def external(self, numbers: Mapping[str, float]) -> dict[str, Any]:
        return {name: setting_for(each, numbers[name]) for name, each in self._distributions.items()}

    def translate(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self.external({name: params[control] for name, control in self._controls.items()})

    def _follow(self, trial: FrozenTrial) -> None:
        numbers = {name: trial.distributions[name].to_internal_repr(value) for name, value in trial.params.items()}
        params = self._params(trial.system_attrs.get(PROPOSAL, {}) | numbers)
        if params is not None and trial.number not in self._ids:
            self._ids[trial.number] = self.study.ask(params=params).id
        if trial.state.is_finished():
            if trial.number in self._ids:
                self._end(trial, params)
            self._settled.add(trial.number)

    def _params(self, numbers: Mapping[str, float]) -> dict[str, Any] | None:
        """None unless every control has a setting that it can express."""
        params = {control: numbers.get(name) for name, control in self._controls.items()} | self._fixed
        try:
            return self._space.checked(params)
        except (TypeError, ValueError):
            return None

    def _end(self, trial: FrozenTrial, params: dict[str, Any] | None) -> None:
        id, complete = self._ids[trial.number], trial.state == TrialState.COMPLETE
        if params is None or (complete and not self._controls.keys() <= trial.params.keys()):
            self.study.cancel(id)
        elif not complete or not self.outputs.is_usable(trial):
            self.study.tell(id, math.nan, params=params)  # unlike `fail`, this takes the settings really used
        else:
            self.study.tell(id, trial.values[0], state=self.outputs.state(trial, self._wanted), params=params)
            while self._unreported:
                limited = self._unreported.pop()
                warn(f"no trial has reported a state, which the limit on the {limited} needs; call report_state")
