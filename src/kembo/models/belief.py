"""A normal belief about one quantity at several controls."""

from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.regression import Regression


class Query(NamedTuple):
    """What is wanted of a belief. The others are compared with the first controls: in a search, the incumbent."""

    pending: int = 0  # this many controls after the first are runs under way, taken to have come in
    anchors: int = 1  # how many of the first controls to give covariances with


ALONE = Query()


class Belief(NamedTuple):
    mean: Vector
    variance: Vector
    covariance: Matrix  # indexed by (anchor, control)
    noise: Vector  # the variance with which one more run would measure it

    def __add__(self, other: "Belief") -> "Belief":  # type: ignore[override]
        """The sum of two independent quantities."""
        return Belief(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def mapped(self, mean: Vector, slope: Vector | float) -> "Belief":
        """The belief about a function of this quantity, to first order."""
        slope = np.broadcast_to(slope, mean.shape)
        covariance = slope * slope[: len(self.covariance), None] * self.covariance
        return Belief(mean, slope**2 * self.variance, covariance, slope**2 * self.noise)

    def blend(self, other: "Belief", weight: float) -> "Belief":
        """The average of two views of the same runs. Their errors are alike, so averaging buys no certainty."""
        return Belief(*((1 - weight) * mine + weight * theirs for mine, theirs in zip(self, other, strict=True)))

    def rows(self, which: slice) -> "Belief":
        return Belief(*(part[..., which] for part in self))

    def at(self, scores: Matrix) -> Matrix:
        """The quantity at these standard normal scores, one row a draw."""
        return self.mean + np.sqrt(self.variance) * scores


def believe(regression: Regression, inputs: Matrix, query: Query, noise: Vector | None = None) -> Belief:
    """Without `noise`, a new run is as noisy as the regression's first."""
    noise = np.full(len(inputs), regression.noise[0]) if noise is None else noise
    return Belief(*regression.compare(inputs, noise[1 : 1 + query.pending], query.anchors), noise)
