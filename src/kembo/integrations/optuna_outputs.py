"""A trial's values, state and constraints as the outputs of a kembo study, and objectives in the terms of each.

A study has one value. So several values, and the constraints that are modelled, join the user's state under names.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from kembo._warn import warn
from kembo.errors import InputError
from kembo.integrations.optuna_constraints import excesses, graded, is_feasible
from kembo.objectives import Direction, Mean, Objective, Subject, checked_objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.policies.problem import MOST_OBJECTIVES
from kembo.runs.censored import StoredNumber
from kembo.runs.trials import StoredState, named_state

STATE = "kembo:state"  # a trial's attribute, which stays in users' storages


def column_of(constraint: str) -> str:
    return f"Optuna's constraint {constraint!r}"


def _named(state: StoredState | None) -> dict[str, StoredNumber | None]:
    return dict(named_state(state or {}))


def reading(trial: FrozenTrial, output: str | None) -> float | None:
    """A complete trial's one value, or its state or constraint of this name, unless that is censored."""
    if output is None:
        return trial.values[0]
    margins = {column_of(name): excess for name, excess in excesses(trial).items()}
    found = (_named(trial.user_attrs.get(STATE)) | margins).get(output)
    return None if isinstance(found, str) else found


@dataclass(frozen=True)
class _OfOwnState:
    """The user's function, given only what the user reported."""

    function: Callable[[Any], float]
    names: tuple[str, ...]
    is_array: bool

    @property
    def __name__(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))

    def __call__(self, joined: Mapping[str, float]) -> float:
        own = {name: joined[name] for name in self.names}
        if all(map(math.isnan, own.values())):
            return math.nan
        return self.function(np.array(list(own.values())) if self.is_array else own)


