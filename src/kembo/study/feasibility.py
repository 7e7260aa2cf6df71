"""How likely the limits on outputs are to hold at some settings."""

from collections.abc import Sequence

import numpy as np

from kembo._arrays import Indices, Matrix
from kembo.models.extremes import standardised
from kembo.models.posterior import interval
from kembo.policies.goal import Goal
from kembo.policies.problem import Limit, Problem
from kembo.study.recommendation import ConstraintEstimate
from kembo.study.wording import chance, rounded

_HOPELESS = 0.05


def in_own_terms(draws: Matrix, goal: Goal, level: float) -> tuple[float, float, float, float]:
    """The estimate, the interval and its level, from draws of one reward."""
    estimate, *ends = (goal.sign * interval(draws, level) + 0.0).tolist()
    return estimate, min(ends), max(ends), level


class Feasibility:
    """`draws` are the limits' rewards, indexed by (limit, draw, point).

    Different outputs may err together or apart, so their chances of breaking a limit are added (Bonferroni).
    """

    def __init__(self, limits: Sequence[Limit], draws: Matrix) -> None:
        self._limits, self._draws = limits, draws
        margins = draws - np.array([limit.least for limit in limits]).reshape(-1, 1, 1)
        self._met, broken = margins >= 0, np.zeros(draws.shape[2])
        for of in Problem((), tuple(limits)).subjects:
            broken += 1 - self._met[[each.goal.objective.of == of for each in limits]].all(axis=0).mean(axis=0)
        self.probability = np.maximum(1 - broken, 0)
        # It orders the points at which no draw meets the limits.
        spreads = np.array([standardised(each.ravel())[2] for each in margins]).reshape(-1, 1)
        self._nearness = np.sum(np.minimum(np.median(margins, axis=1), 0) / spreads, axis=0)

    def eligible(self, level: float, among: Indices) -> Indices:
        """Those of these points at which the limits are known to hold, or else the likeliest one."""
        sure = among[self.probability[among] >= level]
        return sure if len(sure) else among[np.lexsort([self._nearness[among], self.probability[among]])[-1:]]

    def estimates(self, point: int, level: float) -> tuple[ConstraintEstimate, ...]:
        return tuple(
            ConstraintEstimate(
                limit.constraint, *in_own_terms(draws[:, point], limit.goal, level), float(met[:, point].mean())
            )
            for limit, draws, met in zip(self._limits, self._draws, self._met, strict=True)
        )

    def notes(self, point: int, level: float) -> list[str]:
        """Why the answer may not meet the limits, if that is so."""
        if self.probability[point] >= level:
            return []
        said = [
            f"no setting is known to meet the limits. This one is the likeliest to, with a chance of "
            f"{chance(self.probability[point])}, where {100 * level:g}% is needed; it may be far from the best."
        ]
        likeliest = self._met.mean(axis=1).max(axis=1)
        for limit, draws, best in zip(self._limits, self._draws, likeliest, strict=True):
            if best < _HOPELESS:
                nearest = rounded(limit.goal.sign * np.median(draws, axis=0).max(), 0)
                said.append(f"no tried setting comes near {limit.constraint}: the nearest is about {nearest}.")
        if len(said) == 1 and self.probability[point] < _HOPELESS:
            said.append("each limit can be met alone, but they seem to contradict each other; loosen one of them.")
        return said
