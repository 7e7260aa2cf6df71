"""The likelihood that the centred embedding implies.

Each statistic is location(u) + scale(u) * residual, so

    likelihood(u) = rate(u) * density((observed - location(u)) / scale(u)) / product of scale(u)

where `rate` is the share of runs that give a comparable result, and `density` smooths the pooled residuals.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.inference.centred.comparable import comparable
from kembo.inference.centred.frugal import FrugalHyperparameters, is_flat, mean_function
from kembo.inference.centred.region import Frame
from kembo.inference.centred.residuals import Twist, densities, twisted_pairs
from kembo.inference.centred.statistic import Statistic, first_fit, relocated, rescaled
from kembo.inference.centred.summaries import summarised
from kembo.inference.mixture import Mixture
from kembo.inference.rows import succeeded


def fewest_runs(width: int) -> int:
    """With fewer successful runs than this, the statistics are not modelled."""
    return 3 * width + 7


class _Rate:
    """The log probability of an event. A logistic curve, fitted to held-out predictions, sharpens the regression."""

    def __init__(self, kernels: FrugalHyperparameters, inputs: Matrix, happened: Mask) -> None:
        self._mean: Callable[[Matrix], Vector] | None = None
        if happened.all() or is_flat(regression := kernels.fit("rate", inputs, happened.astype(float))):
            return
        design, weights = np.column_stack([np.ones(len(inputs)), regression.leave_one_out - 0.5]), np.zeros(2)
        for _ in range(25):
            rates = expit(design @ weights)
            curvature = design.T * (rates * (1 - rates)) @ design + 0.003 * np.eye(2)
            weights += np.linalg.solve(curvature, design.T @ (happened - rates) - 0.003 * weights)
        self._mean, self._level, self._slope = mean_function(regression), weights[0], max(weights[1], 0)

    def __call__(self, inputs: Matrix) -> Vector:
        if self._mean is None:
            return np.zeros(len(inputs))
        return log_expit(self._level + self._slope * (self._mean(inputs) - 0.5))


class CentredLikelihood:
    """The log likelihood of the observed statistics, up to a constant. Failed runs have rows of NaN.

    A fit that is not `careful` takes a fraction of the time, and serves to place the next simulations.
    """

    def __init__(
        self, inputs: Matrix, simulated: Matrix, observed: Vector, rng: np.random.Generator, *, careful: bool
    ) -> None:
        quick, fine = FrugalHyperparameters(careful=False), FrugalHyperparameters(careful=True)
        self._frame = Frame.of(inputs)
        inputs, least = self._frame(inputs), fewest_runs(inputs.shape[1])
        kept = succeeded(simulated)
        if kept.sum() >= least:
            kept[kept] = comparable(np.vstack([simulated[kept], observed]), max(2 * least, len(kept) // 10))[:-1]
        self._rate = _Rate(fine if careful else quick, inputs, kept)
        self._statistics: list[Statistic] = []
        self._twists: list[Twist] = []
        self._densities: list[tuple[Indices, Mixture]] = []
        self._rarest, self._power = -np.inf, 1.0
        if kept.sum() < least:
            return
        inputs = inputs[kept]
        columns = summarised(inputs, np.vstack([simulated[kept], observed]), rng).T
        self._statistics = [first_fit(quick, str(index), inputs, column) for index, column in enumerate(columns)]
        if not self._statistics:
            return
        for _ in range(2 if careful else 0):
            self._refine(fine, inputs, rng)
        residuals = self._residuals()
        for pair in twisted_pairs(inputs, residuals):
            self._twists.append(Twist(quick, inputs, residuals, pair))
            residuals[:, pair] = self._twists[-1].residuals
        self._densities = densities(residuals, rng, careful=careful)
        self._rarest = self._log_density(residuals).min()
        if careful:  # errors in the fitted curves pass for information, so the more was fitted, the less it counts
            self._power = 1 / (1 + sum(each.leverage for each in self._statistics) / inputs.shape[1])

    def __call__(self, inputs: Matrix) -> Vector:
        inputs = self._frame(inputs)
        residuals, log_scales = self._observed_residuals(inputs)
        return self._rate(inputs) + self._power * (self._log_density(residuals) - log_scales)

    def is_outlandish(self, inputs: Matrix) -> bool:
        """Whether at all these inputs the observed residuals are much rarer than those of any run."""
        return bool(self._log_density(self._observed_residuals(self._frame(inputs))[0]).max() < self._rarest - 3)

    def _residuals(self) -> Matrix:
        return np.column_stack([each.residuals for each in self._statistics])

    def _refine(self, kernels: FrugalHyperparameters, inputs: Matrix, rng: np.random.Generator) -> None:
        statistics = self._statistics
        statistics[:] = [rescaled(kernels, f"{index} scale", inputs, each) for index, each in enumerate(statistics)]
        for group, density in densities(self._residuals(), rng, careful=False):
            moved = relocated(kernels, str(group), inputs, [statistics[index] for index in group], density)
            for index, each in zip(group, moved, strict=True):
                statistics[index] = each

    def _observed_residuals(self, inputs: Matrix) -> tuple[Matrix, Vector]:
        residuals, total = np.empty((len(inputs), len(self._statistics))), np.zeros(len(inputs))
        for index, statistic in enumerate(self._statistics):
            residuals[:, index], log_scale = statistic.at(inputs)
            total += log_scale
        for twist in self._twists:
            residuals[:, twist.pair], log_scale = twist.at(inputs, residuals)
            total += log_scale
        return residuals, total

    def _log_density(self, residuals: Matrix) -> Vector:
        parts = (density.log_density(residuals[:, group]) for group, density in self._densities)
        return sum(parts, np.zeros(len(residuals)))
