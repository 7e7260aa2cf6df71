"""The few settings, out of the whole space, that are worth a close look with draws."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.policies.adaptive.inputs import spaced
from kembo.policies.adaptive.margins import log_feasible
from kembo.policies.adaptive.outlook import Outlook, ladder
from kembo.policies.adaptive.search import around, everywhere
from kembo.policies.problem import Given

_SURVEYED, _NEARBY = 768, 192  # points looked at first, and in each later round
_RADII = (0.2, 0.06)
_HOPES, _CAUTION = (1.0, 2.5), (-1.0,)  # standard deviations added to the lead over the leader
_BEST, _WIDER, _SPACED = 21, 350, 86  # for each of those, the best; and of a wider circle, this many far apart


def prospects(
    outlook: Outlook, given: Given, leader: Vector, veto: Callable[[Matrix], Vector], *, hopeful: bool
) -> Matrix:
    """The best of many is likelier to be good than any one of them, so hopeful points are also kept far apart."""
    space, rng, hopes = given.space, np.random.default_rng(0), _HOPES if hopeful else _CAUTION

    def look(points: Matrix) -> Matrix:
        """A row a point: the log chance that it is feasible, and its lead on the first goal at each hope."""
        goals, margins = outlook.believe(np.vstack([leader, points]), given.context)
        mean, variance, (covariance,), _ = goals[0]
        deviation = np.sqrt(np.maximum(variance + (variance[0] - 2 * covariance) * hopeful, 0))
        table = np.column_stack([log_feasible(margins, len(mean)), *(mean + hope * deviation for hope in hopes)])
        return table[1:] + np.minimum(veto(points), 0)[:, None] * (np.arange(table.shape[1]) > 0)

    def best(table: Matrix, count: int) -> Indices:
        return np.concatenate([ladder(column[:, None], table[:, 0], count) for column in table.T[:0:-1]])

    points = everywhere(space, _SURVEYED, rng)
    table = look(points)
    for radius in _RADII if space.grid is None or len(points) < len(space.grid) else ():
        nearby = around(space, np.vstack([leader, points[best(table, _BEST)]]), radius, rng, _NEARBY)
        points, table = np.vstack([points, nearby]), np.vstack([table, look(nearby)])
    chosen = best(table, _BEST)
    if hopeful:
        wider = best(table, _WIDER // len(hopes))
        chosen = np.r_[chosen, wider[spaced(space.unit(points[wider]), _SPACED)]]
    points = np.unique(points[chosen], axis=0)
    return points[veto(points) == 0]
