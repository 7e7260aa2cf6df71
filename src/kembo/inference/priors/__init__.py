"""Priors, and the three coordinates in which a parameter is seen.

values   the user's own units
scores   coordinates that are standard normal under the prior. A constant has none, nor has the last of a set of shares
inputs   what regressions see, one for each score: a scale on which a simulator is likely to be simple
"""

from kembo.inference.priors.fitted import Belief, prior_of
from kembo.inference.priors.part import EXTREME_SCORE, standard_normal_log_density
from kembo.inference.priors.prior import Distributions, Prior

__all__ = ["EXTREME_SCORE", "Belief", "Distributions", "Prior", "prior_of", "standard_normal_log_density"]
