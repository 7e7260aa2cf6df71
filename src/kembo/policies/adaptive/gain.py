"""What one more run is worth."""

import math

import numpy as np
from scipy.special import erfcx

from kembo._arrays import Vector
from kembo.models.belief import Belief

_REPEATS = 5  # a run is valued as the first of this many, since a single noisy run rarely changes a decision
_DECLINE = 10  # in the log gain, for each standard deviation past `_PLAUSIBLE`
_PLAUSIBLE = 2.5  # standard deviations behind the incumbent, beyond which a control is all but ruled out


def log_gain(belief: Belief, exploration: float) -> Vector:
    """The log of the expected gain from choosing between each control and the incumbent after running that control.

    This is a knowledge gradient for two alternatives. Unlike an upper confidence bound, it sees no worth in running
    a well-known incumbent again, and so does not lock on to one. `exploration` widens the belief: learned kernels are
    too sure of the places that they have not seen.
    """
    lead = belief.mean - belief.mean[0]
    shift = np.abs(belief.variance - belief.covariance) / np.sqrt(belief.variance + belief.noise / _REPEATS + 1e-18)
    shift = exploration * shift + 1e-9
    # E max(lead + shift Z, 0) = max(lead, 0) + shift (pdf(z) - z cdf(-z)), with z = |lead| / shift.
    z = np.minimum(np.abs(lead) / shift, 1e3)
    learning = np.log(shift) - z**2 / 2 + np.log(1 / math.sqrt(2 * math.pi) - z / 2 * erfcx(z / math.sqrt(2)))
    behind = -lead / np.sqrt(belief.variance + belief.variance[0] + 1e-12)
    return np.logaddexp(learning, np.log(np.maximum(lead, 1e-300))) - _DECLINE * np.maximum(behind - _PLAUSIBLE, 0)
