"""The model of CVaR: a centred embedding whose location ignores outliers and whose scale looks mostly downwards.

    CVaR(u) = location(u) + downside(u) * CVaR(residuals)

With a mean and a standard deviation instead, rare windfalls would lift the location and pass for risk.
"""

from dataclasses import replace

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.centred import Kernels
from kembo.embedding.learning import KernelPrior
from kembo.objectives import CVaR
from kembo.policies.adaptive.belief import Belief, believe
from kembo.policies.adaptive.scales import fit_sizes

_PRIOR = KernelPrior(lengthscale=(0.35, 0.7), linear=(0.3, 1.2), shared=(0.2, 1.5))
_CORE_PRIOR = KernelPrior(
    lengthscale=(0.45, 0.5),
    lengthscale_scatter=0.5,
    rough=(0.3, 1),
    linear=(0.15, 1),
    curved=(0.02, 1),
    noise=(0.7, 0.5),
)
_FREEDOM = 5  # of the Student's t that the location assumes


class RobustLocation:
    """The middle of the rewards at each control. A run counts less the further it lies from the others."""

    def __init__(self, kernels: Kernels, controls: Matrix, rewards: Vector) -> None:
        low, high = np.quantile(rewards, [0.05, 0.95])
        trimmed = kernels.fit("trimmed reward", controls, np.clip(rewards, low, high), prior=_PRIOR)
        errors = np.abs(rewards - trimmed.held_out)
        logs = np.log(errors + 0.3 * max(np.median(errors), 1e-4))
        self._core = kernels.fit("core", controls, logs, prior=_CORE_PRIOR)
        unit = 1.48 * max(float(np.median(errors / np.exp(self._core.fitted))), 1e-4)
        self.deviations = unit * np.exp(self._core.fitted)  # of the ordinary runs
        noise = (_FREEDOM * self.deviations**2 + errors**2) / (_FREEDOM + 1)
        variance = max(rewards.var(), 1e-12)
        ordinary_share = float(np.clip((high - low) ** 2 / 10 / variance, 1e-3, 1))
        prior = replace(_PRIOR, noise=(1, 0.5), rough=(0.6 * ordinary_share, 1.5))
        self.fit = kernels.fit("robust reward", controls, rewards, noise_shape=noise / variance, prior=prior)
        self._unit = unit * self.fit.kernel.noise**0.5

    def believe(self, controls: Matrix, awaited: int) -> Belief:
        return believe(self.fit, controls, awaited, (self._unit * np.exp(self._core.mean(controls))) ** 2)


class TailModel:
    def __init__(self, kernels: Kernels, controls: Matrix, rewards: Vector, tail: float) -> None:
        low, high = np.quantile(rewards, [0.1, 0.8])
        if tail <= 0.5 and high > low:  # how large a windfall is has no bearing on the lower half
            rewards = np.minimum(rewards, high + 2 * (high - low))
        self._location = RobustLocation(kernels, controls, rewards)
        errors, levels = rewards - self._location.fit.held_out, self._location.fit.fitted
        self._level_centre, self._level_spread = levels.mean(), levels.std() + 1e-9
        # Ordinary good runs tell of the spread too, which steadies it where few runs have fallen short.
        sizes = np.maximum(-errors, 0) + 0.3 * np.clip(errors, 0, 2 * self._location.deviations)
        self._downside = fit_sizes(kernels, "downside", self._with_level(controls, levels), sizes, variation=2.0)
        self._residuals = errors / self._downside.of(self._downside.logs.held_out)
        self._factor = CVaR(tail=tail).evaluate(self._residuals, direction="maximize")
        shortfalls = np.maximum(np.quantile(self._residuals, max(tail, min(3 / len(errors), 0.5))) - self._residuals, 0)
        self._factor_variance = shortfalls.var() / tail**2 / len(errors)

    def _with_level(self, controls: Matrix, levels: Vector) -> Matrix:
        """Spread often follows the level, so the level is one more input of the scale."""
        scores = np.clip((levels - self._level_centre) / self._level_spread, -2.5, 2.5)
        return np.column_stack([controls, 0.5 + 0.45 * scores])

    def _parts(self, controls: Matrix, awaited: int) -> tuple[Belief, Belief]:
        location = self._location.believe(controls, awaited)
        return location, believe(self._downside.logs, self._with_level(controls, location.mean), awaited)

    def search(self, controls: Matrix, awaited: int) -> Belief:
        location, logs = self._parts(controls, awaited)
        return location + self._downside.guarded(logs, self._factor)

    def report(self, controls: Matrix) -> Belief:
        location, logs = self._parts(controls, 0)
        belief = location + self._downside.expected(logs, self._factor)
        return belief._replace(variance=belief.variance + self._downside.of(logs.mean) ** 2 * self._factor_variance)

    def draws(self, control: Matrix) -> Vector:
        location, logs = self._parts(control, 0)
        return location.mean + self._downside.of(logs.mean + logs.variance / 2) * self._residuals

    def ceiling(self, controls: Matrix, deviations: float) -> Vector:
        """However unsure the downside is, a tail that lies below the location is no better than it."""
        mean, variance = self._location.fit.predict(controls)
        return mean + deviations * np.sqrt(variance) if self._factor < 0 else np.full(len(controls), np.inf)

    def runs_behind(self, control: Matrix) -> float:
        """How many runs at this very control would say as much about its downside as all the runs do."""
        logs = self._parts(control, 0)[1]
        return float(logs.noise[0] / max(logs.variance[0], 1e-12))
