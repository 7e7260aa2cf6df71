"""How the spread of the runs varies with the controls."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.centred import CentredEmbedding, Kernels, centre
from kembo.embedding.learning import KernelPrior
from kembo.embedding.regression import Regression
from kembo.policies.adaptive.belief import Belief

_CLEARLY = 3.0  # nats
_LOG_RANGE = 5.0  # a size stays within a factor of e^5 of the typical one


def _size_prior(share: float) -> KernelPrior:
    """A tight prior: sizes are so skewed that a free kernel would thread itself through the largest ones."""
    return KernelPrior(
        lengthscale=(0.45, 0.3),
        lengthscale_scatter=0.4,
        rough=(share, 0.5),
        linear=(share / 2, 1.0),
        curved=(share / 20, 1.0),
        noise=(0.9, 0.05),
    )


class EvenEmbedding:
    """A centred embedding with the same scale everywhere."""

    def __init__(self, location: Regression) -> None:
        self.location = location
        self.residuals = (location.targets - location.held_out) / np.sqrt(location.noise + location.held_out_variance)

    def scale(self, inputs: Matrix) -> Vector:
        return np.full(len(inputs), np.sqrt(self.location.noise[0]))


def misfit(location: Regression, noise: Vector) -> float:
    """Minus the held-out log likelihood, as if errors were Laplace: a normal law would let one outlier decide."""
    sizes = np.sqrt((noise + location.held_out_variance) / 2) + 1e-12
    return float(np.sum(np.abs(location.targets - location.held_out) / sizes + np.log(sizes)))


def embed(
    kernels: Kernels, name: str, inputs: Matrix, targets: Vector, *, prior: KernelPrior
) -> CentredEmbedding | EvenEmbedding:
    """The scale is left even unless letting it vary predicts held-out runs clearly better."""

    def even() -> EvenEmbedding:
        return EvenEmbedding(kernels.fit(f"{name} location", inputs, targets, prior=prior))

    def uneven() -> CentredEmbedding:
        return centre(kernels, name, inputs, targets, prior=prior, scale_prior=_size_prior(0.4))

    def varies() -> bool:
        if len(targets) < 12:
            return False
        flat, varied = even().location, uneven()
        noise = (varied.unit * np.exp(np.clip(varied.log_scale.held_out, -_LOG_RANGE, _LOG_RANGE))) ** 2
        return misfit(varied.location, noise) < misfit(flat, flat.noise) - _CLEARLY

    return uneven() if kernels.once(f"{name} varies", varies) else even()


@dataclass(frozen=True)
class Sizes:
    """The expected size of something positive, as `typical` times the exponential of a regression."""

    logs: Regression
    typical: float
    surprise: float  # how much more the sizes scatter about the fit than the regression assumes; at least 1

    def of(self, logs: Vector) -> Vector:
        return self.typical * np.exp(np.clip(logs, -_LOG_RANGE, _LOG_RANGE))

    def guarded(self, logs: Belief, factor: float) -> Belief:
        """`factor` times the size, for the search.

        The size is taken somewhat high, or the search would chase every spot where nothing has gone wrong yet.
        Its deviation is that of the favourable side, where it cannot fall below zero.
        """
        deviation = np.sqrt(logs.variance)
        mean = factor * self.of(logs.mean + logs.variance / 2 + 0.7 * deviation)
        reach = 3 * deviation + 1e-9
        return logs.mapped(mean, mean * -np.expm1(-reach) / reach)

    def expected(self, logs: Belief, factor: float) -> Belief:
        """`factor` times the size, with its whole uncertainty."""
        mean = factor * self.of(logs.mean + logs.variance / 2)
        return logs.mapped(mean, mean * self.surprise**0.5)


def fit_sizes(kernels: Kernels, name: str, inputs: Matrix, sizes: Vector, *, variation: float) -> Sizes:
    """A gamma regression with a log link. `variation` is the prior variance of the logarithm.

    Regressing log sizes instead would give their geometric mean, which rare large ones hardly move.
    """
    typical = max(float(sizes.mean()), 1e-9)
    ratios = sizes / typical
    fit = kernels.fit(name, inputs, ratios - 1, prior=_size_prior(variation / max(ratios.var(), 0.3)))
    logs = np.log(np.maximum(1 + fit.fitted, 0.25))
    for _ in range(6):
        fit = fit.retarget(logs + ratios * np.exp(-logs) - 1)
        # Full Fisher steps overshoot around a single huge size.
        logs = np.clip(logs + 0.6 * np.clip(fit.fitted - logs, -1, 1), -_LOG_RANGE, _LOG_RANGE)
    scatter = np.mean((ratios * np.exp(-logs) - 1) ** 2)
    return Sizes(fit, typical, max(1.0, float(scatter / fit.noise[0])))
