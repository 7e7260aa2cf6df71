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
from kembo.policies.certified.bounded import CVAR_FORMS, RiskRule, TailRule, tail_of
from kembo.policies.certified.ucb import UCBRule
from kembo.policies.goal import Goal


@dataclass(frozen=True, kw_only=True)
class CVaRUCB(TailRule, UCBRule):
    """Optimism about `CVaR(tail=...)`.

    Give `shortfall_norm`, with `value_range` or the finite set of `values`. Or give `values`, `value_kernel` and
    `embedding_norm` for the width in Takemori's form, which is never narrower.

    `shortfall_norm` bounds the norm of the mean shortfall below any threshold, as a function of the control. The other
    arguments are those of `CMEUCB`.

    Example:
        >>> known = {"control_ridge": 1, "value_range": (0, 1), "shortfall_norm": 2, "delta": 0.1}
        >>> policy = kembo.policies.CVaRUCB(control_kernel=kembo.kernels.Matern(0.1), **known)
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

    Its other arguments are those of `CMEUCB`.

    Example:
        >>> known = {"control_ridge": 1, "value_range": (0, 1), "mean_norm": 2, "square_norm": 1, "delta": 0.1}
        >>> policy = kembo.policies.MeanVarianceUCB(control_kernel=kembo.kernels.Matern(0.1), **known)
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
