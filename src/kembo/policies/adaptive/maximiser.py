"""Look for the allowed points with the highest score."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.settings import Settings
from kembo.space import Candidates, Space

_WHOLE_GRID = 1000  # a grid up to this size is scored whole
_RANDOM, _NEARBY = 128, 64  # points scored at first, and in each later round
_SWITCHED = 256  # more in each round, that differ in one option: random moves would miss the best of a long list
_BEST, _OTHERS = 4, 12  # the best points, which later rounds move from; and tried ones chosen at random
_RADIUS_SCATTER = 0.7  # the sd of the logarithm of a move's length
_SHARE_MOVED, _FEWEST_MOVED = 0.3, 3  # of the controls, on average


def explore(
    space: Space,
    score: Callable[[Matrix], Vector],
    ranked: Matrix,
    rng: np.random.Generator,
    settings: Settings,
    effort: int = 1,
) -> tuple[Matrix, Vector]:
    """Points and their scores, the best first: random ones and the `ranked`, then ever closer round the best."""
    points, radii = space.grid, tuple[float, ...]()
    if points is None or len(points) > _WHOLE_GRID:
        count = _WHOLE_GRID if isinstance(space.definition, Candidates) else _RANDOM * effort
        points = np.vstack([space.sample(rng, count), ranked[:_BEST], ranked[rng.integers(len(ranked), size=_OTHERS)]])
        points, radii = points[space.contains(points)], settings.radii[: 1 + effort]
    scores = score(points)
    for radius in radii:
        order = np.argsort(-scores, kind="stable")
        best = np.vstack([points[order[: _BEST * effort]], ranked[:1]])
        nearby = around(space, best, radius, rng, _NEARBY * effort, settings.joint_moves * effort)
        nearby = np.vstack([nearby, space.switched(best[[0, -1]], _SWITCHED * effort, rng)])
        if len(nearby):
            points, scores = np.vstack([points, nearby]), np.concatenate([scores, score(nearby)])
    order = np.argsort(-scores, kind="stable")
    return points[order], scores[order]


def everywhere(space: Space, count: int, rng: np.random.Generator) -> Matrix:
    """About this many allowed points, or all of them. Half are pushed out to the faces, where least is known."""
    if space.grid is not None and len(space.grid) <= count:
        return space.grid
    points = space.sample(rng, count)
    if isinstance(space.definition, Candidates):
        return points
    some = points[::2]
    return np.vstack(
        [points[1::2], space.perturb(some, (space.quantiles(some) - 0.5) * ~space.unordered, rng), some[:1]]
    )


def around(space: Space, points: Matrix, radius: float, rng: np.random.Generator, count: int, joint: int = 0) -> Matrix:
    """Allowed points near these. Among many controls a move in all nearly always loses, so each changes some."""
    if isinstance(space.definition, Candidates):
        assert space.grid is not None
        rows = space.unit(space.grid)
        distances = np.sum(rows**2, axis=1) - 2 * space.unit(points) @ rows.T
        return space.grid[np.unique(np.argsort(distances, axis=1)[:, : 2 * count // len(points) + 1])]
    starts = points[rng.integers(len(points), size=count)]
    changed = rng.random(starts.shape) < max(_SHARE_MOVED, _FEWEST_MOVED / starts.shape[1])
    # Settings on a coarse grid or in a list would never change by a small move.
    least = np.array([0.5 / each._levels for each in space.parameters.values()])
    lengths = np.maximum(radius * np.exp(_RADIUS_SCATTER * rng.normal(size=(count, 1))), least)
    moves = lengths * rng.normal(size=starts.shape) * changed
    # Separate moves all but never add up to "more of everything" or to "less extreme", so those are tried too.
    offsets = (0.5 - space.quantiles(starts[joint : 2 * joint])) * ~space.unordered
    moves[:joint] = 1.5 * radius * rng.normal(size=(joint, 1)) * ~space.unordered
    moves[joint : 2 * joint] = (offsets - offsets.mean(axis=1, keepdims=True)) * rng.random((joint, 1))
    return space.perturb(starts, moves, rng)
