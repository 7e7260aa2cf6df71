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
from kembo.study.recommendation import ConstraintEstimate, Estimate, Recommendation, TradeOff

Answer = TypeVar("Answer", Recommendation, TradeOff)
_Figure = TypeVar("_Figure", Recommendation, Estimate, ConstraintEstimate)

_NEIGHBOURS = 5  # the trials nearest to a setting, which show whether runs there are pruned
_CLEARLY = 0.2  # two shares clearly differ if their intervals, with this much in each tail, do not meet


class Pruning:
    """A pruned trial that cannot be forecast is *lost*: its result could have been anything."""

    def __init__(self, trials: Sequence[FrozenTrial], worse: float) -> None:
        self._trials = [trial for trial in finished(trials) if trial.params]
        self.forecasts = Forecasts(self._trials, worse)
        self._complete = Counter(_key(each.params) for each in self._trials if each.state == TrialState.COMPLETE)
        pruned = [trial for trial in self._trials if trial.state == TrialState.PRUNED]
        if max(self._complete.values(), default=0) == 1:  # an objective may prune to skip a setting that it has run
            pruned = [each for each in pruned if each.intermediate_values or _key(each.params) not in self._complete]
        self._lost = {trial.number for trial in pruned if self.forecasts.ending(trial) is None}
        self._lost_at = Counter(_key(trial.params) for trial in pruned if trial.number in self._lost)
        self._forecast_at = Counter(_key(trial.params) for trial in pruned) - self._lost_at

    @property
    def has_forecasts(self) -> bool:
        return bool(self._forecast_at)

    def rules_out(self, params: Mapping[str, Any]) -> bool:
        """Whether the setting has only a few forecasts to show, or loses clearly more of its runs than another."""
        key = _key(params)
        if not self._complete[key]:
            return 0 < self._forecast_at[key] < FEWEST_RUNS
        surest = min(self._share_lost(each, 1 - _CLEARLY) for each in self._complete)
        return bool(self._lost_at[key]) and self._share_lost(key, _CLEARLY) > surest

    def qualified(self, answer: Answer) -> Answer:
        """With what was assumed, and without any claim that a lost result could overturn."""
        notes = []
        if self._forecast_at:
            notes.append(
                f"the results of {counted(self._forecast_at.total(), 'pruned trial')} are forecast from their "
                "intermediate values, assuming that they would have gone on as the trials that went further did. "
                "A setting that starts badly and ends well can be missed"
            )
        if self._lost:
            outcome = "none was near this setting"
            if near := self._lost_near(answer.params):
                answer = widened(answer, [math.inf] * len(figures(answer)))
                outcome = f"{near} of them ran at or near this setting, so its figures describe only the survivors"
            notes.append(
                f"{counted(len(self._lost), 'pruned trial')} cannot be forecast, which takes finite intermediate "
                f"values and {FEWEST_RUNS} complete trials that reported as far; {outcome}"
            )
        if notes and isinstance(answer, Recommendation) and answer.remaining_gain is not None:
            answer = replace(answer, remaining_gain=math.inf)
        return replace(answer, notes=(*answer.notes, *notes))

    def _share_lost(self, key: str, quantile: float) -> float:
        kept = self._complete[key] + self._forecast_at[key]
        return float(betaincinv(1 + self._lost_at[key], 1 + kept, quantile))

    def _lost_near(self, params: Mapping[str, Any]) -> int:
        place = self.forecasts.place
        gaps = np.linalg.norm([place(trial.params) for trial in self._trials] - place(params), axis=1)
        reach = np.sort(gaps)[:_NEIGHBOURS][-1]
        return sum(trial.number in self._lost for trial, gap in zip(self._trials, gaps, strict=True) if gap <= reach)


def figures(answer: Answer) -> list[Recommendation | Estimate | ConstraintEstimate]:
    """Its objectives' estimates, and then its limits'."""
    return [*((answer,) if isinstance(answer, Recommendation) else answer.estimates), *answer.constraints]


def widened(answer: Answer, errors: Sequence[float]) -> Answer:
    """With a further standard error in each of its `figures`, as in Rubin's rule for imputed data."""
    count = len(errors) - len(answer.constraints)
    limits = tuple(map(_widened_limit, answer.constraints, errors[count:]))
    loss = sum(before.probability - after.probability for before, after in zip(answer.constraints, limits, strict=True))
    answer = replace(answer, constraints=limits, feasible_probability=max(answer.feasible_probability - loss, 0.0))
    if isinstance(answer, Recommendation):
        return _widened(answer, errors[0])
    return replace(answer, estimates=tuple(map(_widened, answer.estimates, errors)))


def _widened(figure: _Figure, error: float) -> _Figure:
    reach, middle = error * float(ndtri((1 + figure.level) / 2)), figure.estimate
    below, above = (math.hypot(end - middle, reach) for end in (figure.lower, figure.upper))
    return replace(figure, lower=middle - below, upper=middle + above) if error else figure


def _widened_limit(limit: ConstraintEstimate, error: float) -> ConstraintEstimate:
    if not error:
        return limit
    wider, least, most = _widened(limit, error), limit.constraint.at_least, limit.constraint.at_most
    margin = limit.estimate - least if least is not None else (most or 0.0) - limit.estimate
    deviation = (wider.upper - wider.lower) / (2 * ndtri((1 + limit.level) / 2))
    # The model's own chance comes from its whole posterior, so only what the error takes from it is approximated.
    own = (limit.upper - limit.lower) / (2 * ndtri((1 + limit.level) / 2))
    score = ndtri(limit.probability) * own if 0 < limit.probability < 1 else margin
    return replace(wider, probability=min(limit.probability, float(ndtr(score / deviation)) if deviation else 1.0))


def _key(params: Mapping[str, Any]) -> str:
    return repr(sorted(params.items()))
