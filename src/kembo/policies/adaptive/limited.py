"""What one more run is worth when the answer must meet limits: a knowledge gradient (Ungredda and Branke 2024).

A setting's worth is its lead over a fallback, times the chance that its limits hold. A run is valued by how much it
is expected to raise the greatest worth among some rivals. So it may well be made where a limit is broken, if that is
where the boundary shows best.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.policies.adaptive.outlook import Beliefs, Outlook
from kembo.policies.adaptive.search import around
from kembo.policies.adaptive.standing import Standing
from kembo.policies.problem import Given

_OUTCOMES = 32  # of a run, over which its gain is averaged
_REPEATS = 8  # a run is valued as the first of this many
_CENTRES, _RADII, _SURVEYED = 8, (0.15, 0.05), 96  # rivals are sought near the best and the latest runs, and anywhere
_GUESSES, _MOST_RIVALS = 128, 40
_SHARED, _OWN = 0.6, 0.35  # standard deviations of a guess: together, half of the variance


def _worth(goal: Matrix, scores: list[Matrix], fallback: float) -> Matrix:
    worth = np.maximum(goal - fallback, 0)
    for each in scores:
        worth = worth * ndtr(each)
    return worth


def rivals(outlook: Outlook, given: Given, standing: Standing, runs: Matrix, rng: np.random.Generator) -> Matrix:
    """The settings that would be worth most if half of the doubt were settled, in each of many ways."""
    space, hopes = given.space, standing.hopes[:_CENTRES]
    centres = np.vstack([standing.incumbent, hopes, runs[-_CENTRES:]])
    nearby = [around(space, centres, radius, rng, _SURVEYED) for radius in _RADII]
    points = np.vstack([hopes, space.sample(rng, _SURVEYED), *nearby])
    points = points[space.contains(points)]
    (goal,), margins = outlook.believe(points, given.context)

    def guess(belief: Belief) -> Matrix:
        return belief.at(_SHARED * rng.normal(size=(_GUESSES, 1)) + _OWN * rng.normal(size=(_GUESSES, len(points))))

    scores = [guess(each) / np.sqrt(each.variance / 2 + 1e-18) for each in margins]
    winners, counts = np.unique(_worth(guess(goal), scores, standing.fallback).argmax(axis=1), return_counts=True)
    return points[winners[np.argsort(-counts, kind="stable")[:_MOST_RIVALS]]]


@cache
def _outcomes(index: int) -> Vector:
    """Standard normal scores in opposite pairs, with exactly unit variance."""
    rng, half = np.random.default_rng(index), ndtri((np.arange(_OUTCOMES // 2) + 0.5) / _OUTCOMES)
    half = rng.permutation(half) * rng.choice([-1, 1], len(half))
    return np.r_[half, -half] / np.sqrt(np.mean(half**2))


def _after_a_run(belief: Belief, index: int) -> tuple[Matrix, Matrix]:
    """The anchors' and then the control's own estimate, indexed by (outcome, rival, control), and their deviations."""
    count = len(belief.covariance)
    mean, variance = (
        np.vstack([np.broadcast_to(each[:count, None], belief.covariance.shape), each])
        for each in (belief.mean, belief.variance)
    )
    shift = np.vstack([belief.covariance, belief.variance]) / np.sqrt(belief.variance + belief.noise / _REPEATS + 1e-18)
    left = np.maximum(variance - shift**2, 1e-3 * variance + 1e-18)
    return mean + shift * _outcomes(index)[:, None, None], np.sqrt(left)


def expected_worth(beliefs: Beliefs, fallback: float) -> Vector:
    """That of the best of the anchors and the control itself, once that control has been run."""
    (goal,), margins = beliefs
    scores = [np.divide(*_after_a_run(each, 1 + index)) for index, each in enumerate(margins)]
    return _worth(_after_a_run(goal, 0)[0], scores, fallback).max(axis=1).mean(axis=0)