@dataclass(frozen=True)
class Outputs:
    directions: tuple[Direction, ...]
    bounds: Mapping[str, float]  # on the means of the constraints that are modelled; the others pass or fail a trial
    state_names: tuple[str, ...]  # the user's
    state_is_array: bool
    metric_names: tuple[str, ...]  # from `study.set_metric_names`, if they can name the values

    @classmethod
    def of(cls, study: optuna.Study, complete: Sequence[FrozenTrial], *, with_limits: bool) -> Self:
        """As these trials show them. The first state that is reported settles the names."""
        directions: tuple[Direction, ...] = tuple(
            "maximize" if each == optuna.study.StudyDirection.MAXIMIZE else "minimize" for each in study.directions
        )
        if len(directions) > MOST_OBJECTIVES:
            raise InputError(
                f"kembo serves up to {MOST_OBJECTIVES} directions, and this study has {len(directions)}; "
                "the less important can become constraints"
            )
        finite = [trial for trial in complete if all(map(math.isfinite, trial.values))]
        state = next(filter(None, (trial.user_attrs.get(STATE) for trial in finite)), None)
        names = tuple(_named(state) if isinstance(state, list) else sorted(state or ()))
        metrics = tuple(study.metric_names or ())
        metrics = metrics if len(set(metrics) - set(names) - {""}) == len(directions) else ()
        outputs = cls(directions, graded(finite) if with_limits else {}, names, isinstance(state, list), metrics)
        if taken := set(names) & set(outputs._added):
            raise InputError(f"kembo calls one of this study's results {min(taken)!r}, so no state can be; rename it")
        return outputs

    @property
    def _positions(self) -> list[str]:
        return [f"values_{position}" for position in range(len(self.directions))]

    @property
    def _values(self) -> list[str]:
        """Their names, if there are several."""
        return list(self.metric_names or self._positions) if len(self.directions) > 1 else []

    @property
    def _added(self) -> list[str]:
        return [*self._values, *map(column_of, self.bounds)]

    def is_usable(self, trial: FrozenTrial, values: Sequence[float]) -> bool:
        return all(map(math.isfinite, values)) and is_feasible(trial, apart_from=self.bounds)

    def state(self, trial: FrozenTrial, wanted: Sequence[Subject]) -> StoredState | None:
        """That of a complete and usable trial, in the mirror."""
        given, names = trial.user_attrs.get(STATE), self.state_names
        own = _named(given)
        if own and own.keys() != set(names):
            own = own if isinstance(given, dict) and own.keys() & set(names) else {}
            fate = "only partly used" if own else "ignored"
            warn(f"the state of trial {trial.number} is {fate}: its names differ from {names}")
        margins = {column_of(name): excess for name, excess in excesses(trial).items()}
        return self._joined(own, dict(zip(self._values, trial.values, strict=False)) | margins, wanted)

    def forecast_state(
        self, pruned: FrozenTrial, wanted: Sequence[Subject], forecast: Callable[[str], float | None]
    ) -> StoredState | None:
        """Likewise for a pruned one. A state that it reported may be unfinished, but a constraint is set only once."""
        own = {name: forecast(name) for name in self.state_names if name in wanted or any(map(callable, wanted))}
        found = excesses(pruned)
        margins = {column_of(name): found[name] if name in found else forecast(column_of(name)) for name in self.bounds}
        return self._joined(own, margins, wanted)

    def _joined(
        self, own: Mapping[str, StoredNumber | None], added: Mapping[str, float | None], wanted: Sequence[Subject]
    ) -> StoredState | None:
        """Until the user reports a state, the `wanted` names are held open."""
        state = {name: own.get(name) for name in self.state_names or [of for of in wanted if isinstance(of, str)]}
        if self._added:
            return state | {name: added.get(name) for name in self._added}
        if not own:
            return None
        return list(state.values()) if self.state_is_array else state

    def is_unreported(self, of: Subject) -> bool:
        return of is not None and not self.state_names and of not in self._added

    def aims(self, objective: Objective | Sequence[Objective]) -> list[Objective]:
        """The sampler's objectives, in the mirror's terms. With several directions, there is one for each."""
        listed = [objective] * len(self.directions) if isinstance(objective, Objective) else objective
        if not self._values:
            return [self.aim(each) for each in listed]
        if len(listed) != len(self._values) or (isinstance(objective, Objective) and objective.of is not None):
            raise InputError(
                f"this study has {len(self._values)} directions, so give the sampler a list of as many objectives, "
                "or one without of=, which then applies to each value"
            )
        return [
            self.aim(replace(each, of=name) if each.of is None else each, way)
            for each, name, way in zip(listed, self._values, self.directions, strict=True)
        ]

    def aim(self, objective: Objective, default: Direction | None = None) -> Objective:
        """One of the user's objectives, in the mirror's terms. Each of several values has its own direction."""
        aimed = self._aimed(checked_objective(objective))
        if not self._values or aimed.direction:
            return aimed
        if aimed.of in self._values:
            return replace(aimed, direction=self.directions[self._values.index(str(aimed.of))])
        if default is None and len(set(self.directions)) > 1:
            raise InputError(f"this study's directions differ, so give the {objective} a direction= of its own")
        return replace(aimed, direction=default or self.directions[0])

    def limits(self, constraints: Sequence[OutcomeConstraint]) -> list[OutcomeConstraint]:
        """The user's, and then Optuna's."""
        return [
            *(replace(each, objective=self._aimed(each.objective)) for each in constraints),
            *(OutcomeConstraint(Mean(of=column_of(name)), at_most=bound) for name, bound in self.bounds.items()),
        ]

    def users_aim(self, objective: Objective) -> Objective:
        return replace(objective, of=objective.of.function) if isinstance(objective.of, _OfOwnState) else objective

    def users_limit(self, limit: OutcomeConstraint) -> OutcomeConstraint:
        if limit.objective.of in [column_of(name) for name in self.bounds]:
            return OutcomeConstraint(limit.objective, at_most=0)
        return replace(limit, objective=self.users_aim(limit.objective))

    def _aimed(self, objective: Objective) -> Objective:
        if objective.of is None and self._values:
            raise InputError(
                f"this study has several directions, so say which value the {objective} is of: "
                + " or ".join(f"of={name!r}" for name in self._values)
            )
        if self._values and objective.of in self._positions and objective.of not in self._values:
            return replace(objective, of=self._values[self._positions.index(str(objective.of))])
        if callable(objective.of) and self._added:
            return replace(objective, of=_OfOwnState(objective.of, self.state_names, self.state_is_array))
        return objective
