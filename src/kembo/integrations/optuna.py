"""kembo as an Optuna sampler: `optuna.create_study(sampler=KemboSampler())`.

Optuna's storage stays the only record. Its trials are mirrored in a study in memory, which makes the choices.
"""

import dataclasses
import secrets
import threading
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

try:
    import optuna
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    error.add_note("The Optuna sampler needs Optuna: pip install optuna")
    raise

from kembo._checks import interval_level, whole_number
from kembo.integrations import optuna_answers
from kembo.integrations.optuna_constraints import ConstraintsFunction, record
from kembo.integrations.optuna_distributions import control_for, setting_for
from kembo.integrations.optuna_mirror import PROPOSAL, Distributions, Mirror, Settings
from kembo.integrations.optuna_outputs import STATE
from kembo.objectives import Mean, Objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.policies.base import Policy
from kembo.policies.problem import limits_for
from kembo.runs.trials import State, stored_state
from kembo.space import Space
from kembo.study.recommendation import Recommendation, TradeOff

__all__ = ["KemboSampler", "pareto_front", "recommend", "report_state"]

_MEAN = Mean()
_MIRRORS_KEPT = 32


class KemboSampler(optuna.samplers.BaseSampler):
    """Chooses the parameters that every trial has jointly, and each conditional parameter by a model of its own.

    With several directions, `objective` applies to each value, or is a list with one for each. `constraints` are
    kembo's limits on outputs. Optuna's own come from `trial.set_constraint` or, as in its samplers, `constraints_func`.
    """

    def __init__(
        self,
        *,
        objective: Objective | Sequence[Objective] = _MEAN,
        policy: Policy | None = None,
        constraints: Iterable[OutcomeConstraint] = (),
        constraints_func: ConstraintsFunction | None = None,
        seed: int | None = None,
    ) -> None:
        objectives = tuple(objective) if isinstance(objective, list | tuple) else (objective,)
        if not all(isinstance(each, Objective) for each in objectives) or not isinstance(policy, Policy | None):
            raise TypeError(f"expected a kembo objective and policy, got {objective!r} and {policy!r}")
        limits = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
        if not all(isinstance(each, OutcomeConstraint) for each in limits):
            raise TypeError(
                f"constraints must be a list of kembo.OutcomeConstraint, got {constraints!r}; "
                "for any other kind, use constraints_func or trial.set_constraint"
            )
        limits_for(limits)  # raises if they contradict each other
        if not (constraints_func is None or callable(constraints_func)):
            raise TypeError(f"constraints_func must be a function of a trial, got {constraints_func!r}")
        seed = secrets.randbits(62) if seed is None else whole_number(seed, "seed", at_least=0)
        self._settings = Settings(objective if isinstance(objective, Objective) else objectives, limits, policy, seed)
        self._constraints_func = constraints_func
        self._lock = threading.Lock()
        self._mirrors: dict[object, Mirror] = {}  # the most recently used comes last

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._settings) | {"constraints_func": self._constraints_func}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KemboSampler.__init__(self, **state)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        self._settings.outputs(study, (), ())  # a study that cannot be served is refused before its first run
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        latest = _varying(done[-1]) if done else {}
        return {name: each for name, each in latest.items() if all(name in other.params for other in done)}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            mirror = self._mirror(study, trial, search_space, self._settings.policy)
            numbers = mirror.propose(self._rng(trial, *search_space))
            # Optuna stores a parameter only once it is suggested; other workers must see the whole choice now.
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, numbers)
        return mirror.external(numbers)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if param_distribution.single():
            return optuna.samplers.RandomSampler().sample_independent(study, trial, param_name, param_distribution)
        rng = self._rng(trial, param_name)
        if any(param_name in done.params for done in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])):
            with self._lock:
                number = self._mirror(study, trial, {param_name: param_distribution}, None).propose(rng)[param_name]
        else:
            number = Space({"only": control_for(param_distribution)}).sample(rng, 1)[0].item()
        return setting_for(param_distribution, number)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._constraints_func is not None and state == TrialState.COMPLETE:
            record(study, trial, self._constraints_func)

    def _rng(self, trial: FrozenTrial, *names: str) -> np.random.Generator:
        return np.random.default_rng(
            [self._settings.seed, trial.number, *(zlib.crc32(name.encode()) for name in names)]
        )

    def _mirror(
        self, study: optuna.Study, asking: FrozenTrial, distributions: Distributions, policy: Policy | None
    ) -> Mirror:
        trials = study.get_trials(deepcopy=False)
        # A name alone can come back, for a study that was deleted and made again.
        key = (study.study_name, trials[0].datetime_start if trials else None, repr(distributions), policy is None)
        settings = dataclasses.replace(self._settings, policy=policy)
        outputs, mirror = settings.outputs(study, trials, distributions), self._mirrors.pop(key, None)
        if mirror is None or mirror.outputs != outputs:
            mirror = Mirror(distributions, outputs, settings)
        mirror.follow([trial for trial in trials if trial.number != asking.number])
        self._mirrors[key] = mirror
        if len(self._mirrors) > _MIRRORS_KEPT:
            del self._mirrors[next(iter(self._mirrors))]
        return mirror


def report_state(trial: optuna.Trial, state: State) -> None:
    """Record what else this run measured: names mapped to numbers, or a 1-D array."""
    trial.set_user_attr(STATE, stored_state(state))


def recommend(study: optuna.Study, *, objective: Objective | None = None, level: float = 0.9) -> Recommendation:
    """The tried parameters that are expected to do best; `study.best_params` only gives the luckiest draw.

    The objective is the sampler's, or the mean if the study has another sampler. The setting lies within the
    parameters' present ranges, and the limits hold there with probability `level`, or a note says that they may not.
    """
    return optuna_answers.best_setting(study, _settings(study.sampler), objective, interval_level(level))


def pareto_front(
    study: optuna.Study, *, objectives: Sequence[Objective] | None = None, level: float = 0.9
) -> list[TradeOff]:
    """Up to ten tried settings that trade these objectives, or the study's, off. The best on the first is first.

    `study.best_trials` is the front of single draws, and so partly of luck.
    """
    return optuna_answers.front(study, _settings(study.sampler), objectives, interval_level(level))


def _settings(sampler: object) -> Settings:
    """Those of the study's sampler, or of the one inside a PartialFixedSampler; else the defaults."""
    while sampler is not None and not isinstance(sampler, KemboSampler):
        sampler = getattr(sampler, "_base_sampler", None)
    return (sampler or KemboSampler(seed=0))._settings


def _varying(trial: FrozenTrial) -> Distributions:
    return {name: each for name, each in sorted(trial.distributions.items()) if not each.single()}
