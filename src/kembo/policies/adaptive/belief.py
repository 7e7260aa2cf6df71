"""What every model of the objective gives the search."""

from typing import NamedTuple, Protocol

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.regression import Regression


class Belief(NamedTuple):
    """A normal belief about the objective at each of some controls, of which the first is the leader."""

    mean: Vector
    variance: Vector
    covariance: Vector  # with the leader
    noise: Vector  # the variance with which one more run would measure it

    def __add__(self, other: "Belief") -> "Belief":  # type: ignore[override]
        """The sum of two independent quantities."""
        return Belief(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def mapped(self, mean: Vector, slope: Vector | float) -> "Belief":
        """The belief about a function of this quantity, to first order."""
        slope = np.broadcast_to(slope, mean.shape)
        return Belief(mean, slope**2 * self.variance, slope * slope[0] * self.covariance, slope**2 * self.noise)

    def blend(self, other: "Belief", weight: float) -> "Belief":
        """The average of two views of the same runs. Their errors are alike, so averaging buys no certainty."""
        return Belief(*((1 - weight) * mine + weight * theirs for mine, theirs in zip(self, other, strict=True)))


def believe(regression: Regression, inputs: Matrix, awaited: int, noise: Vector | None = None) -> Belief:
    """A regression's belief. Without `noise`, a new run is as noisy as the first."""
    noise = np.full(len(inputs), regression.noise[0]) if noise is None else noise
    return Belief(*regression.compare(inputs, noise[1 : 1 + awaited]), noise)


class Model(Protocol):
    """The objective as a function of the controls, in unit coordinates and standardised rewards."""

    def search(self, controls: Matrix, awaited: int) -> Belief:
        """The belief that guides the search. The `awaited` controls after the first are runs under way."""

    def report(self, controls: Matrix) -> Belief:
        """The belief shown to the user."""

    def draws(self, control: Matrix) -> Vector:
        """Equally likely rewards of one run at this one control."""
