"""A regression whose kernel was learned. It gives a normal belief at the kernel's mode, or draws that doubt it too."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from kembo._arrays import Matrix, Vector
from kembo.gp.design import Design
from kembo.gp.learning import KernelPosterior
from kembo.gp.priors import KernelPrior
from kembo.gp.regression import Regression, regress

DRAWS = 384
_KERNELS = ((40, 24, 3), (120, 12, 2), (600, 8, 1))  # up to this many rows: this many kernels, so many moves apart


class Belief(NamedTuple):
    """About one quantity at several settings. The first few are `anchors`, with which the others are compared."""

    mean: Vector
    variance: Vector
    covariance: Matrix  # indexed by (anchor, setting)
    noise: Vector  # the variance with which one more run would measure it

    def __add__(self, other: "Belief") -> "Belief":  # type: ignore[override]
        """The sum of two independent quantities."""
        return Belief(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def times(self, slope: Vector | float) -> "Belief":
        """Its error times a slope: the first-order error of a function of it."""
        slope = np.broadcast_to(slope, self.mean.shape)
        covariance = slope * slope[: len(self.covariance), None] * self.covariance
        return Belief(0 * slope, slope**2 * self.variance, covariance, slope**2 * self.noise)

    def after(self, anchors: slice, runs: float = 1) -> "Belief":
        """Once this many runs at each of these anchors have come in, and turned out as expected."""
        if not len(rows := self.covariance[anchors]):
            return self
        gram = rows[:, anchors] + np.diag(self.noise[anchors] / runs + 1e-6 * self.variance[anchors].max() + 1e-12)
        learned = solve_triangular(np.linalg.cholesky(gram), rows, lower=True, check_finite=False)
        covariance = self.covariance - learned[:, : len(self.covariance)].T @ learned
        return self._replace(variance=np.maximum(self.variance - np.sum(learned**2, axis=0), 0), covariance=covariance)


@dataclass(frozen=True)
class Process:
    name: str  # which seeds its draws
    regression: Regression
    posterior: KernelPosterior
    mode: Vector
    cost: float  # minus the log posterior at the mode, of the standardised targets from which it was learned
    local_doubt: float = 0.0  # see `Regression.paths`

    @property
    def left_out(self) -> Matrix:
        """The mean and the variance at each run, as the other runs give them."""
        return np.array([self.regression.leave_one_out, self.regression.leave_one_out_variance])

    def believe(self, inputs: Matrix, anchors: int, noise: Vector | None = None) -> Belief:
        """Without `noise`, a new run is as noisy as the regression's first."""
        noise = np.full(len(inputs), self.regression.noise[0]) if noise is None else noise
        return Belief(*self.regression.predict(inputs, anchors), noise)

    def draws(self, inputs: Matrix) -> Matrix:
        """Whole functions, one a row. They are the same ones at every call."""
        return np.vstack([paths(inputs) for paths in self._paths])

    @cached_property
    def _paths(self) -> list[Callable[[Matrix], Matrix]]:
        fit, rng = self.regression, np.random.default_rng(zlib.crc32(self.name.encode()))
        fits, centre, spread = [fit], fit.kernel.centre, fit.kernel.spread
        for _, count, moves in [each for each in _KERNELS if len(fit.design.inputs) <= each[0]][:1]:
            kernels = map(self.posterior.kernel, self.posterior.draws(self.mode, count, moves, rng))
            in_units = (replace(each, centre=centre, spread=spread) for each in kernels)
            fits = [fit.refit(fit.targets, fit.noise_shape, each) for each in in_units]
        return [each.paths(DRAWS // len(fits), rng, self.local_doubt) for each in fits]


@dataclass
class Learner:
    """Learns a kernel the first time that its name is asked for, from at most `most_rows` rows, and then reuses it."""

    most_rows: int
    _learned: dict[str, tuple[KernelPosterior, Vector, float]] = field(default_factory=dict)

    def copy(self) -> Self:
        """One that knows the same kernels, and keeps any others to itself."""
        return replace(self, _learned=dict(self._learned))

    def fit(
        self, name: str, design: Design, targets: Vector, prior: KernelPrior, noise_shape: Vector | None = None
    ) -> Process:
        """Names with the same first word and prior are for similar problems, so each starts where the last ended."""
        shape = np.ones(len(targets)) if noise_shape is None else noise_shape
        if name not in self._learned:
            posterior = KernelPosterior(design, targets, shape, prior, self.most_rows)
            alike = [
                each
                for known, each in self._learned.items()
                if known.split()[0] == name.split()[0] and each[0].prior == prior
            ]
            self._learned[name] = posterior, *posterior.mode(alike[-1][0].kernel(alike[-1][1]) if alike else None)
        (posterior, mode, cost), (centre, spread) = self._learned[name], prior.units(targets)
        kernel = replace(posterior.kernel(mode), centre=centre, spread=spread)
        return Process(name, regress(kernel, design, targets, shape, landmarks=prior.landmarks), posterior, mode, cost)
