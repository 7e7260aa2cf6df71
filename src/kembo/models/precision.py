"""How much more precise a process may be than its model says.

On target, all that is left is the spread. The fit overstates that wherever it is small: priors pull it towards what is
usual, and roughness that the runs do not resolve passes for noise. Beside a mean's or a tail's own doubt, that is lost.
"""

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Matrix
from kembo.gp.process import DRAWS
from kembo.gp.regression import Regression
from kembo.models.location import LeftOut

_STEP, _MOST_STEPS = 0.75, 16
_SCORE = 1.645  # at which the likelihood is read, and whose half square is the nats lost there


def spread_factors(fit: Regression) -> Matrix:
    """One for each draw. Half are 1, and the rest reach down as far as left-out runs are predicted nearly as well."""
    least, factor = LeftOut.of(fit).misfit(fit.targets), 1.0
    for _ in range(_MOST_STEPS):
        factor *= _STEP
        misfit = LeftOut.of(fit.refit(fit.targets, fit.noise_shape * factor**2)).misfit(fit.targets)
        if misfit > (least := min(least, misfit)) + _SCORE**2 / 2:
            break
    scores = np.random.default_rng(3).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
    return factor ** (np.maximum(scores, 0)[:, None, None] / _SCORE)
