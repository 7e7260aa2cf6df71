"""A kernel whose settings are learned from the runs.

    k(a, b) = rough * Matern52(|(a - b) / lengthscales|)
            + linear * sum_d (a_d - 1/2)(b_d - 1/2) / lengthscale_d^2
            + curved * sum_d bends(a_d) . bends(b_d) / lengthscale_d^2
            + shared * (sum_d shapes(a_d) / lengthscale_d) . (sum_d shapes(b_d) / lengthscale_d)
            + level

Inputs should span about 0 to 1. The linear and curved parts let a few runs reveal a trend in many inputs.
The shared part is one line and bend common to all inputs, for when they are of a kind.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from kembo._arrays import Matrix, Vector

_WAVES = 5


def _matern(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """sqrt(5) times the distances, and the exponential of minus that."""
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((a.shape[1] + 2, len(b)))
    left[:, :-2], left[:, -2] = a, 5 * np.einsum("ij,ij->i", a, a)
    right[:-2], right[-1] = -10 * b.T, 5 * np.einsum("ij,ij->i", b, b)
    distance = left @ right  # one product, since passes over a large matrix are what takes the time
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.negative(distance)
    return distance, np.exp(decay, out=decay)


def _shapes(inputs: Matrix) -> Matrix:
    """A line, a parabola and a few fading waves in each input, indexed by (shape, input, point)."""
    shapes = np.empty((_WAVES + 1, *inputs.T.shape))
    shapes[0] = 1
    shapes[1] = np.cos(np.pi * inputs.T)
    double = 2 * shapes[1]
    for order in range(2, _WAVES + 1):
        shapes[order] = double * shapes[order - 1] - shapes[order - 2]
    shapes[2:] /= np.arange(2, _WAVES + 1)[:, None, None] ** 2
    shapes[0] = inputs.T - 0.5
    shapes[1] = 4 * shapes[0] ** 2 - 1 / 3
    return shapes


def _weigh(shapes: Matrix, lengthscales: Vector, linear: float, curved: float) -> Matrix:
    return shapes * (np.sqrt([linear] + [curved] * _WAVES)[:, None] / lengthscales)[:, :, None]


def _features(weighed: Matrix, common: Matrix) -> Matrix:
    """One row a point: a constant, each input's own shapes, and each shape summed over the inputs."""
    count = weighed.shape[-1]
    own = weighed.reshape(len(weighed) * weighed.shape[1], count)
    return np.concatenate([np.ones((1, count)), own, common.sum(axis=1)]).T


@dataclass(frozen=True)
class LearnedKernel:
    """Variances are in units of `spread` squared, about the prior mean `centre`."""

    lengthscales: Vector
    rough: float
    linear: float
    curved: float
    noise: float
    centre: float
    spread: float
    shared: float = 0.0

    def rough_part(self, a: Matrix, b: Matrix) -> Matrix:
        distance, decay = _matern((a - 0.5) / self.lengthscales, (b - 0.5) / self.lengthscales)
        distance += 1.5  # 1 + r + r^2 / 3 = ((r + 1.5)^2 + 0.75) / 3, which needs no more memory
        distance *= distance
        distance += 0.75
        decay *= distance
        decay *= self.rough / 3
        return decay

    def trends(self, inputs: Matrix) -> Matrix:
        """Features whose inner products give the rest of the kernel."""
        shapes = _shapes(inputs)
        own = _weigh(shapes, self.lengthscales, self.linear, self.curved)
        return _features(own, _weigh(shapes, self.lengthscales, self.shared, self.shared))


@dataclass(frozen=True)
class KernelPrior:
    """Log-normal beliefs, as (median, sd of the logarithm)."""

    lengthscale: tuple[float, float] = (0.4, 0.8)  # the typical one, over the square root of the number of inputs
    lengthscale_scatter: float = 0.7  # sd of each input's log lengthscale about the typical one
    rough: tuple[float, float] = (0.6, 1.5)
    linear: tuple[float, float] = (0.3, 2.0)
    curved: tuple[float, float] = (0.1, 2.0)
    noise: tuple[float, float] = (0.1, 2.5)
    shared: tuple[float, float] | None = None


DEFAULT_PRIOR = KernelPrior()


