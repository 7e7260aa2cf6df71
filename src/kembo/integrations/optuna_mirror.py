"""An Optuna study's trials, mirrored in a kembo study in memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._warn import warn
from kembo.integrations.optuna_distributions import control_for, nearest, setting_for
from kembo.integrations.optuna_forecasts import Forecasts
from kembo.integrations.optuna_outputs import Outputs
from kembo.integrations.optuna_settings import Settings
from kembo.objectives import Objective
from kembo.policies.problem import goal_for, limits_for
from kembo.runs.trials import StoredState
from kembo.space import Choice, Space
from kembo.study.study import QuietStudy, snapshot

Distributions: TypeAlias = dict[str, BaseDistribution]

PROPOSAL = "kembo:proposal"  # a trial's attribute, which stays in users' storages


class Mirror:
    """The trials that have these parameters, as a study.

    Its controls are numbered and its choices are positions, since Optuna allows names and options that kembo does not.
    A pruned trial has a forecast of each output that the settings or `asked` use. If `cautious`, that is a standard
    error on the bad side: the model takes it for a result, so a doubtful one must not look good.
    """

    def __init__(
        self,
        distributions: Distributions,
        outputs: Outputs,
        settings: Settings,
        forecasts: Forecasts,
        *,
        asked: Sequence[Objective] = (),
        cautious: bool = True,
    ) -> None:
        self.outputs, self.forecasts, self._certified = outputs, forecasts, settings.certified
        self._distributions = dict(sorted(distributions.items()))
        self._controls = {name: f"p{position}" for position, name in enumerate(self._distributions)}
        space = {self._controls[name]: control_for(each) for name, each in self._distributions.items()}
        self._fixed = {} if space else {"fixed": 0}  # a branch with nothing to vary can still be the best
        space = space or {"fixed": Choice([0])}
        self._space = Space(space)
        aims, limits = outputs.aims(settings.objective), outputs.limits(settings.constraints)
        self._wanted = [each.of for each in (*aims, *(limit.objective for limit in limits))]
        self._asked = [each.of for each in asked if callable(each.of) or each.of in outputs.state_names]
        goals = [goal_for(each, outputs.directions[0]) for each in (*asked, *aims)]
        self._cautions = [*goals, *(limit.goal for limit in limits_for(limits))] if cautious else []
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
        self.forecast_ids: list[int] = []

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.number not in self._settled:
                self._follow(trial)

    def propose(self, rng: np.random.Generator, fixed: Mapping[str, Any]) -> dict[str, float]:
        """Optuna's internal numbers for the next trial, which joins the mirror once Optuna shows it.

        They are the best given the `fixed` parameters, of which one outside its range is taken at the nearer end.
        """
        held = {}
        for name in fixed.keys() & self._controls.keys():
            with suppress(ValueError):  # Optuna says what is wrong with it, once it is suggested
                number = self._distributions[name].to_internal_repr(fixed[name])
                held[self._controls[name]] = nearest(self._distributions[name], number)
        with snapshot(self.study) as now:
            return dict(zip(self._distributions, now.under(fixed=held).propose(rng).tolist(), strict=True))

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
        elif (result := self._result(trial)) is None:
            self.study.tell(id, math.nan, params=params)  # unlike `fail`, this takes the settings really used
        else:
            self.study.tell(id, result[0], state=result[1], params=params)
            self.forecast_ids += [id] * (not complete)
            while self._unreported:
                limited = self._unreported.pop()
                warn(f"no trial has reported a state, which the limit on the {limited} needs; call report_state")

    def _result(self, trial: FrozenTrial) -> tuple[float, StoredState | None] | None:
        """Its value and state; None for a failure."""
        outputs = self.outputs
        if trial.state == TrialState.COMPLETE and outputs.is_usable(trial, trial.values):
            return trial.values[0], outputs.state(trial, self._wanted)
        if trial.state == TrialState.PRUNED and not self._certified:
            forecast = partial(self._forecast, trial)
            if (value := forecast(None)) is not None and outputs.is_usable(trial, [value]):
                return value, outputs.forecast_state(trial, [*self._wanted, *self._asked], forecast)
        return None

    def _forecast(self, pruned: FrozenTrial, output: str | None) -> float | None:
        return self.forecasts.result(pruned, output, tilt=next(self._bad_sides(output), 0.0))

    def _bad_sides(self, output: str | None) -> Iterator[float]:
        """For each question about this output, 1 if more of it is worse, -1 if less is, and 0 if either can be."""
        for goal in self._cautions:
            if goal.objective.of == output or (callable(goal.objective.of) and output is not None):
                yield -goal.sign * goal.objective._slope
