"""The centred embedding: the outcome at u is distributed as location(u) + scale(u) * residual.

The residuals of all runs form one sample, so every run informs the shape of the distribution everywhere.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.learning import DEFAULT_PRIOR, KernelPrior, learn_kernel, standard
from kembo.embedding.regression import Regression, regress

_T = TypeVar("_T")

SCALE_PRIOR = KernelPrior(lengthscale=(0.5, 0.6), rough=(0.3, 1.2), linear=(0.2, 1.5), curved=(0.03, 1.5))


class Kernels:
    """Fits regressions, learning each named kernel the first time that it is needed and reusing it afterwards."""

    def __init__(self, *, most_runs: int = 256) -> None:
        self.learned: dict[str, Any] = {}
        self._most_runs = most_runs

    def copy(self) -> Self:
        other = copy.copy(self)
        other.learned = dict(self.learned)
        return other

    def once(self, name: str, learn: Callable[[], _T]) -> _T:
        """What `learn` returned the first time."""
        if name not in self.learned:
            self.learned[name] = learn()
        return self.learned[name]

    def fit(
        self,
        name: str,
        inputs: Matrix,
        targets: Vector,
        *,
        noise_shape: Vector | None = None,
        prior: KernelPrior = DEFAULT_PRIOR,
    ) -> Regression:
        kernel = self.once(
            name,
            lambda: learn_kernel(
                inputs, targets, noise_shape=noise_shape, prior=prior, most_runs=self._most_runs, tolerance=0.3
            ),
        )
        centre, spread = standard(targets)
        return regress(replace(kernel, centre=centre, spread=spread), inputs, targets, noise_shape=noise_shape)


@dataclass(frozen=True)
class CentredEmbedding:
    location: Regression
    log_scale: Regression
    residuals: Vector  # leave-one-out, with mean 0 and variance about 1
    unit: float  # scale(u) = unit * exp(log_scale(u))

    def scale(self, inputs: Matrix) -> Vector:
        return self.unit * np.exp(self.log_scale.mean(inputs))


def centre(
    kernels: Kernels,
    name: str,
    inputs: Matrix,
    targets: Vector,
    *,
    prior: KernelPrior = DEFAULT_PRIOR,
    scale_prior: KernelPrior = SCALE_PRIOR,
) -> CentredEmbedding:
    """Fit the location, then the scale to its errors, then the location again with each run weighted by its scale."""
    even = kernels.fit(f"{name} location", inputs, targets, prior=prior)
    sizes = np.abs(targets - even.held_out)
    typical = max(float(sizes.mean()), 1e-6 * even.kernel.spread)
    logs = np.zeros(len(targets))
    for _ in range(2):  # Fisher scoring for a gamma regression of the sizes
        working = logs + np.minimum(sizes / typical / np.exp(logs), 6) - 1
        log_scale = kernels.fit(f"{name} scale", inputs, working, prior=scale_prior)
        logs = np.clip(log_scale.mean(inputs), -4, 4)
    shape = np.exp(2 * logs)
    location = kernels.fit(f"{name} weighted location", inputs, targets, noise_shape=shape / shape.mean(), prior=prior)
    errors = (targets - location.held_out) * np.sqrt(location.noise / (location.noise + location.held_out_variance))
    errors = errors / np.exp(np.clip(log_scale.held_out, -4, 4))
    unit = max(float(errors.std()), 1e-6 * even.kernel.spread)
    return CentredEmbedding(location, log_scale, (errors - errors.mean()) / unit, unit)
