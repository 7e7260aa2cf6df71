"""Risk-averse rules for bounded values, after Takemori (2022). The widths are our reconstructions.

The settings bound what is unknown. Norms are under the control kernel, and z is the value less the middle of its range.

    value_range      the least and greatest value; any other is clipped to it
    shortfall_norm   for every level, the norm of the mean amount by which a value is worse than that level
    mean_norm        the norm of the mean of z
    square_norm      the norm of the mean of z²
    values           for CVaR, every value that a run can give, in place of value_range
    embedding_norm   with `values`, the operator norm of their embedding under `value_kernel`
"""

import math
from dataclasses import dataclass

from kembo.objectives import CVaR, MeanVariance, Objective
from kembo.policies.base import Engine
from kembo.policies.certified.bounded import CVAR_FORMS, FORMS, RiskRule, TailRule, aversion_of, tail_of
from kembo.policies.certified.phased import PhasedEngine
from kembo.policies.certified.ucb import UCBRule
from kembo.policies.history import Goal, History
from kembo.space import Space


@dataclass(frozen=True, kw_only=True)
class CVaRUCB(TailRule, UCBRule):
    """Optimism about `CVaR(tail=...)`.

    Give `shortfall_norm`, with `value_range` or the finite set of `values`. Or give `values`, `value_kernel` and
    `embedding_norm` for the width in Takemori's form, which is never narrower.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_form(*CVAR_FORMS)

    def _check_objective(self, objective: Objective) -> None:
        if not isinstance(objective, CVaR):
            raise self._refuse(objective, "CVaR(tail=...)")

    def _multipliers(self, goal: Goal, log_det: float, state_log_det: float) -> tuple[float, float]:
        if self.shortfall_norm is None:
            return self._finite_radius(goal, log_det, self.delta), 0.0
        return self._radius(self.shortfall_norm, self._span(goal) / 2, log_det, self.delta) / tail_of(goal), 0.0


@dataclass(frozen=True, kw_only=True)
class MeanVarianceUCB(RiskRule, UCBRule):
    """Optimism about `MeanVariance(aversion=...)`.

    With z the value less the middle of `value_range`, `mean_norm` and `square_norm` bound the norms of the means
    of z and z².
    """

    value_range: tuple[float, float]
    mean_norm: float
    square_norm: float

    def _check_objective(self, objective: Objective) -> None:
        if not isinstance(objective, MeanVariance):
            raise self._refuse(objective, "MeanVariance(aversion=...)")

    def _multipliers(self, goal: Goal, log_det: float, state_log_det: float) -> tuple[float, float]:
        confidence = math.sqrt(log_det + 2 * math.log(2 / self.delta))
        return self._mean_variance_radius(goal, (self.mean_norm, self.square_norm), confidence), 0.0


@dataclass(frozen=True, kw_only=True)
class PhasedElimination(TailRule):
    """Explores a finite space in phases that double from `first_phase` runs, dropping what is surely not the best.

    It takes the settings of `CVaRUCB` or of `MeanVarianceUCB`, and serves that objective. `ask` raises `NotReady`
    while a full phase has pending trials. Intervals come from the last finished phase alone.
    """

    mean_norm: float | None = None
    square_norm: float | None = None
    first_phase: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_form(*FORMS)

    def _check_objective(self, objective: Objective) -> None:
        served = CVaR if self.mean_norm is None else MeanVariance
        if not isinstance(objective, served):
            raise ValueError(
                f"with {', '.join(sorted(self._given()))}, PhasedElimination serves only {served.__name__}, "
                f"not the {objective}; it takes the settings of CVaRUCB or of MeanVarianceUCB"
            )

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        self._check_objective(goal.objective)
        if space.grid is None:
            raise ValueError(
                "PhasedElimination needs a finite space: use Candidates, or steps that give at most 100,000 settings"
            )
        self._multiplier(goal, 1, len(space.grid))  # raises if a constant cannot be computed
        return PhasedEngine(self, space, goal, history, seed)

    def _multiplier(self, goal: Goal, phase: int, candidates: int) -> float:
        """A phase's design is fixed before its results, so no information gain appears. Phases count from 1."""
        delta = self.delta / (candidates * phase * (phase + 1))
        if self.mean_norm is not None and self.square_norm is not None:
            confidence = math.sqrt(2 * math.log(4 / delta))
            return self._mean_variance_radius(goal, (self.mean_norm, self.square_norm), confidence)
        if self.shortfall_norm is None:
            return self._finite_radius(goal, 0, delta / 2)
        half = self._span(goal) / 2
        return (self._radius(self.shortfall_norm, half, 0, delta) + half) / tail_of(goal)

    def _regret_for(
        self, goal: Goal, rounds: int, log_det: float, state_log_det: float, candidates: int | None
    ) -> float:
        if candidates is None:
            raise ValueError("the regret bound of PhasedElimination needs candidates, the number of settings")
        span, phases = self._span(goal), max(math.ceil(math.log2(rounds / self.first_phase + 1)), 1)
        gap = span if self.mean_norm is None else span + aversion_of(goal) * span**2 / 4
        multiplier = self.width_scale * self._multiplier(goal, phases, candidates)
        return min(rounds, self.first_phase) * gap + 20 * multiplier * self._total_sigma(rounds, log_det)
