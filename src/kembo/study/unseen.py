"""How much better the best of a whole space may be than draws at a few of its settings show.

Among many controls, a space holds far more nearly independent places than can be drawn at, and the best of them lies
more standard deviations out. The Poisson clumping heuristic (Aldous 1989) counts them: a smooth process exceeds a
high level z in about P(Z > z) prod_d (1 + z / (sqrt(2 pi) l_d)) patches of the unit cube, for lengthscales l_d.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.space import Space

_LENGTHSCALE = 0.25  # over the square root of the number of controls; the answer goes only as its logarithm
_UPPER = 0.975  # the quantile that gives a lead's spread, since only its upper side matters
_FURTHEST, _STEPS = 9.0, 400  # standard deviations; and the gains that are tried up to there


def unseen_gain(space: Space, survey: Matrix, leads: Matrix, feasible: Vector, level: float) -> float:
    """The lead that no setting exceeds with probability `level`.

    `leads` are draws at a `survey` of the whole space, and `feasible` its chances of meeting the limits.
    """
    middle, upper = np.quantile(leads, [0.5, _UPPER], axis=0)
    deviations = (upper - middle) / ndtri(_UPPER)
    gains = np.linspace(0, np.max(middle + _FURTHEST * deviations, initial=0), _STEPS)
    ahead = gains[:, None] - middle
    scores = np.divide(ahead, deviations, out=np.where(ahead < 0, 0.0, 2 * _FURTHEST), where=deviations > 0)
    levels = np.array([len(np.unique(column)) for column in survey.T], dtype=float)
    along = 1 + np.clip(scores, 0, _FURTHEST) / (
        _LENGTHSCALE * math.sqrt(2 * math.pi * max(int(np.sum(levels > 1)), 1))
    )
    places = np.ones_like(scores)
    for count, unordered in zip(levels, space.unordered, strict=True):
        places *= count if unordered else np.minimum(count, along)
    if space.grid is not None:
        places = np.minimum(places, len(space.grid))
    patches = np.mean(places * feasible * ndtr(-scores), axis=1)
    return float(gains[patches > -math.log(level)].max(initial=0))
