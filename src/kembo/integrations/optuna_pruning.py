"""What pruned trials mean for an answer: which settings can be one, and how sure it may be."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from optuna.trial import FrozenTrial, TrialState
from scipy.special import betaincinv, ndtr, ndtri

from kembo._words import counted
from kembo.integrations.learning_curves import FEWEST_RUNS
from kembo.integrations.optuna_forecasts import Forecasts, finished
from kembo.objectives import Direction, Target
from kembo.study.recommendation import ConstraintEstimate, Estimate, Recommendation, TradeOff

Answer = TypeVar("Answer", Recommendation, TradeOff)
_Figure = TypeVar("_Figure", bound=Recommendation | Estimate | ConstraintEstimate)

_NEIGHBOURS = 5  # the trials nearest to a setting, which show whether runs there are pruned
_CLEARLY = 0.2  # two shares clearly differ if their intervals, with this much in each tail, do not meet


class Pruning:
    """A pruned trial that cannot be forecast is *lost*: its result could have been anything."""

    def __init__(self, trials: Sequence[FrozenTrial], direction: Direction, *, certified: bool) -> None:
        self._trials = [trial for trial in finished(trials) if trial.params]
        self.forecasts = Forecasts(self._trials, direction)
        complete = [trial.params for trial in self._trials if trial.state == TrialState.COMPLETE]
        pruned = [trial for trial in self._trials if trial.state == TrialState.PRUNED]
        completed, branches = Counter(map(_key, complete)), set(map(frozenset, complete))
        if max(completed.values(), default=0) == 1:  # an objective may prune to skip a setting that it has run
            pruned = [each for each in pruned if each.intermediate_values or _key(each.params) not in completed]
        self._lost = {}
        for trial in pruned:
            partial = (names := frozenset(trial.params)) not in branches and any(names < each for each in branches)
            if certified or partial or self.forecasts.result(trial) is None:
                self._lost[trial.number] = trial.params
        self._forecast = Counter(_key(trial.params) for trial in pruned if trial.number not in self._lost)
        unproven = {key for key, count in self._forecast.items() if count < FEWEST_RUNS and key not in completed}
        lossy = _lossy(complete, list(self._lost.values()), completed + self._forecast)
        self._ruled_out = set() if certified else unproven | lossy  # such a rule cannot be offered fewer settings

    def rules_out(self, params: Mapping[str, Any]) -> bool:
        """Whether the setting has only a few forecasts to show, or loses clearly more of its runs than another."""
        return _key(params) in self._ruled_out

    def qualified(self, answer: Answer) -> Answer:
        """With what was assumed, and without any claim that a lost result could overturn."""
        notes: list[str] = []
        if self._forecast:
            notes.append(
                f"the results of {counted(self._forecast.total(), 'pruned trial')} are forecast from their "
                "intermediate values, assuming that they would have gone on as the trials that went further did. "
                "A setting that starts badly and ends well can be missed"
            )
        if near := self._lost and self._lost_near(answer.params):
            outcome = f"{near} ran at or near this setting, so its estimates describe only the survivors"
        else:
            outcome = "none ran near this setting"
        if self._lost:
            notes.append(
                f"{counted(len(self._lost), 'pruned trial')} cannot be forecast, which takes the default policy, "
                f"all of a trial's parameters, finite intermediate values, and {FEWEST_RUNS} complete trials that "
                f"reported as far; {outcome}"
            )
        changes: dict[str, Any] = {"notes": (*answer.notes, *notes)}
        if notes and getattr(answer, "remaining_gain", None) is not None:
            changes["remaining_gain"] = math.inf
        return replace(_with_errors(answer, [math.inf] * len(_figures(answer))) if near else answer, **changes)

    def _lost_near(self, params: Mapping[str, Any]) -> int:
        place = self.forecasts.place
        # A trial that was pruned before it had all its parameters might have gone on to these.
        tried = [
            {**params, **each.params} if each.params.keys() < params.keys() else each.params for each in self._trials
        ]
        gaps = np.linalg.norm(np.array(list(map(place, tried))) - place(params), axis=1)
        reach = np.sort(gaps)[:_NEIGHBOURS][-1]
        return sum(trial.number in self._lost for trial, gap in zip(self._trials, gaps, strict=True) if gap <= reach)


def _lossy(complete: Sequence[Mapping[str, Any]], lost: Sequence[Mapping[str, Any]], kept: Counter[str]) -> set[str]:
    """The settings that lose a clearly larger share of their runs than some other does.

    A trial that was lost before it had all its parameters is shared among the complete ones that began as it did.
    """
    losses = dict.fromkeys(map(_key, complete), 0.0)
    for names in set(map(frozenset, lost)):
        heirs = [(_key(each), _key({name: each[name] for name in names})) for each in complete if names <= each.keys()]
        counts, shares = Counter(map(_key, lost)), Counter(start for _, start in heirs)
        for key, start in heirs:
            losses[key] += counts[start] / shares[start]
    shares_lost = {key: betaincinv(1 + loss, 1 + kept[key], [_CLEARLY, 1 - _CLEARLY]) for key, loss in losses.items()}
    surest = min((most for _, most in shares_lost.values()), default=1.0)
    return {key for key, (least, _) in shares_lost.items() if losses[key] and least > surest}


def doubted(answer: Answer, cautious: Answer) -> Answer:
    """Widened for the forecasts' own error, as in Rubin's rule: what moving them by a standard error moves."""
    pairs = zip(_figures(answer), _figures(cautious), strict=True)
    return _with_errors(answer, [abs(one.estimate - other.estimate) for one, other in pairs])


def _figures(answer: Recommendation | TradeOff) -> list[Recommendation | Estimate | ConstraintEstimate]:
    """Its objectives' estimates, and then its limits'."""
    return [*((answer,) if isinstance(answer, Recommendation) else answer.estimates), *answer.constraints]


def _with_errors(answer: Answer, errors: Sequence[float]) -> Answer:
    """With a further standard error in each of its figures."""
    count = len(errors) - len(answer.constraints)
    limits = tuple(map(_widened_limit, answer.constraints, errors[count:]))
    loss = sum(before.probability - after.probability for before, after in zip(answer.constraints, limits, strict=True))
    changes: dict[str, Any] = {
        "constraints": limits,
        "feasible_probability": max(answer.feasible_probability - loss, 0.0),
    }
    own = [_widened(figure, error) for figure, error in zip(_figures(answer), errors[:count], strict=False)]
    if isinstance(answer, TradeOff):
        changes["estimates"] = tuple(own)
    else:
        changes |= {"lower": own[0].lower, "upper": own[0].upper}
    return replace(answer, **changes)


def _widened(figure: _Figure, error: float) -> _Figure:
    reach, middle = error * float(ndtri((1 + figure.level) / 2)), figure.estimate
    below, above = (math.hypot(end - middle, reach) for end in (figure.lower, figure.upper))
    objective = figure.constraint.objective if isinstance(figure, ConstraintEstimate) else figure.objective
    least, most = (
        (0.0, 1.0) if objective._is_chance else (0.0 if isinstance(objective, Target) else -math.inf, math.inf)
    )
    return replace(figure, lower=max(middle - below, least), upper=min(middle + above, most)) if error else figure


def _widened_limit(limit: ConstraintEstimate, error: float) -> ConstraintEstimate:
    if not error:
        return limit
    least, most = limit.constraint.at_least, limit.constraint.at_most
    margin = limit.estimate - least if least is not None else (most or 0.0) - limit.estimate
    own = (limit.upper - limit.lower) / (2 * float(ndtri((1 + limit.level) / 2)))
    # The model's chance comes from its whole posterior, so it is kept as a normal score wherever it has one.
    lead = ndtri(limit.probability) * own if 0 < limit.probability < 1 else margin
    return replace(
        _widened(limit, error), probability=min(limit.probability, float(ndtr(lead / math.hypot(own, error))))
    )


def _key(params: Mapping[str, Any]) -> str:
    return repr(sorted(params.items()))
