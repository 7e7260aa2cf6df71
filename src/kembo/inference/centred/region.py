"""Where the posterior may still lie: the part of the prior whose simulations are worth modelling."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.mixture import NEARLY_NORMAL, Mixture, fit_mixture

_MARGIN = 1.3


@dataclass(frozen=True)
class Ellipsoids:
    """A union of ellipsoids in the inputs: about one for each mode."""

    mixture: Mixture
    radius: float

    @classmethod
    def around(cls, inputs: Matrix, rng: np.random.Generator) -> "Ellipsoids":
        mixture = fit_mixture(inputs, rng, degrees_of_freedom=NEARLY_NORMAL, cost=12.0, steps=10)
        return cls(mixture, _MARGIN * float(np.quantile(cls(mixture, 0).distance(inputs), 0.99)))

    def distance(self, inputs: Matrix) -> Vector:
        return np.sqrt(self.mixture.distances(inputs).min(axis=0))

    def holding(self, inputs: Matrix, least: int) -> "Ellipsoids":
        """This region, grown if need be until it holds `least` of the inputs."""
        needed = np.sort(self.distance(inputs))[:least][-1]
        return Ellipsoids(self.mixture, max(self.radius, float(needed)))

    def count(self, inputs: Matrix) -> int:
        return int((self.distance(inputs) <= self.radius).sum())

    def penalty(self, inputs: Matrix) -> Vector:
        """Outside, a regression only extrapolates, and could invent a mode."""
        return 4 * np.maximum(self.distance(inputs) - self.radius, 0) ** 2


@dataclass(frozen=True)
class Frame:
    """An affine map under which some inputs span 0 to 1, as learned kernels expect."""

    origin: Vector
    matrix: Matrix

    @classmethod
    def of(cls, inputs: Matrix) -> "Frame":
        spreads = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1)
        scaled = (inputs - inputs.mean(axis=0)) / spreads
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(inputs))
        matrix = np.diag(1 / spreads)
        # A statistic often depends on few of the parameters, so their axes are kept unless the runs lie on a ridge.
        if variances[0] < 0.25 and len(inputs) > 10 * len(variances):
            matrix = matrix @ (axes / np.sqrt(np.maximum(variances, 1e-8))) @ axes.T
        turned = (inputs - inputs.mean(axis=0)) @ matrix
        spans = np.where(np.ptp(turned, axis=0) > 0, np.ptp(turned, axis=0), 1)
        return cls(inputs.mean(axis=0) + np.linalg.solve(matrix.T, turned.min(axis=0)), matrix / spans)

    def __call__(self, inputs: Matrix) -> Matrix:
        return (inputs - self.origin) @ self.matrix
