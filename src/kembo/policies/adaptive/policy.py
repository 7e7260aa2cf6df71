"""The default policy: a space-filling start, then optimism about a learned centred embedding."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Matrix, Vector
from kembo._threads import one_thread
from kembo.embedding.centred import Kernels, centre
from kembo.errors import NotReady
from kembo.policies.base import Assessment, Engine, Policy
from kembo.policies.history import Goal, History, Status
from kembo.space import Space


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants."""

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        return _Engine(space, goal, history)


@dataclass
class _Engine:
    space: Space
    goal: Goal
    history: History

    def propose(self, rng: np.random.Generator) -> Vector:
        points = self.space.sample(rng, 500)
        if len(self.history.ids(Status.DONE)) < 10:
            return points[0]
        return points[np.argmax(self.assess(points, self.goal, 0.87).upper)]

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        done = self.history.ids(Status.DONE)
        if len(done) < 2:
            raise NotReady("at least two results are needed")
        with one_thread():
            fit = centre(
                Kernels(), "value", self.space.unit(self.history.points[done]), goal.rewards(self.history, done)
            )
            mean, variance = fit.location.predict(self.space.unit(points))
        atoms = mean[:, None] + fit.scale(self.space.unit(points))[:, None] * fit.residuals
        weights = np.full(len(done), 1 / len(done))
        estimate = np.array([goal.objective._of_rewards(row, weights) for row in atoms])
        width = ndtri((1 + level) / 2) * np.sqrt(variance)
        return Assessment(estimate, estimate - width, estimate + width, estimate, "estimated", level)
