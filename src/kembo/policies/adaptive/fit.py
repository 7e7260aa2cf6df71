"""A model of one objective, fitted to some runs, and the schedule on which its kernels are learned again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.centred import Kernels
from kembo.objectives import CVaR, MeanVariance, Objective
from kembo.policies.adaptive.belief import Belief, Model
from kembo.policies.adaptive.mean import MeanModel, MeanVarianceModel
from kembo.policies.adaptive.tail import TailModel
from kembo.policies.history import penalties

_T = TypeVar("_T")
_GROWTH = 1.3
_MOST_TO_LEARN_FROM = 600
_CHUNK = 2048


@dataclass(frozen=True)
class Runs:
    controls: Matrix
    rewards: Vector
    states: Matrix

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice) -> "Runs":
        return Runs(self.controls[rows], self.rewards[rows], self.states[rows])

    def thinned(self) -> "Runs":
        """Evenly spaced runs: enough to learn kernels from."""
        return self[:: -(-len(self) // _MOST_TO_LEARN_FROM)]


def ordinary(rewards: Vector) -> Vector:
    """A stand-in such as 1e50 would flatten all other differences, so it counts as the most extreme real result."""
    real = rewards[~penalties(rewards)]
    return np.clip(rewards, real.min(), real.max())


def first_change(values: Vector) -> int:
    """The length of the shortest prefix that is not constant."""
    return int(np.argmax(values != values[0])) + 1


class Fit:
    """The model sees standardised rewards: reward = centre + spread * its own."""

    def __init__(self, kernels: Kernels, runs: Runs, objective: Objective) -> None:
        rewards = ordinary(runs.rewards)
        self.centre, span = float(np.median(rewards)), float(np.ptp(rewards))
        self.varied = span > 0
        self.spread = span * float(np.std((rewards - self.centre) / span)) if self.varied else abs(self.centre) or 1.0
        rewards = (rewards - self.centre) / self.spread
        self.model: Model
        if isinstance(objective, CVaR) and objective.tail < 1:
            self.model = TailModel(kernels, runs.controls, rewards, objective.tail)
            return
        self.model = mean = MeanModel(kernels, runs.controls, rewards, runs.states)
        if isinstance(objective, MeanVariance) and objective.aversion:
            self.model = MeanVarianceModel(kernels, runs.controls, mean, objective.aversion * self.spread)

    def report(self, controls: Matrix) -> tuple[Vector, Vector]:
        """The standardised estimates and their standard deviations."""
        parts: list[Belief] = [self.model.report(controls[at : at + _CHUNK]) for at in range(0, len(controls), _CHUNK)]
        means, variances = np.hstack([np.empty((2, 0)), *(part[:2] for part in parts)])
        return means, np.sqrt(variances)


class Schedule(Generic[_T]):
    """Builds a model on all the runs, with kernels learned from a prefix whose length grows geometrically.

    Every search for a kernel starts from its prior. So a model depends on the runs alone, nothing needs storing,
    and an early mistake is not handed on.
    """

    def __init__(self, build: Callable[[Kernels, Runs], _T]) -> None:
        self._build = build
        self._learned: tuple[int, int, Kernels] | None = None
        self._latest: tuple[int, int, _T] | None = None

    def model(self, runs: Runs, revision: int, *, shortest: int) -> tuple[int, _T]:
        """How many of the runs the model has seen, and the model. It may lag by one run in a hundred.

        `shortest` is the first prefix with anything to learn from.
        """
        prefix = shortest
        while (longer := max(prefix + 1, int(prefix * _GROWTH))) <= len(runs):
            prefix = longer
        count = len(runs) - (len(runs) - prefix) % min(1 + prefix // 100, 32)
        if self._learned is None or self._learned[:2] != (revision, prefix):
            kernels = Kernels(most_runs=160)
            model = self._build(kernels, runs[:prefix].thinned())
            self._learned = revision, prefix, kernels
            self._latest = (revision, prefix, model) if prefix <= _MOST_TO_LEARN_FROM else None
        if self._latest is None or self._latest[:2] != (revision, count):
            # On a copy: a kernel that the prefix did not need must not outlive the runs that it was learned from.
            self._latest = revision, count, self._build(self._learned[2].copy(), runs[:count])
        return self._latest[1:]
