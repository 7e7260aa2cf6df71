"""A first location and scale for one statistic."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.centred.frugal import FrugalHyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.regression import Regression

_LOG_RANGE, _LARGEST_RATIO = 4, 6
SCALE_PRIOR = KernelPrior(lengthscale=(0.5, 0.6), matern_variance=(0.3, 1.2), linear=(0.2, 1.5), curved=(0.03, 1.5))


@dataclass(frozen=True)
class CentredEmbedding:
    location: Regression
    log_scale: Regression
    unit: float  # scale(u) = unit * exp(log_scale(u))


def centre(kernels: FrugalHyperparameters, name: str, inputs: Matrix, targets: Vector) -> CentredEmbedding:
    """Fit the location, then the scale to its errors, then the location again with each run weighted by its scale."""
    even = kernels.fit(f"{name} location", inputs, targets)
    sizes, least = np.abs(targets - even.leave_one_out), 1e-6 * even.kernel.spread
    ratios, logs = sizes / max(float(sizes.mean()), least), np.zeros(len(targets))
    for _ in range(2):
        working = logs + np.minimum(ratios / np.exp(logs), _LARGEST_RATIO) - 1
        log_scale = kernels.fit(f"{name} scale", inputs, working, prior=SCALE_PRIOR)
        logs = np.clip(log_scale.mean(inputs), -_LOG_RANGE, _LOG_RANGE)
    shape = np.exp(2 * logs)
    location = kernels.fit(f"{name} weighted location", inputs, targets, noise_shape=shape / shape.mean())
    shrinkage = np.sqrt(location.noise / (location.noise + location.leave_one_out_variance))
    errors = (targets - location.leave_one_out) * shrinkage
    errors = errors / np.exp(np.clip(log_scale.leave_one_out, -_LOG_RANGE, _LOG_RANGE))
    return CentredEmbedding(location, log_scale, max(float(errors.std()), least))
