"""The centred embedding: the outcome at u is distributed as location(u) + scale(u) * residual.

The residuals of all runs form one sample, so every run informs the shape of the distribution everywhere.
"""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.learning import DEFAULT_PRIOR, KernelPrior, LearnedKernel, learn_kernel
from kembo.embedding.regression import Regression, regress

SCALE_PRIOR = KernelPrior(lengthscale=(0.5, 0.6), rough=(0.3, 1.2), linear=(0.2, 1.5), curved=(0.03, 1.5))


class Kernels:
    """Fits regressions, learning each named kernel the first time that it is needed and reusing it afterwards."""

    def __init__(self, *, most_runs: int = 256, exact_up_to: int = 1000, landmarks: int = 300) -> None:
        self.learned: dict[str, LearnedKernel] = {}
        self._most_runs, self._exact_up_to, self._landmarks = most_runs, exact_up_to, landmarks

    def fit(
        self,
        name: str,
        inputs: Matrix,
        targets: Vector,
        *,
        noise_shape: Vector | None = None,
        noise_variances: Vector | None = None,
        prior: KernelPrior = DEFAULT_PRIOR,
    ) -> Regression:
        noise = {"noise_shape": noise_shape, "noise_variances": noise_variances}
        if name not in self.learned:
            self.learned[name] = learn_kernel(inputs, targets, prior=prior, most_runs=self._most_runs, **noise)
        return regress(
            self.learned[name], inputs, targets, exact_up_to=self._exact_up_to, landmarks=self._landmarks, **noise
        )


@dataclass(frozen=True)
class CentredEmbedding:
    location: Regression
    log_scale: Regression
    residuals: Vector  # leave-one-out, with mean 0 and variance about 1
    unit: float  # scale(u) = unit * exp(log_scale(u))

    def scale(self, inputs: Matrix) -> Vector:
        return self.unit * np.exp(self.log_scale.mean(inputs))


def centre(kernels: Kernels, name: str, inputs: Matrix, targets: Vector) -> CentredEmbedding:
    """Fit the location, then the scale to its errors, then the location again with each run weighted by its scale."""
    even = kernels.fit(f"{name} location", inputs, targets)
    sizes = np.abs(targets - even.held_out)
    typical = max(float(sizes.mean()), 1e-6 * even.kernel.spread)
    logs = np.zeros(len(targets))
    for _ in range(2):  # Fisher scoring for a gamma regression of the sizes
        working = logs + np.minimum(sizes / typical / np.exp(logs), 6) - 1
        log_scale = kernels.fit(f"{name} scale", inputs, working, prior=SCALE_PRIOR)
        logs = np.clip(log_scale.mean(inputs), -4, 4)
    shape = np.exp(2 * logs)
    location = kernels.fit(f"{name} weighted location", inputs, targets, noise_shape=shape / shape.mean())
    errors = (targets - location.held_out) * np.sqrt(location.noise / (location.noise + location.held_out_variance))
    errors = errors / np.exp(np.clip(log_scale.held_out, -4, 4))
    unit = max(float(errors.std()), 1e-6 * even.kernel.spread)
    return CentredEmbedding(location, log_scale, (errors - errors.mean()) / unit, unit)
