"""kembo as an Optuna sampler: `optuna.create_study(sampler=KemboSampler())`.

Optuna's storage stays the only record. Its trials are mirrored in a study in memory, which makes the choices.
"""

import dataclasses
import secrets
import threading
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

try:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    error.add_note("The Optuna sampler needs Optuna: pip install optuna")
    raise

from kembo._checks import whole_number
from kembo.errors import NotReady
from kembo.objectives import Direction, Mean, Objective
from kembo.policies.base import Policy
from kembo.space import Choice, Int, Parameter, Real, Space
from kembo.study.recommendation import Recommendation
from kembo.study.review import warn
from kembo.study.store import Event
from kembo.study.study import Study
from kembo.study.trials import State, stored_state

__all__ = ["KemboSampler", "recommend", "report_state"]

_Distributions: TypeAlias = dict[str, BaseDistribution]

_STATE, _PROPOSAL = "kembo:state", "kembo:proposal"
_MEAN = Mean()
_MIRRORS_KEPT = 32


class KemboSampler(optuna.samplers.BaseSampler):
    """Chooses the parameters that every trial has jointly, and each conditional parameter by a model of its own."""

    def __init__(self, *, objective: Objective = _MEAN, policy: Policy | None = None, seed: int | None = None) -> None:
        if not isinstance(objective, Objective) or not isinstance(policy, Policy | None):
            raise TypeError(f"expected a kembo objective and policy, got {objective!r} and {policy!r}")
        self._objective, self._policy = objective, policy
        self._seed = secrets.randbits(62) if seed is None else whole_number(seed, "seed", at_least=0)
        self._lock = threading.Lock()
        self._mirrors: dict[object, _Mirror] = {}  # the most recently used comes last

    def __getstate__(self) -> dict[str, Any]:
        return {"objective": self._objective, "policy": self._policy, "seed": self._seed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KemboSampler.__init__(self, **state)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> _Distributions:
        self._raise_error_if_multi_objective(study)
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        latest = _varying(done[-1]) if done else {}
        return {name: each for name, each in latest.items() if all(name in other.params for other in done)}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: _Distributions) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        if not search_space:
            return {}
        with self._lock:
            mirror = self._mirror(study, trial, search_space, self._policy)
            numbers = mirror.propose(self._rng(trial, *search_space))
            # Optuna stores a parameter only once it is suggested; other workers must see the whole choice now.
            study._storage.set_trial_system_attr(trial._trial_id, _PROPOSAL, numbers)
        return mirror.external(numbers)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        self._raise_error_if_multi_objective(study)
        if param_distribution.single():
            return optuna.samplers.RandomSampler().sample_independent(study, trial, param_name, param_distribution)
        rng = self._rng(trial, param_name)
        if any(param_name in done.params for done in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])):
            with self._lock:
                number = self._mirror(study, trial, {param_name: param_distribution}, None).propose(rng)[param_name]
        else:
            number = Space({"only": _parameter(param_distribution)}).sample(rng, 1)[0].item()
        return param_distribution.to_external_repr(number)

    def _rng(self, trial: FrozenTrial, *names: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, trial.number, *(zlib.crc32(name.encode()) for name in names)])

    def _mirror(
        self, study: optuna.Study, asking: FrozenTrial, distributions: _Distributions, policy: Policy | None
    ) -> "_Mirror":
        trials = study.get_trials(deepcopy=False)
        # A name alone can come back, for a study that was deleted and made again.
        key = (study.study_name, trials[0].datetime_start if trials else None, repr(distributions), policy is None)
        mirror = self._mirrors.pop(key, None) or _Mirror(study, distributions, self._objective, policy, self._seed)
        mirror.follow([trial for trial in trials if trial.number != asking.number])
        self._mirrors[key] = mirror
        if len(self._mirrors) > _MIRRORS_KEPT:
            del self._mirrors[next(iter(self._mirrors))]
        return mirror


def report_state(trial: optuna.Trial, state: State) -> None:
    """Record what else this run measured: names mapped to numbers, or a 1-D array."""
    trial.set_user_attr(_STATE, stored_state(state))


def recommend(study: optuna.Study, *, objective: Objective | None = None, level: float = 0.9) -> Recommendation:
    """The tried parameters that are expected to do best; `study.best_params` only gives the luckiest draw.

    The objective is the sampler's, or the mean if the study has another sampler.
    """
    if len(study.directions) > 1:
        raise ValueError("kembo serves one objective, but this study has several directions")
    sampler = study.sampler if isinstance(study.sampler, KemboSampler) else KemboSampler(seed=0)
    trials = study.get_trials(deepcopy=False)
    branches: dict[frozenset[str], list[FrozenTrial]] = {}
    for trial in trials:
        if trial.state == TrialState.COMPLETE and trial.params:
            branches.setdefault(frozenset(trial.params), []).append(trial)
    found, obstacle = [], NotReady("there are no complete trials to recommend from")
    for names, done in branches.items():
        distributions = {name: _hull([trial.distributions[name] for trial in done]) for name in sorted(names)}
        varying = {name: each for name, each in distributions.items() if not each.single()}
        mirror = _Mirror(study, varying, sampler._objective, sampler._policy, sampler._seed)
        mirror.follow([trial for trial in trials if trial.params.keys() == names])
        try:
            best = mirror.study.recommend(objective=objective, level=level)
        except NotReady as error:
            obstacle = error
            continue
        params, draw = (done[-1].params | mirror.translate(each) for each in (best.params, best.best_draw_params))
        found.append(dataclasses.replace(best, params=params, best_draw_params=draw))
    if not found:
        raise obstacle
    # By the worse end of the interval, so that a branch with a few lucky runs does not win.
    best = max(found, key=lambda each: each.lower if each.direction == "maximize" else -each.upper)
    if len(branches) > 1:
        note = f"the trials have {len(branches)} different sets of parameters; these figures are for the best set"
        return dataclasses.replace(best, notes=(*best.notes, note))
    return best


