"""Find the allowed point with the highest score, or the one furthest from the runs so far."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.space import Candidates, Space

_WHOLE_GRID = 1000  # a grid up to this size is scored whole
_RANDOM, _NEARBY = 128, 64  # points scored at first, and in each later round
_BEST, _OTHERS = 4, 12  # the best points, which later rounds move from; and tried ones chosen at random
_RADII, _RADIUS_SCATTER = (0.15, 0.05), 0.7  # of each round's moves, in quantiles; and the sd of their logarithm
_SHARE_MOVED, _FEWEST_MOVED = 0.3, 3  # of the controls, on average
_JOINT_MOVES, _JOINT_REACH = _NEARBY // 8, 1.5  # of each of two kinds; and radii
_FILLING, _CENTRAL = 32, 256  # random points from which the least crowded, or the most central, is taken
_FINE = 10  # a range with more settings than this
_INWARDS = 1 / 3  # of the way to the middle
_MOST_AVOIDED = 1000
_REPULSION = 4.0  # the power of the squared distance


def spread_out(
    space: Space, taken: Matrix, rng: np.random.Generator, veto: Callable[[Matrix], Vector], *, inner: bool
) -> Vector:
    """The least crowded of some random points. Distances wrap around, or the edges would always look emptiest.

    `inner` keeps to the middle two thirds of each fine range, where a run has neighbours on every side to tell about.
    """
    points = space.sample(rng, _FILLING)
    if inner and not isinstance(space.definition, Candidates):
        fine = ~space.unordered & [each._levels > _FINE for each in space.parameters.values()]
        moved = space.perturb(points, (0.5 - space.quantiles(points)) * fine * _INWARDS, rng)
        points = moved if len(moved) else points
    gaps = np.abs(_places(space, points)[:, None] - _places(space, taken[-_MOST_AVOIDED:]))
    gaps = np.where(space.unordered, 0.5 * (gaps > 0), np.minimum(gaps, np.abs(1 - gaps)))
    crowding = np.sum((np.sum(gaps**2, axis=2) + 1e-6) ** -_REPULSION, axis=1)
    return points[np.argmax(veto(points) - np.log(crowding + 1e-300).round(6))]  # or rounding would break ties


def _places(space: Space, points: Matrix) -> Matrix:
    """Quantiles. A table's are ranks among its rows, since its cells reach both ends of a range, which wrap to one."""
    places = space.quantiles(points)
    if isinstance(space.definition, Candidates):
        assert space.grid is not None
        for own, cells in zip(places.T, np.sort(space.quantiles(space.grid).T), strict=True):
            own[:] = (cells.searchsorted(own, "left") + cells.searchsorted(own, "right")) / (2 * len(cells))
    return places


def middle(space: Space, rng: np.random.Generator) -> Vector:
    """An allowed point near the middle of every range."""
    points = space.sample(rng, _CENTRAL)
    if not isinstance(space.definition, Candidates):
        points = np.vstack(
            [
                points,
                space.perturb(
                    points[:_JOINT_MOVES], (0.5 - space.quantiles(points[:_JOINT_MOVES])) * ~space.unordered, rng
                ),
            ]
        )
    return points[np.argmin(np.sum((space.quantiles(points) - 0.5) ** 2 * ~space.unordered, axis=1))]


def maximise(space: Space, score: Callable[[Matrix], Vector], ranked: Matrix, rng: np.random.Generator) -> Vector:
    """Score random points and the ranked, then look around the best of them, ever more closely."""
    grid = space.grid
    if grid is not None and len(grid) <= _WHOLE_GRID:
        return grid[np.argmax(score(grid))]
    listed = isinstance(space.definition, Candidates)
    others = ranked[rng.integers(len(ranked), size=_OTHERS)]
    points = np.vstack([space.sample(rng, _WHOLE_GRID if listed else _RANDOM), ranked[:_BEST], others])
    points = points[space.contains(points)]
    scores = score(points)
    for radius in _RADII:
        best = np.vstack([points[np.argsort(-scores, kind="stable")[:_BEST]], ranked[:1]])
        nearby = around(space, best, radius, rng)
        points, scores = np.vstack([points, nearby]), np.concatenate([scores, score(nearby)])
    return points[np.argmax(scores)]


def everywhere(space: Space, count: int, rng: np.random.Generator) -> Matrix:
    """About this many allowed points, or all of them. Half are pushed out to the faces, where least is known."""
    if space.grid is not None and len(space.grid) <= max(count, _WHOLE_GRID):
        return space.grid
    points = space.sample(rng, count)
    if isinstance(space.definition, Candidates):
        return points
    some = points[::2]
    return np.vstack(
        [points[1::2], space.perturb(some, (space.quantiles(some) - 0.5) * ~space.unordered, rng), some[:1]]
    )


def around(space: Space, points: Matrix, radius: float, rng: np.random.Generator, count: int = _NEARBY) -> Matrix:
    """Allowed points near these."""
    if isinstance(space.definition, Candidates):
        return _neighbours(space, points)
    return _moved(space, points, radius, rng, count)


def _neighbours(space: Space, points: Matrix) -> Matrix:
    assert space.grid is not None
    rows, centres = space.unit(space.grid), space.unit(points)
    distances = np.sum(rows**2, axis=1) - 2 * centres @ rows.T
    return space.grid[np.unique(np.argpartition(distances, _NEARBY // 2, axis=1)[:, : _NEARBY // 2])]


def _moved(space: Space, points: Matrix, radius: float, rng: np.random.Generator, count: int) -> Matrix:
    """Among many controls a move in all of them at once nearly always loses, so each move changes only some."""
    starts = points[rng.integers(len(points), size=count)]
    changed = rng.random(starts.shape) < max(_SHARE_MOVED, _FEWEST_MOVED / starts.shape[1])
    # Settings on a coarse grid or in a list would never change by a small move.
    least = np.array([0.5 / each._levels for each in space.parameters.values()])
    lengths = np.maximum(radius * np.exp(_RADIUS_SCATTER * rng.normal(size=(count, 1))), least)
    moves = lengths * rng.normal(size=starts.shape) * changed
    # Separate moves all but never add up to "more of everything" or to "less extreme", so those are tried too.
    some, offsets = _JOINT_MOVES, (0.5 - space.quantiles(starts)) * ~space.unordered
    moves[:some] = _JOINT_REACH * radius * rng.normal(size=(some, 1)) * ~space.unordered
    moves[some : 2 * some] = (offsets - offsets.mean(axis=1, keepdims=True))[some : 2 * some] * rng.random((some, 1))
    return space.perturb(starts, moves, rng)
