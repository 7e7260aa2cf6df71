"""The results that pruned trials would have given.

A pruner sees only intermediate values. Given those, a result is missing at random, so it can be drawn from its
regression on them among the trials that went further. The completed ones alone would not do, since later steps have
selected them: the trials that were pruned later count too, with their own forecasts.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._arrays import Vector
from kembo._threads import one_thread
from kembo.integrations.learning_curves import FEWEST_RUNS, Ending, Regression
from kembo.integrations.optuna_outputs import reading

_MOST_RUNS = 100  # in one regression, which costs their number cubed
_GROWTH = 1.3
_HUGE = 1e30  # a larger number stands for a failure


def finished(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The complete and the pruned, in the order in which they ended."""
    ended = [trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)]
    return sorted(ended, key=lambda trial: (trial.datetime_complete, trial.number))


def settled(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Those that a search forecasts from. They grow by leaps, since each change makes it read every trial again."""
    ended, count = finished(trials), 0
    while (longer := max(count + 1, int(count * _GROWTH))) <= len(ended):
        count = longer
    return ended[:count] if any(trial.state == TrialState.PRUNED for trial in ended) else []


@dataclass(frozen=True)
class _Fit:
    regression: Regression
    real: Vector  # the results of the complete trials in it


class Forecasts:
    """From these finished trials. `worse` is 1 if a larger value is worse, and -1 if a smaller one is."""

    def __init__(self, trials: Sequence[FrozenTrial], worse: float) -> None:
        self.trials, self._worse = trials, worse
        self._ranges = {name: each for trial in reversed(trials) for name, each in trial.distributions.items()}
        self._reporting = sorted(filter(_has_curve, trials), key=lambda trial: -len(trial.intermediate_values))
        self._positive = all(min(trial.intermediate_values.values()) > 0 for trial in self._reporting)
        self._places = {trial.number: self.place(trial.params) for trial in self._reporting}
        self._fits: dict[tuple[str | None, frozenset[int]], _Fit | None] = {}
        self._endings: dict[str | None, dict[int, Ending | None]] = {}  # by output, and then by trial

    def ending(self, pruned: FrozenTrial, output: str | None = None) -> Ending | None:
        """A draw of its value, or of a named output. None if too few trials show what follows its reports."""
        if output not in self._endings:
            self._endings[output] = {}
            for trial in self._reporting:  # the furthest first, since the others draw on them
                if trial.state == TrialState.PRUNED:
                    self.ending(trial, output)
        known = self._endings[output]
        if pruned.number not in known:
            with one_thread(), np.errstate(all="ignore"):
                known[pruned.number] = self._forecast(pruned, output) if _has_curve(pruned) else None
        return known[pruned.number]

    def place(self, params: Mapping[str, Any]) -> Vector:
        """A coordinate for each option, and for each number one that spans 1 to 2. A parameter that is absent has 0."""
        coordinates: list[float] = []
        for name, each in self._ranges.items():
            if isinstance(each, CategoricalDistribution):
                coordinates += [name in params and params[name] == option for option in each.choices]
            elif not each.single():
                scale = math.log if each.log else float  # type: ignore[attr-defined]
                low, high = scale(each.low), scale(each.high)  # type: ignore[attr-defined]
                coordinates.append(1 + (scale(params[name]) - low) / (high - low) if name in params else 0)
        return np.array(coordinates, dtype=float)

    def _forecast(self, pruned: FrozenTrial, output: str | None) -> Ending | None:
        steps = frozenset(pruned.intermediate_values)
        if (output, steps) not in self._fits:
            self._fits[output, steps] = self._fit(steps, output)
        if (fit := self._fits[output, steps]) is None:
            return None
        luck = np.random.default_rng([pruned.number, zlib.crc32(repr(output).encode())]).normal()
        worse = self._worse if output is None else 0.0
        value, doubt = fit.regression.forecast(
            self.place(pruned.params), _summary(pruned, sorted(steps)), luck=luck, worse=worse
        )
        return Ending(_possible(value, fit.real, worse), doubt) if abs(value) + doubt < _HUGE else None

    def _fit(self, steps: frozenset[int], output: str | None) -> _Fit | None:
        ordered = sorted(steps)
        further = [
            (trial, _summary(trial, ordered), ending)
            for trial in self._reporting
            if (ending := self._further_ending(trial, steps, output))
        ]
        complete = [(each[0], end.value) for trial, each, end in further if trial.state == TrialState.COMPLETE]
        if len(set(complete)) < FEWEST_RUNS or len({last for last, _ in complete}) < 2:
            return None
        further.sort(key=lambda row: (row[1][0], row[0].number))
        kept = np.linspace(0, len(further) - 1, min(len(further), _MOST_RUNS)).round().astype(int)
        trials, summaries, endings = zip(*(further[row] for row in kept), strict=True)
        places = np.array([self._places[trial.number] for trial in trials])
        scales = (False, True) if self._positive and min(endings).value > 0 else (False,)
        fits = [Regression(places, np.array(summaries), list(endings), logged=logged) for logged in scales]
        return _Fit(max(fits, key=lambda each: each.evidence), np.array(complete)[:, 1])

    def _further_ending(self, trial: FrozenTrial, steps: frozenset[int], output: str | None) -> Ending | None:
        if trial.state == TrialState.PRUNED:
            return self._endings[output].get(trial.number) if steps < trial.intermediate_values.keys() else None
        result = reading(trial, output)
        reached = max(trial.intermediate_values) >= max(steps)
        return Ending(result) if reached and result is not None and abs(result) < _HUGE else None


def _has_curve(trial: FrozenTrial) -> bool:
    values = trial.intermediate_values.values()
    return bool(values) and all(abs(value) < _HUGE for value in values)


def _summary(trial: FrozenTrial, steps: Sequence[int]) -> Vector:
    """The last and the mean of its values at these steps. A trial that reports at others is read between them."""
    values = np.interp(steps, *zip(*sorted(trial.intermediate_values.items()), strict=True))
    return np.array([values[-1], values.mean()])


def _possible(value: float, real: Vector, worse: float) -> float:
    """A forecast sets no record, and is a count, a flag or never negative if the real results show that they are."""
    if worse:
        value = worse * max(worse * value, min(worse * real))
    if real.min() == 0:
        value = float(np.clip(value, 0, 1 if set(real) == {0, 1} else math.inf))
    return float(round(value) if (real % 1 == 0).all() else value)
