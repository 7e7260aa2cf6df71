"""A kernel whose settings are learned from the runs.

    k(a, b) = rough * Matern52(|(a - b) / lengthscales|)
            + linear * sum_d (a_d - 1/2)(b_d - 1/2) / lengthscale_d^2
            + curved * sum_d bends(a_d) . bends(b_d) / lengthscale_d^2
            + level

Inputs should span about 0 to 1. The linear and curved parts let a few runs reveal a trend in many inputs.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from kembo._arrays import Matrix, Vector

_BENDS = 5


def _matern(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """sqrt(5) times the distances, and the exponential of minus that."""
    distance = a @ (-10 * b.T)
    distance += 5 * np.einsum("ij,ij->i", a, a)[:, None]
    distance += 5 * np.einsum("ij,ij->i", b, b)
    np.sqrt(np.maximum(distance, 0, out=distance), out=distance)
    return distance, np.exp(-distance)


def _bends(inputs: Matrix) -> Matrix:
    """A parabola and a few fading waves in each input; the shape is (bends, points, inputs)."""
    first = np.cos(np.pi * inputs)
    waves = [first, 2 * first**2 - 1]
    while len(waves) < _BENDS:
        waves.append(2 * first * waves[-1] - waves[-2])
    parabola = 4 * (inputs - 0.5) ** 2 - 1 / 3
    return np.stack([parabola, *(wave / order**2 for order, wave in enumerate(waves[1:], 2))])


def _columns(bends: Matrix) -> Matrix:
    return bends.transpose(1, 0, 2).reshape(bends.shape[1], -1)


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

    def rough_part(self, a: Matrix, b: Matrix) -> Matrix:
        distance, decay = _matern((a - 0.5) / self.lengthscales, (b - 0.5) / self.lengthscales)
        decay *= self.rough + distance * (self.rough + distance * (self.rough / 3))
        return decay

    def trends(self, inputs: Matrix) -> Matrix:
        """Features whose inner products give the rest of the kernel."""
        return np.hstack(
            [
                np.ones((len(inputs), 1)),
                (inputs - 0.5) * (math.sqrt(self.linear) / self.lengthscales),
                _columns(_bends(inputs) * (math.sqrt(self.curved) / self.lengthscales)),
            ]
        )


@dataclass(frozen=True)
class KernelPrior:
    """Log-normal beliefs, as (median, sd of the logarithm)."""

    lengthscale: tuple[float, float] = (0.4, 0.8)  # the typical one, over the square root of the number of inputs
    lengthscale_scatter: float = 0.7  # sd of each input's log lengthscale about the typical one
    rough: tuple[float, float] = (0.6, 1.5)
    linear: tuple[float, float] = (0.3, 2.0)
    curved: tuple[float, float] = (0.1, 2.0)
    noise: tuple[float, float] = (0.1, 2.5)


DEFAULT_PRIOR = KernelPrior()


class _Evidence:
    """Minus the log posterior, and its gradient, in the logs of (lengthscales, rough, linear, curved, noise)."""

    def __init__(self, inputs: Matrix, targets: Vector, noise_shape: Vector, prior: KernelPrior) -> None:
        width = inputs.shape[1]
        self.centred, self.bends, self.targets, self.noise_shape = inputs - 0.5, _bends(inputs), targets, noise_shape
        beliefs = np.array([prior.rough, prior.linear, prior.curved, prior.noise])
        self.start = np.log(np.r_[np.full(width, prior.lengthscale[0] * math.sqrt(width)), beliefs[:, 0]])
        covariance = np.diag(np.r_[np.full(width, prior.lengthscale_scatter), beliefs[:, 1]] ** 2)
        covariance[:width, :width] += prior.lengthscale[1] ** 2
        self.precision = np.linalg.inv(covariance)

    def __call__(self, logs: Vector) -> tuple[float, Vector]:
        inverse_lengths, (rough, linear, curved, noise) = np.exp(-logs[:-4]), np.exp(logs[-4:])
        scaled, bends = self.centred * inverse_lengths, _columns(self.bends * inverse_lengths)
        distance, decay = _matern(scaled, scaled)
        slope = (1 + distance) * decay  # -2 dk/dr^2, but for the factor 5/3
        matern = slope + distance**2 * decay / 3
        gram = rough * matern + linear * scaled @ scaled.T + curved * bends @ bends.T + 1
        gram.flat[:: len(gram) + 1] += noise * self.noise_shape
        factor, singular = lapack.dpotrf(gram, lower=True, overwrite_a=True)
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
        by_linear = linear * np.sum(scaled * (pull @ scaled), axis=0)
        by_curved = curved * np.sum(bends * (pull @ bends), axis=0).reshape(_BENDS, -1).sum(axis=0)
        by_variances = [
            rough * np.vdot(pull, matern),
            by_linear.sum(),
            by_curved.sum(),
            noise * pull.diagonal() @ self.noise_shape,
        ]
        gradient = np.concatenate([by_rough - by_linear - by_curved, np.array(by_variances) / 2])
        surprise = self.precision @ (logs - self.start)
        cost = half_log_det + (self.targets @ solved + (logs - self.start) @ surprise) / 2
        return float(cost), gradient + surprise


def learn_kernel(
    inputs: Matrix,
    targets: Vector,
    *,
    noise_shape: Vector | None = None,
    noise_variances: Vector | None = None,
    prior: KernelPrior = DEFAULT_PRIOR,
    most_runs: int = 256,
) -> LearnedKernel:
    """The most probable kernel, given up to `most_runs` evenly spaced runs. A step costs their number cubed.

    Each run's noise is a learned multiple of `noise_shape`, or is known to be `noise_variances`.
    """
    from scipy.optimize import minimize

    centre, spread = float(targets.mean()), float(targets.std()) or 1.0
    kept = np.linspace(0, len(targets) - 1, min(len(targets), most_runs)).round().astype(int)
    shape = np.ones(len(targets)) if noise_shape is None else noise_shape
    shape = shape if noise_variances is None else noise_variances / spread**2
    evidence = _Evidence(inputs[kept], (targets[kept] - centre) / spread, shape[kept], prior)
    noise_bounds = (1e-6, 10.0) if noise_variances is None else (1.0, 1.0)
    bounds = np.log([(0.02, 100.0)] * inputs.shape[1] + [(1e-5, 1e3)] * 3 + [noise_bounds])
    start = np.clip(evidence.start, *bounds.T)
    found = minimize(evidence, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40, "ftol": 1e-4})
    rough, linear, curved, noise = np.exp(found.x[-4:]).tolist()
    return LearnedKernel(np.exp(found.x[:-4]), rough, linear, curved, noise, centre, spread)
