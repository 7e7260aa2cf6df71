"""What a method is given: the problem, and the simulations so far."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector, own_errstate
from kembo.inference.observation import Observation
from kembo.inference.priors import Prior


@dataclass(frozen=True)
class Problem:
    """The first `given` trials were there before this inference was planned; it adds `planned` more."""

    prior: Prior
    observation: Observation
    seed: int
    given: int
    planned: int

    @property
    def observed(self) -> dict[str, float]:
        return self.observation.statistics

    @property
    def target(self) -> Vector:
        return np.array(list(self.observed.values()))

    @property
    def arrays(self) -> list[Indices]:
        """The statistics' places, array by array."""
        return list(self.observation.arrays.values())

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.given, *keys])


@dataclass(frozen=True)
class Simulations:
    """Row i is trial i. The statistics are NaN if it failed or is pending."""

    values: Matrix
    statistics: Matrix
    lost: Mask  # whether it failed by accident, and so says nothing
    settled: int  # how many trials come before the first that is pending

    @own_errstate()
    def usable(self, prior: Prior, end: int | None = None) -> tuple[Matrix, Matrix]:
        """The scores and statistics of the settled trials before `end` that the prior allows, less the lost."""
        end = self.settled if end is None else end
        allowed = prior.allows(self.values[:end]) & ~self.lost[:end]
        return prior.scores(self.values[:end][allowed]), self.statistics[:end][allowed]
