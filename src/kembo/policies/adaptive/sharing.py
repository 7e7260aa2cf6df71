"""The settings of some controls that a whole batch must share, as it does an oven's temperature.

The best single run may lie where no other is worth making, so settings are compared by the batches that they allow.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.policies.adaptive.search import Search
from kembo.space import Space

_RANDOM, _COMPARED, _RUNS = 256, 12, 48  # points that offer settings; the settings compared; the runs tried for each


def shared_point(
    space: Space,
    names: Sequence[str],
    count: int,
    taken: Matrix,
    search: Search | None,
    veto: Callable[[Matrix], Vector],
    rng: np.random.Generator,
) -> Vector:
    """Without a `search`, the settings furthest from those `taken` that leave room for `count` different runs."""
    shared = np.isin(space.names, names)
    if search is None:
        points = space.sample(rng, _RANDOM)
        points = points[np.argsort(-veto(points) - _clearance(space, shared, points, taken), kind="stable")]
    else:
        points = search.best(search.acquisition, 2)[0]
    others = np.vstack([points[: _RUNS // 4], points[rng.integers(len(points), size=_RUNS - _RUNS // 4)]])
    points = points[np.sort(np.unique(points[:, shared], axis=0, return_index=True)[1])]
    if len(points) > _COMPARED:  # the best are nearly alike, so lesser ones are compared too
        points = points[np.unique(np.geomspace(1, len(points) / 2 + _COMPARED / 2, _COMPARED).astype(int)) - 1]
    batches = (space.alike(point, names, others, rng) for point in points)
    worths = [search.worth(batch, count) if search else min(len(batch), count) for batch in batches]
    return points[np.argmax(worths)]


def _clearance(space: Space, shared: Mask, points: Matrix, taken: Matrix) -> Vector:
    """High far from the settings that were taken, and from the ends of a range, where a run teaches about one side."""
    places, ordered = space.quantiles(points)[:, shared], ~space.unordered[shared]
    seen, counts = np.unique(space.quantiles(taken)[:, shared], axis=0, return_counts=True)
    gaps = np.where(ordered, np.abs(places[:, None] - seen), 0.5 * (places[:, None] != seen))
    crowding = (np.sum(gaps**2, axis=2) + 1e-6) ** -2 @ counts
    edges = np.sum(ordered * (2 * np.minimum(places, 1 - places) + 1e-3) ** -4, axis=1) / shared.sum() ** 3
    return -np.log(crowding + edges + 1e-300).round(6)
