"""The posterior of a kernel's hyperparameters: its mode, and draws from it.

`logs` holds the logarithms of the lengthscales, then of the Matérn, linear, curved and noise variances, and last,
if the prior has them, of the shared variance and of a setting's own.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import chdtr

from kembo._arrays import Matrix, Vector
from kembo.models.kernel import (
    LearnedKernel,
    matern_distances,
    same_setting,
    trend_features,
    trend_shapes,
    weighed_shapes,
)
from kembo.models.regression import whiten

_LENGTHSCALES, _VARIANCES, _NOISES = (0.02, 100.0), (1e-5, 1e3), (1e-6, 10.0)  # the range of each hyperparameter
_MOST_STEPS, _LEAST_PROGRESS = 40, 1e-4  # of the search for the mode
_DIFFERENCE = 1e-4  # the step in a logarithm that gives the Gram matrix's derivative
_JITTER = 1e-8  # without it, exact repeats of a run that has no noise make the Gram matrix singular
_CONTRADICTED = 0.05  # the chance of repeats that agree so well, below which a mode's noise is doubted
_FEWEST_REPEATS = 2  # since counts often agree once by chance
_SLIGHT = 1e-4  # a noise that is not worth doubting
_NARROWER = 8  # a second search's first lengthscales, beside the prior's
_OVERDISPERSION = 1.3  # the chain's reference is this much wider than Laplace's, which is too narrow on plateaus


@dataclass(frozen=True)
class KernelPrior:
    """Log-normal beliefs, as (median, sd of the logarithm).

    Variances refer to the centre and spread in `fixed_units`, or else to the targets' own.
    """

    lengthscale: tuple[float, float] = (0.4, 0.8)  # the typical one, over the square root of the number of inputs
    lengthscale_scatter: float = 0.7  # sd of each input's log lengthscale about the typical one
    matern_variance: tuple[float, float] = (0.6, 1.5)
    linear: tuple[float, float] = (0.3, 2.0)
    curved: tuple[float, float] = (0.1, 2.0)
    noise: tuple[float, float] = (0.1, 2.5)
    shared: tuple[float, float] | None = None
    own: tuple[float, float] | None = None  # it needs `shared`
    fixed_units: tuple[float, float] | None = None

    def units(self, targets: Vector) -> tuple[float, float]:
        return self.fixed_units or standard(targets)


DEFAULT_PRIOR = KernelPrior()
OWN_PRIOR = (0.1, 1.3)


def standard(targets: Vector) -> tuple[float, float]:
    """The centre and spread that a kernel's variances refer to."""
    return float(targets.mean()), float(targets.std()) if np.ptp(targets) else 1.0


