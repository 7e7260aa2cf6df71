"""A normal belief about one quantity at several controls."""

from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.regression import Regression


class Belief(NamedTuple):
    """The first control is the one that the others are compared with: in a search, the incumbent."""

    mean: Vector
    variance: Vector
    covariance: Vector  # with the first control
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

    def rows(self, which: slice) -> "Belief":
        return Belief(*(part[which] for part in self))

    def at(self, scores: Matrix) -> Matrix:
        """The quantity at these standard normal scores, one row a draw."""
        return self.mean + np.sqrt(self.variance) * scores


def believe(regression: Regression, inputs: Matrix, pending: int, noise: Vector | None = None) -> Belief:
    """A regression's belief, once the `pending` inputs after the first have been run.

    Without `noise`, a new run is as noisy as the regression's first.
    """
    noise = np.full(len(inputs), regression.noise[0]) if noise is None else noise
    return Belief(*regression.compare(inputs, noise[1 : 1 + pending]), noise)
