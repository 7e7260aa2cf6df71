"""Intervals for a worst case, from those in each scenario. Everything here is in rewards, so the worst is the least.

The least of the lower ends is wrong only if that of the truly worst scenario is, so it needs no allowance for their
number. Any one upper end can be wrong by chance, so those share the chance of error (Bonferroni).
"""

import math
from collections.abc import Sequence

import numpy as np

from kembo._arrays import Indices, Matrix
from kembo.policies.goal import Goal
from kembo.study.intervals import EXACT, Background, Interval, interval_between
from kembo.study.strata import Strata


def worst_interval(
    goal: Goal, low: Matrix, high: Matrix, level: float, background: Background, strata: Strata
) -> Interval:
    """As `interval_between`. A scenario with no runs could be as bad as you like."""
    count, columns = len(strata.weights), np.arange(low.shape[1])
    shared = 1 - (1 - level) / count

    def in_each(columns: Indices, level: float) -> list[Interval]:
        cells = (np.ix_(strata.scenario == scenario, columns) for scenario in range(count))
        return [interval_between(goal.each, low[each], high[each], level, background) for each in cells]

    def rewards(found: Sequence[Interval]) -> Matrix:
        """Three rows: the estimates, and the worse and the better ends."""
        return (goal.sign * np.array([each[:3] for each in found]).T)[[0, 1, 2] if goal.sign > 0 else [0, 2, 1]]

    own = rewards(parts := in_each(columns, shared))
    if len(columns) == 1:
        estimate, lower, upper = np.fmin.reduce(own[0]), rewards(in_each(columns, level))[1].min(), own[2].min()
    else:
        apart = [in_each(columns[[at]], shared) for at in columns]
        (first, second), parts = map(rewards, apart), [*apart[0], *apart[1], *parts]
        estimate = np.fmin.reduce(first[0]) - np.fmin.reduce(second[0])
        lower, upper = _least_lead(first, second, own[1]), -_least_lead(second, first, -own[2])
    lower, upper = sorted(goal.sign * float(end) for end in (np.fmin(lower, estimate), np.fmax(upper, estimate)))
    needed = max(each.needed for each in parts)
    needed = max(count * needed, len(low) + 1) if strata.counts.min() < needed else 1
    first_assumption, *others = dict.fromkeys(each.assumes for each in parts if each.assumes != EXACT) or [EXACT]
    assumes = first_assumption + (f"; or for some scenarios, {others[0]}" if others else "")
    return Interval(goal.sign * float(estimate), lower, upper, assumes, needed)


def _least_lead(first: Matrix, second: Matrix, paired: Matrix) -> float:
    """A lower bound on min first - min second, which is the least over s of the most over t of first_s - second_t.

    Runs in one scenario are `paired`. Between two, errors add as independent ones do (Zou and Donner 2008).
    """
    with np.errstate(invalid="ignore"):
        leads = first[0, :, None] - second[0] - np.hypot((first[0] - first[1])[:, None], second[2] - second[0])
    np.fill_diagonal(leads, paired)
    return float(np.where(np.isnan(leads), -math.inf, leads).max(axis=1).min())
