from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtri

import kembo
from kembo.policies.base import Assessment, Policy
from kembo.policies.goal import results

NOISE = ndtri((np.arange(20_000) + 0.5) / 20_000)


def centre(points):
    return 10 + 40 * (points[..., 0] - 0.3) ** 2 + 0.5 * points[..., 1]


def spread(points):
    return 2.1 - 2 * points[..., 0]


@dataclass
class Assessor:
    """Knows the truth, so that what the plots should show is known too."""

    space: object
    history: object

    def propose(self, rng):
        return self.space.sample(rng, 1)[0]

    def assess(self, points, goal, level):
        offset = goal.reward(NOISE, np.full(len(NOISE), 1 / len(NOISE)))
        estimate = goal.sign * centre(points) + offset * spread(points)
        return Assessment(estimate, estimate - 0.25, estimate + 0.5, estimate, "estimated", level)


class Explainer(Assessor):
    def contenders(self, points, goal):
        return np.arange(len(points))

    def quantiles(self, point, of, levels):
        return centre(point) + spread(point) * ndtri(levels)

    def left_out(self, of, level):
        ids = results(self.history, of).ids
        middle, half = centre(self.history.points[ids]), 1.645 * spread(self.history.points[ids])
        return ids, middle, middle - half, middle + half


@dataclass(frozen=True)
class Oracle(Policy):
    explains: bool

    def _start(self, space, problem, history, seed):
        return (Explainer if self.explains else Assessor)(space, history)


@pytest.fixture
def make_study():
    """A study of cost = centre + spread * noise, whose runs fail wherever the first control is above 0.85."""

    def make(runs=120, *, names=("x", "gas", "load"), options=("air", "neon"), explains=True, reason="jam", **more):
        space = {names[0]: kembo.Real(0, 1), names[1]: kembo.Choice(options)}
        study = kembo.Study(space, **{"direction": "minimize", **more}, policy=Oracle(explains), seed=0)
        rng = np.random.default_rng(0)
        for _ in range(runs):
            trial = study.ask()
            point = study._space.encode(trial.params)
            if point[0] > 0.85:
                study.fail(trial, reason)
            else:
                cost = centre(point) + spread(point) * rng.normal()
                study.tell(trial, cost, state={"idle": rng.random(), names[2]: -cost})
        return study

    return make
