"""An Optuna study's trials, mirrored in a kembo study in memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._warn import warn
from kembo.integrations.optuna_distributions import control_for, setting_for
from kembo.objectives import Direction, Objective
from kembo.policies.base import Policy
from kembo.runs.trials import known_part
from kembo.space import Choice, Space
from kembo.study.study import QuietStudy, snapshot

Distributions: TypeAlias = dict[str, BaseDistribution]

STATE, PROPOSAL = "kembo:state", "kembo:proposal"  # a trial's attributes, which stay in users' storages


class Mirror:
    """The trials that have these parameters, as a study.

    Its controls are numbered and its choices are positions, since Optuna allows names and options that kembo does not.
    """

    def __init__(
        self, study: optuna.Study, distributions: Distributions, objective: Objective, policy: Policy | None, seed: int
    ) -> None:
        self._distributions = dict(sorted(distributions.items()))
        self._controls = {name: f"p{position}" for position, name in enumerate(self._distributions)}
        space = {self._controls[name]: control_for(each) for name, each in self._distributions.items()}
        self._fixed = {} if space else {"fixed": 0}  # a branch with nothing to vary can still be the best
        space = space or {"fixed": Choice([0])}
        direction: Direction = "maximize" if study.direction == optuna.study.StudyDirection.MAXIMIZE else "minimize"
        self._space = Space(space)
        self.study = QuietStudy(space, direction=direction, objective=objective, policy=policy, seed=seed)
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
            return self._space.decode(self._space.encode(params))
        except (TypeError, ValueError):
            return None

    def _end(self, trial: FrozenTrial, params: dict[str, Any] | None) -> None:
        id, complete = self._ids[trial.number], trial.state == TrialState.COMPLETE
        if params is None or (complete and not self._controls.keys() <= trial.params.keys()):
            self.study.cancel(id)
        elif not complete or not is_feasible(trial):
            self.study.tell(id, math.nan, params=params)  # unlike `fail`, this takes the settings really used
        else:
            self._tell(trial, params)

    def _tell(self, trial: FrozenTrial, params: dict[str, Any]) -> None:
        assert trial.value is not None
        id, state = self._ids[trial.number], trial.user_attrs.get(STATE)
        try:
            self.study.tell(id, trial.value, state=state, params=params)
        except ValueError:
            with snapshot(self.study) as now:
                names = now.history.state_names
            state = known_part(state, names)
            self.study.tell(id, trial.value, state=state, params=params)
            fate = "only partly used" if state else "ignored"
            warn(f"the state of trial {trial.number} is {fate}: its names differ from {names}")


def is_feasible(trial: FrozenTrial) -> bool:
    """Optuna 5 gives a trial `constraints`. Before that, a sampler left them in a system attribute."""
    if hasattr(trial, "constraints"):
        return all(excess <= 0 for excess in trial.constraints.values())
    excesses = trial.system_attrs.get("constraints", ())
    return excesses is not None and all(excess <= 0 for excess in excesses)  # None if they could not be computed
