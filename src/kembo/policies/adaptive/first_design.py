"""Runs that need no model: the first ones, and those that fill a gap or test whether results are random."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp.design import setting_keys
from kembo.models.output import OutputModel
from kembo.space import Candidates, Space

_FILLING, _CENTRAL = 32, 256  # random points from which the least crowded, or the most central, is taken
_FINE = 10  # a range with more settings than this
_MOST_AVOIDED = 1000
_REPULSION = 4.0  # the power of the squared distance
_MOST_TESTS, _LITTLE_NOISE = 3, 0.01  # the second as a share of the results' variance


def spread_out(
    space: Space, taken: Matrix, rng: np.random.Generator, veto: Callable[[Matrix], Vector], inwards: float = 0
) -> Vector:
    """The least crowded of some random points. Distances wrap around, or the edges would always look emptiest.

    Each fine range is shrunk by the share `inwards`, so that a run has neighbours on every side to tell about.
    """
    points = _inwards(space, space.sample(rng, _FILLING), inwards, rng)
    gaps = np.abs(_places(space, points)[:, None] - _places(space, taken[-_MOST_AVOIDED:]))
    gaps = np.where(space.unordered, 0.5 * (gaps > 0), np.minimum(gaps, np.abs(1 - gaps)))
    crowding = np.sum((np.sum(gaps**2, axis=2) + 1e-6) ** -_REPULSION, axis=1)
    return points[np.argmax(veto(points) - np.log(crowding + 1e-300).round(6))]  # or rounding would break ties


def middle(space: Space, rng: np.random.Generator) -> Vector:
    """An allowed point near the middle of every range."""
    points = space.sample(rng, _CENTRAL)
    points = np.vstack([points, _inwards(space, points[:8], 1, rng)])
    return points[np.argmin(np.sum((space.quantiles(points) - 0.5) ** 2 * ~space.unordered, axis=1))]


def _inwards(space: Space, points: Matrix, share: float, rng: np.random.Generator) -> Matrix:
    if not share or isinstance(space.definition, Candidates):
        return points
    fine = ~space.unordered & [each._levels > _FINE or share == 1 for each in space.parameters.values()]
    moved = space.perturb(points, (0.5 - space.quantiles(points)) * fine * share, rng)
    return moved if len(moved) else points


def _places(space: Space, points: Matrix) -> Matrix:
    """Quantiles. A table's are ranks among its rows, since its cells reach both ends of a range, which wrap to one."""
    places = space.quantiles(points)
    if isinstance(space.definition, Candidates):
        assert space.grid is not None
        for own, cells in zip(places.T, np.sort(space.quantiles(space.grid).T), strict=True):
            own[:] = (cells.searchsorted(own, "left") + cells.searchsorted(own, "right")) / (2 * len(cells))
    return places


def telling_repeats(model: OutputModel, sign: float) -> list[int]:
    """The trials, best first, whose repeat would show whether what looks like noise is a landscape too rough to resolve.

    The first is the luckiest. If it is noise, that one repeat usually shows it. If it ties, the next is the unluckiest.
    """
    runs = model.runs[model.ordinary]
    if model.body is None or model.structure.exact or not (runs.repeatable and model.runs.repeats_agree):
        return []
    fit, repeats = model.body.direct.process.regression, len(runs) - len(np.unique(setting_keys(runs.inputs)))
    if repeats >= _MOST_TESTS or fit.kernel.noise + fit.kernel.own < _LITTLE_NOISE:
        return []
    luck = (-1) ** repeats * sign * (fit.targets - fit.leave_one_out) if repeats else sign * runs.values
    return runs.times[np.argsort(-luck)[:_MOST_TESTS]].tolist()