class _Mirror:
    """The trials that have these parameters, as a study.

    Its controls are numbered and its choices are positions, since Optuna allows names and options that kembo does not.
    """

    def __init__(
        self, study: optuna.Study, distributions: _Distributions, objective: Objective, policy: Policy | None, seed: int
    ) -> None:
        self._distributions = dict(sorted(distributions.items()))
        self._controls = {name: f"p{position}" for position, name in enumerate(self._distributions)}
        space = {self._controls[name]: _parameter(each) for name, each in self._distributions.items()}
        self._fixed = {} if space else {"fixed": 0}  # a branch with nothing to vary can still be the best
        space = space or {"fixed": Choice([0])}
        direction: Direction = "maximize" if study.direction == optuna.study.StudyDirection.MAXIMIZE else "minimize"
        self.study = Study(space, direction=direction, objective=objective, policy=policy, seed=seed)
        self._ids: dict[int, int] = {}  # by Optuna's trial number
        self._settled: set[int] = set()

    def follow(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.number not in self._settled:
                self._follow(trial)

    def propose(self, rng: np.random.Generator) -> dict[str, float]:
        """Optuna's internal numbers for the next trial, which joins the mirror once Optuna shows it."""
        return dict(zip(self._distributions, self.study._engine.propose(rng).tolist(), strict=True))

    def external(self, numbers: Mapping[str, float]) -> dict[str, Any]:
        return {name: each.to_external_repr(numbers[name]) for name, each in self._distributions.items()}

    def translate(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self.external({name: params[control] for name, control in self._controls.items()})

    def _follow(self, trial: FrozenTrial) -> None:
        ledger = self.study._ledger
        numbers = {name: trial.distributions[name].to_internal_repr(value) for name, value in trial.params.items()}
        params = self._params(trial.system_attrs.get(_PROPOSAL, {}) | numbers)
        if params is not None and trial.number not in self._ids:
            self._ids[trial.number] = ledger.commit(lambda: [ledger.ask_event(params, "hand")])[0]["id"]
        if trial.state.is_finished():
            if trial.number in self._ids:
                ledger.commit(lambda: ledger.ending(self._ending(trial, params)))
            self._settled.add(trial.number)

    def _params(self, numbers: Mapping[str, float]) -> dict[str, Any] | None:
        """None unless every control has a setting that it can express."""
        space = self.study._space
        params = {control: numbers.get(name) for name, control in self._controls.items()} | self._fixed
        try:
            return space.decode(space.encode(params))
        except (TypeError, ValueError):
            return None

    def _ending(self, trial: FrozenTrial, params: dict[str, Any] | None) -> Event:
        ledger, id = self.study._ledger, self._ids[trial.number]
        complete = trial.state == TrialState.COMPLETE
        if params is None or (complete and not self._controls.keys() <= trial.params.keys()):
            return {"kind": "cancel", "id": id}
        # `constraints` came with Optuna 5.
        if not complete or any(excess > 0 for excess in getattr(trial, "constraints", {}).values()):
            return {"kind": "fail", "id": id, "reason": "", "params": params}
        event, misfit = ledger.conformed(ledger.result_event(id, trial.value, trial.user_attrs.get(_STATE)))
        if misfit:
            fate = "only partly used" if event["state"] else "ignored"
            warn(f"the state of trial {trial.number} is {fate}: its names differ from {ledger.history.state_names}")
        return event | {"params": params}


def _varying(trial: FrozenTrial) -> _Distributions:
    return {name: each for name, each in sorted(trial.distributions.items()) if not each.single()}


def _parameter(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if isinstance(distribution, IntDistribution):
        return Int(distribution.low, distribution.high, log=distribution.log, step=distribution.step)
    return Real(distribution.low, distribution.high, log=distribution.log, step=distribution.step)


def _hull(distributions: Sequence[Any]) -> BaseDistribution:
    """One distribution that holds them all. Optuna lets only a parameter's bounds and step change."""
    last = distributions[-1]
    if all(each == last for each in distributions):
        return last
    return type(last)(min(each.low for each in distributions), max(each.high for each in distributions), log=last.log)
