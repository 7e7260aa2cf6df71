"""A few exact repeats, which alone can tell noise from a landscape too rough for the runs to resolve."""

import numpy as np
from scipy.special import chdtr

from kembo._arrays import Vector
from kembo.models.learning import pure_error
from kembo.policies.adaptive.acquisition import LITTLE_NOISE, keys
from kembo.policies.adaptive.outlook import Outlook
from kembo.policies.problem import Given
from kembo.runs.history import History

_MOST_REPEATS = 3
_SETTLED = 0.3  # the chance of repeats that agree so well, above which the noise is taken to be real


def telling_repeat(outlook: Outlook, given: Given, history: History) -> Vector | None:
    """The setting of the luckiest single run, while much of the variation is unexplained and may not be noise.

    If it is noise, one repeat usually shows that. If it is not, that run was no luck at all.
    """
    output, readings = outlook.outputs[0], outlook.readings[0]
    points = history.points[readings.ids]
    repeats = len(points) - len(np.unique(points, axis=0))
    if output.body is None or repeats >= _MOST_REPEATS or keys(points) & keys(history.points[list(history.pending)]):
        return None
    # Failed and cancelled trials count here, or a repeat that cannot be made would be asked for again and again.
    _, settings, asked = np.unique(history.points, axis=0, return_inverse=True, return_counts=True)
    single = np.flatnonzero((asked[settings.ravel()[readings.ids]] == 1) & given.space.contains(points))
    if not len(single):
        return None
    luckiest = single[np.argmax(outlook.problem.goals[0].sign * readings.values[single])]
    unexplained = output.noise(given.space.unit(points[[luckiest]]))[0] + output.body.own_variance
    if unexplained < LITTLE_NOISE:
        return None
    squares = pure_error(points, output.standard(readings.values), np.full(len(points), unexplained))[0]
    return None if repeats and chdtr(repeats, squares) > _SETTLED else points[luckiest]