class KernelPosterior:
    """Given up to `most_runs` evenly spaced runs, since a step costs their number cubed.

    Each run's noise is a learned multiple of `noise_shape`.
    """

    def __init__(
        self, inputs: Matrix, targets: Vector, noise_shape: Vector | None, prior: KernelPrior, most_runs: int
    ) -> None:
        self._units = centre, spread = prior.units(targets)
        kept = np.linspace(0, len(targets) - 1, min(len(targets), most_runs)).round().astype(int)
        # The runs say nothing of an input that they never varied, such as an option that none has tried.
        self._varied = np.ptp(inputs[kept], axis=0) > 0
        self._varied[0] |= not self._varied.any()
        self._typical = prior.lengthscale[0] * math.sqrt(inputs.shape[1])
        self._inputs, self._targets = inputs[np.ix_(kept, self._varied)], (targets[kept] - centre) / spread
        self._noise_shape = np.ones(len(kept)) if noise_shape is None else noise_shape[kept]
        self._width, self._shapes = self._inputs.shape[1], trend_shapes(self._inputs)
        width = self._width
        variances = [
            prior.matern_variance,
            prior.linear,
            prior.curved,
            prior.noise,
            *filter(None, [prior.shared, prior.own]),
        ]
        medians, deviations = np.transpose(variances)
        self.median = np.log(np.r_[np.full(width, self._typical), medians])  # the prior's
        covariance = np.diag(np.r_[np.full(width, prior.lengthscale_scatter), deviations] ** 2)
        covariance[:width, :width] += prior.lengthscale[1] ** 2
        self._precision = np.linalg.inv(covariance)
        # A noise that is all but known would make the first step so short that the search for the mode gave up.
        self._steps = np.ones(len(self.median))
        self._steps[width + 3] = min(prior.noise[1], 1)
        self._bounds = np.log([_LENGTHSCALES] * width + [_VARIANCES] * 3 + [_NOISES] + [_VARIANCES] * 2)[
            : len(self.median)
        ]

    def kernel(self, logs: Vector) -> LearnedKernel:
        lengthscales = np.full(len(self._varied), self._typical)
        lengthscales[self._varied] = np.exp(logs[: self._width])
        return replace(self._on_varied(logs), lengthscales=lengthscales)

    def _on_varied(self, logs: Vector) -> LearnedKernel:
        matern_variance, linear, curved, noise, *optional = np.exp(logs[self._width :]).tolist()
        return LearnedKernel(
            np.exp(logs[: self._width]), matern_variance, linear, curved, noise, *self._units, *optional
        )

    def mode(self, tolerance: float, start: Vector | None = None) -> Vector:
        """The search starts at the prior's median by default, and stops once no gradient exceeds `tolerance`."""
        from scipy.optimize import minimize

        def scaled(steps: Vector) -> tuple[float, Vector]:
            cost, gradient = self.cost_and_gradient(steps * self._steps)
            return cost, gradient * self._steps

        start = np.clip(self.median if start is None else start, *self._bounds.T) / self._steps
        bounds = self._bounds / self._steps[:, None]
        options = {"maxiter": _MOST_STEPS, "ftol": _LEAST_PROGRESS, "gtol": tolerance}
        return self._steps * minimize(scaled, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x

    def second_starts(self, mode: Vector) -> tuple[Vector, ...]:
        """Where to search again, if repeats agree too well for the noise at this mode.

        One start supposes a narrow peak. The other supposes roughness, and ends with a setting's own variance.
        """
        at = self._width + 3
        squares, freedom = pure_error(self._inputs, self._targets, self._noise_shape + _JITTER)
        noise = math.exp(mode[at])
        if freedom < _FEWEST_REPEATS or chdtr(freedom, (squares + freedom * _SLIGHT) / noise) > _CONTRADICTED:
            return ()
        narrower, rougher = self.median.copy(), np.r_[mode[: at + 2], mode[at]]
        narrower[: self._width] -= math.log(_NARROWER)
        narrower[at] = rougher[at] = math.log(squares / freedom + _JITTER)
        return narrower, rougher

    def draws(self, mode: Vector, count: int, moves: int, rng: np.random.Generator) -> list[Vector]:
        """Elliptical slice sampling (Murray, Adams and MacKay 2010) about the Laplace approximation.

        It makes `moves` moves for each draw. The approximation only sets their size; the target is exact.
        """
        root = np.linalg.cholesky(self._information(mode) + self._precision) / _OVERDISPERSION
        directions = solve_triangular(root.T, np.eye(len(mode)))

        def misfit(scores: Vector) -> float:
            return self.cost(mode + directions @ scores) - float(scores @ scores) / 2

        scores, found = np.zeros(len(mode)), []
        current = misfit(scores)
        for _ in range(count * moves):
            other, ceiling = rng.normal(size=len(mode)), current + rng.exponential()
            angle = rng.uniform(0, 2 * np.pi)
            low, high = angle - 2 * np.pi, angle
            while (current := misfit(moved := scores * math.cos(angle) + other * math.sin(angle))) > ceiling:
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = rng.uniform(low, high)
            scores = moved
            found.append(np.clip(mode + directions @ scores, *self._bounds.T))
        return found[moves - 1 :: moves]

    def cost(self, logs: Vector) -> float:
        """Minus the log posterior. Past the end of its range, a hyperparameter acts as it does at that end."""
        factor, singular = lapack.dpotrf(self._gram(np.clip(logs, *self._bounds.T)).T, lower=True, overwrite_a=True)
        if singular:
            return math.inf
        whitened, offset = lapack.dtrtrs(factor, self._targets, lower=True)[0], logs - self.median
        return float(np.log(factor.diagonal()).sum() + (whitened @ whitened + offset @ self._precision @ offset) / 2)

    def cost_and_gradient(self, logs: Vector) -> tuple[float, Vector]:
        kernel = self._on_varied(logs)
        amplitude, scaled = kernel.matern_variance, (self._inputs - 0.5) / kernel.lengthscales
        weighed = weighed_shapes(self._shapes, kernel.lengthscales, kernel.linear, kernel.curved)
        common = weighed_shapes(self._shapes, kernel.lengthscales, kernel.shared, kernel.shared)
        trends = trend_features(weighed, common)
        distance, decay = matern_distances(scaled, scaled)
        slope = (1 + distance) * decay  # -2 dk/dr^2, but for the factor 5/3
        matern = slope + distance**2 * decay / 3
        own = kernel.own * same_setting(self._inputs, self._inputs) if kernel.own else 0.0
        gram = amplitude * matern + own + trends @ trends.T
        gram.flat[:: len(gram) + 1] += kernel.noise * self._noise_shape + _JITTER
        factor, singular = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if singular:
            return 1e10, np.zeros_like(logs)
        half_log_det = np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse = inverse + inverse.T
        inverse.flat[:: len(gram) + 1] /= 2
        solved = inverse @ self._targets

        # d(cost) = trace(by_gram @ d(gram)) / 2
        by_gram = inverse - np.outer(solved, solved)
        steep = by_gram * slope
        by_matern = 5 / 3 * amplitude * (steep.sum(axis=1) @ scaled**2 - np.sum(scaled * (steep @ scaled), axis=0))
        by_weighed = (weighed.reshape(-1, len(by_gram)) @ by_gram).reshape(weighed.shape)
        by_shapes = np.einsum("sip,sip->si", weighed, by_weighed)
        by_common = np.einsum("sip,sp->i", common, common.sum(axis=1) @ by_gram)
        by_variances = [
            amplitude * np.vdot(by_gram, matern),
            by_shapes[0].sum(),
            by_shapes[1:].sum(),
            kernel.noise * by_gram.diagonal() @ self._noise_shape,
            by_common.sum(),
            np.sum(by_gram * own) if kernel.own else 0.0,
        ]
        gradient = np.r_[by_matern - by_shapes.sum(axis=0) - by_common, np.array(by_variances) / 2][: len(logs)]
        by_prior = self._precision @ (logs - self.median)
        cost = half_log_det + (self._targets @ solved + (logs - self.median) @ by_prior) / 2
        return float(cost), gradient + by_prior

    def _gram(self, logs: Vector) -> Matrix:
        kernel = self._on_varied(logs)
        trends = kernel.trends_of(self._shapes)
        gram = kernel.local_part(self._inputs, self._inputs) + trends @ trends.T
        gram.flat[:: len(gram) + 1] += kernel.noise * self._noise_shape + _JITTER
        return gram

    def _information(self, logs: Vector) -> Matrix:
        """Fisher's: trace(K^-1 dK_i K^-1 dK_j) / 2. Unlike the Hessian, it is never indefinite."""
        gram = self._gram(logs)
        whitener = lapack.dtrtri(np.linalg.cholesky(gram), lower=True)[0]
        slopes = ((self._gram(logs + step) - gram) / _DIFFERENCE for step in _DIFFERENCE * np.eye(len(logs)))
        whitened = np.array([whiten(whiten(slope, whitener).T, whitener).ravel() for slope in slopes])
        return whitened @ whitened.T / 2


def pure_error(inputs: Matrix, targets: Vector, variances: Vector) -> tuple[float, int]:
    """The runs' squared distances from their settings' means, over their variances; and the degrees of freedom."""
    setting = np.unique(inputs, axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(setting, targets / variances) / np.bincount(setting, 1 / variances)
    return float(np.sum((targets - means[setting]) ** 2 / variances)), len(setting) - len(means)


def most_probable(
    inputs: Matrix, targets: Vector, noise_shape: Vector | None, prior: KernelPrior, most_runs: int, tolerance: float
) -> tuple[KernelPosterior, Vector]:
    """The posterior and its mode. Where repeats call for it, settings get effects of their own."""
    posterior = KernelPosterior(inputs, targets, noise_shape, prior, most_runs)
    found = [(posterior, posterior.mode(tolerance))]
    if starts := posterior.second_starts(found[0][1]):
        found.append((posterior, posterior.mode(tolerance, starts[0])))
        if prior.shared:
            rough = KernelPosterior(inputs, targets, noise_shape, replace(prior, own=OWN_PRIOR), most_runs)
            found.append((rough, rough.mode(tolerance, starts[1])))
    return min(found, key=lambda each: each[0].cost(each[1])) if starts else found[0]
