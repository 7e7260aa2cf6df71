"""The results that pruned trials would have given.

A pruner sees only intermediate values. Given those, a result is missing at random, so it can be drawn from its
regression on them among the trials that went further. The completed ones alone would not do, since later steps have
selected them: the trials that were pruned later count too, with their own forecasts.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from kembo._arrays import Matrix, Vector
from kembo._threads import one_thread
from kembo.integrations.learning_curves import FEWEST_RUNS, Ending, Regression, usual_values
from kembo.integrations.optuna_outputs import reading
from kembo.objectives import Direction, sign_of

_MOST_RUNS = 100  # in one regression, which costs their number cubed
_FITS_KEPT = 32
_GROWTH = 1.3
_Usual = Callable[[Matrix], Vector]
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


class Forecasts:
    """From these finished trials."""

    def __init__(self, trials: Sequence[FrozenTrial], direction: Direction) -> None:
        self._worse = -sign_of(direction)
        self._ranges: dict[str, Any] = {
            name: each for trial in reversed(trials) for name, each in trial.distributions.items()
        }
        self._reporting = sorted(filter(_has_curve, trials), key=lambda trial: -len(trial.intermediate_values))
        self._positive = all(min(trial.intermediate_values.values()) > 0 for trial in self._reporting)
        self._places = {trial.number: self.place(trial.params) for trial in self._reporting}
        self._fit, self._usual = lru_cache(_FITS_KEPT)(self._new_fit), lru_cache(_FITS_KEPT)(self._new_usual)
        # By output, and then by trial: its ending, and the results of the complete trials behind that.
        self._endings: dict[str | None, dict[int, tuple[Ending, Vector] | None]] = {}

    def result(self, pruned: FrozenTrial, output: str | None = None, *, tilt: float = 0.0) -> float | None:
        """A draw of its value or a named output, plus `tilt` standard errors. None if too few trials went further."""
        if (found := self._ending(pruned, output)) is None:
            return None
        (value, doubt), real = found
        return _possible(value + tilt * doubt, real, self._worse if output is None else 0.0)

    def _ending(self, pruned: FrozenTrial, output: str | None) -> tuple[Ending, Vector] | None:
        if output not in self._endings:
            self._endings[output] = {}
            for trial in self._reporting:  # the furthest first, since the others draw on them
                if trial.state == TrialState.PRUNED:
                    self._ending(trial, output)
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
                scale = math.log if each.log else float
                low, high = scale(each.low), scale(each.high)
                coordinates.append(1 + (scale(params[name]) - low) / (high - low or 1) if name in params else 0)
        return np.array(coordinates or [0], dtype=float)

    def _forecast(self, pruned: FrozenTrial, output: str | None) -> tuple[Ending, Vector] | None:
        steps = frozenset(pruned.intermediate_values)
        if (fit := self._fit(steps, output)) is None:
            return None
        regression, real = fit
        luck = np.random.default_rng([pruned.number, zlib.crc32(repr(output).encode())]).normal()
        place, summary = self.place(pruned.params), _summary(pruned, sorted(steps))
        summary = np.r_[summary, self._usual(steps)(place[None])]
        ending = regression.forecast(place, summary, luck=luck, worse=self._worse if output is None else 0.0)
        return (ending, real) if abs(ending.value) + ending.doubt < _HUGE else None

    def _new_fit(self, steps: frozenset[int], output: str | None) -> tuple[Regression, Vector] | None:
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
        summaries_and_usual = np.c_[summaries, self._usual(steps)(places)]
        scales = (False, True) if self._positive and min(endings).value > 0 else (False,)
        fits = [Regression(places, summaries_and_usual, list(endings), logged=logged) for logged in scales]
        return max(fits, key=lambda each: each.evidence), np.array(complete)[:, 1]

    def _new_usual(self, steps: frozenset[int]) -> _Usual:
        reached = [trial for trial in self._reporting if max(trial.intermediate_values) >= max(steps)]
        reached = reached[:: len(reached) // _MOST_RUNS + 1]
        places = np.array([self._places[trial.number] for trial in reached])
        return usual_values(places, np.array([_summary(trial, sorted(steps))[0] for trial in reached]))

    def _further_ending(self, trial: FrozenTrial, steps: frozenset[int], output: str | None) -> Ending | None:
        if trial.state == TrialState.PRUNED:
            found = self._endings[output].get(trial.number)
            return found[0] if found and steps < trial.intermediate_values.keys() else None
        result = reading(trial, output)
        reached = max(trial.intermediate_values) >= max(steps)
        return Ending(result) if reached and result is not None and abs(result) < _HUGE else None


def _has_curve(trial: FrozenTrial) -> bool:
    values = trial.intermediate_values.values()
    return bool(values) and all(abs(value) < _HUGE for value in values)


def _summary(trial: FrozenTrial, steps: Sequence[int]) -> Vector:
    """The last and the mean of its values at these steps. A trial that reports at others is read between them."""
    own_steps, reports = np.array(sorted(trial.intermediate_values.items())).T
    values = np.interp(steps, own_steps, reports)
    return np.array([values[-1], values.mean()])


def _possible(value: float, real: Vector, worse: float) -> float:
    """A forecast sets no record, and is a count, a flag or never negative if the real results show that they are."""
    if worse:
        value = worse * max(worse * value, min(worse * real))
    if real.min() == 0:
        value = float(np.clip(value, 0, 1 if set(real) == {0, 1} else math.inf))
    return float(round(value) if (real % 1 == 0).all() else value)
