"""One statistic as location(u) + scale(u) * residual, from the same pieces as a study's model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp.priors import SPREAD, STATISTIC
from kembo.gp.regression import Regression
from kembo.gp.scale import Scale
from kembo.inference.centred.simplest import SimplestKernels, is_flat, mean_function, rough_fit
from kembo.inference.mixture import Mixture
from kembo.inference.summaries.columns import units

_LARGEST_SIZE = 4  # mean sizes: a rare huge error belongs to the residuals' tail, and not to the scale
_SOFTNESSES = (0.03, 0.3)  # where a warp turns from straight to logarithmic, as a share of the short side
_WARP_COST = 5.0  # nats
_ANSCOMBE = 3 / 8  # added to a count under its root, which steadies its variance
_POISSON_ROOT_SD = 0.5  # the median error is two thirds of this, which leaves room for a rough fit's own


@dataclass(frozen=True)
class Scales:
    """A product of scales, each fitted to what those before it left. One alone cannot span many powers of ten."""

    at_runs: Vector  # held out
    factors: tuple[Scale, ...] = ()

    def refined(self, kernels: SimplestKernels, name: str, inputs: Matrix, errors: Vector) -> "Scales":
        sizes = np.abs(errors) / self.at_runs
        for _ in range(2):
            sizes = np.minimum(sizes, _LARGEST_SIZE * sizes.mean())
        scale = Scale(
            sizes / (sizes.mean() + 1e-300),
            lambda targets, shape: kernels.fit(name, inputs, targets, SPREAD, noise_shape=shape),
        )
        if is_flat(scale.logs):
            return self
        return Scales(self.at_runs * scale.of(scale.logs.leave_one_out), (*self.factors, scale))

    @cached_property
    def _logs(self) -> list[Callable[[Matrix], Vector]]:
        return [mean_function(factor.logs) for factor in self.factors]

    def __call__(self, inputs: Matrix) -> Vector:
        scales = np.ones(len(inputs))
        for factor, logs in zip(self.factors, self._logs, strict=True):
            scales *= factor.of(logs(inputs))
        return scales


@dataclass(frozen=True)
class Statistic:
    """Values are warped. Errors and residuals at the runs are held out."""

    location: Regression
    scales: Scales
    simulated: Vector
    observed: Vector  # one for each observation
    log_slope: float  # of the warp and the change of units, at the first observation

    @property
    def errors(self) -> Vector:
        return self.simulated - self.location.leave_one_out

    @property
    def residuals(self) -> Vector:
        return self.errors / self.scales.at_runs

    @property
    def leverage(self) -> float:
        """The number of coefficients fitted, in effect, for each run."""
        fits = self.location, *(factor.logs for factor in self.scales.factors)
        return float(
            sum(np.mean(fit.leave_one_out_variance / (fit.leave_one_out_variance + fit.noise)) for fit in fits)
        )

    @cached_property
    def mean(self) -> Callable[[Matrix], Vector]:
        return mean_function(self.location)


def _misfit(inputs: Matrix, values: Vector) -> float:
    """Minus the held-out log likelihood of a rough location and scale."""
    errors = np.abs(values - rough_fit(inputs, values)) + 1e-300
    log_sizes = rough_fit(inputs, np.log(errors + 0.1 * errors.mean()))
    return log_sizes.sum() + len(errors) * np.log(np.mean(errors * np.exp(-log_sizes)))


def _warped(inputs: Matrix, raw: Vector) -> tuple[Vector, Vector]:
    """The column under a monotone map that tames its skew, if one clearly helps; and the map's log slopes."""
    count = len(inputs)
    centre, size = units(raw[:count])
    column = np.clip((raw - centre) / size, -1e6, 1e6)
    plain, warps = (column, np.full(len(raw), -np.log(size))), []
    for turned in (column, -column):
        low, middle, high = np.quantile(turned[:count], [0.02, 0.5, 0.98])
        if high - middle > 1.5 * (middle - low):
            for softness in _SOFTNESSES:
                width = softness * (middle - low) + 1e-3 * (high - low)
                shifted = (turned - turned[:count].min()) / width
                warps.append((np.arcsinh(shifted), -np.log(size * width * np.hypot(1, shifted))))
    least = raw[: count + 1].min()
    if least > 0 and raw[:count].max() / 2 > raw[:count].min():  # a product of parameters is a sum in logs
        logs = np.log(np.where(raw > 0, raw, least))
        warps.append((logs, -logs))
    if raw[count] % 1 == 0 and least >= -0.5:
        # Counts, each spread over its cell. A Poisson's skew changes with its mean, but its root's hardly does.
        # That matters in the far tail, where too few runs lie to show it.
        roots = np.sqrt(np.maximum(raw, least) + 0.5 + _ANSCOMBE)
        if np.median(np.abs(roots[:count] - rough_fit(inputs, roots[:count]))) < _POISSON_ROOT_SD:
            warps, plain = [plain, *warps], (roots, -np.log(2 * roots))

    def cost(option: tuple[Vector, Vector]) -> float:
        return _misfit(inputs, option[0][:count]) - option[1][:count].sum() + _WARP_COST * (option is not plain)

    return min([plain, *warps], key=cost) if warps else plain


def first_fit(kernels: SimplestKernels, name: str, inputs: Matrix, column: Vector) -> Statistic:
    """The location, then the scale of its errors, then the location again with each run weighted by its scale.

    `column` holds the simulated values, and then the observed ones.
    """
    count, (column, log_slopes) = len(inputs), _warped(inputs, column)
    location = kernels.fit(f"{name} location", inputs, column[:count], STATISTIC)
    scales = Scales(np.ones(count)).refined(kernels, f"{name} scale", inputs, column[:count] - location.leave_one_out)
    if scales.factors:
        shape = scales.at_runs**2 / np.mean(scales.at_runs**2)
        location = kernels.fit(f"{name} location", inputs, column[:count], STATISTIC, noise_shape=shape)
    return Statistic(location, scales, column[:count], column[count:], log_slopes[count])


def relocated(
    kernels: SimplestKernels, name: str, inputs: Matrix, statistics: list[Statistic], density: Mixture
) -> list[Statistic]:
    """A Fisher scoring step for the locations, given the density of their residuals.

    Least squares wastes runs unless the residuals are Gaussian: a sharp edge or peak pins a location far better.
    """
    gradients = density.gradient(np.column_stack([each.residuals for each in statistics]))
    steps = -gradients @ np.linalg.pinv(gradients.T @ gradients / len(gradients))
    moved = []
    for index, (each, step) in enumerate(zip(statistics, steps.T, strict=True)):
        working = each.location.leave_one_out + each.scales.at_runs * step
        shape = each.scales.at_runs**2 * step.var() + each.location.leave_one_out_variance + 1e-300
        location = kernels.fit(f"{name} {index}", inputs, working, STATISTIC, noise_shape=shape / shape.mean())
        moved.append(replace(each, location=location))
    return moved
