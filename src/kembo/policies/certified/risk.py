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
from functools import cache

import numpy as np

from kembo import bounds
from kembo._arrays import Matrix, Vector
from kembo.embedding.smoother import Smoother
from kembo.kernels import Kernel
from kembo.objectives import CVaR, MeanVariance, Objective
from kembo.policies.base import Engine
from kembo.policies.certified.estimators import Estimator, LowerTail, Moments
from kembo.policies.certified.phased import PhasedEngine
from kembo.policies.certified.rule import Rule
from kembo.policies.certified.ucb import UCBRule
from kembo.policies.history import Goal, History
from kembo.space import Space

FEATURE_LEVELS = 257  # with features, CVaR's level is sought on this many points of the range

# The sets of settings that define a width.
_CVAR_FORMS = (
    ("value_range", "shortfall_norm"),
    ("values", "shortfall_norm"),
    ("values", "value_kernel", "embedding_norm"),
)
_FORMS = (*_CVAR_FORMS, ("value_range", "mean_norm", "square_norm"))


def _tail(goal: Goal) -> float:
    assert isinstance(goal.objective, CVaR)
    return goal.objective.tail


def _aversion(goal: Goal) -> float:
    assert isinstance(goal.objective, MeanVariance)
    return goal.objective.aversion


@cache
def _largest_shortfall(kernel: Kernel, values: tuple[float, ...], sign: float) -> float:
    """U: the largest norm of max(level - reward, 0), as a function on the finite set of rewards."""
    rewards = sign * np.array(values)
    return bounds.function_norm(kernel, rewards, np.maximum(rewards - rewards[:, None], 0))


@dataclass(frozen=True, kw_only=True)
class _RiskRule(Rule):
    """Subclasses declare the settings that they take; `_given` finds which of them were set."""

    def _given(self) -> set[str]:
        return {name for form in _FORMS for name in form if getattr(self, name, None) is not None}

    def _check_other_goal(self, own: Goal, other: Goal) -> None:
        self._check_objective(other.objective)
        if (other.objective.of, other.sign) != (own.objective.of, own.sign):
            raise ValueError(
                f"the range and norms of this {type(self).__name__} describe the study's own quantity and direction; "
                "only the tail or the aversion may differ"
            )

    def _reward_range(self, goal: Goal) -> tuple[float, float]:
        ends: tuple[float, ...] = getattr(self, "values", None) or getattr(self, "value_range", ())
        return (ends[0], ends[-1]) if goal.sign > 0 else (-ends[-1], -ends[0])

    def _span(self, goal: Goal) -> float:
        low, high = self._reward_range(goal)
        return high - low

    def _breach(self, goal: Goal, rewards: Vector) -> tuple[str, bool] | None:
        low, high = self._reward_range(goal)
        if values := getattr(self, "values", None):
            gaps = np.abs(np.unique(goal.sign * rewards)[:, None] - values).min(axis=1)
            return ("some results are not among `values`", True) if (gaps > 1e-9 * (high - low)).any() else None
        worse, better = np.count_nonzero(rewards < low), np.count_nonzero(rewards > high)
        if worse or (better and not isinstance(goal.objective, CVaR)):
            return f"{worse + better} results lay outside value_range, and were clipped to it", True
        if better:
            return f"{better} results were capped at the good end of value_range, which the tail must not reach", False
        return None

    def _estimator(self, goal: Goal, smoother: Smoother, seed: int) -> Estimator:
        low, high = self._reward_range(goal)
        if isinstance(goal.objective, MeanVariance):
            middle, half, aversion = (low + high) / 2, (high - low) / 2, goal.objective.aversion

            def mean_variance(moments: Matrix) -> Vector:
                mean = np.clip(moments[:, 0], -half, half)
                return middle + mean - aversion * np.clip(moments[:, 1] - mean**2, 0, half**2)

            return Moments(smoother, lambda reward: np.array([reward - middle, (reward - middle) ** 2]), mean_variance)
        tail = _tail(goal)
        if self.features is None:
            return LowerTail(smoother, tail=tail, low=low, high=high)
        values = getattr(self, "values", None)
        levels = goal.sign * np.array(values) if values else np.linspace(low, high, FEATURE_LEVELS)
        return Moments(
            smoother, lambda reward: np.maximum(levels - reward, 0), lambda means: (levels - means / tail).max(axis=1)
        )

    def _mean_variance_radius(self, goal: Goal, norms: tuple[float, float], confidence: float) -> float:
        """(1 + ρW) β₁ + ρ β₂, where β₁ and β₂ bound the errors in the means of z and z²."""
        span, aversion, root = self._span(goal), _aversion(goal), math.sqrt(self.control_ridge)
        first, second = norms[0] * root + span / 2 * confidence, norms[1] * root + span**2 / 8 * confidence
        return (1 + aversion * span) * first + aversion * second


