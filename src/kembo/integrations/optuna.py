"""kembo as an Optuna sampler: `optuna.create_study(sampler=KemboSampler())`.

Optuna's storage stays the only record. Its trials are mirrored in a study in memory, which makes the choices.
"""

import dataclasses
import secrets
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

try:
    import optuna
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    error.add_note("The Optuna sampler needs Optuna: pip install optuna")
    raise

from kembo._checks import whole_number
from kembo.errors import NotReady
from kembo.integrations.optuna_distributions import control_for, hull, present, setting_for
from kembo.integrations.optuna_mirror import PROPOSAL, STATE, Distributions, Mirror, is_feasible
from kembo.objectives import Mean, Objective
from kembo.policies.base import Policy
from kembo.runs.trials import State, stored_state
from kembo.space import Space
from kembo.study.recommendation import Recommendation

__all__ = ["KemboSampler", "recommend", "report_state"]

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
        self._mirrors: dict[object, Mirror] = {}  # the most recently used comes last

    def __getstate__(self) -> dict[str, Any]:
        return {"objective": self._objective, "policy": self._policy, "seed": self._seed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KemboSampler.__init__(self, **state)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        self._raise_error_if_multi_objective(study)
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        latest = _varying(done[-1]) if done else {}
        return {name: each for name, each in latest.items() if all(name in other.params for other in done)}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        if not search_space:
            return {}
        with self._lock:
            mirror = self._mirror(study, trial, search_space, self._policy)
            numbers = mirror.propose(self._rng(trial, *search_space))
            # Optuna stores a parameter only once it is suggested; other workers must see the whole choice now.
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, numbers)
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
            number = Space({"only": control_for(param_distribution)}).sample(rng, 1)[0].item()
        return setting_for(param_distribution, number)

    def _rng(self, trial: FrozenTrial, *names: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, trial.number, *(zlib.crc32(name.encode()) for name in names)])

    def _mirror(
        self, study: optuna.Study, asking: FrozenTrial, distributions: Distributions, policy: Policy | None
    ) -> Mirror:
        trials = study.get_trials(deepcopy=False)
        # A name alone can come back, for a study that was deleted and made again.
        key = (study.study_name, trials[0].datetime_start if trials else None, repr(distributions), policy is None)
        mirror = self._mirrors.pop(key, None) or Mirror(study, distributions, self._objective, policy, self._seed)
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

    The objective is the sampler's, or the mean if the study has another sampler. Only feasible trials within the
    parameters' present ranges are recommended.
    """
    if len(study.directions) > 1:
        raise ValueError("kembo serves one objective, but this study has several directions")
    sampler, trials = _ours(study.sampler), study.get_trials(deepcopy=False)
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE and trial.params]
    branches = dict.fromkeys(frozenset(trial.params) for trial in complete if is_feasible(trial))
    cause = "no complete trials that meet the constraints" if complete else "no complete trials"
    found, obstacle = [], NotReady(f"there are {cause} to recommend from")
    for names in branches:
        try:
            found.append(_best_of_branch(study, sampler, trials, names, objective, level))
        except NotReady as error:
            obstacle = error
    if not found:
        raise obstacle
    # By the worse end of the interval, so that a branch with a few lucky runs does not win.
    best = max(
        found, key=lambda each: (each.runs_here > 0, each.lower if each.direction == "maximize" else -each.upper)
    )
    notes = list(best.notes)
    if len(branches) > 1:
        notes.append(
            f"the trials have {len(branches)} different sets of parameters; these figures are for the best set"
        )
    if pruned := sum(trial.state == TrialState.PRUNED for trial in trials):
        notes.append(
            f"{pruned} of the {len(trials)} trials were pruned, so these figures describe only the runs that survived, "
            "and flatter a new run; for honest ones, create the study with pruner=optuna.pruners.NopPruner()"
        )
    if infeasible := sum(not is_feasible(trial) for trial in complete):
        notes.append(f"{infeasible} trials broke a constraint, and count as failures; a new run here may break one too")
    return dataclasses.replace(best, notes=tuple(notes))


def _ours(sampler: object) -> KemboSampler:
    """The study's sampler, or the one inside a PartialFixedSampler; else the default."""
    while sampler is not None and not isinstance(sampler, KemboSampler):
        sampler = getattr(sampler, "_base_sampler", None)
    return sampler or KemboSampler(seed=0)


def _best_of_branch(
    study: optuna.Study,
    sampler: KemboSampler,
    trials: Sequence[FrozenTrial],
    names: frozenset[str],
    objective: Objective | None,
    level: float,
) -> Recommendation:
    """Among the trials that have just these parameters."""
    branch, ranges, notes = [trial for trial in trials if trial.params.keys() == names], {}, []
    for name in sorted(names):
        here, anywhere = (
            [each.distributions[name] for each in among if name in each.params] for among in (branch, trials)
        )
        settled = present(anywhere) or present(here)
        ranges[name] = settled or hull(here)
        if settled is None:
            notes.append(f"the range of {name!r} varies between trials, so any setting tried may be recommended")
    fixed = {name: _only_setting(each) for name, each in ranges.items() if each.single()}
    varying = {name: each for name, each in ranges.items() if name not in fixed}
    mirror = Mirror(study, varying, sampler._objective, sampler._policy, sampler._seed)
    mirror.follow([each for each in branch if all(_has(each, name, ranges[name]) for name in fixed)])
    best = mirror.study.recommend(objective=objective, level=level)
    order = dict.fromkeys(branch[-1].params)
    params, draw = (order | fixed | mirror.translate(each) for each in (best.params, best.best_draw_params))
    return dataclasses.replace(best, params=params, best_draw_params=draw, notes=(*best.notes, *notes))


def _only_setting(distribution: Any) -> Any:
    return distribution.choices[0] if hasattr(distribution, "choices") else distribution.low


def _has(trial: FrozenTrial, name: str, single: BaseDistribution) -> bool:
    return trial.distributions[name] == single or trial.params[name] == _only_setting(single)


def _varying(trial: FrozenTrial) -> Distributions:
    return {name: each for name, each in sorted(trial.distributions.items()) if not each.single()}