class _Evidence:
    """Minus the log posterior, and its gradient, in the logs of the settings.

    These are the lengthscales, rough, linear, curved, noise and, if the prior has it, shared.
    """

    def __init__(self, inputs: Matrix, targets: Vector, noise_shape: Vector, prior: KernelPrior) -> None:
        width = inputs.shape[1]
        self.width, self.centred, self.shapes = width, inputs - 0.5, _shapes(inputs)
        self.targets, self.noise_shape = targets, noise_shape
        beliefs = np.array([prior.rough, prior.linear, prior.curved, prior.noise, *filter(None, [prior.shared])])
        self.start = np.log(np.r_[np.full(width, prior.lengthscale[0] * math.sqrt(width)), beliefs[:, 0]])
        covariance = np.diag(np.r_[np.full(width, prior.lengthscale_scatter), beliefs[:, 1]] ** 2)
        covariance[:width, :width] += prior.lengthscale[1] ** 2
        self.precision = np.linalg.inv(covariance)

    def settings(self, logs: Vector) -> tuple[Vector, list[float]]:
        """The lengthscales and the five variances."""
        return np.exp(logs[: self.width]), [*np.exp(logs[self.width :]).tolist(), 0.0][:5]

    def __call__(self, logs: Vector) -> tuple[float, Vector]:
        lengthscales, (rough, linear, curved, noise, shared) = self.settings(logs)
        scaled, weighed = self.centred / lengthscales, _weigh(self.shapes, lengthscales, linear, curved)
        common = _weigh(self.shapes, lengthscales, shared, shared)
        trends = _features(weighed, common)
        distance, decay = _matern(scaled, scaled)
        slope = (1 + distance) * decay  # -2 dk/dr^2, but for the factor 5/3
        matern = slope + distance**2 * decay / 3
        gram = rough * matern + trends @ trends.T
        gram.flat[:: len(gram) + 1] += noise * self.noise_shape
        factor, singular = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if singular:
            return 1e10, np.zeros_like(logs)
        half_log_det = np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse = inverse + inverse.T
        inverse.flat[:: len(gram) + 1] /= 2
        solved = inverse @ self.targets

        # d(cost) = trace(pull @ d(gram)) / 2
        pull = inverse - np.outer(solved, solved)
        steep = pull * slope
        by_rough = 5 / 3 * rough * (steep.sum(axis=1) @ scaled**2 - np.sum(scaled * (steep @ scaled), axis=0))
        pulled = (weighed.reshape(-1, len(pull)) @ pull).reshape(weighed.shape)
        by_shapes = np.einsum("sip,sip->si", weighed, pulled)
        by_common = np.einsum("sip,sp->i", common, common.sum(axis=1) @ pull)
        by_variances = [
            rough * np.vdot(pull, matern),
            by_shapes[0].sum(),
            by_shapes[1:].sum(),
            noise * pull.diagonal() @ self.noise_shape,
            by_common.sum(),
        ]
        gradient = np.r_[by_rough - by_shapes.sum(axis=0) - by_common, np.array(by_variances) / 2][: len(logs)]
        surprise = self.precision @ (logs - self.start)
        cost = half_log_det + (self.targets @ solved + (logs - self.start) @ surprise) / 2
        return float(cost), gradient + surprise


def standard(targets: Vector) -> tuple[float, float]:
    """The centre and spread that a kernel's variances refer to."""
    return float(targets.mean()), float(targets.std()) if np.ptp(targets) else 1.0


def learn_kernel(
    inputs: Matrix,
    targets: Vector,
    *,
    noise_shape: Vector | None = None,
    prior: KernelPrior = DEFAULT_PRIOR,
    most_runs: int = 256,
    tolerance: float = 1e-5,
) -> LearnedKernel:
    """The most probable kernel, given up to `most_runs` evenly spaced runs. A step costs their number cubed.

    Each run's noise is a learned multiple of `noise_shape`.
    The search stops once no gradient exceeds `tolerance`.
    """
    from scipy.optimize import minimize

    centre, spread = standard(targets)
    kept = np.linspace(0, len(targets) - 1, min(len(targets), most_runs)).round().astype(int)
    shape = np.ones(len(targets)) if noise_shape is None else noise_shape
    evidence = _Evidence(inputs[kept], (targets[kept] - centre) / spread, shape[kept], prior)
    bounds = np.log([(0.02, 100.0)] * inputs.shape[1] + [(1e-5, 1e3)] * 3 + [(1e-6, 10.0), (1e-5, 1e3)])
    bounds = bounds[: len(evidence.start)]
    start = np.clip(evidence.start, *bounds.T)
    found = minimize(
        evidence,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 40, "ftol": 1e-4, "gtol": tolerance},
    )
    lengthscales, (rough, linear, curved, noise, shared) = evidence.settings(found.x)
    return LearnedKernel(lengthscales, rough, linear, curved, noise, centre, spread, shared)