@dataclass(frozen=True, kw_only=True)
class _TailRule(_RiskRule):
    value_range: tuple[float, float] | None = None
    shortfall_norm: float | None = None
    values: tuple[float, ...] | None = None
    value_kernel: Kernel | None = None
    embedding_norm: float | None = None

    def _check_form(self, *forms: tuple[str, ...]) -> None:
        if self._given() not in map(set, forms):
            choices = ", or ".join(f"({', '.join(form)})" for form in forms)
            raise ValueError(f"{type(self).__name__} needs {choices}; got ({', '.join(sorted(self._given()))})")

    def _finite_radius(self, goal: Goal, log_det: float, delta: float) -> float:
        """(U / tail) β, with a union bound over the values."""
        assert self.values and self.value_kernel and self.embedding_norm is not None
        radius = self._radius(self.embedding_norm, 1, log_det, delta / len(self.values))
        return _largest_shortfall(self.value_kernel, self.values, goal.sign) * radius / _tail(goal)


@dataclass(frozen=True, kw_only=True)
class CVaRUCB(_TailRule, UCBRule):
    """Optimism about `CVaR(tail=...)`.

    Give `shortfall_norm`, with `value_range` or the finite set of `values`. Or give `values`, `value_kernel` and
    `embedding_norm` for the width in Takemori's form, which is never narrower.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_form(*_CVAR_FORMS)

    def _check_objective(self, objective: Objective) -> None:
        if not isinstance(objective, CVaR):
            raise self._refuse(objective, "CVaR(tail=...)")

    def _multipliers(self, goal: Goal, log_det: float, state_log_det: float) -> tuple[float, float]:
        if self.shortfall_norm is None:
            return self._finite_radius(goal, log_det, self.delta), 0.0
        return self._radius(self.shortfall_norm, self._span(goal) / 2, log_det, self.delta) / _tail(goal), 0.0


@dataclass(frozen=True, kw_only=True)
class MeanVarianceUCB(_RiskRule, UCBRule):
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
class PhasedElimination(_TailRule):
    """Explores a finite space in phases that double from `first_phase` runs, dropping what is surely not the best.

    It takes the settings of `CVaRUCB` or of `MeanVarianceUCB`, and serves that objective. `ask` raises `NotReady`
    while a full phase has pending trials. Intervals come from the last finished phase alone.
    """

    mean_norm: float | None = None
    square_norm: float | None = None
    first_phase: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_form(*_FORMS)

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
        return (self._radius(self.shortfall_norm, half, 0, delta) + half) / _tail(goal)

    def _regret_for(
        self, goal: Goal, rounds: int, log_det: float, state_log_det: float, candidates: int | None
    ) -> float:
        if candidates is None:
            raise ValueError("the regret bound of PhasedElimination needs candidates, the number of settings")
        span, phases = self._span(goal), max(math.ceil(math.log2(rounds / self.first_phase + 1)), 1)
        gap = span if self.mean_norm is None else span + _aversion(goal) * span**2 / 4
        multiplier = self.width_scale * self._multiplier(goal, phases, candidates)
        return min(rounds, self.first_phase) * gap + 20 * multiplier * self._total_sigma(rounds, log_det)
