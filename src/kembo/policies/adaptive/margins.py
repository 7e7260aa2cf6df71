"""How far a setting is from breaking a limit, in a form that is smooth enough to search by."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.models.functional import Functional, Margin
from kembo.models.output import Output
from kembo.objectives import Probability, Quantile
from kembo.policies.goal import Goal
from kembo.policies.problem import Limit

SURE = 0.9  # the chance that the limits hold, at which the search takes a setting to be feasible
PRICE = 1.5  # of breaking a limit, in standard deviations of the goal
_RESOLVED = 0.1  # a chance under this share of its limit is as safe as none


def margin(output: Output, limit: Limit) -> Margin:
    """Positive where the limit holds."""
    objective, sign, spread = limit.goal.objective, limit.goal.sign, output.spread
    if not isinstance(objective, Probability):
        return Margin(output, Functional(lambda *sample: (limit.goal.reward(*sample) - limit.least) / spread))
    # A chance is flat at 0 or 1 over most of the space, where the distance to its threshold still shows the way.
    bound, threshold = sign * limit.least, objective._threshold
    upwards = sign if objective._side == "above" else -sign
    if output.is_continuous:
        quantile = Goal(Quantile(level=1 - bound if objective._side == "above" else bound), 1)
        return Margin(output, Functional(lambda *sample: upwards * (quantile.reward(*sample) - threshold) / spread))

    def probit(atoms: Matrix, weights: Matrix) -> Matrix:
        chances = np.clip(objective._of(atoms, weights, sign), _RESOLVED * bound, 1 - _RESOLVED * (1 - bound))
        beyond = np.clip(threshold, atoms.min(axis=-1), atoms.max(axis=-1)) - threshold
        return sign * (ndtri(chances) - ndtri(bound)) + upwards * beyond / spread

    return Margin(output, Functional(probit))


def log_feasible(margins: list[Belief], count: int) -> Vector:
    """The log of the chance that every limit holds, at each of `count` controls."""
    return sum((log_ndtr(each.mean / np.sqrt(each.variance + 1e-18)) for each in margins), np.zeros(count))


def surety(log_chances: Vector) -> Vector:
    """Zero where the limits are known to hold, and elsewhere by how much that is missed."""
    return np.minimum(log_chances - math.log(SURE), 0)
