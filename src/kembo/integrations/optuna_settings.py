"""What a sampler was asked for. The study remembers it, so that a later sampler need not say it again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import optuna
from optuna.trial import FrozenTrial, TrialState

from kembo.errors import InputError
from kembo.integrations.optuna_outputs import Outputs
from kembo.objectives import Mean, Objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.policies import Adaptive
from kembo.policies.base import Policy
from kembo.policies.problem import Problem, goals_for, limits_for
from kembo.study.definition import from_json, to_json

_STORED = "kembo:"  # before each argument's name, among the study's attributes. They stay in users' storages
_DEFAULTS = {"objective": Mean(), "constraints": (), "policy": None}


@dataclass(frozen=True)
class Settings:
    objective: Objective | tuple[Objective, ...]
    constraints: tuple[OutcomeConstraint, ...]
    policy: Policy | None
    seed: int

    @classmethod
    def of(cls, study: optuna.Study, given: Mapping[str, Any], seed: int) -> Self:
        """From the arguments that a sampler was given. The others are the study's, or else the defaults."""
        stored, found = _stored(study), {**_DEFAULTS, **given}
        for name in _DEFAULTS.keys() & stored.keys() - given.keys():
            try:
                found[name] = from_json(stored[name])
            except ValueError:
                raise InputError(
                    f"this study was run with {name}= of a function or a class that cannot be stored; "
                    f"load it with sampler=KemboSampler({name}=...)"
                ) from None
        return cls(found["objective"], found["constraints"], found["policy"], seed)

    @property
    def certified(self) -> bool:
        """A theorem's rule holds no control, and its guarantee would not survive a forecast."""
        return not isinstance(self.policy, Adaptive | None)

    def outputs(self, study: optuna.Study, trials: Iterable[FrozenTrial], names: Iterable[str]) -> Outputs:
        """Those of the trials that have these parameters. Raises if the settings do not suit the study."""
        needed = set(names)
        complete = [each for each in trials if each.state == TrialState.COMPLETE and needed <= each.params.keys()]
        outputs = Outputs.of(study, complete, with_limits=not self.certified)
        goals = goals_for(outputs.aims(self.objective), outputs.directions[0])
        problem = Problem(goals, limits_for(outputs.limits(self.constraints))).checked()
        if self.certified:
            problem.only_goal(self.policy)
        return outputs


def remember(study: optuna.Study, given: Mapping[str, Any], seed: int) -> None:
    """Store the given arguments, of a sampler that is to run trials. Raises, and stores none, if it must not."""
    Settings.of(study, given, seed).outputs(study, (), ())
    stored = _stored(study)
    if stored.get("constraints_func") and "constraints_func" not in given:
        if given.get("constraints") != ():
            raise InputError(
                "this study was run with a constraints_func, which cannot be stored; give it to the sampler again, "
                "or clear the study's limits with constraints=[]"
            )
        given = {**given, "constraints_func": None}
    for name, value in given.items():
        if (written := to_json(value)) != stored.get(name):
            study._storage.set_study_system_attr(study._study_id, _STORED + name, written)


def _stored(study: optuna.Study) -> dict[str, Any]:
    attributes = study._storage.get_study_system_attrs(study._study_id)
    return {key.removeprefix(_STORED): value for key, value in attributes.items() if key.startswith(_STORED)}
