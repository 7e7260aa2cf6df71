"""One statistic as location(u) + scale(u) * residual."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.centred.embedding import SCALE_PRIOR, centre
from kembo.inference.centred.frugal import FrugalHyperparameters, is_flat, mean_function, rough_fit
from kembo.inference.centred.summaries import standardised
from kembo.inference.mixture import Mixture
from kembo.models.regression import Regression


def bounded(log_scales: Vector) -> Vector:
    return np.clip(log_scales, -7, 5)


@dataclass(frozen=True)
class Statistic:
    """A centred embedding, with the values that it was fitted to. Residuals and scales at the runs are held out."""

    location: Regression
    log_scale: Regression
    unit: float
    simulated: Vector
    observed: float

    @property
    def scales(self) -> Vector:
        return self.unit * np.exp(bounded(self.log_scale.leave_one_out))

    @property
    def residuals(self) -> Vector:
        return (self.simulated - self.location.leave_one_out) / self.scales

    @property
    def leverage(self) -> float:
        """The number of coefficients fitted, in effect, for each run."""
        fits = self.location, self.log_scale
        return float(
            sum(np.mean(fit.leave_one_out_variance / (fit.leave_one_out_variance + fit.noise)) for fit in fits)
        )

    @cached_property
    def _means(self) -> tuple[Callable[[Matrix], Vector], Callable[[Matrix], Vector]]:
        return mean_function(self.location), mean_function(self.log_scale)

    def at(self, inputs: Matrix) -> tuple[Vector, Vector]:
        """The residual that would give the observed value, and the log scale."""
        location, log_scale = (mean(inputs) for mean in self._means)
        log_scale = bounded(log_scale)
        return (self.observed - location) / (self.unit * np.exp(log_scale)), log_scale


def _warps(column: Vector) -> list[tuple[Vector, float]]:
    """Monotone maps that might tame a skewed column, each with the sum of its log slopes at the runs."""
    found = []
    for turned in (column, -column):
        low, middle, high = np.quantile(turned[:-1], [0.02, 0.5, 0.98])
        if high - middle > 1.5 * (middle - low):
            for softness in (0.03, 0.3):
                width = softness * (middle - low) + 1e-3 * (high - low)
                shifted = (turned - turned[:-1].min()) / width
                found.append((np.arcsinh(shifted), -np.log(width * np.hypot(1, shifted[:-1])).sum()))
    return found


def _misfit(inputs: Matrix, values: Vector) -> float:
    """Minus the held-out log likelihood of a rough location and scale."""
    errors = np.abs(values - rough_fit(inputs, values)) + 1e-300
    log_sizes = rough_fit(inputs, np.log(errors + 0.1 * errors.mean()))
    return log_sizes.sum() + len(errors) * np.log(np.mean(errors * np.exp(-log_sizes)))


def first_fit(kernels: FrugalHyperparameters, name: str, inputs: Matrix, column: Vector) -> Statistic:
    """`column` holds the simulated values, then the observed one. It is warped if that clearly helps."""
    raw, column = column, standardised(column[:, None])[:, 0]
    warps = _warps(column)
    if raw.min() > 0 and raw[:-1].max() / 2 > raw[:-1].min():  # a product of parameters is a sum in logs
        warps.append((np.log(raw), -np.log(raw[:-1] / np.abs(raw[:-1] - np.median(raw[:-1])).mean()).sum()))
    if warps:
        options = [(column, 5.0), *warps]
        column = min(options, key=lambda option: _misfit(inputs, option[0][:-1]) - option[1])[0]
    embedding = centre(kernels, name, inputs, column[:-1])
    return Statistic(embedding.location, embedding.log_scale, embedding.unit, column[:-1], column[-1])


def fit_scale(kernels: FrugalHyperparameters, name: str, inputs: Matrix, errors: Vector, logs: Vector) -> Regression:
    """Fisher scoring of the log scale from `logs`, as if the errors followed a t with 8 degrees of freedom."""
    for _ in range(3):
        sizes = np.abs(errors) * np.exp(-logs)
        squares = (0.884 * sizes / (sizes.mean() + 1e-300)) ** 2  # such a t has a mean size of 0.884
        regression = kernels.fit(name, inputs, logs + (9 * squares / (8 + squares) - 1) * 11 / 16, prior=SCALE_PRIOR)
        logs = bounded(regression.leave_one_out)
        if is_flat(regression):
            break
    return regression


def rescaled(kernels: FrugalHyperparameters, name: str, inputs: Matrix, statistic: Statistic) -> Statistic:
    errors, logs = statistic.simulated - statistic.location.leave_one_out, bounded(statistic.log_scale.leave_one_out)
    return replace(statistic, log_scale=fit_scale(kernels, name, inputs, errors, logs))


def relocated(
    kernels: FrugalHyperparameters, name: str, inputs: Matrix, statistics: list[Statistic], density: Mixture
) -> list[Statistic]:
    """A Fisher scoring step for the locations, given the density of their residuals.

    Least squares wastes runs unless the residuals are Gaussian: a sharp edge or peak pins a location far better.
    """
    pulls = density.pull(np.column_stack([each.residuals for each in statistics]))
    steps = pulls @ np.linalg.pinv(pulls.T @ pulls / len(pulls))
    moved = []
    for index, (each, step) in enumerate(zip(statistics, steps.T, strict=True)):
        working = each.location.leave_one_out + each.scales * step
        shape = each.scales**2 * step.var() + each.location.leave_one_out_variance + 1e-300
        location = kernels.fit(f"{name} {index}", inputs, working, noise_shape=shape / shape.mean())
        moved.append(replace(each, location=location))
    return moved
